// CPU or a figure over time, and the choice of one range of the past or of two to compare.
import { getTimeline } from "./api.js";
import { Columns } from "./columns.js";
import { CpuPlot } from "./cpu_plot.js";
import { byId, element, faint, option, printable } from "./dom.js";
import { FigurePlot } from "./figure_plot.js";
import { updateLeads } from "./leads.js";
import { chosenTarget, fillRecorder } from "./recorder.js";
import { amend, currentState, goTo } from "./state.js";
import { cover } from "./timeline_paint.js";
import { secondsOf } from "./times.js";
import { duration, period } from "./words.js";

/** @typedef {import("./columns.js").Range} Range */

const SPANS = new Map([
  ["15m", { seconds: 900, step: 10, title: "15 minutes" }],
  ["1h", { seconds: 3600, step: 10, title: "1 hour" }],
  ["6h", { seconds: 21600, step: 60, title: "6 hours" }],
  ["24h", { seconds: 86400, step: 300, title: "24 hours" }],
  ["7d", { seconds: 604800, step: 3600, title: "7 days" }],
]);
const DEFAULT_SPAN = "1h";
const REFRESH_MS = 10000;
const PAGE_COLUMNS = 12;
const SAME_LENGTH = 0.98;
const NO_HISTORY = 422;

const chart = byId("chart");
const legends = ["services", "lines"].map(byId);
/** @type {Columns | null} */
let columns = null;
/** @type {CpuPlot | FigurePlot | null} */
let plot = null;
let shownQuery = "";
let loading = new AbortController();
let hasHistory = true;
let wantsSecond = false;
// Times, not indexes, which a refresh would shift. From `anchor` to `cursor` is being chosen.
let cursor = null;
let anchor = null;

const spanOf = ({ span }) => (SPANS.has(span) ? span : DEFAULT_SPAN);
const middleOf = ({ from, to }) => (from + to) / 2;
const figureOf = ({ figure }) => ([...byId("figure").options].some(({ value }) => value === figure) ? figure : "");
const queryOf = (state) => ({ last: spanOf(state), ...(state.until && { to: state.until }), ...(figureOf(state) && { figure: state.figure, ...chosenTarget() }) });
const pointedColumns = () => columns.list.slice(columns.indexAt(Math.min(anchor ?? cursor, cursor)), columns.indexAt(Math.max(anchor ?? cursor, cursor)) + 1);
const pointedRange = () => ({ from: pointedColumns()[0].from, to: pointedColumns().at(-1).to });

/** Those in the URL, the base first. Times like `-5m` move, and so are not drawn. @returns {Range[]} */
function chosenRanges() {
  const { from, to, base_from, base_to } = currentState();
  const ranges = [[base_from, base_to], [from, to]].filter(([start]) => start).map(([start, end]) => ({ from: secondsOf(start), to: secondsOf(end) }));
  return ranges.every((range) => range.from > 0 && range.to > range.from) ? ranges : [];
}

/** The end is fixed too, so that the link shows the same timeline tomorrow. @param {Range[]} ranges */
function showRanges(ranges) {
  const [now, base] = [...ranges].sort((a, b) => b.from - a.from);
  const { figure, per, span, until, invert, hide_gems, by, sort, search } = currentState();
  wantsSecond = false;
  goTo({
    view: "profile", ...chosenTarget(), type: byId("type").value, from: now.from, to: now.to, base_from: base?.from, base_to: base?.to,
    figure, per, span, until: until ?? columns.to, invert, hide_gems, by, sort, search,
  });
}

/** A third range takes the place of the nearer of the two. @param {boolean} isSecond */
function choose(isSecond) {
  const range = columns.snap(pointedRange());
  const distance = (other) => Math.abs(middleOf(other) - middleOf(range));
  anchor = null;
  if (!range) return showPointer();
  showRanges([range, ...chosenRanges().sort((a, b) => distance(b) - distance(a)).slice(0, isSecond || wantsSecond ? 1 : 0)]);
}

