// CPU or a figure over time, and the choice of one range of the past or of two to compare.
import { getTimeline } from "./api.js";
import { Columns } from "./columns.js";
import { CpuPlot } from "./cpu_plot.js";
import { showDeploys } from "./deploys.js";
import { byId, element, faint, option, printable } from "./dom.js";
import { FigurePlot } from "./figure_plot.js";
import { updateLeads } from "./leads.js";
import { rangesOf, timesOf } from "./ranges.js";
import { chosenTarget, fillRecorder, subjectOf, titleOfType } from "./recorder.js";
import { amend, currentState, filtersOf, goTo, hasRange, NO_CHOICE, step, tastesOf, timelineOf, viewOf } from "./state.js";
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
const BRIEF_WAIT_MS = 1000;
const NO_HISTORY = 422;

const chart = byId("chart");
const legends = ["services", "lines"].map(byId);
/** @type {Columns | null} */
let columns = null;
/** @type {CpuPlot | FigurePlot | null} */
let plot = null;
/** @type {import("./deploys.js").Deploy[]} */
let deploys = [];
/** @type {import("./profile.js").Profile | null} The one below */
let profile = null;
let shownQuery = "";
/** @type {AbortController | null} */
let loading = null;
let hasFailed = false;
let hasHistory = true;
let wantsSecond = false;
// Times, not indexes, which a refresh would shift. From `anchor` to `cursor` is being chosen.
let cursor = null;
let anchor = null;

const middleOf = ({ from, to }) => (from + to) / 2;
const figureOf = ({ figure }) => ([...byId("figure").options].some(({ value }) => value === figure) ? figure : "");
const pointedColumns = () => columns.list.slice(columns.indexAt(Math.min(anchor ?? cursor, cursor)), columns.indexAt(Math.max(anchor ?? cursor, cursor)) + 1);
const pointedRange = () => ({ from: pointedColumns()[0].from, to: pointedColumns().at(-1).to });

/** The base first. @returns {Range[]} */
function chosenRanges() {
  const { base, now } = rangesOf(currentState(), profile);
  return now ? [base, now].filter(Boolean) : [];
}

/** @param {Range[]} ranges */
const hullOf = (ranges) => ({ from: Math.min(...ranges.map(({ from }) => from)), to: Math.max(...ranges.map(({ to }) => to)) });

/** The span and its end. If the address has neither, they are such that its ranges show. @returns {{span: string, until?: string}} */
function sight() {
  const { span, until } = currentState();
  const hull = hullOf(chosenRanges());
  if (span || until || hull.from > Date.now() / 1000 - SPANS.get(DEFAULT_SPAN).seconds) return { span: SPANS.has(span) ? span : DEFAULT_SPAN, until };
  const [name, { seconds }] = [...SPANS].slice(1).find(([, fitting]) => fitting.seconds > hull.to - hull.from) ?? [...SPANS].at(-1);
  return { span: name, until: endAt(middleOf(hull) + seconds / 2) };
}

/** None if it has yet to come. @param {number} time */
const endAt = (time) => (time < Date.now() / 1000 ? String(Math.round(time)) : "");

/** CPU comes for every service, so that the legend can offer the others. @param {import("./state.js").State} state */
const queryOf = (state) => ({ last: sight().span, to: sight().until, pid: state.pid, ...(figureOf(state) && { figure: state.figure, service: state.service }) });

/** For a step to a range. The end is fixed too, so that the link shows the same timeline tomorrow. */
function carriedOver() {
  const state = currentState();
  const { span, until } = sight();
  return { view: "profile", type: state.type, ...timelineOf(state), span, until: until || columns.to, ...tastesOf(state), search: state.search };
}

/** What a drag profiles is in the address, and never only in the form. @param {import("./state.js").State} state */
const draggedFilters = (state) => filtersOf({ ...state, ...(state.base_version && { version: "", base_version: "" }) });

/** The earlier is the base. @param {Range[]} ranges */
function showRanges(ranges) {
  const [now, base] = [...ranges].sort((a, b) => b.from - a.from);
  const state = currentState();
  wantsSecond = false;
  goTo({ ...carriedOver(), ...draggedFilters(state), ...timesOf(now, base), ...viewOf(state), per: base && state.per });
}

/** A third range takes the place of the nearer of the two. @param {boolean} isSecond */
function choose(isSecond) {
  const range = columns.snap(pointedRange());
  const distance = (other) => Math.abs(middleOf(other) - middleOf(range));
  anchor = null;
  if (!range) return showPointer();
  showRanges([range, ...chosenRanges().sort((a, b) => distance(b) - distance(a)).slice(0, isSecond || wantsSecond ? 1 : 0)]);
}

/** What a drag over it would show. @param {Range} range */
function describe(range) {
  const taken = columns.snap(range);
  if (taken) return `${period(taken)} · ${duration(taken.to - taken.from)}`;
  return `${period(range)} · ${range.to > columns.open?.from && range.from < columns.open.to ? "still being recorded" : "no history"}`;
}

function showPointer() {
  const range = cursor === null ? null : pointedRange();
  cover(byId("brush"), columns, range);
  plot.showValues(range && pointedColumns());
  byId("moment").textContent = !columns.windows.length ? "No history in this span"
    : !range ? plot.summary : describe(range);
  byId("spoken").textContent = range && chart.matches(":focus-visible") ? `${byId("moment").textContent}. ${plot.legend.innerText}` : "";
}

