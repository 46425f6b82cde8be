// The sortable table of methods or lines.
import { byId, element } from "./dom.js";
import { isNoise } from "./profile.js";
import { rankRows } from "./rank_rows.js";
import { causesFirst, largestFirst } from "./ranking.js";
import { amend } from "./state.js";

const DEFAULT_LIMIT = 200;
const TITLES = { self: "Self", total: "Total", name: "Name" };
const COLUMNS = Object.keys(TITLES);

/** @type {{column?: string, isReversed: boolean, hasCauses: boolean}} Without a column, causes lead */
let order;

/** In a comparison, a third click brings the causes back to the top. @param {string} column */
function sortBy(column) {
  amend({ sort: order.column !== column ? column : !order.isReversed ? `-${column}` : order.hasCauses ? "" : column });
}

/** @param {string} [limit] As /profile takes it */
const rowsFor = (limit = "") => (/^(0|all)$/.test(limit) ? Infinity : /^\d+$/.test(limit) ? Number(limit) : DEFAULT_LIMIT);

function arrange(stacks, ranks) {
  const { column, isReversed } = order;
  const nameOf = (rank) => stacks.methods[rank.method].name;
  const byName = (a, b) => (nameOf(a) === nameOf(b) ? a.line - b.line : nameOf(a) < nameOf(b) ? -1 : 1);
  const isApart = (rank) => column !== "name" && isNoise(stacks.profile, rank[column]);
  if (!column) return causesFirst(stacks, ranks);

  const sorted = [...ranks].sort(column === "name" ? byName : largestFirst(stacks, column));
  if (isReversed) sorted.reverse();
  return { changes: sorted.filter((rank) => !isApart(rank)), noise: sorted.filter(isApart) };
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
 * @param {import("./search.js").Matches | null} matches
 * @param {import("./state.js").State} state
 */
export function showTable(stacks, ranks, matches, { by, sort = "", limit }) {
  const { comparison } = stacks.profile;
  const byLine = by === "line";
  const hasCauses = Boolean(comparison) && !byLine;
  const column = COLUMNS.find((name) => name === sort.replace(/^-/, "")) ?? (hasCauses ? undefined : "self");
  order = { column, isReversed: sort.startsWith("-"), hasCauses };

  const found = ranks.filter(({ method, line }) => !matches || (byLine ? matches.hasLine(method, line) : matches.methods[method]));
  const { changes, noise } = arrange(stacks, found);
  const rows = rankRows(stacks, [...changes, ...noise].slice(0, rowsFor(limit)), { columns: ["self", "total"], byLine });
  const direction = order.isReversed === (column === "name") ? "descending" : "ascending";

  titles.forEach((title, i) => (title.ariaSort = COLUMNS[i] === column ? direction : null));
  byId("by-method").ariaPressed = String(!byLine);
  byId("by-line").ariaPressed = String(byLine);
  byId("rank-unit").textContent = comparison ? `Change ${comparison.unit ?? ""}` : "";
  byId("rank-count").textContent = found.length > rows.length ? `${rows.length} of ${found.length.toLocaleString("en")}; search for others` : "";
  byId("rank-rows").replaceChildren(...rows);
  rows[changes.length]?.before(element("tr", { id: "noise" }, element("th", { colSpan: COLUMNS.length }, "Within sampling noise")));
  byId("rank-rows").closest(".scrolls").scrollTop = 0;
}

/** @param {number} method */
export function markInTable(method) {
  for (const row of byId("rank-rows").children) row.ariaCurrent = String(Number(row.dataset.method) === method);
}
