// The timeline of CPU time: services, stacked, and their legend.
import { meanOver } from "./columns.js";
import { byId, element, swatch } from "./dom.js";
import { colourAt, COLOURS, paintStack } from "./timeline_paint.js";

/**
 * @typedef {import("./columns.js").Columns} Columns
 * @typedef {{windows: (import("./columns.js").Range & {cpu_seconds: Record<string, number>})[]}} CpuTimeline
 */

/** The busiest, by name; then "" for the rest. @param {CpuTimeline} timeline */
function chooseServices({ windows }) {
  const totals = new Map();
  for (const window of windows) for (const [service, cpu] of Object.entries(window.cpu_seconds)) totals.set(service, (totals.get(service) ?? 0) + cpu);
  /** @type {string[]} */
  const services = [...totals.keys()].filter(Boolean).sort((a, b) => totals.get(b) - totals.get(a)).slice(0, COLOURS).sort();
  return totals.size > services.length ? [...services, ""] : services;
}

export class CpuPlot {
  /** What the legend gives while nothing is pointed at. */
  summary = "Mean cores";

  /** @param {CpuTimeline} timeline @param {Columns} columns */
  constructor(timeline, columns) {
    const services = chooseServices(timeline);
    this.columns = columns;
    this.legend = byId("services");
    this.layers = services.map((service, i) => ({
      service,
      colour: colourAt(service ? i : -1),
      cores: timeline.windows.map(({ from, to, cpu_seconds }) => Object.entries(cpu_seconds)
        .reduce((sum, [name, cpu]) => sum + ((services.includes(name) ? name : "") === service ? cpu / (to - from) : 0), 0)),
    }));
  }

  /** @param {{service?: string | string[]}} chosen */
  draw({ service }) {
    const names = JSON.stringify(this.layers.map((layer) => layer.service));
    const shown = this.layers.filter((layer) => !service || [service].flat().includes(layer.service));
    paintStack(this.columns, shown.map(({ colour, cores }) => ({ colour, values: cores })));
    // Buttons stay while the services do, and with them the keyboard's focus.
    if (this.legend.dataset.names !== names) {
      this.legend.dataset.names = names;
      this.legend.replaceChildren(...this.layers.map(({ service: name, colour }) =>
        element(name ? "button" : "span", { name: "service", value: name, title: name && "Only this service" },
          swatch(colour), name || "Others", " ", element("span", { className: "number faint" }))));
    }
  }

  /** @param {import("./columns.js").Column[] | null} pointed */
  showValues(pointed) {
    this.layers.forEach(({ cores }, i) => {
      const mean = meanOver(pointed ?? this.columns.list, cores);
      this.legend.children[i].querySelector(".number").textContent = mean >= 0 ? mean.toFixed(2) : "–";
    });
  }
}
