// A profile as format/page.c writes it, and the part of it that is being looked at.

/**
 * @typedef {{name: string, file: string, shortFile: string, line: ?number, origin: string, gem?: string, hasLines: boolean}} Method
 * @typedef {{now: number, base: number, variance: number, baseVariance: number}} Amounts `base` is 0 but in a
 *   comparison, and a variance is 0 but of an estimate
 *
 * @typedef {object} Comparison
 * @property {string} [unit] Such as "per request"
 * @property {string} [verdict]
 * @property {number} factor The base's amounts have been multiplied by it
 * @property {number} divisor Turns an amount into one per unit
 * @property {number} noiseLimit In standard errors
 * @property {number[]} causes The methods that explain the change, the largest first
 * @property {number} baseDurationMs
 *
 * @typedef {object} Profile
 * @property {string} id
 * @property {import("./state.js").Parameters} view What the daemon was asked to apply
 * @property {string} title
 * @property {string} type
 * @property {string} unit
 * @property {number} startMs
 * @property {number} durationMs
 * @property {Comparison} [comparison]
 * @property {string} [breakdown] The label that its type opens with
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

/** @returns {Amounts} */
export const noAmounts = () => ({ now: 0, base: 0, variance: 0, baseVariance: 0 });

/** @param {Amounts} amounts @param {Weights} weights @param {number} stack */
export function addAmounts(amounts, weights, stack) {
  amounts.now += weights.now[stack];
  amounts.base += weights.base[stack];
  amounts.variance += weights.variance[stack];
  amounts.baseVariance += weights.baseVariance[stack];
}

const surprise = (seen, expected) => (seen > 0 ? seen * Math.log(seen / expected) : 0);

/** Whether chance can explain the change, as amounts_change_score() in profile/amounts.c has it. @param {Profile} profile @param {Amounts} amounts */
export function isNoise({ comparison }, amounts) {
  if (!comparison) return false;
  const { factor, noiseLimit } = comparison;
  const variance = amounts.variance + amounts.baseVariance / factor ** 2;
  if (amounts.now === amounts.base || !variance) return amounts.now === amounts.base;
  if (amounts.now < 0 || amounts.base < 0) return (amounts.now - amounts.base) ** 2 <= noiseLimit ** 2 * factor * variance;

  const [now, base] = [amounts.now, amounts.base / factor];
  const expected = ((now + base) * factor) / (1 + factor);
  return (2 * (surprise(now, expected) + surprise(base, now + base - expected)) * (now + base)) / variance <= noiseLimit ** 2;
}

/** @param {string} name */
export const withoutBlock = (name) => name.replace(/^(?:(?:block(?: \(.*?\))?|rescue|ensure) in )+/, "");

/** The stacks that have samples, once a label is chosen. Fields are columns. */
export class Stacks {
  /** @param {Profile} profile @param {string} [where] */
  constructor(profile, where) {
    this.profile = profile;
    this.where = where;
    this.methods = profile.methods;
    this.parent = Int32Array.from(profile.stacks.parent);
    this.method = Int32Array.from(profile.stacks.method);
    this.line = profile.stacks.line;
    this.length = this.parent.length;
    /** @type {Weights} */
    this.self = this.#weigh(where);
    /** @type {Weights} */
    this.total = Object.fromEntries(Object.entries(this.self).map(([name, column]) => [name, this.#sum(column)]));
    /** What shares are of. What grew and what shrank do not cancel out in it. */
    this.whole = (profile.comparison ? this.total.now : this.total.width)[0];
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

  #weigh(where) {
    const { rows, labelSets } = this.profile;
    const isWanted = labelSets.map((labels) => !where || Object.entries(labels).some(([key, value]) => `${key}=${value}` === where));
    const now = new Float64Array(this.length);
    const base = new Float64Array(this.length);
    const variance = new Float64Array(this.length);
    const baseVariance = new Float64Array(this.length);
    rows.stack.forEach((stack, row) => {
      if (!isWanted[rows.labels[row]]) return;
      now[stack] += rows.now[row];
      base[stack] += rows.base[row];
      (rows.base[row] ? baseVariance : variance)[stack] += rows.error[row] ** 2;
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

/**
 * The labels that samples have, each with its values' amounts, the largest first; in a comparison, the largest change.
 * @param {Profile} profile
 * @returns {Map<string, [value: string, amounts: Amounts][]>}
 */
export function sumByLabel({ rows, labelSets }) {
  const keys = new Map();
  const sumsOfSets = labelSets.map((labels) => Object.entries(labels).map(([key, value]) => {
    if (!keys.has(key)) keys.set(key, new Map());
    if (!keys.get(key).has(value)) keys.get(key).set(value, noAmounts());
    return keys.get(key).get(value);
  }));
  rows.labels.forEach((set, row) => {
    for (const sum of sumsOfSets[set]) {
      sum.now += rows.now[row];
      sum.base += rows.base[row];
      sum[rows.base[row] ? "baseVariance" : "variance"] += rows.error[row] ** 2;
    }
  });
  const sizeOf = ([, { now, base }]) => Math.abs(now - base);
  return new Map([...keys].sort(([a], [b]) => a.localeCompare(b)).map(([key, values]) => [key, [...values].sort((a, b) => sizeOf(b) - sizeOf(a))]));
}
