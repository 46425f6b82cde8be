// What a search finds: text in a name or a path, in any letter case, or a `file:line`.

/**
 * @typedef {object} Matches
 * @property {boolean[]} methods By index
 * @property {(method: number, line: ?number) => boolean} hasLine
 * @property {{now: number, variance: number}} amount Of the stacks that hold a match
 */

// As a backtrace has it, too: "./app/cart.rb:12:in 'checkout'".
const PLACE = /^(?:from )?(?:\.\/)?(.*?[^:]):(\d*)(?::(?:in .*)?)?$/;

/** Null if there is no text. @param {import("./profile.js").Stacks} stacks @param {string} [text] @returns {Matches | null} */
export function search(stacks, text = "") {
  const wanted = text.trim().toLowerCase();
  if (!wanted) return null;

  const [, path, number] = PLACE.exec(wanted) ?? [];
  const hasText = stacks.methods.map(({ name, file }) => name.toLowerCase().includes(wanted) || file.toLowerCase().includes(wanted));
  const isInFile = stacks.methods.map(({ file, hasLines }) => Boolean(path) && hasLines && file.toLowerCase().includes(path));
  /** @type {Matches["hasLine"]} A method's first line stands for all of it. */
  const hasLine = (method, line) => hasText[method] || (isInFile[method] && (!number || [line, stacks.methods[method].line].includes(Number(number))));
  const methods = stacks.methods.map(() => false);
  const isBelowMatch = new Uint8Array(stacks.length);
  const amount = { now: 0, variance: 0 };

  for (let stack = 1; stack < stacks.length; stack++) {
    const isMatch = hasLine(stacks.method[stack], stacks.line[stack]);
    methods[stacks.method[stack]] ||= isMatch;
    isBelowMatch[stack] = Number(isMatch) | isBelowMatch[stacks.parent[stack]];
    amount.now += isBelowMatch[stack] * stacks.self.now[stack];
    amount.variance += isBelowMatch[stack] * stacks.self.variance[stack];
  }
  return { methods, hasLine, amount };
}
