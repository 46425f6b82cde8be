// The windows of /timeline, as columns of one width. Times are Unix seconds.

/**
 * @typedef {{from: number, to: number}} Range
 * @typedef {Range & {cpu_seconds: Record<string, number>}} Window
 * @typedef {Range & {seconds: number, cpu: Map<string, number>}} Column `seconds` of it have history
 */

const MAX_SERVICES = 7; // colours.css has as many
const EDGE = 0.25; // windows close a little after their marks

/** @param {Range} a @param {Range} b */
const overlap = (a, b) => Math.max(0, Math.min(a.to, b.to) - Math.max(a.from, b.from));
const add = (sums, key, value) => sums.set(key, (sums.get(key) ?? 0) + value);

export class Columns {
  /** @param {Range & {windows: Window[]}} timeline @param {number} step */
  constructor({ from, to, windows }, step) {
    const totals = new Map();
    for (const window of windows) for (const [service, cpu] of Object.entries(window.cpu_seconds)) add(totals, service, cpu);
    /** The busiest, by name; then "" for the rest. */
    this.services = [...totals.keys()].filter(Boolean).sort((a, b) => totals.get(b) - totals.get(a)).slice(0, MAX_SERVICES).sort();
    if (totals.size > this.services.length) this.services.push("");
    this.windows = windows;
    this.step = step;
    this.from = Math.floor(from / step) * step;
    /** @type {Column[]} */
    this.list = Array.from({ length: Math.max(1, Math.ceil((to - this.from) / step)) }, (_, i) =>
      ({ from: this.from + i * step, to: this.from + (i + 1) * step, seconds: 0, cpu: new Map() }));
    this.to = this.list.at(-1).to;
    windows.forEach((window) => this.#spread(window));
  }

  #spread(window) {
    for (const column of this.list.slice(this.indexAt(window.from), this.indexAt(window.to) + 1)) {
      const seconds = overlap(column, window);
      if (!seconds) continue;
      column.seconds += seconds;
      for (const [service, cpu] of Object.entries(window.cpu_seconds)) add(column.cpu, service, (cpu * seconds) / (window.to - window.from));
    }
  }

  /** @param {number} time */
  indexAt(time) {
    return Math.max(0, Math.min(this.list.length - 1, Math.floor((time - this.from) / this.step)));
  }

  /** From 0 to 1. @param {number} time */
  placeOf(time) {
    return (time - this.from) / (this.to - this.from);
  }

  /** The mean while there was history; NaN if there was none. @param {Column[]} columns @param {string} service */
  coresOf(columns, service) {
    const counts = (name) => name === service || (!service && !this.services.includes(name));
    const cpu = columns.flatMap((column) => [...column.cpu]).reduce((sum, [name, value]) => sum + (counts(name) ? value : 0), 0);
    const seconds = columns.reduce((sum, column) => sum + column.seconds, 0);
    return seconds > EDGE ? cpu / seconds : NaN;
  }

  /** @param {Range} range */
  #windowsIn(range) {
    return this.windows.filter((window) => overlap(window, range) > Math.min(EDGE, (window.to - window.from) / 2));
  }

  /** To the edges of its windows, since /profile takes each that a range touches. Null if it has none. @param {Range} range */
  snap(range) {
    const windows = this.#windowsIn(range);
    return windows.length ? { from: Math.min(...windows.map(({ from }) => from)), to: Math.max(...windows.map(({ to }) => to)) } : null;
  }

  /** Of history, if the range is in sight. @param {Range} range */
  lengthOf(range) {
    if (range.from < this.from || range.to > this.to + EDGE) return range.to - range.from;
    return this.#windowsIn(range).reduce((sum, { from, to }) => sum + to - from, 0);
  }
}
