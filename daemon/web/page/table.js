// The sortable table of methods or lines.
import { byId, element } from "./dom.js";
import { matcher } from "./profile.js";
import { rankRows } from "./rank_rows.js";
import { largestFirst } from "./ranking.js";
import { amend, currentState } from "./state.js";

const MAX_ROWS = 200;
const TITLES = { self: "Self", total: "Total", name: "Name" };
const COLUMNS = Object.keys(TITLES);

function sortOf({ sort = "" }) {
  const column = sort.replace(/^-/, "");
  return { column: COLUMNS.includes(column) ? column : "self", isReversed: sort.startsWith("-") };
}

function sortBy(column) {
  const now = sortOf(currentState());
  amend({ sort: now.column === column && !now.isReversed ? `-${column}` : column });
}

const titles = COLUMNS.map((column) =>
  element("th", { className: column === "name" ? "" : "number" },
    element("button", { id: `sort-${column}`, onclick: () => sortBy(column) }, TITLES[column])));
byId("rank-titles").append(element("tr", {}, ...titles));
byId("rank-rows").className = "ranks";
byId("by-method").onclick = () => amend({ by: "" });
byId("by-line").onclick = () => amend({ by: "line" });

/**
 * @param {import("./profile.js").Stacks} stacks
 * @param {import("./ranking.js").Rank[]} ranks
 * @param {import("./state.js").State} state
 */
export function showTable(stacks, ranks, state) {
  const { column, isReversed } = sortOf(state);
  const byLine = state.by === "line";
  const isMatch = stacks.methods.map(matcher(state.search ?? ""));
  const nameOf = (rank) => stacks.methods[rank.method].name;
  const byName = (a, b) => (nameOf(a) === nameOf(b) ? a.line - b.line : nameOf(a) < nameOf(b) ? -1 : 1);
  const sorted = ranks.filter((rank) => isMatch[rank.method]).sort(column === "name" ? byName : largestFirst(column));
  if (isReversed) sorted.reverse();

  const direction = isReversed === (column === "name") ? "descending" : "ascending";
  titles.forEach((title, i) => (title.ariaSort = COLUMNS[i] === column ? direction : null));
  byId("by-method").ariaPressed = String(!byLine);
  byId("by-line").ariaPressed = String(byLine);
  byId("rank-count").textContent = sorted.length > MAX_ROWS ? `${MAX_ROWS} of ${sorted.length.toLocaleString("en")}; search for others` : "";
  byId("rank-rows").replaceChildren(...rankRows(stacks, sorted.slice(0, MAX_ROWS), { columns: ["self", "total"], byLine }));
}

/** @param {number} method */
export function markInTable(method) {
  for (const row of byId("rank-rows").children) row.ariaCurrent = String(Number(row.dataset.method) === method);
}
