// One request's time from its start to its end, by what its thread was doing.
import { toggleLabel } from "./breakdown.js";
import { byId, element, printable, swatch } from "./dom.js";
import { amount, percent, place } from "./words.js";

/** @typedef {import("./profile.js").Profile} Profile */
/** @typedef {{row: number, start: number, length: number}} Event Its times are nanoseconds */
/** @typedef {{state: string, peer?: string, line: string, start: number, length: number}} Stretch */

/** Colours in colours.css. @type {Record<string, string>} */
const COLOURS = { running: "service-2", "gvl-wait": "service-1", "cpu-wait": "service-3", blocked: "service-0" };

/** @param {string} state @param {number} share @param {string} title */
function piece(state, share, title) {
  const made = element("span", { title: printable(title) });
  made.style.flex = `${share} 0 0`;
  made.style.background = `var(--${COLOURS[state] ?? "other"})`;
  return made;
}

/** @param {Record<string, number>} states Seconds in each */
export const stateBar = (states) =>
  element("div", { className: "states" },
    ...Object.entries(states).map(([state, seconds]) => piece(state, 1e6 * seconds, `${state}: ${amount(1e9 * seconds, "nanoseconds")}`)));

/** The app's line that is nearest to the leaf. @param {Profile} profile @param {number} stack */
function appLine({ stacks, methods }, stack) {
  for (let at = stack; at; at = stacks.parent[at]) {
    const method = methods[stacks.method[at]];
    if (method.origin === "app") return place(method.shortFile, stacks.line[at]);
  }
  return "";
}

/** Joins neighbours that a reader could not tell apart. @param {Profile} profile @param {Event[]} events */
function stretchesOf(profile, events) {
  /** @type {Stretch[]} */
  const stretches = [];
  for (const { row, start, length } of [...events].sort((a, b) => a.start - b.start)) {
    const { state, peer } = profile.labelSets[profile.rows.labels[row]];
    const line = appLine(profile, profile.rows.stack[row]);
    const last = stretches.at(-1);
    if (last?.state === state && last.peer === peer && last.line === line) last.length += length;
    else stretches.push({ state, peer, line, start, length });
  }
  return stretches;
}

/** @param {Stretch} stretch */
const describe = ({ state, peer, line, start, length }) =>
  [`${amount(length, "nanoseconds")} ${state ?? "not observed"}`, peer && `on ${peer}`, line && `at ${line}`, `from ${amount(start, "nanoseconds")}`].filter(Boolean).join(" ");

/** It is hidden unless the profile is of one request. @param {Profile} profile */
export function showStrip(profile) {
  const stretches = stretchesOf(profile, profile.events ?? []);
  /** @param {Stretch[]} some */
  const lengthOf = (some) => some.reduce((sum, { length }) => sum + length, 0);
  const whole = lengthOf(stretches);
  byId("request").hidden = !stretches.length;
  if (!stretches.length) return;

  byId("request-moment").textContent = printable(`Longest: ${describe(stretches.reduce((a, b) => (b.length > a.length ? b : a)))}`);
  byId("request-strip").replaceChildren(...stretches.map((stretch) => Object.assign(piece(stretch.state, stretch.length, describe(stretch)), {
    onpointerenter: () => (byId("request-moment").textContent = printable(describe(stretch))),
    onclick: () => toggleLabel(stretch.peer ? `peer=${stretch.peer}` : `state=${stretch.state}`),
  })));
  byId("request-states").replaceChildren(...Object.keys(COLOURS).flatMap((state) => {
    const length = lengthOf(stretches.filter((stretch) => stretch.state === state));
    return length ? [element("button", { onclick: () => toggleLabel(`state=${state}`) }, swatch(COLOURS[state]), `${state} ${percent(length, whole)}`)] : [];
  }));
}
