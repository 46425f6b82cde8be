// Each endpoint's figures and the slowest requests, from /requests.
import { urlOf } from "./api.js";
import { byId, element, faint, option, titleCells } from "./dom.js";
import { stateBar } from "./request_strip.js";
import { linkTo, step } from "./state.js";
import { amount } from "./words.js";

/** @typedef {import("./state.js").State} State */
/**
 * @typedef {object} Endpoint A figure that is not known is absent
 * @property {string} [service]
 * @property {string} [endpoint]
 * @property {number} [count]
 * @property {number} [p50_seconds]
 * @property {number} [p99_seconds]
 * @property {number} [max_seconds]
 * @property {number} [cpu_seconds]
 * @property {number} [waits_per_request]
 *
 * @typedef {{peer?: string, count: number, seconds: number, place?: string}} Wait
 * @typedef {{id: string, endpoint?: string, pid?: number, start: number, seconds: number, running?: boolean, may_be_older?: boolean,
 *   states: Record<string, number>, gvl_holder?: string, waits: Wait[]}} Slow
 * @typedef {{from?: number, to?: number, notes: string[], endpoints: Endpoint[], slowest: Slow[]}} Requests
 */

const SPANS = { "10m": "Last 10 min", "1h": "Last hour", "6h": "Last 6 hours", "24h": "Last day", "7d": "Last week" };
const DEFAULT_SPAN = "1h";

/** @param {number | undefined} seconds */
const time = (seconds) => (seconds === undefined ? "–" : amount(seconds * 1e9, "nanoseconds"));
/** @param {string} text */
const number = (text) => element("td", { className: "number" }, text);

/** The parameters of /requests. @param {State} state @returns {Record<string, string>} */
export function requestsQuery({ service, pid, endpoint, from, to, last }) {
  const all = { service, pid, endpoint, from, to, last: from ? "" : last || DEFAULT_SPAN };
  return Object.fromEntries(Object.entries(all).flatMap(([key, value]) => (value ? [[key, value]] : [])));
}

/** @param {Endpoint} row @param {Requests} requests @param {State} state */
function endpointRow(row, { from, to }, state) {
  const { service, endpoint = "", count, cpu_seconds } = row;
  const profile = linkTo({ view: "profile", service, pid: state.pid, endpoint, from: String(from), to: String(to) });
  return element("tr", {},
    element("td", {}, element("a", { className: "code", href: linkTo({ ...state, service, endpoint }) }, endpoint), " ", service && faint(service)),
    number(count?.toLocaleString("en") ?? "–"),
    ...[row.p50_seconds, row.p99_seconds, row.max_seconds].map((seconds) => number(time(seconds))),
    number(time(count && cpu_seconds !== undefined ? cpu_seconds / count : undefined)),
    number(row.waits_per_request?.toFixed(1) ?? "–"),
    element("td", { className: "actions" }, element("a", { className: "button", href: profile, ariaLabel: `CPU profile of ${endpoint}` }, "CPU")));
}

/** What most of its time went to. @param {Slow} request */
function cause({ states, gvl_holder, waits: [wait] }) {
  const [state, seconds] = Object.entries(states).sort((a, b) => b[1] - a[1])[0] ?? [];
  if (state === "gvl-wait") return [`${time(seconds)} waiting for the GVL`, gvl_holder && faint(` held by ${gvl_holder}`)];
  if (state !== "blocked" || !wait) return [state && `${time(seconds)} ${state === "cpu-wait" ? "waiting for a CPU" : state}`];
  return [
    `${time(wait.seconds)} in ${wait.count === 1 ? "one wait" : `${wait.count} waits`}${wait.peer ? ` for ${wait.peer}` : ""}`,
    wait.place && element("div", { className: "code faint" }, wait.place),
  ];
}

/** @param {Slow} request */
function slowRow(request) {
  const { id, endpoint = "", pid, start, seconds, running, may_be_older } = request;
  return element("tr", {},
    element("td", {},
      element("a", { className: "code", href: linkTo({ view: "profile", request: id, type: "wall" }) }, endpoint),
      element("div", { className: "faint" }, `${running ? "running since " : ""}${new Date(1000 * start).toLocaleString()}${may_be_older ? " or earlier" : ""}, pid ${pid}`)),
    number(`${may_be_older ? "at least " : ""}${time(seconds)}`),
    element("td", {}, stateBar(request.states)),
    element("td", {}, ...cause(request)));
}

/** @param {Requests} requests @param {State} state */
export function showRequests(requests, state) {
  const span = state.from ? "" : state.last || DEFAULT_SPAN;
  const spans = { ...(!(span in SPANS) && { [span]: span || "The chosen range" }), ...SPANS };
  byId("requests-title").replaceChildren(element("span", {}, ["Requests and jobs", state.service, state.pid, state.endpoint].filter(Boolean).join(" · ")));
  byId("requests-span").replaceChildren(...Object.entries(spans).map(([value, text]) => option(value, text)));
  byId("requests-span").value = span;
  byId("requests-all").href = linkTo({ ...state, service: "", pid: "", endpoint: "" });
  byId("requests-all").hidden = !(state.service || state.pid || state.endpoint);
  byId("requests-text").href = urlOf("requests", { ...requestsQuery(state), format: "text" });
  byId("requests-notes").replaceChildren(...requests.notes.map((note) => element("li", {}, note)));
  byId("endpoint-rows").replaceChildren(...requests.endpoints.map((row) => endpointRow(row, requests, state)));
  byId("slow-rows").replaceChildren(...requests.slowest.map(slowRow));
  for (const id of ["endpoint-rows", "slow-rows"]) titleCells(byId(id));
  byId("no-endpoints").hidden = requests.endpoints.length > 0;
  byId("no-slow").hidden = requests.slowest.length > 0;
}

byId("requests-span").onchange = () => step({ from: "", to: "", last: byId("requests-span").value });
