// Marks on the timeline where a service's version changed. Each links to the comparison of the two versions.
import { byId, element, printable } from "./dom.js";
import { linkTo } from "./state.js";

/** @typedef {{time: number, service?: string, version: string, previous: string}} Deploy */

/**
 * @param {Deploy[]} deploys In time order
 * @param {import("./columns.js").Columns} columns
 * @param {import("./state.js").State} rest Of each link
 */
export function showDeploys(deploys, columns, rest) {
  const shown = deploys.filter(({ time }) => time >= columns.from && time < columns.to);
  const marks = shown.map(({ time, service, version, previous }, i) => {
    // A version picks its own samples, so the whole span serves both.
    const href = linkTo({ ...rest, service, version, base_version: previous, from: columns.from, ...(columns.open ? { until: "" } : { to: columns.to }) });
    const title = printable(`${service ?? "Deploy"}: ${previous} → ${version} at ${new Date(1000 * time).toLocaleString()}. Compare the two`);
    const mark = element("a", { href, title, ariaLabel: title }, element("span", {}, version));
    mark.style.left = `${100 * columns.placeOf(time)}%`;
    mark.style.maxWidth = `${100 * (columns.placeOf(shown[i + 1]?.time ?? columns.to) - columns.placeOf(time))}%`;
    return mark;
  });
  const links = marks.map(({ href }) => href).join();

  byId("deploys").hidden = !marks.length;
  // Marks stay while their links do, and with them the keyboard's focus.
  if (byId("deploys").dataset.links !== links) byId("deploys").replaceChildren(...marks);
  byId("deploys").dataset.links = links;
}
