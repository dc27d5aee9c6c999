// Zooms a flame graph. It is embedded as it stands in each SVG, so it must not contain the end of a
// CDATA section. Names move only through textContent, so they stay text.
"use strict";

const LABELLED_PERCENT = 1.5; // narrower frames have no label; flame_graph.c has the same figure

/**
 * Labels a frame with its name, from the character at which its data-s says the class begins.
 * @param {SVGElement} frame
 * @param {Element} blank An empty label to copy.
 */
function addLabel(frame, blank) {
  const label = /** @type {Element} */ (blank.cloneNode(true));
  const name = (frame.textContent ?? "").split("\n")[0];

  label.removeAttribute("id");
  label.classList.add("l");
  for (const key of ["x", "y", "width", "height"]) {
    label.setAttribute(key, frame.getAttribute(key) ?? "");
  }
  label.children[0].textContent = name.slice(Number(frame.dataset.s));
  frame.after(label);
}

/**
 * Stretches a part of the graph to the whole width. Both arguments are shares of the unzoomed width.
 * @param {number} start
 * @param {number} width
 */
function zoom(start, width) {
  const blank = /** @type {Element} */ (document.getElementById("blank"));
  const frames = /** @type {NodeListOf<SVGElement>} */ (document.querySelectorAll(".f"));
  /** @type {(x: number) => number} */
  const percent = (x) => Math.min(Math.max((x - start) / width, 0), 1) * 100;

  document.querySelectorAll(".l").forEach((label) => label.remove());
  for (const frame of frames) {
    const x = Number(frame.dataset.x);
    const left = percent(x);
    const right = percent(x + Number(frame.dataset.w));

    frame.setAttribute("x", `${left}%`);
    frame.setAttribute("width", `${right - left}%`);
    if (right - left >= LABELLED_PERCENT) {
      addLabel(frame, blank);
    }
  }
}

// The root is at the bottom.
addEventListener("load", () => scrollTo(0, 1e9));
addEventListener("click", (event) => {
  const frame = /** @type {SVGElement | null} */ (
    /** @type {Element} */ (event.target).closest(".f")
  );

  zoom(Number(frame?.dataset.x ?? 0), Number(frame?.dataset.w ?? 1));
});
