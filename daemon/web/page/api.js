// The daemon's routes. They are relative to the page, which a proxy may have put under any path.
import { encode } from "./state.js";

/** @typedef {import("./state.js").Parameters} Parameters */

/**
 * @typedef {object} Process An entry of /processes
 * @property {number} pid
 * @property {string} [process]
 * @property {string} [service]
 * @property {string} [ruby]
 * @property {string} [pod]
 * @property {string} status
 * @property {string} [reason]
 * @property {string[]} types
 * @property {Record<string, string>} unavailable
 * @property {Record<string, number>} figures
 */

const PROCESSES_TIMEOUT_MS = 5000;
export const NOT_FOUND = 404;

/** @param {string} route @param {Parameters} [parameters] */
export function urlOf(route, parameters = {}) {
  const url = new URL(route, location.href);
  url.search = encode(parameters);
  url.username = url.password = ""; // fetch() refuses them; the browser remembers the token
  return url.href;
}

/** @param {string} message @param {number} [status] */
export const failure = (message, status) => Object.assign(new Error(message), { status });

/**
 * Fails with the daemon's own words, which are plain text. Anything else is from a proxy, and has no `status`.
 * @param {string} url @param {"json" | "blob"} kind @param {AbortSignal} [signal]
 */
async function get(url, kind, signal) {
  const reply = await fetch(url, { signal }).catch(() => {
    throw failure("rbloupe does not answer.");
  });
  if (!reply.ok) {
    const words = reply.headers.get("Content-Type")?.startsWith("text/plain") && (await reply.text()).trim();
    throw words ? failure(words, reply.status) : failure(`A proxy on the way to rbloupe answered HTTP ${reply.status} ${reply.statusText}`.trim());
  }
  const body = await reply[kind]().catch(() => {
    throw failure("The reply was cut short, or is not rbloupe's. A proxy on the way may want you to sign in.");
  });
  return { body, headers: reply.headers };
}

/** @returns {Promise<Process[]>} */
export const getProcesses = async () => (await get(urlOf("processes"), "json", AbortSignal.timeout(PROCESSES_TIMEOUT_MS))).body;

/** Adds `present`, the time of the reply by the daemon's clock. @param {Parameters} query @param {AbortSignal} signal */
export async function getTimeline(query, signal) {
  const { body, headers } = await get(urlOf("timeline", query), "json", signal);
  return { ...body, present: (Date.parse(headers.get("Date")) || Date.now()) / 1000 };
}

/** @param {Parameters} query @param {AbortSignal} signal @returns {Promise<import("./requests_view.js").Requests>} */
export const getRequests = async (query, signal) => (await get(urlOf("requests", query), "json", signal)).body;

/** @param {Parameters} query @param {AbortSignal} signal @returns {Promise<import("./coverage_view.js").Coverage>} */
export const getCoverage = async (query, signal) => (await get(urlOf("coverage", query), "json", signal)).body;

/** @param {string} pid @param {AbortSignal} signal */
export const getSnapshot = async (pid, signal) => (await get(urlOf("snapshot", { pid, format: "json" }), "json", signal)).body;

/** @param {Parameters} query With a `format` @returns {Promise<Blob>} */
export const getFile = async (query) => (await get(urlOf("profile", query), "blob")).body;

/**
 * @param {Parameters} query An `id`, or what to take
 * @param {Parameters} view
 * @param {AbortSignal} signal
 * @returns {Promise<import("./profile.js").Profile>}
 */
export async function getProfile(query, view, signal) {
  const { body, headers } = await get(urlOf("profile", { ...query, ...view, keep: query.id ? "" : "1", format: "page" }), "json", signal);
  const id = query.id || headers.get("Rbloupe-Profile-Id");
  if (!id) throw failure("The reply has no Rbloupe-Profile-Id header. A proxy on the way must pass it on.");
  return { ...body, id, view };
}
