// A finished profile: its heading and controls, and what each pane is given.
import { markLabel, showBreakdown } from "./breakdown.js";
import { showDetails } from "./details.js";
import { byId, element, printable, swatch } from "./dom.js";
import { offerDownloads } from "./downloads.js";
import { showFlame } from "./flame.js";
import { Stacks } from "./profile.js";
import { COVERAGE, swapped } from "./ranges.js";
import { rankLines, rankMethods } from "./ranking.js";
import { showStrip } from "./request_strip.js";
import { search } from "./search.js";
import { goTo, NO_CHOICE, step } from "./state.js";
import { markInTable, showTable } from "./table.js";
import { Tree } from "./tree.js";
import { share } from "./words.js";

const CHANGES = { grew: "Grew", shrank: "Shrank or gone", same: "Within noise" };
const UNITS = { "per request": "request", "per second": "second", "by share": "share" };

/** Makes a function that repeats its work only when an argument has changed. */
function onChange(work) {
  let last = null;
  return (...inputs) => {
    if (!last || inputs.some((input, i) => input !== last.inputs[i])) last = { inputs, result: work(...inputs) };
    return last.result;
  };
}

const showHeading = onChange((/** @type {import("./profile.js").Profile} */ profile, /** @type {string} */ subject) => {
  const origins = new Set(profile.methods.map(({ origin }) => origin));
  const keys = profile.comparison ? Object.entries(CHANGES) : Object.entries(profile.origins).filter(([key]) => origins.has(key));
  if (!profile.comparison && profile.rows.now.some((value) => value < 0)) keys.push(["shrank", CHANGES.shrank]);
  byId("summary").textContent = `${printable(subject)} · ${profile.title}`;
  byId("started").textContent = profile.startMs ? new Date(profile.startMs).toLocaleString() : "";
  byId("comments").replaceChildren(...profile.comments.map((comment) => element("li", { className: COVERAGE.test(comment) ? "faint" : "" }, comment)));
  byId("legend").replaceChildren(...keys.map(([key, title]) => element("span", {}, swatch(key), title)));
  byId("comparison").hidden = !profile.comparison;
  byId("verdict").textContent = profile.comparison?.verdict ?? "";
  byId("idle").parentElement.hidden = profile.type !== "wall" || Boolean(profile.events);
  offerDownloads(profile);
  showStrip(profile);
});

const stacksOf = onChange((profile, where) => new Stacks(profile, where));
const treeOf = onChange((stacks, isInverted) => new Tree(stacks, isInverted));
const ranksOf = onChange((stacks, by) => (by === "line" ? rankLines : rankMethods)(stacks));
const matchesOf = onChange(search);
const updateTable = onChange((stacks, matches, by, sort, limit) => showTable(stacks, ranksOf(stacks, by), matches, { by, sort, limit }));
const updateDetails = onChange(showDetails);
const updateBreakdown = onChange(showBreakdown);

/** @param {import("./profile.js").Profile} profile @param {import("./state.js").State} state */
function setControls(profile, state) {
  const reverse = profile.comparison && swapped(state, profile);
  if (byId("search").value !== (state.search ?? "")) byId("search").value = state.search ?? "";
  byId("invert").checked = Boolean(state.invert);
  byId("hide-gems").checked = Boolean(profile.view.hide_gems);
  byId("idle").checked = Boolean(profile.view.idle);
  byId("unfocus").hidden = !profile.view.focus;
  byId("per").value = profile.view.per ?? UNITS[profile.comparison?.unit] ?? "run";
  byId("swap").hidden = !reverse;
  byId("swap").onclick = () => goTo(reverse);
}

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./state.js").State} state
 * @param {string} subject What was profiled
 */
export function showProfile(profile, state, subject) {
  const stacks = stacksOf(profile, state.where);
  const tree = treeOf(stacks, Boolean(state.invert));
  const zoomed = tree.find(state.zoom ?? "");
  const method = stacks.methods[Number(state.method)] ? Number(state.method) : -1;
  const matches = matchesOf(stacks, state.search);

  showHeading(profile, subject);
  setControls(profile, state);
  updateBreakdown(profile, state.breakdown ?? (state.by_thread && "thread"));
  markLabel(state.where);
  byId("reset").disabled = zoomed === tree.root;
  byId("matched").textContent = matches ? `${share(matches.amount, stacks.whole)} matches` : "";
  updateTable(stacks, matches, state.by, state.sort, state.limit);
  markInTable(method);
  updateDetails(stacks, method);
  showFlame({ tree, zoomed, method, isMatch: matches?.methods ?? null });
}

byId("search").oninput = ({ target }) => step({ search: target.value }, "search");
byId("invert").onchange = ({ target }) => step({ zoom: "", invert: target.checked && "1" });
byId("hide-gems").onchange = ({ target }) => step({ ...NO_CHOICE, hide_gems: target.checked && "1" });
byId("idle").onchange = ({ target }) => step({ ...NO_CHOICE, idle: target.checked && "1" });
byId("per").onchange = ({ target }) => step({ ...NO_CHOICE, per: target.value });
byId("unfocus").onclick = () => step({ ...NO_CHOICE, focus: "" });
byId("reset").onclick = () => step({ zoom: "" });
