// The links from a process's line: to what holds its memory, and to the lines that made it grow.
import { byId, element } from "./dom.js";
import { canRecord, chosenSeconds, isAlwaysOn } from "./recorder.js";
import { currentState, linkTo, timelineOf } from "./state.js";

/** @typedef {import("./state.js").State} State */
/** @typedef {{from: number, to?: number}} Past Without `to`, up to now */

/** @type {Past | null} */
let range = null;

/** @param {string} pid @returns {State | undefined} */
const holdersOf = (pid) => (canRecord(pid, "heap") ? { type: "heap" } : undefined);

/** From history if it has them, and else recorded now. @param {string} pid @returns {State | undefined} */
function linesOf(pid) {
  const state = currentState();
  const types = state.figure === "resident" || state.figure === "private" ? ["rss", "retained"] : ["retained", "rss"];
  const kept = types.find(isAlwaysOn);
  const live = types.find((type) => canRecord(pid, type));
  if (kept && range) return { type: kept, from: range.from, to: range.to, ...timelineOf(state) };
  return live ? { type: live, seconds: chosenSeconds() } : undefined;
}

const LEADS = [
  { text: "Holders", title: "What holds its objects now", find: holdersOf },
  { text: "Lines", title: "The lines that make it grow", find: linesOf },
];

/** They stay hidden until updateLeads(). @param {string} pid @returns {HTMLElement} */
export function leadsOf(pid) {
  const links = LEADS.map(({ text, title }) => element("a", { className: "button", title, ariaLabel: `${text} of ${pid}`, hidden: true }, text));
  const leads = element("span", { className: "leads" }, ...links);
  leads.dataset.pid = pid;
  return leads;
}

/** Shows those that can be followed. @param {Past | null} [past] To look for lines in, if it has changed */
export function updateLeads(past = range) {
  range = past;
  for (const { dataset: { pid }, children } of byId("lines").querySelectorAll(".leads")) {
    LEADS.forEach(({ find }, i) => {
      const state = find(pid);
      Object.assign(children[i], { hidden: !state, href: linkTo({ view: "profile", pid, ...state }) });
    });
  }
}