function showChoice() {
  const ranges = chosenRanges();
  const state = currentState();
  const isComparison = ranges.length > 1;
  // There may be gaps in a range, so only its profile knows how much it holds.
  const lengthsMs = isComparison ? [profile?.comparison?.baseDurationMs, profile?.durationMs] : [profile?.comparison ? NaN : profile?.durationMs];
  const names = !isComparison ? [] : ranges[0].from < ranges[1].from ? ["Before", "After"] : ["Base", "Compared"];

  byId("ranges").replaceChildren(...ranges.map((range, i) => {
    const band = element("div", { className: "band" }, element("span", {}, names[i]));
    cover(band, columns, range);
    return band;
  }));
  byId("range-times").replaceChildren(...ranges.map((range, i) => element("span", {}, names[i] && faint(`${names[i]} `), `${period(range)} `, lengthsMs[i] >= 0 && faint(duration(lengthsMs[i] / 1000)))));
  byId("compare").hidden = !ranges.length;
  byId("compare").textContent = isComparison ? "Stop comparing" : "Compare";
  byId("compare").ariaPressed = isComparison ? null : String(wantsSecond);
  byId("hint").textContent = wantsSecond ? "Now drag over the range to compare it with."
    : ranges.length ? "Shift-drag over another range to compare."
    : printable(`Drag over a range for its flame graph (${subjectOf(draggedFilters(state))}: ${titleOfType(state.type)}). Keys: h, arrows move, Shift and arrows select, Enter shows.`);
}

function draw() {
  if (!columns || byId("timeline").hidden) return;
  const chosen = currentState();
  plot.draw(chosen);
  for (const legend of legends) legend.hidden = legend !== plot.legend;
  for (const button of plot.legend.querySelectorAll("button")) button.ariaPressed = String(chosen[button.name] === button.value);
  updateLeads(chosenRanges().at(-1) ?? (columns.open ? { from: columns.from } : columns.snap(columns)));
  showDeploys(deploys.filter(({ service }) => !chosen.service || [chosen.service].flat().includes(service)), columns, carriedOver());
  showChoice();
  showPointer();
}

async function load() {
  const state = currentState();
  const { span } = sight();
  loading?.abort();
  const { signal } = (loading = new AbortController());
  const timer = setTimeout(() => (byId("timeline-problem").textContent = "Waiting for the timeline…"), BRIEF_WAIT_MS);
  let problem = "";
  try {
    const timeline = await getTimeline(queryOf(state), signal);
    columns = new Columns(timeline, SPANS.get(span).step);
    plot = timeline.figure ? new FigurePlot(timeline, columns, state.lines === "service") : new CpuPlot(timeline, columns);
    deploys = timeline.deploys ?? [];
  } catch (error) {
    if (signal.aborted) return;
    hasHistory = error.status !== NO_HISTORY;
    problem = `No timeline: ${printable(error.message)}`;
  } finally {
    clearTimeout(timer);
  }
  loading = null;
  hasFailed = Boolean(problem);
  byId("timeline-problem").textContent = problem;
  byId("timeline-body").hidden = !columns || !hasHistory;
  draw();
}

/**
 * Above the processes, and above a profile of the past.
 * @param {import("./state.js").State} state
 * @param {import("./profile.js").Profile | null} loaded The state's profile, once it is there
 */
export function showTimeline(state, loaded) {
  profile = loaded;
  const query = JSON.stringify([queryOf(state), state.lines]);
  byId("timeline").hidden = Boolean(state.view) && !(state.view === "profile" && hasRange(state));
  byId("timeline").className = state.view ? "low" : "";
  byId("figure").value = figureOf(state);
  byId("lines-of").value = state.lines === "service" ? state.lines : "";
  byId("lines-of").hidden = !figureOf(state);
  byId("span").value = sight().span;
  byId("later").disabled = byId("present").disabled = !sight().until;
  wantsSecond &&= hasRange(state);
  if (byId("timeline").hidden) return;
  if ((query !== shownQuery || hasFailed) && hasHistory) load();
  shownQuery = query;
  draw();
}

/** @param {number} end @param {string} span */
function lookAt(end, span = sight().span) {
  cursor = anchor = null;
  amend({ span, until: endAt(end) });
}

function pan(direction) {
  const { span, until } = sight();
  lookAt((secondsOf(until) || columns.to) + (direction * SPANS.get(span).seconds) / 2);
}

function followSubject() {
  const state = currentState();
  const type = byId("type").value;
  const subject = { pid: "", service: "", ...chosenTarget(), type: type === "cpu" ? "" : type };
  if (!state.view) amend(subject);
  else if (state.view === "profile" && hasRange(state)) step({ ...subject, id: "", where: "", ...NO_CHOICE });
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
  const middle = ranges.length && middleOf(hullOf(ranges));
  lookAt(middle ? middle + SPANS.get(value).seconds / 2 : secondsOf(sight().until), value);
};
byId("earlier").onclick = () => pan(-1);
byId("later").onclick = () => pan(1);
byId("present").onclick = () => lookAt(Infinity);
byId("compare").onclick = () => {
  if (chosenRanges().length > 1) return showRanges(chosenRanges().slice(1));
  wantsSecond = !wantsSecond;
  showChoice();
  if (wantsSecond) chart.focus();
};
byId("figure").onchange = ({ target }) => amend({ figure: target.value });
byId("lines-of").onchange = ({ target }) => amend({ lines: target.value });
for (const legend of legends) {
  legend.onclick = ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    fillRecorder({ ...currentState(), pid: "", service: "", [button.name]: button.ariaPressed === "true" ? "" : button.value });
    followSubject();
  };
}
for (const id of ["target", "type"]) byId(id).addEventListener("change", followSubject);
addEventListener("resize", draw);
setInterval(() => {
  const isStale = hasFailed || !sight().until || columns?.open;
  if (isStale && hasHistory && !loading && !document.hidden && !byId("timeline").hidden && anchor === null) load();
}, REFRESH_MS);
