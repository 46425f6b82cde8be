// The daemon's routes. They are relative to the page, which a proxy may have put under any path.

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

/** @param {string} route @param {Record<string, string>} [parameters] */
export function urlOf(route, parameters = {}) {
  const url = new URL(route, location.href);
  url.search = new URLSearchParams(parameters).toString();
  url.username = url.password = ""; // fetch() refuses them; the browser remembers the token
  return url.href;
}

/** Fails with the daemon's own words. @param {string} url @param {AbortSignal} [signal] */
async function get(url, signal) {
  const reply = await fetch(url, { signal }).catch(() => {
    throw new Error("rbloupe does not answer.");
  });
  if (!reply.ok) throw Object.assign(new Error((await reply.text()).trim() || `HTTP ${reply.status}`), { status: reply.status });
  return reply;
}

/** @returns {Promise<Process[]>} */
export const getProcesses = async () => (await get(urlOf("processes"))).json();

/** @param {Record<string, string>} query @param {AbortSignal} signal */
export const getTimeline = async (query, signal) => (await get(urlOf("timeline", query), signal)).json();

/** @param {Record<string, string>} query @param {AbortSignal} signal @returns {Promise<import("./requests_view.js").Requests>} */
export const getRequests = async (query, signal) => (await get(urlOf("requests", query), signal)).json();

/** @param {string} pid @param {AbortSignal} signal */
export const getSnapshot = async (pid, signal) => (await get(urlOf("snapshot", { pid, format: "json" }), signal)).json();

/**
 * @param {Record<string, string>} query An `id`, or what to take
 * @param {AbortSignal} signal
 * @returns {Promise<import("./profile.js").Profile>}
 */
export async function getProfile(query, signal) {
  const reply = await get(urlOf("profile", { ...query, ...(query.id ? {} : { keep: "1" }), format: "page" }), signal);
  const id = query.id || reply.headers.get("Rbloupe-Profile-Id");
  if (!id) throw new Error("The reply has no Rbloupe-Profile-Id header. A proxy on the way must pass it on.");
  return { ...(await reply.json()), id };
}
