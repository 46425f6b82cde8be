// The Ruby processes by service, with their figures.
import { byId, element, faint, groupBy, titleCells } from "./dom.js";
import { record } from "./recorder.js";
import { linkTo } from "./state.js";
import { amount, count, percent } from "./words.js";

/** @typedef {import("./api.js").Process} Process */

// Each gets a process's figures, and a function for a counter's rise per second. NaN is unknown.
const COLUMNS = [
  { read: (_, rate) => rate("cpu_seconds"), write: (value) => percent(value, 1) },
  { read: (figures) => figures.resident_bytes, write: (value) => amount(value, "bytes") },
  { read: (figures) => figures.heap_slots, write: count },
  { read: (_, rate) => rate("allocations"), write: count },
  { read: (_, rate) => rate("minor_gc_runs") + rate("major_gc_runs"), write: (value) => value.toFixed(1) },
  { read: (_, rate) => rate("gc_seconds"), write: (value) => percent(value, 1) },
  { read: (figures) => figures.threads, write: String },
];

/** @type {{cells: HTMLElement[], pids: number[]}[]} */
let rows = [];
let roster = "";
let previous = { timeMs: 0, figures: new Map() };

function addRow(className, members, heads, actions) {
  const cells = COLUMNS.map(() => element("td", { className: "number" }));
  rows.push({ cells, pids: members.map(({ pid }) => pid) });
  byId("process-rows").append(element("tr", { className }, ...heads, ...cells, element("td", { className: "actions" }, ...actions)));
}

const recordButton = (what, name) => element("button", { onclick: () => record(what), ariaLabel: `Record ${name}` }, "Record");

/** @param {Process} entry */
function addProcess(entry) {
  const { process = "", ruby, jit, pod, status, reason } = entry;
  const pid = String(entry.pid);
  const isProfiled = status === "profiling";
  const remark = isProfiled ? reason : [status, reason].filter(Boolean).join(": ");
  addRow("process", [entry], [
    element("td", {}, process, " ", pod && faint(pod), remark && element("div", { className: "warning" }, remark)),
    element("td", { className: "number" }, pid),
    element("td", {}, ruby, " ", jit && faint(jit === "none" ? "no JIT" : jit.toUpperCase())),
  ], isProfiled ? [element("a", { className: "button", href: linkTo({ view: "threads", pid }) }, "Threads"), recordButton({ pid }, pid)] : []);
}

function rebuild(processes) {
  rows = [];
  byId("process-rows").replaceChildren();
  byId("no-processes").hidden = processes.length > 0;
  for (const [service, members] of [...groupBy(processes, (entry) => entry.service ?? "")].sort(([a], [b]) => a.localeCompare(b))) {
    addRow("service", members, [element("td", { colSpan: 3 }, service || "No service")], [service && recordButton({ service }, service)]);
    members.forEach(addProcess);
  }
  titleCells(byId("process-rows"));
}

/** Rows stay while the processes do, and with them the keyboard's focus. @param {Process[]} processes */
export function showProcesses(processes) {
  const latest = { timeMs: performance.now(), figures: new Map(processes.map(({ pid, figures }) => [pid, figures])) };
  const seconds = (latest.timeMs - previous.timeMs) / 1000;
  const rateOf = (pid) => (key) => Math.max(0, latest.figures.get(pid)[key] - previous.figures.get(pid)?.[key]) / seconds;
  const latestRoster = JSON.stringify(processes.map(({ figures, ...rest }) => rest));

  if (latestRoster !== roster) rebuild(processes);
  for (const { cells, pids } of rows) {
    COLUMNS.forEach(({ read, write }, i) => {
      const known = pids.map((pid) => read(latest.figures.get(pid), rateOf(pid))).filter(Number.isFinite);
      cells[i].textContent = known.length ? write(known.reduce((sum, value) => sum + value)) : "–";
    });
  }
  roster = latestRoster;
  previous = latest;
}