/** Cuts the longer one at its far end. */
function equalRanges() {
  const [base, now] = chosenRanges();
  const length = Math.min(base.to - base.from, now.to - now.from);
  return [{ from: base.to - length, to: base.to }, { from: now.from, to: now.from + length }].map((range) => columns.snap(range) ?? range);
}

function showPointer() {
  const range = cursor === null ? null : pointedRange();
  cover(byId("brush"), columns, range);
  plot.showValues(range && pointedColumns());
  byId("moment").textContent = !columns.windows.length ? "No history in this span"
    : !range ? plot.summary : `${period(range)} · ${columns.snap(range) ? duration(range.to - range.from) : "no history"}`;
  byId("spoken").textContent = range && chart.matches(":focus-visible") ? `${byId("moment").textContent}. ${plot.legend.innerText}` : "";
}

function showChoice() {
  const ranges = chosenRanges();
  const lengths = ranges.map((range) => columns.lengthOf(range));
  const isComparison = ranges.length > 1;
  const areUnequal = isComparison && Math.min(...lengths) < SAME_LENGTH * Math.max(...lengths);
  const names = isComparison ? ["Before", "After"] : [];

  byId("ranges").replaceChildren(...ranges.map((range, i) => {
    const band = element("div", { className: "band" }, element("span", {}, names[i]));
    cover(band, columns, range);
    return band;
  }));
  byId("range-times").replaceChildren(...ranges.map((range, i) => element("span", {}, names[i] && faint(`${names[i]} `), `${period(range)} `, faint(duration(lengths[i])))));
  byId("unequal").hidden = !areUnequal;
  byId("compare").hidden = !ranges.length;
  byId("compare").textContent = isComparison ? "Stop comparing" : "Compare";
  byId("compare").ariaPressed = isComparison ? null : String(wantsSecond);
  byId("hint").textContent = wantsSecond ? "Now drag over the range to compare it with."
    : areUnequal ? "" : ranges.length ? "Shift-drag over another range to compare." : "Drag over a range for its flame graph. Keys: h, arrows move, Shift and arrows select, Enter shows.";
}

function draw() {
  if (!columns || byId("timeline").hidden) return;
  const chosen = chosenTarget();
  plot.draw(chosen);
  for (const legend of legends) legend.hidden = legend !== plot.legend;
  for (const button of plot.legend.querySelectorAll("button")) button.ariaPressed = String(chosen[button.name] === button.value);
  updateLeads(chosenRanges().at(-1) ?? columns.snap(columns));
  showChoice();
  showPointer();
}

async function load() {
  const state = currentState();
  loading.abort();
  const { signal } = (loading = new AbortController());
  let problem = "";
  try {
    const timeline = await getTimeline(queryOf(state), signal);
    columns = new Columns(timeline, SPANS.get(spanOf(state)).step);
    plot = timeline.figure ? new FigurePlot(timeline, columns, state.per === "service") : new CpuPlot(timeline, columns);
  } catch (error) {
    if (signal.aborted) return;
    hasHistory = error.status !== NO_HISTORY;
    problem = `No timeline: ${printable(error.message)}`;
  }
  byId("timeline-problem").textContent = problem;
  byId("timeline-body").hidden = !columns || !hasHistory;
  draw();
}

/** Above the processes, and above a profile of the past. @param {import("./state.js").State} state */
export function showTimeline(state) {
  const query = JSON.stringify([queryOf(state), state.per]);
  byId("timeline").hidden = Boolean(state.view && !state.from) || state.view === "requests";
  byId("timeline").className = state.view ? "low" : "";
  byId("figure").value = figureOf(state);
  byId("per").value = state.per === "service" ? state.per : "";
  byId("per").hidden = !figureOf(state);
  byId("span").value = spanOf(state);
  byId("later").disabled = byId("present").disabled = !state.until;
  wantsSecond &&= Boolean(state.from);
  if (byId("timeline").hidden) return;
  if (query !== shownQuery && hasHistory) load();
  shownQuery = query;
  draw();
}

