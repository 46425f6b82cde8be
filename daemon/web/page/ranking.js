// Self and total amounts, by method or by line.
import { addAmounts, noAmounts } from "./profile.js";

/**
 * @typedef {import("./profile.js").Stacks} Stacks
 *
 * @typedef {object} Rank
 * @property {number} method
 * @property {?number} line
 * @property {import("./profile.js").Amounts} self
 * @property {import("./profile.js").Amounts} total Each stack counts once, however often it recurs
 */

const LINES_PER_METHOD = 2 ** 32;

/**
 * @param {Stacks} stacks
 * @param {(stack: number) => number} frameOf The stack whose leaf this one is charged to, or 0
 * @param {boolean} byLine
 * @returns {Rank[]}
 */
function rank(stacks, frameOf, byLine) {
  const { firstChild, nextSibling, parent, self, total } = stacks;
  const ranks = new Map();
  const open = [];

  function enter(stack) {
    const frame = frameOf(stack);
    if (!frame) return null;

    const method = stacks.method[frame];
    const line = byLine ? stacks.line[frame] : stacks.methods[method].line;
    const key = byLine ? method * LINES_PER_METHOD + (line ?? -LINES_PER_METHOD / 2) : method;
    let entry = ranks.get(key);
    if (!entry) ranks.set(key, (entry = { method, line, self: noAmounts(), total: noAmounts(), recursions: 0 }));
    addAmounts(entry.self, self, stack);
    if (entry.recursions++ === 0) addAmounts(entry.total, total, stack);
    return entry;
  }

  for (let stack = firstChild[0]; stack; ) {
    open.push(enter(stack));
    let next = firstChild[stack];
    for (; !next && stack; stack = parent[stack]) {
      const left = open.pop();
      if (left) left.recursions--;
      next = nextSibling[stack];
    }
    stack = next;
  }
  return [...ranks.values()];
}

/** @param {Stacks} stacks */
export const rankMethods = (stacks) => rank(stacks, (stack) => stack, false);

/** A C method counts towards its caller's line. @param {Stacks} stacks */
export const rankLines = (stacks) => rank(stacks, (stack) => stacks.nearestLine[stack], true);

/** Everything counts towards the app's line that led to it. @param {Stacks} stacks */
export const rankAppLines = (stacks) => rank(stacks, (stack) => stacks.nearestAppLine[stack], true);

/** @param {Stacks} stacks @param {number} method */
export const rankLinesOf = (stacks, method) => rank(stacks, (stack) => (stacks.method[stack] === method ? stack : 0), true);

/** @param {Stacks} stacks @param {number} method @param {Int32Array} nearest The callers that count */
export const rankCallersOf = (stacks, method, nearest) =>
  rank(stacks, (stack) => (stacks.method[stack] === method ? nearest[stacks.parent[stack]] : 0), true);

/** The largest first; in a comparison, the largest change. @param {"self" | "total"} column @returns {(a: Rank, b: Rank) => number} */
export const largestFirst = (column) => (a, b) => Math.abs(b[column].now - b[column].base) - Math.abs(a[column].now - a[column].base);
