// The form that says what to record, and the progress of a recording.
import { byId, element, groupBy, option } from "./dom.js";
import { amend, currentState, decode, encode, filtersOf, goTo, isLive, queryOf, tastesOf } from "./state.js";
import { lengthOf } from "./times.js";
import { labelValue } from "./words.js";

/** @typedef {import("./api.js").Process} Process */

const DEFAULT_SECONDS = "10";
const DAEMON_SECONDS = "30"; // for a link that names none
const DURATIONS = { 1: "1 s", 5: "5 s", 10: "10 s", 30: "30 s", 60: "1 min", 300: "5 min" };
const TICK_MS = 100;
const OVERDUE_SECONDS = 3;

const [target, type, seconds] = ["target", "type", "seconds"].map(byId);
const now = option("", "Now");
/** @type {Process[]} */
let processes = [];

const either = (values) => [values].flat().join(" or ");
const targetOf = ({ pid, service }) => (pid ? `Process ${either(pid)}` : either(service || "All processes"));

/** @param {import("./state.js").State} state */
export function subjectOf(state) {
  const { pid, service, endpoint, ...others } = filtersOf(state);
  const parts = [(pid || service || !endpoint) && targetOf({ pid, service }), endpoint && either(endpoint), ...Object.entries(others).map(([key, values]) => `${key.replace("_", " ")} ${either([values].flat().map((value) => labelValue(key, value)))}`)];
  return state.request ? "One request" : parts.filter(Boolean).join(" · ");
}

const valueOf = ({ pid, service }) => encode(pid ? { pid } : { service });
export const chosenTarget = () => decode(target.value);

export const chosenSeconds = () => seconds.value || DEFAULT_SECONDS;

const optionOf = (name) => [...type.options].find(({ value }) => value === name);
/** Whether it needs no duration. @param {string} [name] Of a type */
const isReading = (name) => optionOf(name)?.hasAttribute("data-reading") ?? false;
/** @param {string} [name] Of a type */
export const titleOfType = (name = "cpu") => optionOf(name)?.text ?? name;
/** Whether history keeps it. @param {string} name Of a type */
export const isAlwaysOn = (name) => optionOf(name)?.hasAttribute("data-always") ?? false;
/** @param {string} pid @param {string} name Of a type */
export const canRecord = (pid, name) => processes.some((process) => String(process.pid) === pid && process.types.includes(name));

/** Only a reading can be of now, which is no duration. @param {boolean} prefersNow */
function offerNow(prefersNow) {
  now.hidden = now.disabled = !isReading(type.value);
  seconds.value = now.hidden ? chosenSeconds() : prefersNow ? now.value : seconds.value;
}

/** Adds the choice if it is missing: a link may name a process that has gone, or any duration. */
function choose(select, value, text) {
  if (![...select.options].some((choice) => choice.value === value)) select.append(option(value, text));
  select.value = value;
}

function markUnavailableTypes() {
  const { pid, service } = chosenTarget();
  const matching = processes.filter((process) => (pid ? String(process.pid) === pid : !service || process.service === service));
  for (const choice of type.options) {
    choice.disabled = matching.length > 0 && !matching.some(({ types }) => types.includes(choice.value));
    choice.title = choice.disabled ? (matching[0].unavailable[choice.value] ?? "") : "";
  }
}

/** @param {Process[]} all */
export function offerTargets(all) {
  const chosen = chosenTarget();
  processes = all.filter(({ status }) => status === "profiling");
  const services = [...groupBy(processes, ({ service }) => service ?? "").keys()].filter(Boolean).sort();
  if (document.activeElement === target && target.querySelector("optgroup")) return; // it may be open

  target.replaceChildren(
    option("", subjectOf({})),
    element("optgroup", { label: "Services" }, ...services.map((service) => option(valueOf({ service }), service))),
    element("optgroup", { label: "Processes" }, ...processes.map(({ pid, process }) => option(valueOf({ pid }), `${pid} ${process ?? ""}`))));
  choose(target, valueOf(chosen), subjectOf(chosen));
  markUnavailableTypes();
}

/** @param {import("./state.js").State} state */
export function fillRecorder(state) {
  choose(target, valueOf(state), targetOf(state));
  if (state.view === "profile" || !state.view) choose(type, state.type ?? (state.request ? "wall" : "cpu"), state.type);
  if (state.seconds) choose(seconds, state.seconds, Number(state.seconds) ? `${state.seconds} s` : state.seconds);
  offerNow(state.view === "profile" && !state.seconds);
  markUnavailableTypes();
}

/** With the form's type and duration. @param {{pid?: string, service?: string}} what */
export function record(what) {
  const state = currentState();
  const wanted = { view: "profile", ...what, type: type.value, seconds: seconds.value };
  const isRepeat = state.view === "profile" && isLive(state) && valueOf(what) === valueOf(state) && wanted.type === (state.type ?? "cpu");
  // They were chosen for this recording, and not for a drag over the timeline after Back.
  if (!state.view) amend({ type: "", pid: state.figure && state.pid });
  goTo({ ...(isRepeat && { ...queryOf(state), focus: state.focus }), ...wanted, ...tastesOf(state) });
}

/** @param {import("./state.js").State} state @returns {() => void} Stops it */
export function showProgress(state) {
  const isRecording = state.view === "profile" && !state.id && isLive(state);
  const isOfNow = isReading(state.type) && !state.seconds;
  const length = isRecording && !isOfNow ? lengthOf([state.seconds ?? DAEMON_SECONDS].flat()[0]) : 0;
  const start = performance.now();
  const tick = () => {
    const left = length - (performance.now() - start) / 1000;
    if (left > 0) byId("progress").value = 1 - left / length;
    else byId("progress").removeAttribute("value");
    byId("time-left").textContent = left > 0 ? `${Math.ceil(left)} s left` : -left > OVERDUE_SECONDS ? `No answer from rbloupe for ${Math.floor(-left)} s` : "\u00a0";
  };
  const timer = setInterval(tick, TICK_MS);

  byId("waiting-for").replaceChildren(element("span", {}, isRecording ? `${isOfNow ? "Reading" : "Recording"} ${subjectOf(state)}: ${titleOfType(state.type)}` : "Loading"));
  tick();
  return () => clearInterval(timer);
}

target.append(option("", subjectOf({})));
seconds.append(now, ...Object.entries(DURATIONS).map(([value, text]) => option(value, text)));
seconds.value = DEFAULT_SECONDS;
offerNow(false);
type.onchange = () => offerNow(true);
target.onchange = markUnavailableTypes;
byId("recorder").onsubmit = (event) => {
  event.preventDefault();
  record(chosenTarget());
};
