// A snapshot of one process's threads and of its workers', from /snapshot's JSON.
import { urlOf } from "./api.js";
import { byId, element, faint } from "./dom.js";
import { place } from "./words.js";

/**
 * @typedef {{id: number, name: string | null}} Holder
 * @typedef {object} Thread
 * @property {number} id
 * @property {string | null} name
 * @property {number} [tid]
 * @property {string} state
 * @property {number} [blocked_seconds]
 * @property {string} [endpoint]
 * @property {number} [request_seconds]
 * @property {string} [peer]
 * @property {Holder} [gvl_holder]
 * @property {string} [lock]
 * @property {Holder} [lock_holder]
 * @property {boolean} deadlocked
 * @property {boolean} steady
 * @property {number} [unsteady_frames]
 * @property {{name: string, file: string, line: number}[]} frames
 * @typedef {{pid: number, ruby: string, stopped: boolean, deadlocks: number[][], threads: Thread[]}} Snapshot
 * @typedef {{pid: number, error: string}} Failure
 */

/** @param {Holder} holder */
const nameOf = ({ id, name }) => (name ? `thread ${id} “${name}”` : `thread ${id}`);

/** @param {number} seconds */
const timeOf = (seconds) => (seconds < 60 ? `${seconds.toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`);

/** @param {Thread} thread */
function waitOf({ blocked_seconds = 0, peer, gvl_holder, lock, lock_holder, endpoint, request_seconds }) {
  const isTimed = request_seconds !== undefined;
  return [
    blocked_seconds >= 0.1 && `for ${timeOf(blocked_seconds)}`,
    peer && `on ${peer}`,
    gvl_holder && `for the GVL, held by ${nameOf(gvl_holder)}`,
    lock && `on a ${lock}${lock_holder ? ` held by ${nameOf(lock_holder)}` : ""}`,
    (endpoint || isTimed) && `in ${endpoint ?? "a request or job"}${isTimed ? ` for ${timeOf(request_seconds)}` : ""}`,
  ].filter(Boolean).join(", ");
}

/** The order of the command's text. @param {Thread} a @param {Thread} b */
const byUrgency = (a, b) =>
  Number(b.deadlocked) - Number(a.deadlocked) || Number("lock" in b) - Number("lock" in a) ||
  (b.request_seconds ?? -1) - (a.request_seconds ?? -1) || Number("endpoint" in b) - Number("endpoint" in a) || a.id - b.id;

/** @param {Thread} thread */
function threadCard(thread) {
  const state = thread.deadlocked ? "deadlocked" : thread.state;
  const frames = thread.frames.map(({ name, file, line }, depth) =>
    element("li", {}, depth < (thread.unsteady_frames ?? 0) && "? ", name, " ", faint(place(file, file && file !== "<cfunc>" ? line : null))));
  return element("details", { className: "thread", open: true },
    element("summary", {},
      element("b", {}, thread.name ?? `Thread ${thread.id}`),
      element("span", { className: `state ${state}` }, state),
      waitOf(thread), " ",
      faint(`(thread ${thread.id}${thread.tid ? `, tid ${thread.tid}` : ""}${thread.steady ? "" : "; it ran while the frames with ? were read"})`)),
    element("ol", { className: "code" }, ...frames));
}

/** @param {Snapshot} snapshot */
const titleOf = ({ pid, ruby, stopped, threads }) =>
  `Process ${pid} · Ruby ${ruby}, ${threads.length} thread${threads.length === 1 ? "" : "s"}${stopped ? ", stopped" : ""}`;

/** @param {Snapshot} snapshot */
const cardsOf = ({ deadlocks, threads }) => [
  ...deadlocks.map((ids) => element("p", { className: "warning" }, `Deadlock: threads ${ids.join(", ")} wait for each other.`)),
  ...[...threads].sort(byUrgency).map(threadCard),
];

/** @param {Snapshot | Failure} worker */
const workerCards = (worker) => ("error" in worker
  ? [element("p", { className: "warning" }, `Worker ${worker.pid}: ${worker.error}`)]
  : [element("h3", {}, `Worker: ${titleOf(worker)}`), ...cardsOf(worker)]);

/** @param {Snapshot & {workers?: (Snapshot | Failure)[]}} snapshot */
export function showThreads(snapshot) {
  byId("threads-title").textContent = titleOf(snapshot);
  byId("threads-text").href = urlOf("snapshot", { pid: String(snapshot.pid) });
  byId("thread-list").replaceChildren(...cardsOf(snapshot), ...(snapshot.workers ?? []).flatMap(workerCards));
}
