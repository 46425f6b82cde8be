// A finished profile: its heading and controls, and what each pane is given.
import { urlOf } from "./api.js";
import { showDetails } from "./details.js";
import { byId, element, faint, option, printable, swatch } from "./dom.js";
import { showFlame } from "./flame.js";
import { amountThrough, labelChoices, matcher, Stacks } from "./profile.js";
import { rankLines, rankMethods } from "./ranking.js";
import { showStrip } from "./request_strip.js";
import { amend, currentState, goTo } from "./state.js";
import { markInTable, showTable } from "./table.js";
import { Tree } from "./tree.js";
import { share } from "./words.js";

const MAX_LABEL_VALUES = 100;
const COVERAGE = /^(this profile|its base) covers \d/; // the other comments are warnings
const CHANGES = { grew: "Grew", shrank: "Shrank or gone", same: "Unchanged" };

/** Makes a function that repeats its work only when an argument has changed. */
function onChange(work) {
  let last = null;
  return (...inputs) => {
    if (!last || inputs.some((input, i) => input !== last.inputs[i])) last = { inputs, result: work(...inputs) };
    return last.result;
  };
}

function showLabels(profile) {
  const whole = profile.rows.now.reduce((sum, value) => sum + Math.abs(value), 0);
  const groups = labelChoices(profile).map(([key, values]) =>
    element("optgroup", { label: key },
      ...values.slice(0, MAX_LABEL_VALUES).map(([value, part]) => option(`${key}=${value}`, `${value} (${share(part, whole)})`))));
  byId("where").replaceChildren(option("", "All samples"), ...groups);
  byId("where").hidden = !groups.length;
}

const showHeading = onChange((/** @type {import("./profile.js").Profile} */ profile, /** @type {string} */ subject) => {
  const origins = new Set(profile.methods.map(({ origin }) => origin));
  const keys = profile.isComparison ? Object.entries(CHANGES) : Object.entries(profile.origins).filter(([key]) => origins.has(key));
  if (!profile.isComparison && profile.rows.now.some((value) => value < 0)) keys.push(["shrank", CHANGES.shrank]);
  byId("summary").textContent = `${printable(subject)} · ${profile.title}`;
  byId("started").textContent = profile.startMs ? new Date(profile.startMs).toLocaleString() : "";
  byId("comments").replaceChildren(...profile.comments.map((comment) => element("li", { className: COVERAGE.test(comment) ? "faint" : "" }, comment)));
  byId("legend").replaceChildren(...keys.map(([key, title]) => element("span", {}, swatch(key), title)));
  byId("downloads").replaceChildren(...Object.entries(profile.downloads).map(([format, extension]) =>
    element("a", { href: urlOf("profile", { id: profile.id, format }), download: `${profile.type}-${profile.id}${extension}` }, format, faint(extension))));
  showLabels(profile);
  showStrip(profile);
});

const stacksOf = onChange((profile, where, hidesGems) => new Stacks(profile, { where, hidesGems }));
const treeOf = onChange((stacks, isInverted) => new Tree(stacks, isInverted));
const ranksOf = onChange((stacks, by) => (by === "line" ? rankLines : rankMethods)(stacks));
const updateTable = onChange((stacks, by, sort, search) => showTable(stacks, ranksOf(stacks, by), { by, sort, search }));
const updateDetails = onChange(showDetails);
const updateSearch = onChange((stacks, search) => {
  const matches = search?.trim() && matcher(search);
  byId("matched").textContent = matches ? `${share(amountThrough(stacks, matches), stacks.whole)} matches` : "";
  return matches ? stacks.methods.map(matches) : null;
});

/**
 * @param {import("./profile.js").Profile} profile
 * @param {import("./state.js").State} state
 * @param {string} subject What was profiled
 */
export function showProfile(profile, state, subject) {
  const stacks = stacksOf(profile, state.where, Boolean(state.hide_gems));
  const tree = treeOf(stacks, Boolean(state.invert));
  const zoomed = tree.find(state.zoom ?? "");
  const method = stacks.methods[Number(state.method)] ? Number(state.method) : -1;

  showHeading(profile, subject);
  if (byId("search").value !== (state.search ?? "")) byId("search").value = state.search ?? "";
  byId("where").value = state.where ?? "";
  byId("invert").checked = Boolean(state.invert);
  byId("hide-gems").checked = Boolean(state.hide_gems);
  byId("reset").disabled = zoomed === tree.root;
  updateTable(stacks, state.by, state.sort, state.search);
  markInTable(method);
  updateDetails(stacks, method);
  showFlame({ tree, zoomed, method, isMatch: updateSearch(stacks, state.search) });
}

const reshape = (part) => goTo({ ...currentState(), zoom: "", ...part });
byId("search").oninput = ({ target }) => amend({ search: target.value });
byId("where").onchange = ({ target }) => reshape({ where: target.value });
byId("invert").onchange = ({ target }) => reshape({ invert: target.checked ? "1" : "" });
byId("hide-gems").onchange = ({ target }) => reshape({ hide_gems: target.checked ? "1" : "" });
byId("reset").onclick = () => reshape({});
addEventListener("click", ({ target }) => target.closest?.("#download summary") || (byId("download").open = false));
