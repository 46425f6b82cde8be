// The timeline of a figure, such as memory: a line for each process or service, and their legend.
import { meanOver } from "./columns.js";
import { byId, element, faint, swatch } from "./dom.js";
import { leadsOf } from "./leads.js";
import { colourAt, COLOURS, paintLines } from "./timeline_paint.js";
import { amount, change, percent } from "./words.js";

/**
 * @typedef {import("./columns.js").Columns} Columns
 * @typedef {{pid?: number, service?: string, process?: string, values: (number | null)[]}} Line
 *
 * @typedef {object} FigureTimeline A reply of /timeline
 * @property {string} unit
 * @property {boolean} is_total
 * @property {{seconds: number}[]} windows
 * @property {Line[]} services
 * @property {number} service_count
 * @property {Line[]} processes
 * @property {number} process_count
 */

const NANOSECONDS = 1e9;

/** @param {Line} line */
const nameOf = ({ pid, process, service }) => (pid ? `${pid} ${process ?? service ?? ""}` : (service ?? "No service"));

/** @param {Line & {colour: string}} line */
function entryOf(line) {
  const [name, value] = line.pid ? ["pid", String(line.pid)] : ["service", line.service];
  return element("li", {},
    element(value ? "button" : "span", { className: "name", name, value, title: value && `Only ${nameOf(line)}` }, swatch(line.colour), nameOf(line)),
    element("span", { className: "number" }),
    line.pid ? leadsOf(String(line.pid)) : undefined);
}

export class FigurePlot {
  /** @param {FigureTimeline} timeline @param {Columns} columns @param {boolean} isPerService */
  constructor(timeline, columns, isPerService) {
    const { unit, is_total: isTotal, windows } = timeline;
    const [lines, count] = isPerService ? [timeline.services, timeline.service_count] : [timeline.processes, timeline.process_count];
    // By name, so that a line keeps its colour when another overtakes it.
    const coloured = lines.slice(0, COLOURS).sort((a, b) => nameOf(a).localeCompare(nameOf(b)));
    /** A total is of time, and shows as a share of one core. @param {number | null} value @param {number} window */
    const heightOf = (value, window) => (isTotal && value !== null ? value / NANOSECONDS / windows[window].seconds : value);

    this.columns = columns;
    this.legend = byId("lines");
    this.unit = unit;
    this.isTotal = isTotal;
    this.lines = lines.map((line) => ({ ...line, colour: colourAt(coloured.indexOf(line)), values: line.values.map(heightOf) }));
    this.listed = this.lines.slice(0, COLOURS);
    /** What the legend gives while nothing is pointed at. */
    this.summary = !lines.length ? "Not known of any process in this span"
      : `${isTotal ? "Mean share of a core" : "Latest, and change"}${count > lines.length ? ` · ${lines.length} of ${count} lines` : ""}`;
  }

  /** @param {number} value */
  #write(value) {
    return this.isTotal ? percent(value, 1) : amount(Math.round(value), this.unit);
  }

  draw() {
    const names = JSON.stringify(this.listed.map((line) => [nameOf(line), line.colour]));
    paintLines(this.columns, this.lines, { write: (value) => this.#write(value).replace(/\.0+\b/, ""), isBinary: this.unit === "bytes", least: this.isTotal ? 0.01 : 10 });
    // Entries stay while the lines do, and with them the keyboard's focus.
    if (this.legend.dataset.names !== names) {
      this.legend.dataset.names = names;
      this.legend.replaceChildren(...this.listed.map(entryOf));
    }
  }

  /** @param {(number | null)[]} values @param {import("./columns.js").Column[] | null} pointed */
  #describe(values, pointed) {
    if (pointed || this.isTotal) {
      const mean = meanOver(pointed ?? this.columns.list, values);
      return [mean >= 0 ? this.#write(mean) : "–"];
    }
    const known = /** @type {number[]} */ (values.filter((value) => value !== null));
    const latest = known[known.length - 1];
    return [`${this.#write(latest)} `, faint(change(latest - known[0], this.unit, 0))];
  }

  /** @param {import("./columns.js").Column[] | null} pointed */
  showValues(pointed) {
    this.listed.forEach(({ values }, i) => this.legend.children[i].querySelector(".number").replaceChildren(...this.#describe(values, pointed)));
  }
}
