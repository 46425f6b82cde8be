// The lines to look at: the app's hottest, or those in and above the chosen method.
import { byId, element, faint, keepingEnd } from "./dom.js";
import { isNoise } from "./profile.js";
import { rankRows } from "./rank_rows.js";
import { largestFirst, rankAppLines, rankCallersOf, rankLines, rankLinesOf, rankMethods } from "./ranking.js";
import { step } from "./state.js";
import { place } from "./words.js";

const OVERVIEW_LINES = 8;
const METHOD_LINES = 6;

function section(stacks, ranks, { title, hint, column = "total", limit = METHOD_LINES, byLine = true }) {
  const shown = ranks.filter((rank) => rank[column].now || rank[column].base).sort(largestFirst(stacks, column)).slice(0, limit);
  if (!shown.length) return [];
  return [
    element("h2", {}, title, " ", hint && faint(hint)),
    element("table", {}, element("tbody", { className: "ranks" }, ...rankRows(stacks, shown, { columns: [column], byLine }))),
  ];
}

function overview(stacks) {
  const { profile } = stacks;
  const title = profile.comparison ? "Most changed lines" : "Hottest lines";
  const top = (ranks, { column = "self", ...options }) =>
    section(stacks, ranks.filter((rank) => !isNoise(profile, rank[column])), { title, column, limit: OVERVIEW_LINES, ...options });
  const app = top(rankAppLines(stacks), { title: `${title} of your app`, hint: "with the library code that they call" });
  // Few of a heap's holders have lines, and those are not the largest.
  const lines = profile.type === "heap" ? [] : app.length ? app : top(rankLines(stacks), {});
  const any = lines.length ? lines : top(rankMethods(stacks), { title: profile.comparison ? "Most changed" : "Largest", column: "total", byLine: false });
  return any.length || !profile.comparison ? any : [element("h2", {}, "Nothing changed by more than sampling noise")];
}

function ofMethod(stacks, index) {
  const { name, file, line, origin, hasLines } = stacks.methods[index];
  const hasAnyLines = stacks.methods.some((method) => method.hasLines);
  const callers = rankCallersOf(stacks, index, hasAnyLines ? stacks.nearestLine : stacks.nearest(() => true));
  const isFarFromApp = origin !== "app" && callers.some(({ method }) => stacks.methods[method].origin !== "app");
  return [
    element("div", { className: "bar" },
      element("h2", { id: "chosen", className: "code fits", title: name }, keepingEnd(name)),
      element("button", { onclick: () => step({ method: "" }) }, "Close")),
    element("p", { className: "code faint" }, hasLines ? place(file, line) : ""),
    ...(hasLines ? section(stacks, rankLinesOf(stacks, index), { title: "Its hottest lines", hint: "with what they call" }) : []),
    ...(isFarFromApp ? section(stacks, rankCallersOf(stacks, index, stacks.nearestAppLine), { title: "Reached from your app at" }) : []),
    ...section(stacks, callers, hasAnyLines ? { title: "Called from" } : { title: "Found under", byLine: false }),
  ];
}

/** @param {import("./profile.js").Stacks} stacks @param {number} method -1 for none */
export function showDetails(stacks, method) {
  const details = byId("details");
  const hadFocus = details.contains(document.activeElement);
  details.replaceChildren(...(method < 0 ? overview(stacks) : ofMethod(stacks, method)));
  details.scrollTop = 0;
  if (hadFocus) details.querySelector("tr")?.focus({ preventScroll: true });
}
