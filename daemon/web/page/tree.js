// The flame graph's tree of methods. A node's children are worked out only when they are asked
// for: inverted in full, a tree is as large as all its stacks laid end to end.
import { addAmounts, noAmounts } from "./profile.js";

/**
 * @typedef {object} Node
 * @property {number} method -1 in the root
 * @property {Node | null} parent
 * @property {number} depth
 * @property {number} left
 * @property {number} width
 * @property {number} now
 * @property {number} base
 * @property {number} variance
 * @property {number} baseVariance
 * @property {number[]} frames The stacks whose leaves it merges
 * @property {number[]} sources For each of those, the stack whose weight it carries
 * @property {Node[] | null} children
 */

const PATH_RADIX = 36;

/** @returns {Node} */
const newNode = (method, parent) => ({
  method, parent, depth: parent ? parent.depth + 1 : 0, left: 0, width: 0, frames: [], sources: [], children: null, ...noAmounts(),
});

export class Tree {
  /** @param {import("./profile.js").Stacks} stacks @param {boolean} isInverted */
  constructor(stacks, isInverted) {
    this.stacks = stacks;
    this.isInverted = isInverted;
    this.root = Object.assign(newNode(-1, null), { width: stacks.total.width[0], frames: [0] });
    addAmounts(this.root, stacks.total, 0);
  }

  /** The widest first. @param {Node} node @returns {Node[]} */
  childrenOf(node) {
    if (node.children) return node.children;

    const { methods, method, self, total } = this.stacks;
    const weights = this.isInverted ? self : total;
    const byMethod = new Map();
    this.#eachFrameBelow(node, (frame, source) => {
      let child = byMethod.get(method[frame]);
      if (!child) byMethod.set(method[frame], (child = newNode(method[frame], node)));
      child.frames.push(frame);
      child.sources.push(source);
      child.width += weights.width[source];
      addAmounts(child, weights, source);
    });
    node.frames = node.sources = [];
    node.children = [...byMethod.values()].sort((a, b) => b.width - a.width || (methods[a.method].name < methods[b.method].name ? -1 : 1));
    node.children.reduce((left, child) => (child.left = left) + child.width, node.left);
    return node.children;
  }

  #eachFrameBelow(node, visit) {
    const { parent, firstChild, nextSibling, self, length } = this.stacks;
    if (!this.isInverted) {
      for (const frame of node.frames) for (let child = firstChild[frame]; child; child = nextSibling[child]) visit(child, child);
    } else if (node === this.root) {
      for (let stack = 1; stack < length; stack++) if (self.width[stack]) visit(stack, stack);
    } else {
      node.frames.forEach((frame, i) => parent[frame] && visit(parent[frame], node.sources[i]));
    }
  }

  /** For a URL. @param {Node} node */
  pathOf(node) {
    const steps = [];
    for (; node.parent; node = node.parent) steps.push(node.method.toString(PATH_RADIX));
    return steps.reverse().join(".");
  }

  /** As far along the path as this tree goes. @param {string} path */
  find(path) {
    let node = this.root;
    for (const step of path.split(".")) {
      const child = this.childrenOf(node).find(({ method }) => method === parseInt(step, PATH_RADIX));
      if (!child) break;
      node = child;
    }
    return node;
  }
}