/** @param {number} end @param {string} span */
function lookAt(end, span = spanOf(currentState())) {
  cursor = anchor = null;
  amend({ span: span === DEFAULT_SPAN ? "" : span, until: end < Date.now() / 1000 ? String(Math.round(end)) : "" });
}

function pan(direction) {
  const state = currentState();
  lookAt((secondsOf(state.until) || columns.to) + (direction * SPANS.get(spanOf(state)).seconds) / 2);
}

function followSubject() {
  const state = currentState();
  if (!state.view) return amend({ pid: "", service: "", ...chosenTarget() });
  if (!state.from) return;
  goTo({ ...state, id: "", zoom: "", method: "", where: "", pid: "", service: "", ...chosenTarget(), type: byId("type").value });
}

function point({ clientX }) {
  const { left, width } = chart.getBoundingClientRect();
  cursor = columns.from + ((clientX - left) / width) * (columns.to - columns.from);
  showPointer();
}

function forget() {
  cursor = anchor = null;
  showPointer();
}

chart.onpointerdown = (event) => {
  if (event.button) return;
  chart.setPointerCapture(event.pointerId);
  anchor = null;
  point(event);
  anchor = cursor;
};
chart.onpointermove = point;
chart.onpointerup = (event) => anchor !== null && choose(event.shiftKey);
chart.onpointerleave = chart.onpointercancel = chart.onblur = forget;
chart.onkeydown = (event) => {
  const steps = { ArrowLeft: -1, ArrowRight: 1, PageUp: -PAGE_COLUMNS, PageDown: PAGE_COLUMNS, Home: -Infinity, End: Infinity }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (steps) {
    cursor ??= chosenRanges().at(-1)?.from ?? columns.to;
    anchor = event.shiftKey ? (anchor ?? cursor) : null;
    cursor = middleOf(columns.list[columns.indexAt(middleOf(columns.list[columns.indexAt(cursor)]) + steps * columns.step)]);
    showPointer();
  } else if (event.key === "Enter" && cursor !== null) {
    choose(event.shiftKey);
  } else if (event.key === "Escape" && (anchor !== null || wantsSecond)) {
    wantsSecond = false;
    anchor = null;
    draw();
  } else {
    return;
  }
  event.preventDefault();
  event.stopPropagation();
};

byId("span").append(...[...SPANS].map(([value, { title }]) => option(value, title)));
byId("span").onchange = ({ target: { value } }) => {
  const ranges = chosenRanges();
  const middle = ranges.length && middleOf({ from: ranges[0].from, to: ranges.at(-1).to });
  lookAt(middle ? middle + SPANS.get(value).seconds / 2 : secondsOf(currentState().until), value);
};
byId("earlier").onclick = () => pan(-1);
byId("later").onclick = () => pan(1);
byId("present").onclick = () => lookAt(Infinity);
byId("equalize").onclick = () => showRanges(equalRanges());
byId("compare").onclick = () => {
  if (chosenRanges().length > 1) return showRanges(chosenRanges().slice(1));
  wantsSecond = !wantsSecond;
  showChoice();
  if (wantsSecond) chart.focus();
};
for (const id of ["figure", "per"]) byId(id).onchange = ({ target }) => amend({ [id]: target.value });
for (const legend of legends) {
  legend.onclick = ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    fillRecorder(button.ariaPressed === "true" ? {} : { [button.name]: button.value });
    followSubject();
  };
}
for (const id of ["target", "type"]) byId(id).addEventListener("change", followSubject);
addEventListener("resize", draw);
setInterval(() => {
  if (hasHistory && !document.hidden && !byId("timeline").hidden && !currentState().until && anchor === null) load();
}, REFRESH_MS);
