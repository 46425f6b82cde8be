// Fetches what the URL asks for, and shows its view.
import { getProcesses, getProfile, getRequests, getSnapshot } from "./api.js";
import { byId, printable } from "./dom.js";
import "./keys.js";
import { updateLeads } from "./leads.js";
import { showProcesses } from "./processes_view.js";
import { showProfile } from "./profile_view.js";
import { fillRecorder, offerTargets, showProgress, subjectOf } from "./recorder.js";
import { requestsQuery, showRequests } from "./requests_view.js";
import { amend, currentState, followState, queryOf } from "./state.js";
import { showThreads } from "./threads_view.js";
import { showTimeline } from "./timeline.js";

/** @typedef {import("./state.js").State} State */

const FIRST_POLL_MS = 500; // rates need two readings
const POLL_MS = 2000;

/** @type {import("./profile.js").Profile | null} */
let profile = null;
let loading = new AbortController();

/** @param {string | null} view @param {string} [problem] */
function reveal(view, problem = "") {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== view;
  byId("problem").textContent = printable(problem);
  byId("problem").hidden = !problem;
}

/** @param {State} state @param {AbortSignal} signal */
async function loadProfile(state, signal) {
  showProgress(state, signal);
  reveal("waiting");
  try {
    profile = await getProfile(state.id ? { id: state.id } : queryOf(state), signal);
    if (!signal.aborted) amend({ id: profile.id });
  } catch (error) {
    if (!state.id || error.status !== 404) throw error;
    if (!state.from && !state.request) throw new Error("This profile is no longer kept. Record takes a new one like it.");
    amend({ id: "", zoom: "", method: "" }); // the past can be asked for again
  }
}

/** @param {State} state */
async function show(state) {
  loading.abort();
  const request = (loading = new AbortController());
  document.title = state.view ? `${printable(subjectOf(state))} · rbloupe` : "rbloupe";
  if (state.from || !state.view) fillRecorder(state);
  showTimeline(state);
  try {
    if (state.view === "threads") {
      fillRecorder(state);
      showThreads(await getSnapshot(state.pid ?? "", request.signal));
      reveal("threads");
    } else if (state.view === "requests") {
      showRequests(await getRequests(requestsQuery(state), request.signal), state);
      reveal("requests");
    } else if (state.view !== "profile") {
      reveal("processes");
    } else if (profile && profile.id === state.id) {
      if (byId("profile").hidden) fillRecorder(state);
      reveal("profile");
      showProfile(profile, state, subjectOf(state));
    } else {
      fillRecorder(state);
      await loadProfile(state, request.signal);
    }
  } catch (error) {
    if (!request.signal.aborted) reveal(null, error.message);
    request.abort();
  }
}

async function pollProcesses(delayMs) {
  let problem = "";
  try {
    if (!document.hidden) {
      const processes = await getProcesses();
      showProcesses(processes);
      offerTargets(processes);
      updateLeads();
    }
  } catch (error) {
    problem = error.message;
  }
  if (!byId("processes").hidden) reveal("processes", problem);
  setTimeout(pollProcesses, delayMs, POLL_MS);
}

byId("again").onclick = () => show(currentState());
followState(show);
pollProcesses(FIRST_POLL_MS);
