// The ranges of the past that a profile is of. An address only asks for them: `-5m` moves, and whole windows are taken.
import { NO_CHOICE } from "./state.js";
import { secondsOf } from "./times.js";

/**
 * @typedef {import("./columns.js").Range} Range
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./state.js").State} State
 */

/** The comments in which http/past.c says what was taken. */
export const COVERAGE = /^(this profile|its base) covers (\d\S+)\/(\S+)$/;

/** @param {string} [from] @param {string} [to] @returns {Range | undefined} */
function rangeOf(from, to) {
  const range = { from: secondsOf(from), to: secondsOf(to) };
  return range.from > 0 && range.to > range.from ? range : undefined;
}

/** Until there is a profile, those that the address names with fixed times. @param {State} state @param {Profile | null} profile */
export function rangesOf(state, profile) {
  /** @param {string} subject */
  const covered = (subject) => {
    const [, , from, to] = profile?.comments.map((comment) => COVERAGE.exec(comment)).find((match) => match?.[1] === subject) ?? [];
    return rangeOf(from, to);
  };
  // Two versions are compared within one range, unless the base has its own.
  const base = state.base_from ? (covered("its base") ?? rangeOf(state.base_from, state.base_to)) : undefined;
  return { now: covered("this profile") ?? rangeOf(state.from, state.to), base };
}

/** The parameters for them. @param {Range} now @param {Range} [base] @returns {State} */
export const timesOf = (now, base) => ({ last: "", from: now.from, to: now.to, base_from: base?.from, base_to: base?.to });

/** With times that do not move. @param {State} state @param {Profile} profile @returns {State} */
export function pinned(state, profile) {
  const { now, base } = rangesOf(state, profile);
  return now && (base || !state.base_from) ? { ...state, ...timesOf(now, base) } : state;
}

/** The one that is compared, which the daemon chooses if the address names only the base. @param {State} state @param {Profile} profile */
function ownVersion(state, { rows, labelSets }) {
  const versions = new Set(state.version ? [state.version].flat() : rows.labels.filter((_, row) => rows.now[row]).map((set) => labelSets[set].version));
  return versions.size === 1 ? [...versions][0] : undefined;
}

/** The comparison the other way round; null if it has no such. @param {State} state @param {Profile} profile @returns {State | null} */
export function swapped(state, profile) {
  const { now, base } = rangesOf(state, profile);
  const version = state.base_version;
  const base_version = version && ownVersion(state, profile);
  if (!now || (version ? !base_version : !base)) return null;
  return { ...state, ...(base ? timesOf(base, now) : timesOf(now)), ...(version && { version, base_version }), id: "", ...NO_CHOICE };
}
