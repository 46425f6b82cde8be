// The profile as a file, with the view that the page has of it.
import { getFile, NOT_FOUND, urlOf } from "./api.js";
import { byId, element, faint, printable } from "./dom.js";
import { pinned } from "./ranges.js";
import { currentState, isLive, queryOf } from "./state.js";

/** @typedef {import("./profile.js").Profile} Profile */

const SAVING_MS = 60000;

/** @param {Profile} profile @param {string} format */
async function fileOf(profile, format) {
  const state = currentState();
  try {
    return await getFile({ id: profile.id, ...profile.view, format });
  } catch (error) {
    if (/** @type {{status?: number}} */ (error).status !== NOT_FOUND) throw error;
  }
  if (isLive(state)) throw new Error("this profile is no longer kept. Record takes a new one like it.");
  return getFile({ ...queryOf(pinned(state, profile)), ...profile.view, format });
}

/** The page fetches it, since a browser does not say why a link's download failed. @param {Profile} profile @param {string} format @param {string} name */
async function save(profile, format, name) {
  const status = byId("download-status");
  status.textContent = `Preparing ${name}…`;
  try {
    const href = URL.createObjectURL(await fileOf(profile, format));
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
    status.textContent = "";
  } catch (error) {
    status.textContent = `No download: ${printable(/** @type {Error} */ (error).message)}`;
  }
}

/** @param {Profile} profile */
export function offerDownloads(profile) {
  byId("download-status").textContent = "";
  byId("downloads").replaceChildren(...Object.entries(profile.downloads).map(([format, extension]) => {
    const download = `${profile.type}-${profile.id}${extension}`;
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      event.preventDefault();
      save(profile, format, download);
    };
    return element("a", { href: urlOf("profile", { id: profile.id, ...profile.view, format }), download, onclick }, format, faint(extension));
  }));
}

addEventListener("click", ({ target }) => {
  if (!(target instanceof Element && target.closest("#download summary"))) byId("download").open = false;
});
