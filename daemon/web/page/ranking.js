// Self and total amounts, by method or by line.
import { addAmounts, isNoise, noAmounts, withoutBlock } from "./profile.js";

/**
 * @typedef {import("./profile.js").Stacks} Stacks
 *
 * @typedef {object} Rank
 * @property {number} method Of a line that several blocks ran, the one with the widest stack there
 * @property {?number} line
 * @property {import("./profile.js").Amounts} self
 * @property {import("./profile.js").Amounts} total Each stack counts once, however often it recurs
 */

const LINES_PER_METHOD = 2 ** 32;

/** For each method, an index that it shares with its blocks. @param {import("./profile.js").Method[]} methods */
function familiesOf(methods) {
  const keys = methods.map(({ name, file }) => `${withoutBlock(name)}\n${file}`);
  const indexes = new Map(keys.map((key, index) => [key, index]));
  return keys.map((key) => indexes.get(key));
}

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
  const families = byLine ? familiesOf(stacks.methods) : [];

  function enter(stack) {
    const frame = frameOf(stack);
    if (!frame) return null;

    const method = stacks.method[frame];
    const line = byLine ? stacks.line[frame] : stacks.methods[method].line;
    const key = byLine ? families[method] * LINES_PER_METHOD + (line ?? -LINES_PER_METHOD / 2) : method;
    let entry = ranks.get(key);
    if (!entry) ranks.set(key, (entry = { method, line, self: noAmounts(), total: noAmounts(), recursions: 0, widest: 0 }));
    if (self.width[stack] > entry.widest) Object.assign(entry, { method, widest: self.width[stack] });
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

/** @param {import("./profile.js").Amounts} amounts */
const sizeOf = ({ now, base }) => Math.abs(now - base);

/**
 * The largest first; in a comparison, the largest change, and noise last.
 * @param {Stacks} stacks @param {"self" | "total"} column @returns {(a: Rank, b: Rank) => number}
 */
export const largestFirst = ({ profile }, column) => (a, b) =>
  isNoise(profile, a[column]) - isNoise(profile, b[column]) || sizeOf(b[column]) - sizeOf(a[column]);

/** A comparison's methods in the order of profile/changes.h. @param {Stacks} stacks @param {Rank[]} ranks */
export function causesFirst(stacks, ranks) {
  const { profile, where } = stacks;
  const { causes } = profile.comparison;
  // The causes are those of all samples, and may not show under one label.
  const isCause = ({ method, total }) => causes.includes(method) && !(where && isNoise(profile, total));
  const hasChanged = ({ self, total }) => !isNoise(profile, self) || !isNoise(profile, total);
  const others = ranks.filter((rank) => !isCause(rank)).sort(largestFirst(stacks, "total")).sort(largestFirst(stacks, "self"));
  return {
    changes: [...ranks.filter(isCause).sort((a, b) => causes.indexOf(a.method) - causes.indexOf(b.method)), ...others.filter(hasChanged)],
    noise: others.filter((rank) => !hasChanged(rank)),
  };
}
