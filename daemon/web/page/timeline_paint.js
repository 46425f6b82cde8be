// Draws the timeline's stack and its axes.
import { byId, element } from "./dom.js";

/** @typedef {import("./columns.js").Columns} Columns */

const HEADROOM = 1.1;
const LEAST_CORES = 0.01;
const TICK_WIDTH = 80;
const DAY = 86400;
const TICK_STEPS = [60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY];

const percent = (part) => `${100 * part}%`;

/** A name in colours.css. @param {Columns} columns @param {string} service */
export const colourOf = ({ services }, service) => (service && services.includes(service) ? `service-${services.indexOf(service)}` : "service-rest");

/** Lays an element over a range. @param {HTMLElement} band @param {Columns} columns @param {import("./columns.js").Range | null} range */
export function cover(band, columns, range) {
  band.hidden = !range;
  if (range) Object.assign(band.style, { left: percent(columns.placeOf(range.from)), right: percent(1 - columns.placeOf(range.to)) });
}

/** Steps, a column wide each, down to the axis. */
function area(heights, colour) {
  const path = document.createElementNS(byId("stack").namespaceURI, "path");
  path.setAttribute("d", `M0 1${heights.map((height) => `V${(1 - (height || 0)).toFixed(4)}h1`).join("")}V1Z`);
  path.style.fill = `var(--${colour})`;
  return path;
}

function levels(top) {
  const power = 10 ** Math.floor(Math.log10(top / 3));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= top / 3);
  return [step, 2 * step].filter((cores) => cores < top).map((cores) => {
    const line = element("div", {}, element("span", {}, `${Number(cores.toPrecision(2))} ${cores === 1 ? "core" : "cores"}`));
    line.style.bottom = percent(cores / top);
    return line;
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

/** @param {Columns} columns @param {string[]} services From the bottom up */
export function paintTimeline(columns, services) {
  let sums = columns.list.map(() => 0);
  const layers = services.map((service) => (sums = columns.list.map((column, i) => sums[i] + (columns.coresOf([column], service) || 0))));
  const top = HEADROOM * Math.max(LEAST_CORES, ...sums);

  byId("stack").setAttribute("viewBox", `0 0 ${columns.list.length} 1`);
  byId("stack").replaceChildren(
    area(columns.list.map((column) => Number(columns.coresOf([column], "") >= 0)), "paper"),
    ...layers.map((layer, i) => area(layer.map((cores) => cores / top), colourOf(columns, services[i]))).reverse());
  byId("levels").replaceChildren(...(columns.windows.length ? levels(top) : []));
  byId("ticks").replaceChildren(...ticks(columns));
}
