// What is shown. It lives in the URL's fragment alone, so every view has a link.

/**
 * @typedef {object} State Each is a string, and absent if it has its default.
 * @property {"profile" | "threads" | "requests"} [view] Without one, the processes
 * @property {string} [id] Of the profile, which the daemon keeps
 * @property {string} [service] This and the next nine are /profile's parameters
 * @property {string} [pid]
 * @property {string} [endpoint]
 * @property {string} [request]
 * @property {string} [type]
 * @property {string} [seconds]
 * @property {string} [from]
 * @property {string} [to]
 * @property {string} [base_from]
 * @property {string} [base_to]
 * @property {string} [last] How far back the requests go, without `from`
 * @property {string} [figure] What the timeline shows, if not CPU
 * @property {string} [per] `service`, for a line for each of those and not for each process
 * @property {string} [span] Of the timeline
 * @property {string} [until] Its end. Without it, the timeline follows the present
 * @property {string} [where] A label, as `key=value`
 * @property {string} [search]
 * @property {string} [invert]
 * @property {string} [hide_gems]
 * @property {string} [zoom] A path in the flame graph
 * @property {string} [method] The chosen one's index
 * @property {"line"} [by] Without it, the table is of methods
 * @property {string} [sort] A column, with `-` before it for the reverse order
 */

const QUERY_KEYS = ["service", "pid", "endpoint", "request", "type", "seconds", "from", "to", "base_from", "base_to"];
const changes = new EventTarget();

/** @returns {State} */
export const currentState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {State} state */
export const linkTo = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;

/** The part that says which profile to take. @param {State} state */
export const queryOf = (state) => Object.fromEntries(QUERY_KEYS.filter((key) => state[key]).map((key) => [key, state[key]]));

/** Makes a step that the browser's Back undoes. @param {State} state */
export function goTo(state) {
  history.pushState(null, "", linkTo(state));
  changes.dispatchEvent(new Event("change"));
}

/** Changes the current step. @param {State} part */
export function amend(part) {
  history.replaceState(null, "", linkTo({ ...currentState(), ...part }));
  changes.dispatchEvent(new Event("change"));
}

/** Calls `show` now, and after each change. @param {(state: State) => void} show */
export function followState(show) {
  changes.addEventListener("change", () => show(currentState()));
  addEventListener("hashchange", () => show(currentState()));
  show(currentState());
}
