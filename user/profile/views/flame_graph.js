// Draws a flame graph and its controls in place of the still picture. Names reach the page only as
// text nodes, so they stay text.
/* global Stacks */
"use strict";

const ROW = 18;
const NARROWEST = 0.5; // pixels
const DRAWN_MAX = 6000; // boxes, for which the narrowest grows, except in the first row
const CHARACTER = 7.25; // the width of one in the labels' font
const LABEL_MIN = 3; // characters
const PADDING = 3;

/** @typedef {{box: Box, x: number, width: number, row: number}} Placed */

/**
 * @param {"svg" | "html"} language
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function element(language, name, attributes, ...children) {
  const namespace = language === "svg" ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const made = document.createElementNS(namespace, name);

  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, String(value));
  made.append(...children);
  return made;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/** @param {number} share */
function percent(share) {
  return `${(100 * share).toFixed(2)}%`;
}

/**
 * Without the folders of a path, and without C++'s namespaces.
 * @param {string} name
 */
function shorten(name) {
  return name.replace(/(^|[ :])\/.*\//, "$1").replace(/^(?:(?:[a-z]\w*|\(anonymous namespace\))::)+(?=\w+::)/, "");
}

class FlameGraph {
  constructor() {
    this.stacks = new Stacks();
    /** @type {View} */
    this.view = { reversed: false, split: false };
    this.root = this.zoomed = this.stacks.root();
    /** @type {Set<Frame>} */
    this.matches = new Set();
    /** @type {WeakMap<EventTarget, Box>} */
    this.boxOf = new WeakMap();
    this.picture = byId("picture");
    this.picture.replaceChildren();
    this.width = 0;
    document.documentElement.setAttribute("height", String(innerHeight + 1));
    this.holder = element("svg", "foreignObject", { width: "100%" }, this.makeBar());
    this.picture.after(this.holder);
    this.listen();
    this.draw();
  }

  makeBar() {
    /** @type {(id: string, label: string, title: string) => Element} */
    const button = (id, label, title) => element("html", "button", { id, title }, label);
    const search = { id: "search", type: "search", placeholder: "Search (/)", "aria-label": "Search" };
    const controls = [
      element("html", "span", { id: "caption" }, this.stacks.about.caption),
      element("html", "input", search),
      element("html", "span", { id: "matched" }),
      button("reversed", "Reversed", "Put the running functions on top, and their callers below"),
      button("split", "Split tiers", "Give each tier of a function a box of its own"),
      button("reset", "Reset", "Undo the zoom and the search (Esc)"),
    ];
    const rows = [
      element("html", "div", {}, ...controls),
      element("html", "div", { id: "legend" }),
      element("html", "div", { id: "status" }, "Click a frame to zoom."),
    ];

    return element("html", "section", { id: "bar" }, ...rows);
  }

  listen() {
    for (const option of /** @type {const} */ (["reversed", "split"])) {
      byId(option).addEventListener("click", () => {
        this.view[option] = !this.view[option];
        this.root = this.zoomed = this.stacks.root();
        this.draw();
      });
    }
    byId("reset").addEventListener("click", () => this.reset());
    byId("search").addEventListener("input", () => this.search());
    this.picture.addEventListener("click", (event) => {
      const box = event.target && this.boxOf.get(event.target);

      this.zoomed = (box === this.zoomed ? box.parent : box) ?? this.zoomed;
      this.draw();
    });
    this.picture.addEventListener("mouseover", (event) => {
      const box = event.target && this.boxOf.get(event.target);

      if (box) byId("status").textContent = this.describe(box).reverse().join("   ");
    });
    addEventListener("keydown", (event) => {
      const wantsSearch = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));

      if (event.key === "Escape") this.reset();
      if (wantsSearch && event.target !== byId("search")) {
        event.preventDefault();
        byId("search").focus();
      }
    });
    addEventListener("resize", () => this.draw());
    addEventListener("scroll", () => this.holder.setAttribute("y", String(scrollY)));
  }

  reset() {
    this.zoomed = this.root;
    byId("search").value = "";
    this.search();
    scrollTo(0, 0);
  }

  search() {
    const wanted = byId("search").value.trim().toLowerCase();

    this.matches = new Set(this.stacks.frames.filter((each) => wanted && each.name.toLowerCase().includes(wanted)));
    byId("matched").textContent = wanted && `${percent(this.stacks.shareWith(this.matches))} matched`;
    this.draw();
  }

  /** @param {Box} box */
  change(box) {
    return box.weight / this.root.weight - box.before / (this.root.before || 1);
  }

  /**
   * @param {Box} box
   * @returns {string[]} Its name, what it is, and how much it has.
   */
  describe(box) {
    const { name, runtime, tier } = box.frame;
    const kind = this.view.split ? tier : 2 * box.inlined > box.weight ? "inlined" : "";
    const points = (100 * this.change(box)).toFixed(2);
    const change = this.stacks.about.hasBefore ? `, ${this.change(box) < 0 ? "" : "+"}${points} points` : "";

    return [name, `${runtime} ${kind}`.trim(), `${box.samples} samples, ${percent(box.weight / this.root.weight)}${change}`];
  }

  /**
   * @param {Box} box
   * @param {number} largestChange
   * @returns {[string, string]} Its colour, and the legend's word for that, which may be "".
   */
  paint(box, largestChange) {
    const { runtime, colour, paler, kind, kindColour } = box.frame;

    if (this.stacks.about.hasBefore) {
      const change = this.change(box);

      return [`hsl(${change > 0 ? 5 : 215},85%,${95 - (33 * Math.abs(change)) / largestChange}%)`, ""];
    }
    if (this.view.split) return [kindColour, kind];
    return 2 * box.inlined > box.weight ? [paler, `${runtime}, inlined`] : [colour, runtime];
  }

  /**
   * The zoomed box and those above it fill the width.
   * @param {number} pixels
   * @param {number} narrowest
   * @returns {Placed[] | null} Null if they are too many, and a wider `narrowest` would help.
   */
  layOut(pixels, narrowest) {
    /** @type {Box[]} */
    const above = [];

    for (let box = this.zoomed; box.parent; box = box.parent) above.unshift(box);

    const placed = above.map((box, row) => ({ box, x: 0, width: pixels, row }));
    const waiting = [{ box: this.zoomed, x: 0, width: pixels, row: above.length - 1 }];

    for (let parent; (parent = waiting.pop()); ) {
      let x = parent.x;

      for (const box of this.stacks.childrenOf(parent.box, this.view)) {
        const child = { box, x, width: (pixels * box.weight) / this.zoomed.weight, row: parent.row + 1 };

        x += child.width;
        if (child.width < (parent.box === this.zoomed ? NARROWEST : narrowest)) continue;
        placed.push(child);
        waiting.push(child);
      }
      if (placed.length > DRAWN_MAX && narrowest < LABEL_MIN * CHARACTER) return null;
    }
    return placed;
  }

  /**
   * @param {Placed} placed
   * @param {string} fill
   * @returns {Element[]} Its rectangle, and its label if that fits.
   */
  drawBox({ box, x, width, row }, fill) {
    const { name, tier, labelStart } = box.frame;
    const isCaller = width === this.width && box.weight > this.zoomed.weight;
    const mark = this.matches.has(box.frame) ? " match" : isCaller ? " caller" : "";
    const title = element("svg", "title", {}, this.describe(box).join("\n"));
    const place = { x, y: row * ROW, width, height: ROW - 1 };
    const rectangle = element("svg", "rect", { class: `f${mark}`, ...place, fill }, title);
    const room = Math.floor((width - PADDING) / CHARACTER);
    const suffix = this.view.split && tier ? ` [${tier}]` : "";
    const label = (name.length + suffix.length <= room ? name : shorten(name.slice(labelStart))) + suffix;

    this.boxOf.set(rectangle, box);
    if (room < LABEL_MIN) return [rectangle];

    const shown = label.length <= room ? label : `${label.slice(0, room - 1)}…`;

    return [rectangle, element("svg", "text", { class: mark, x: x + PADDING, y: row * ROW + 13 }, shown)];
  }

  /** @param {Map<string, string>} colours */
  drawControls(colours) {
    const entries = [...colours].filter(([word]) => word).sort(([a], [b]) => (a < b ? -1 : 1));

    byId("legend").replaceChildren(
      ...entries.map(([word, colour]) =>
        element("html", "span", {}, element("html", "i", { style: `background:${colour}` }), word),
      ),
    );
    byId("reversed").setAttribute("aria-pressed", String(this.view.reversed));
    byId("split").setAttribute("aria-pressed", String(this.view.split));
    byId("reset").disabled = this.zoomed === this.root && !byId("search").value;
  }

  draw() {
    const page = document.documentElement;
    const drawn = document.createDocumentFragment();
    /** @type {Map<string, string>} */
    const legend = new Map();
    let placed = null;

    this.width = page.getBoundingClientRect().width;
    for (let narrowest = NARROWEST; !placed; narrowest *= 2) placed = this.layOut(this.width, narrowest);

    const largestChange = placed.reduce((most, { box }) => Math.max(most, Math.abs(this.change(box))), 1e-4);
    const rows = placed.reduce((most, { row }) => Math.max(most, row + 1), 0);

    for (const each of placed) {
      const [colour, word] = this.paint(each.box, largestChange);

      legend.set(word, colour);
      drawn.append(...this.drawBox(each, colour));
    }
    this.drawControls(legend);

    const top = byId("bar").offsetHeight;

    this.holder.setAttribute("height", String(top));
    this.picture.setAttribute("transform", `translate(0 ${top + PADDING})`);
    this.picture.replaceChildren(drawn);
    // A scroll bar that came and went with the height would change the width.
    page.setAttribute("height", String(Math.max(top + (rows + 1) * ROW, innerHeight + 1)));
  }
}

new FlameGraph();
