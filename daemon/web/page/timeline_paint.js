// Draws the timeline's stack or its lines, and its axes.
import { meanOver } from "./columns.js";
import { byId, element } from "./dom.js";

/**
 * @typedef {import("./columns.js").Columns} Columns
 * @typedef {{colour: string, values: (number | null)[]}} Series With a value for each window
 * @typedef {{write: (value: number) => string, isBinary: boolean, least: number}} Axis It reaches at least to `least`
 */

export const COLOURS = 7; // colours.css has as many
const HEADROOM = 1.1;
/** @type {Axis} */
const CORES = { write: (cores) => `${Number(cores.toPrecision(2))} ${cores === 1 ? "core" : "cores"}`, isBinary: false, least: 0.01 };
const TICK_WIDTH = 80;
const DAY = 86400;
const TICK_STEPS = [60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY];

const percent = (part) => `${100 * part}%`;

/** A name in colours.css. @param {number} index -1 for the rest */
export const colourAt = (index) => `service-${index < 0 ? "rest" : index}`;

/** Lays an element over a range. @param {HTMLElement} band @param {Columns} columns @param {import("./columns.js").Range | null} range */
export function cover(band, columns, range) {
  band.hidden = !range;
  if (range) Object.assign(band.style, { left: percent(columns.placeOf(range.from)), right: percent(1 - columns.placeOf(range.to)) });
}

function path(outline, style) {
  const made = document.createElementNS(byId("stack").namespaceURI, "path");
  made.setAttribute("d", outline);
  Object.assign(made.style, style);
  return made;
}

/** Steps, a column wide each, down to the axis. */
const area = (heights, colour) => path(`M0 1${heights.map((height) => `V${(1 - (height || 0)).toFixed(4)}h1`).join("")}V1Z`, { fill: `var(--${colour})` });

/** Through the middle of each column, and broken where a height is not known. A lone one is a dot. */
function line(heights, colour) {
  const steps = heights.map((height, i) => (height >= 0 ? `${heights[i - 1] >= 0 ? "L" : "M"}${i + 0.5} ${(1 - height).toFixed(4)}h0` : ""));
  const made = path(steps.join(""), { stroke: `var(--${colour})` });
  made.classList.add("line", colour);
  return made;
}

/** @param {number} top @param {Axis} axis */
function levels(top, { write, isBinary }) {
  const unit = isBinary ? 1024 ** Math.floor(Math.log2(top / 3) / 10) : 1;
  const power = unit * 10 ** Math.floor(Math.log10(top / 3 / unit));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= top / 3);
  return [step, 2 * step].filter((value) => value < top).map((value) => {
    const level = element("div", {}, element("span", {}, write(value)));
    level.style.bottom = percent(value / top);
    return level;
  });
}

/** On the marks of the reader's own clock. @param {Columns} columns */
function ticks(columns) {
  const least = ((columns.to - columns.from) * TICK_WIDTH) / byId("chart").clientWidth;
  const step = TICK_STEPS.find((seconds) => seconds >= least) ?? TICK_STEPS.at(-1);
  const offset = 60 * new Date(1000 * columns.from).getTimezoneOffset();
  const made = [];
  for (let time = Math.ceil((columns.from - offset) / step) * step + offset; time < columns.to - least / 2; time += step) {
    const parts = (time - offset) % DAY ? { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } : { month: "short", day: "numeric" };
    made.push(element("span", {}, new Date(1000 * time).toLocaleString([], parts)));
    made.at(-1).style.left = percent(columns.placeOf(time));
  }
  return made;
}

/** @param {Columns} columns @param {SVGElement[]} shapes From the back @param {number} top @param {Axis} axis */
function paint(columns, shapes, top, axis) {
  const everywhere = columns.windows.map(() => 1);
  byId("stack").setAttribute("viewBox", `0 0 ${columns.list.length} 1`);
  byId("stack").replaceChildren(area(columns.list.map((column) => meanOver([column], everywhere)), "paper"), ...shapes);
  byId("levels").replaceChildren(...(columns.windows.length ? levels(top, axis) : []));
  byId("ticks").replaceChildren(...ticks(columns));
}

/** @param {Columns} columns @param {Series[]} series In cores, from the bottom up */
export function paintStack(columns, series) {
  let sums = columns.list.map(() => 0);
  const layers = series.map(({ values }) => (sums = columns.list.map((column, i) => sums[i] + (meanOver([column], values) || 0))));
  const top = HEADROOM * Math.max(CORES.least, ...sums);
  paint(columns, layers.map((layer, i) => area(layer.map((cores) => cores / top), series[i].colour)).reverse(), top, CORES);
}

/** @param {Columns} columns @param {Series[]} series From the front @param {Axis} axis */
export function paintLines(columns, series, axis) {
  const means = series.map(({ values }) => columns.list.map((column) => meanOver([column], values)));
  const top = HEADROOM * Math.max(axis.least, ...means.flat().filter(Number.isFinite));
  paint(columns, means.map((values, i) => line(values.map((value) => value / top), series[i].colour)).reverse(), top, axis);
}
