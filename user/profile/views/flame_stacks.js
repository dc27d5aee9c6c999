// The stacks of a flame graph, and the boxes that they make. This and flame_graph.js are embedded as
// they stand in each SVG, so they must not contain the end of a CDATA section.
/* exported Stacks */
"use strict";

/**
 * One function in one tier.
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} runtime
 * @property {string} tier
 * @property {number} labelStart Where the name goes on after a result type and a package.
 * @property {string} colour Of its runtime.
 * @property {string} paler
 * @property {string} kind Its tier's class, for the legend.
 * @property {string} kindColour
 * @property {number} merged The number of the first frame of its function.
 */

/**
 * What is drawn as one rectangle. Its children are worked out only when they are to be seen.
 * @typedef {object} Box
 * @property {Frame} frame Any of its nodes'.
 * @property {Box | null} parent
 * @property {number[]} nodes Of the tree of stacks.
 * @property {number[]} leaves In the reversed view, for each node: the one whose samples it has.
 * @property {number} samples
 * @property {number} weight
 * @property {number} before Its weight in the other recording.
 * @property {number} inlined That part of its weight.
 * @property {Box[]} [children]
 */

/** @typedef {{reversed: boolean, split: boolean}} View */

/** @param {string} name */
function textsOfClass(name) {
  return Array.from(document.querySelectorAll(`metadata.${name}`), (each) => each.textContent ?? "");
}

/** @returns {Frame[]} */
function readFrames() {
  /** @type {[string, string, string, number, string, string, string, string][]} */
  const rows = textsOfClass("frames").flatMap((text) => JSON.parse(text));
  /** @type {Map<string, number>} */
  const firsts = new Map();

  return rows.map(([name, runtime, tier, labelStart, colour, paler, kind, kindColour], number) => {
    const merged = firsts.get(`${runtime} ${name}`) ?? number;

    firsts.set(`${runtime} ${name}`, merged);
    return { name, runtime, tier, labelStart, colour, paler, kind, kindColour, merged };
  });
}

/** Samples, their weight, and their weight before, for each node. */
class Amounts {
  /** @param {number} count */
  constructor(count) {
    this.samples = new Float64Array(count);
    this.weight = new Float64Array(count);
    this.before = new Float64Array(count);
  }
}

/**
 * The tree of all stacks. Its nodes are numbered in preorder, and 0 is the root. In the file, a node
 * is its frame's number, "(", its amounts, its children and ")". The amounts are numbers that end in
 * "s" for its own samples, "w" for their weight, and "b" for their weight before.
 */
class Stacks {
  constructor() {
    const text = textsOfClass("stacks").join("");
    const most = Math.ceil(text.length / "0()".length) + 1;

    /** @type {{caption: string, hasBefore: boolean}} */
    this.about = JSON.parse(textsOfClass("about")[0]);
    this.frames = readFrames();
    this.frameOf = new Int32Array(most);
    this.parentOf = new Int32Array(most);
    /** For each node, the first that is not under it. */
    this.endOf = new Int32Array(most);
    this.own = new Amounts(most);
    this.count = this.endOf[0] = this.parse(text);
    this.total = new Amounts(this.count);
    for (const column of /** @type {const} */ (["samples", "weight", "before"])) {
      const totals = this.total[column];

      totals.set(this.own[column].subarray(0, this.count));
      for (let node = this.count - 1; node > 0; node--) totals[this.parentOf[node]] += totals[node];
    }
  }

  /**
   * @param {string} text
   * @returns {number} How many nodes there are.
   */
  parse(text) {
    let count = 1;

    for (let at = 0, node = 0, number = 0; at < text.length; at++) {
      const digit = text.charCodeAt(at) - "0".charCodeAt(0);

      if (digit >= 0 && digit <= 9) {
        number = 10 * number + digit;
        continue;
      }
      if (text[at] === "(") {
        this.frameOf[count] = number;
        this.parentOf[count] = node;
        node = count++;
      } else if (text[at] === ")") {
        this.endOf[node] = count;
        node = this.parentOf[node];
      } else {
        this.own[text[at] === "s" ? "samples" : text[at] === "w" ? "weight" : "before"][node] = number;
      }
      number = 0;
    }
    return count;
  }

  /** @returns {Box} The one that holds all, and is not drawn. */
  root() {
    const [samples, weight, before] = [this.total.samples[0], this.total.weight[0], this.total.before[0]];

    return { frame: this.frames[0], parent: null, nodes: [0], leaves: [], samples, weight, before, inlined: 0 };
  }

  /**
   * Visits the nodes that come after a box's, each with the node that has its amounts.
   * @param {Box} box
   * @param {View} view
   * @param {(node: number, leaf: number) => void} visit
   */
  forEachNext(box, view, visit) {
    if (!view.reversed) {
      for (const node of box.nodes) {
        for (let child = node + 1; child < this.endOf[node]; child = this.endOf[child]) visit(child, child);
      }
    } else if (box.parent) {
      box.nodes.forEach((node, i) => this.parentOf[node] && visit(this.parentOf[node], box.leaves[i]));
    } else {
      for (let node = 1; node < this.count; node++) {
        if (this.own.weight[node] || this.own.before[node]) visit(node, node);
      }
    }
  }

  /**
   * By name, as flame graphs have them; reversed, the hottest first.
   * @param {Box} parent
   * @param {View} view Must be the same for all boxes under one root.
   * @returns {Box[]}
   */
  childrenOf(parent, view) {
    if (parent.children) return parent.children;

    const amounts = view.reversed ? this.own : this.total;
    /** @type {Map<number, Box>} */
    const boxes = new Map();

    this.forEachNext(parent, view, (node, leaf) => {
      const frame = this.frames[this.frameOf[node]];
      const key = view.split ? this.frameOf[node] : frame.merged;
      let box = boxes.get(key);

      if (!box) {
        box = { frame, parent, nodes: [], leaves: [], samples: 0, weight: 0, before: 0, inlined: 0 };
        boxes.set(key, box);
      }
      box.nodes.push(node);
      box.leaves.push(leaf);
      box.samples += amounts.samples[leaf];
      box.weight += amounts.weight[leaf];
      box.before += amounts.before[leaf];
      box.inlined += frame.tier === "inlined" ? amounts.weight[leaf] : 0;
    });

    /** @type {(a: string, b: string) => number} */
    const compare = (a, b) => Number(a > b) - Number(a < b);

    parent.children = [...boxes.values()].sort(
      (a, b) =>
        (view.reversed ? b.weight - a.weight : 0) ||
        compare(a.frame.name, b.frame.name) ||
        compare(a.frame.tier, b.frame.tier),
    );
    return parent.children;
  }

  /**
   * The share of the stacks that have such a frame, however narrow it is.
   * @param {Set<Frame>} wanted
   */
  shareWith(wanted) {
    const isWanted = this.frames.map((frame) => wanted.has(frame));
    let weight = 0;

    for (let node = 1; node < this.count; ) {
      const matches = isWanted[this.frameOf[node]];

      weight += matches ? this.total.weight[node] : 0;
      node = matches ? this.endOf[node] : node + 1;
    }
    return weight / this.total.weight[0];
  }
}
