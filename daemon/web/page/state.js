// What is shown. It lives in the URL's fragment alone, so every view has a link.

/**
 * @typedef {object} PageState Each is absent if it has its default.
 * @property {"profile" | "threads" | "requests" | "coverage"} [view] Without one, the processes
 * @property {string} [id] Of the profile, which the daemon keeps
 * @property {string} [for] A checksum of the query that `id` answers, which tells when the address was edited
 * @property {string} [figure] What the timeline shows, if not CPU
 * @property {string} [lines] `service`, for a line for each of those and not for each process
 * @property {string} [span] Of the timeline
 * @property {string} [until] Its end. Without it, the timeline follows the present
 * @property {string} [where] A label, as `key=value`
 * @property {string} [breakdown] A label to show beside the type's own
 * @property {string} [search]
 * @property {string} [invert]
 * @property {string} [zoom] A path in the flame graph
 * @property {string} [method] The chosen one's index
 * @property {"line"} [by] Without it, the table is of methods
 * @property {string} [sort] A column, with `-` before it for the reverse order
 * @property {string} [limit] Of the table's rows
 *
 * @typedef {Record<string, any>} Parameters A value is a string, or an array if its name is repeated
 * @typedef {PageState & Parameters} State Every other key is a parameter of /profile
 */

const TIMELINE_KEYS = ["figure", "lines", "span", "until"];
const TASTE_KEYS = ["invert", "hide_gems", "idle", "by", "sort", "limit"];
// The daemon applies these to a profile that it keeps.
const VIEW_KEYS = ["focus", "hide_gems", "idle", "per"];
const NOT_OF_QUERY = [...TIMELINE_KEYS, ...TASTE_KEYS, ...VIEW_KEYS, "view", "id", "for", "where", "breakdown", "search", "zoom", "method", "format", "keep"];
const SWITCHES = ["invert", "hide_gems", "idle", "by_thread", "native"];
const WORDS = ["view", "type", "per", "sort", "by", "limit"];
const changes = new EventTarget();

/** For a step to another profile or another view of it, where methods have other indexes. */
export const NO_CHOICE = { zoom: "", method: "" };
export const NO_VIEW = Object.fromEntries(VIEW_KEYS.map((key) => [key, ""]));

/** @param {Parameters} parameters */
export const encode = (parameters) =>
  String(new URLSearchParams(Object.entries(parameters).flatMap(([key, values]) => [values].flat().filter(Boolean).map((value) => [key, value]))));

/** Reads names and words as loosely as /profile does. @param {string} text @returns {Parameters} */
export function decode(text) {
  const parameters = new Map();
  for (const [name, typed] of new URLSearchParams(text)) {
    const key = name.toLowerCase();
    const value = WORDS.includes(key) || SWITCHES.includes(key) ? typed.trim().toLowerCase() : typed;
    if (!value || (SWITCHES.includes(key) && /^(0|false|no|off)$/.test(value))) continue;
    parameters.set(key, parameters.has(key) && !NOT_OF_QUERY.includes(key) ? [parameters.get(key), value].flat() : value);
  }
  return Object.fromEntries(parameters);
}

/** @returns {State} */
export function currentState() {
  const { by, ...state } = decode(location.hash.slice(1));
  // To /profile, `by` names a label.
  return { ...state, ...(by && (by === "line" ? { by } : { breakdown: by })) };
}

/** @param {State} state */
export const linkTo = (state) => `#${encode(state)}`;

const pick = (state, passes) => Object.fromEntries(Object.entries(state).filter(([key, value]) => value && passes(key)));
/** The part that says which profile to take. @param {State} state */
export const queryOf = (state) => pick(state, (key) => !NOT_OF_QUERY.includes(key));
/** The labels among that. @param {State} state */
export const filtersOf = (state) => pick(queryOf(state), (key) => !/^(type|seconds|last|(base_)?(from|to)|request|native|by_thread)$/.test(key));
/** @param {State} state */
export const viewOf = (state) => pick(state, (key) => VIEW_KEYS.includes(key));
/** What carries over to the next profile. @param {State} state */
export const tastesOf = (state) => pick(state, (key) => TASTE_KEYS.includes(key));
/** @param {State} state */
export const timelineOf = (state) => pick(state, (key) => TIMELINE_KEYS.includes(key));

/** @param {State} state */
export const hasRange = (state) => Boolean(state.from || state.last);
/** Whether to ask for it is to record. @param {State} state */
export const isLive = (state) => !hasRange(state) && !state.request;

/** @param {State} state */
export const checksumOf = (state) =>
  [...encode(queryOf(state)).split("&").sort().join()].reduce((sum, character) => (Math.imul(sum, 31) + character.charCodeAt(0)) >>> 0, 1).toString(36);

/**
 * Makes a step that the browser's Back undoes.
 * @param {State} state
 * @param {string} [kind] Steps of one kind in a row are one step
 */
export function goTo(state, kind) {
  const isSameStep = linkTo(state) === linkTo(currentState()) || (kind && kind === history.state?.kind);
  history[isSameStep ? "replaceState" : "pushState"]({ kind }, "", linkTo(state));
  changes.dispatchEvent(new Event("change"));
}

/** A step that changes only this. @param {State} part @param {string} [kind] */
export const step = (part, kind) => goTo({ ...currentState(), ...part }, kind);

/** Changes the current step. @param {State} part */
export function amend(part) {
  history.replaceState(history.state, "", linkTo({ ...currentState(), ...part }));
  changes.dispatchEvent(new Event("change"));
}

/** Calls `show` now, and after each change. @param {(state: State, isReturn: boolean) => void} show `isReturn` is for Back and Forward */
export function followState(show) {
  /** Only a step that was shown before has a state in the browser's history. @param {boolean} mayBeReturn */
  function arrive(mayBeReturn) {
    const isReturn = mayBeReturn && history.state !== null;
    history.replaceState({}, "");
    show(currentState(), isReturn);
  }
  changes.addEventListener("change", () => show(currentState(), false));
  addEventListener("hashchange", () => arrive(true));
  arrive(performance.getEntriesByType("navigation")[0]?.type !== "reload");
}
