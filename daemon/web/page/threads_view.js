// A snapshot of one process's threads, from /snapshot's JSON.
import { urlOf } from "./api.js";
import { byId, element, faint } from "./dom.js";
import { place } from "./words.js";

const nameOf = ({ id, name }) => (name ? `thread ${id} “${name}”` : `thread ${id}`);

function waitOf({ blocked_seconds, gvl_holder, lock, lock_holder }) {
  return [
    blocked_seconds >= 0.1 && `for ${blocked_seconds.toFixed(1)} s`,
    gvl_holder && `for the GVL, held by ${nameOf(gvl_holder)}`,
    lock && `on a ${lock}${lock_holder ? ` held by ${nameOf(lock_holder)}` : ""}`,
  ].filter(Boolean).join(", ");
}

function threadCard(thread) {
  const state = thread.deadlocked ? "deadlocked" : thread.state;
  const frames = thread.frames.map(({ name, file, line }, depth) =>
    element("li", {}, depth < thread.unsteady_frames && "? ", name, " ", faint(place(file, file && file !== "<cfunc>" ? line : null))));
  return element("details", { className: "thread", open: true },
    element("summary", {},
      element("b", {}, thread.name ?? `Thread ${thread.id}`),
      element("span", { className: `state ${state}` }, state),
      waitOf(thread), " ",
      faint(`(thread ${thread.id}${thread.tid ? `, tid ${thread.tid}` : ""}${thread.steady ? "" : "; it ran while the frames with ? were read"})`)),
    element("ol", { className: "code" }, ...frames));
}

/** @param {{pid: number, ruby: string, stopped: boolean, deadlocks: number[][], threads: object[]}} snapshot */
export function showThreads({ pid, ruby, stopped, deadlocks, threads }) {
  byId("threads-title").textContent = `Process ${pid} · Ruby ${ruby}, ${threads.length} thread${threads.length === 1 ? "" : "s"}${stopped ? ", stopped" : ""}`;
  byId("threads-text").href = urlOf("snapshot", { pid: String(pid) });
  byId("thread-list").replaceChildren(
    ...deadlocks.map((ids) => element("p", { className: "warning" }, `Deadlock: threads ${ids.join(", ")} wait for each other.`)),
    ...threads.map(threadCard));
}
