// Which methods have run, by file, from /coverage.
import { urlOf } from "./api.js";
import { byId, element, faint, groupBy, keepingEnd, option } from "./dom.js";
import { currentState, filtersOf, goTo } from "./state.js";

/**
 * @typedef {{name: string, file: string, line: number, ran: boolean | null}} Method
 * @typedef {{since: number, notes: string[], methods: Method[]}} Coverage
 */

const MAX_FILES = 300;
/** @type {Method[]} */
let methods = [];

/** @param {Method[]} some @param {boolean | null} ran */
const countOf = (some, ran) => some.filter((method) => method.ran === ran).length;

/** @param {Method} method @param {Set<number>} linesThatRan */
const methodItem = ({ name, line, ran }, linesThatRan) =>
  element("li", {}, faint(`${line} `), name, " ",
    faint([ran === null ? "cannot tell" : "no call seen", linesThatRan.has(line) && "its line defines others that ran"].filter(Boolean).join("; ")));

/** @param {[string, Method[]]} group @param {boolean} open */
function fileCard([file, own], open) {
  const linesThatRan = new Set(own.filter(({ ran }) => ran).map(({ line }) => line));
  return element("details", { className: "thread", open },
    element("summary", {},
      element("meter", { max: own.length, value: countOf(own, true), ariaHidden: "true" }),
      element("span", { className: "number" }, `${countOf(own, true)} of ${own.length} ran`),
      keepingEnd(file, "code")),
    element("ul", { className: "code" }, ...own.filter(({ ran }) => !ran).map((method) => methodItem(method, linesThatRan))));
}

// The files with the most to look at come first.
function showFiles() {
  const wanted = byId("coverage-search").value.trim().toLowerCase();
  const matches = (/** @type {Method} */ { name, file }) => `${name}\n${file}`.toLowerCase().includes(wanted);
  const files = [...groupBy(methods, ({ file }) => file)].filter(([, own]) => own.some(matches))
    .sort(([, a], [, b]) => countOf(b, false) - countOf(a, false));
  byId("coverage-files").replaceChildren(...files.slice(0, MAX_FILES).map((group) => fileCard(group, files.length <= 3)));
  byId("coverage-count").textContent = files.length > MAX_FILES ? `${MAX_FILES} of ${files.length} files; search for others` : "";
}

/** @param {Coverage} coverage @param {import("./state.js").State} state @param {string[]} services Those that run now */
export function showCoverage(coverage, state, services) {
  const chosen = [state.service ?? []].flat();
  methods = coverage.methods;
  byId("coverage-title").textContent = `${countOf(methods, true)} of ${methods.length} methods ran since ${new Date(1000 * coverage.since).toLocaleString()}`;
  byId("coverage-service").replaceChildren(option("", "All services"), ...[...new Set([...services, ...chosen])].sort().map((name) => option(name, name)));
  byId("coverage-service").value = chosen[0] ?? "";
  for (const format of ["text", "lcov"]) byId(`coverage-${format}`).href = urlOf("coverage", { ...filtersOf(state), format });
  byId("coverage-notes").replaceChildren(...coverage.notes.map((note) => element("li", {}, note)));
  showFiles();
}

byId("coverage-search").oninput = showFiles;
byId("coverage-service").onchange = () => goTo({ ...currentState(), service: byId("coverage-service").value });
