// Fetches what the URL asks for, and shows its view.
import { failure, getCoverage, getProcesses, getProfile, getRequests, getSnapshot, NOT_FOUND } from "./api.js";
import { showCoverage } from "./coverage_view.js";
import { byId, printable } from "./dom.js";
import "./keys.js";
import { updateLeads } from "./leads.js";
import { showProcesses } from "./processes_view.js";
import { showProfile } from "./profile_view.js";
import { fillRecorder, offerTargets, showProgress, subjectOf } from "./recorder.js";
import { requestsQuery, showRequests } from "./requests_view.js";
import { amend, checksumOf, currentState, encode, filtersOf, followState, isLive, NO_CHOICE, NO_VIEW, queryOf, viewOf } from "./state.js";
import { showThreads } from "./threads_view.js";
import { showTimeline } from "./timeline.js";

/** @typedef {import("./state.js").State} State */

const FIRST_POLL_MS = 500; // rates need two readings
const POLL_MS = 2000;
const BRIEF_WAIT_MS = 500;
const FIRST_PASSING_STATUS = 429; // from here on, to ask again may help

/** @type {import("./profile.js").Profile | null} */
let profile = null;
let loading = new AbortController();

/** @param {string | null} view @param {Error & {status?: number}} [problem] */
function reveal(view, problem) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== view;
  byId("problem-text").textContent = printable(problem?.message ?? "");
  byId("problem").hidden = !problem;
  byId("retry").hidden = Boolean(view) || problem?.status < FIRST_PASSING_STATUS;
}

/**
 * Shows progress until the reply comes. A view that is only being renewed stays for a moment, and keeps the keyboard's focus.
 * @template T
 * @param {Promise<T>} reply @param {State} state @param {AbortSignal} signal
 */
async function waitFor(reply, state, signal) {
  const isRenewal = !byId(state.view).hidden && (state.view !== "profile" || profile?.id === state.id);
  const stop = showProgress(state);
  const timer = setTimeout(() => reveal("waiting"), BRIEF_WAIT_MS);
  if (!isRenewal) reveal("waiting");
  const result = await reply.finally(() => {
    clearTimeout(timer);
    stop();
  });
  signal.throwIfAborted();
  return result;
}

/** @param {State} state @param {boolean} isReturn @param {AbortSignal} signal */
async function loadProfile(state, isReturn, signal) {
  if (isReturn && !state.id && isLive(state)) throw failure("This recording did not finish. Record takes a new one like it.", NOT_FOUND);
  // With by_thread, history gives every label even on a busy host.
  const query = state.id ? { id: state.id } : { by_thread: state.breakdown && "1", ...queryOf(state) };
  try {
    profile = await waitFor(getProfile(query, viewOf(state), signal), state, signal);
    amend({ id: profile.id, for: checksumOf(state) });
  } catch (error) {
    if (!state.id || error.status !== NOT_FOUND) throw error;
    if (isLive(state)) throw failure("This profile is no longer kept. Record takes a new one like it.", NOT_FOUND);
    amend({ id: "", ...NO_CHOICE }); // the past can be asked for again
  }
}

/** @param {State} state @param {boolean} isReturn */
async function show(state, isReturn) {
  if (state.id && state.for && state.for !== checksumOf(state)) return amend({ id: "", for: "", ...NO_CHOICE });
  loading.abort();
  const { signal } = (loading = new AbortController());
  const held = state.view === "profile" && profile?.id === state.id ? profile : null;
  document.title = state.view ? `${printable(subjectOf(state))} · rbloupe` : "rbloupe";
  // A choice for the next recording stays while this one is looked at.
  if (!held || byId("profile").hidden || !isLive(state)) fillRecorder(state);
  showTimeline(state, held);
  try {
    if (state.view === "threads") {
      showThreads(await waitFor(getSnapshot(state.pid ?? "", signal), state, signal));
      reveal("threads");
    } else if (state.view === "requests") {
      showRequests(await waitFor(getRequests(requestsQuery(state), signal), state, signal), state);
      reveal("requests");
    } else if (state.view === "coverage") {
      const [coverage, processes] = await waitFor(Promise.all([getCoverage(filtersOf(state), signal), getProcesses()]), state, signal);
      showCoverage(coverage, state, processes.flatMap(({ service }) => service ?? []));
      reveal("coverage");
    } else if (state.view !== "profile") {
      reveal("processes");
    } else if (held && encode({ ...NO_VIEW, ...held.view }) === encode({ ...NO_VIEW, ...viewOf(state) })) {
      reveal("profile");
      showProfile(held, state, subjectOf(state));
    } else {
      await loadProfile(state, isReturn, signal);
    }
  } catch (error) {
    if (signal.aborted) return;
    // If only another view of it failed, the profile is still worth reading.
    if (held) amend({ ...NO_VIEW, ...held.view, ...NO_CHOICE });
    reveal(held && "profile", error);
  }
}

async function pollProcesses(delayMs) {
  let problem;
  try {
    if (!document.hidden) {
      const processes = await getProcesses();
      showProcesses(processes);
      offerTargets(processes);
      updateLeads();
    }
  } catch (error) {
    problem = error;
  }
  if (!byId("processes").hidden) reveal("processes", problem);
  setTimeout(pollProcesses, delayMs, POLL_MS);
}

byId("again").onclick = byId("retry").onclick = () => show(currentState(), false);
followState(show);
pollProcesses(FIRST_POLL_MS);
