// The windows of /timeline, as columns of one width. Times are Unix seconds.

/**
 * @typedef {{from: number, to: number}} Range
 * @typedef {Range & {parts: {window: number, seconds: number}[]}} Column With the windows that overlap it
 */

const EDGE = 0.25; // windows close a little after their marks
const OPEN_WITHIN = 2; // of the present, which is known to the second

/** @param {Range} a @param {Range} b */
const overlap = (a, b) => Math.max(0, Math.min(a.to, b.to) - Math.max(a.from, b.from));

/** The mean while it was known; NaN if it never was. @param {Column[]} columns @param {(number | null)[]} values By window */
export function meanOver(columns, values) {
  const known = columns.flatMap(({ parts }) => parts).filter(({ window }) => values[window] !== null);
  const time = known.reduce((sum, { seconds }) => sum + seconds, 0);
  return time > EDGE ? known.reduce((sum, { window, seconds }) => sum + values[window] * seconds, 0) / time : NaN;
}

export class Columns {
  /** @param {Range & {windows: Range[], present: number}} timeline @param {number} step */
  constructor({ from, to, windows, present }, step) {
    this.windows = windows;
    /** It still grows, so a range with it would hold more each time that it was asked for. */
    this.open = windows.at(-1)?.to > present - OPEN_WITHIN ? windows.at(-1) : null;
    this.step = step;
    this.from = Math.floor(from / step) * step;
    /** @type {Column[]} */
    this.list = Array.from({ length: Math.max(1, Math.ceil((to - this.from) / step)) }, (_, i) =>
      ({ from: this.from + i * step, to: this.from + (i + 1) * step, parts: [] }));
    this.to = this.list.at(-1).to;
    windows.forEach((range, window) => {
      for (const column of this.list.slice(this.indexAt(range.from), this.indexAt(range.to) + 1)) column.parts.push({ window, seconds: overlap(column, range) });
    });
  }

  /** @param {number} time */
  indexAt(time) {
    return Math.max(0, Math.min(this.list.length - 1, Math.floor((time - this.from) / this.step)));
  }

  /** From 0 to 1. @param {number} time */
  placeOf(time) {
    return (time - this.from) / (this.to - this.from);
  }

  /** To the edges of its closed windows, since /profile takes each that a range touches. Null if it has none. @param {Range} range */
  snap(range) {
    const windows = this.windows.filter((window) => window !== this.open && overlap(window, range) > Math.min(EDGE, (window.to - window.from) / 2));
    return windows.length ? { from: Math.min(...windows.map(({ from }) => from)), to: Math.max(...windows.map(({ to }) => to)) } : null;
  }
}
