// A profile as format/page.c writes it, and the part of it that is being looked at.

/**
 * @typedef {{name: string, file: string, shortFile: string, line: ?number, origin: string, gem?: string, hasLines: boolean}} Method
 * @typedef {{now: number, base: number, variance: number, baseVariance: number}} Amounts `base` is 0 but in a
 *   comparison, and a variance is 0 but of an estimate
 *
 * @typedef {object} Profile
 * @property {string} id
 * @property {string} title
 * @property {string} type
 * @property {string} unit
 * @property {number} startMs
 * @property {boolean} isComparison
 * @property {string[]} comments
 * @property {Record<string, string>} origins Titles by key
 * @property {Record<string, string>} downloads Extensions by format
 * @property {Method[]} methods
 * @property {import("./request_strip.js").Event[]} [events] Only of one request
 * @property {Record<string, string>[]} labelSets
 * @property {{parent: number[], method: number[], line: (?number)[]}} stacks A tree; 0 is the root, and parents come first
 * @property {{stack: number[], labels: number[], now: number[], base: number[], error: number[]}} rows `error` is an estimate's standard error
 *
 * @typedef {{now: Float64Array, base: Float64Array, variance: Float64Array, baseVariance: Float64Array, width: Float64Array}} Weights By stack
 */

/** @type {Method} */
const ONLY_GEMS = { name: "(gems that no app code called)", file: "", shortFile: "", line: null, origin: "gem", hasLines: false };

/** @returns {Amounts} */
export const noAmounts = () => ({ now: 0, base: 0, variance: 0, baseVariance: 0 });

/** @param {Amounts} amounts @param {Weights} weights @param {number} stack */
export function addAmounts(amounts, weights, stack) {
  amounts.now += weights.now[stack];
  amounts.base += weights.base[stack];
  amounts.variance += weights.variance[stack];
  amounts.baseVariance += weights.baseVariance[stack];
}

/** The stacks that have samples, once a label is chosen and gems are hidden. Fields are columns. */
export class Stacks {
  /** @param {Profile} profile @param {{where?: string, hidesGems: boolean}} options */
  constructor(profile, { where, hidesGems }) {
    this.profile = profile;
    this.methods = [...profile.methods, ONLY_GEMS];
    this.parent = Int32Array.from([...profile.stacks.parent, 0]);
    this.method = Int32Array.from([...profile.stacks.method, profile.methods.length]);
    this.line = [...profile.stacks.line, null];
    this.length = this.parent.length;
    /** @type {Weights} */
    this.self = this.#weigh(where, hidesGems ? this.#foldGems() : null);
    /** @type {Weights} */
    this.total = Object.fromEntries(Object.entries(this.self).map(([name, column]) => [name, this.#sum(column)]));
    /** What shares are of. What grew and what shrank do not cancel out in it. */
    this.whole = (profile.isComparison ? this.total.now : this.total.width)[0];
    this.firstChild = new Int32Array(this.length);
    this.nextSibling = new Int32Array(this.length);
    for (let stack = this.length - 1; stack > 0; stack--) {
      if (!this.total.width[stack]) continue;
      this.nextSibling[stack] = this.firstChild[this.parent[stack]];
      this.firstChild[this.parent[stack]] = stack;
    }
    this.nearestLine = this.nearest((method) => method.hasLines);
    this.nearestAppLine = this.nearest((method) => method.origin === "app");
  }

  /** For each stack, itself or the closest caller whose method passes; else 0. @param {(method: Method) => boolean} passes */
  nearest(passes) {
    const passed = this.methods.map(passes);
    const found = new Int32Array(this.length);
    for (let stack = 1; stack < this.length; stack++) found[stack] = passed[this.method[stack]] ? stack : found[this.parent[stack]];
    return found;
  }

  /** Takes out gems, and the parts of Ruby that they call. Returns the stack that each is charged to. */
  #foldGems() {
    const kept = new Int32Array(this.length);
    for (let stack = 1; stack < this.length; stack++) {
      const { origin } = this.methods[this.method[stack]];
      const parent = this.parent[stack];
      const isHidden = origin === "gem" || (origin !== "app" && origin !== "gc" && kept[parent] !== parent);
      kept[stack] = isHidden ? kept[parent] : stack;
      this.parent[stack] = kept[parent];
    }
    return kept.map((target, stack) => (stack && !target ? this.length - 1 : target));
  }

  #weigh(where, chargedTo) {
    const { rows, labelSets } = this.profile;
    const isWanted = labelSets.map((labels) => !where || Object.entries(labels).some(([key, value]) => `${key}=${value}` === where));
    const now = new Float64Array(this.length);
    const base = new Float64Array(this.length);
    const variance = new Float64Array(this.length);
    const baseVariance = new Float64Array(this.length);
    rows.stack.forEach((stack, row) => {
      if (!isWanted[rows.labels[row]]) return;
      now[chargedTo?.[stack] ?? stack] += rows.now[row];
      base[chargedTo?.[stack] ?? stack] += rows.base[row];
      (rows.base[row] ? baseVariance : variance)[chargedTo?.[stack] ?? stack] += rows.error[row] ** 2;
    });
    // The larger of the two, so that what only the base has shows too. So does what shrank.
    return { now, base, variance, baseVariance, width: now.map((value, stack) => Math.max(Math.abs(value), base[stack])) };
  }

  #sum(self) {
    const total = self.slice();
    for (let stack = this.length - 1; stack > 0; stack--) total[this.parent[stack]] += total[stack];
    return total;
  }
}

/** Whether the name or file holds the text, in any letter case. @param {string} text @returns {(method: Method) => boolean} */
export function matcher(text) {
  const wanted = text.trim().toLowerCase();
  return (method) => method.name.toLowerCase().includes(wanted) || method.file.toLowerCase().includes(wanted);
}

/** The amount in stacks that hold such a method, and its variance. @param {Stacks} stacks @param {(method: Method) => boolean} passes */
export function amountThrough(stacks, passes) {
  const nearest = stacks.nearest(passes);
  const sum = (column) => nearest.reduce((total, found, stack) => total + (found ? column[stack] : 0), 0);
  return { now: sum(stacks.self.now), variance: sum(stacks.self.variance) };
}

/**
 * The labels that tell samples apart, each with its values' amounts, the largest first.
 * @param {Profile} profile
 * @returns {[key: string, values: [value: string, amount: {now: number, variance: number}][]][]}
 */
export function labelChoices({ rows, labelSets }) {
  const amounts = labelSets.map(() => ({ now: 0, variance: 0 }));
  const keys = new Map();
  const add = (sum, now, variance) => ({ now: (sum?.now ?? 0) + now, variance: (sum?.variance ?? 0) + variance });
  rows.labels.forEach((set, row) => (amounts[set] = add(amounts[set], rows.now[row], rows.base[row] ? 0 : rows.error[row] ** 2)));
  labelSets.forEach((labels, set) => {
    for (const [key, value] of Object.entries(labels)) {
      if (!keys.has(key)) keys.set(key, new Map());
      keys.get(key).set(value, add(keys.get(key).get(value), amounts[set].now, amounts[set].variance));
    }
  });
  return [...keys]
    .filter(([key, values]) => values.size > 1 || labelSets.some((labels) => !Object.hasOwn(labels, key)))
    .map(([key, values]) => [key, [...values].sort((a, b) => b[1].now - a[1].now)])
    .sort(([a], [b]) => a.localeCompare(b));
}
