// Paints the rows of a flame graph that are in sight.
import { isNoise } from "./profile.js";

/** @typedef {{node: import("./tree.js").Node, x: number, width: number}} Box In pixels */

export const ROW_HEIGHT = 18;
const BASELINE = 12.5;
const TEXT_INSET = 4;
const FEWEST_CHARACTERS = 3;
const WIDEST_SLIVER = 3;
const FADED = 0.22;

/** A colour's name in colours.css, and its opacity. */
function colourOf({ profile, methods }, node) {
  const { method, now, base } = node;
  if (!profile.comparison && now < 0) return ["shrank", 1];
  if (!profile.comparison) return method < 0 ? ["other", 1] : [methods[method].origin, 1 - 0.07 * (method % 4)];
  if (isNoise(profile, node)) return ["same", 1];
  return [now > base ? "grew" : "shrank", 0.15 + 0.85 * Math.min(1, Math.abs(now - base) / Math.max(now, base))];
}

/** A name that does not fit loses its modules first, then the start of its class, and last the end of its method. */
export function fit(name, room) {
  if (name.length <= room) return name;
  const short = name.replace(/(?:\w+::)+/, "…");
  const method = name.match(/[#.][^#.]*$/)?.[0];
  if (short.length <= room) return short;
  if (method?.length < room) return `…${name.slice(1 - room)}`;
  const last = method?.slice(1) ?? short;
  return last.length <= room ? last : `${last.slice(0, room - 1)}…`;
}

/** A row may hold a thousand boxes too thin to tell apart; a run of them is painted as one. */
function joinSlivers(row, looksAlike) {
  const joined = [];
  for (const { node, x, width } of row) {
    const last = joined.at(-1);
    const isSliver = width <= WIDEST_SLIVER;
    if (isSliver && last?.isSliver && x - last.x - last.width < 0.1 && looksAlike(last.node, node)) last.width = x + width - last.x;
    else joined.push({ node, x, width, isSliver });
  }
  return joined;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {object} scene
 * @param {import("./profile.js").Stacks} scene.stacks
 * @param {Box[][]} scene.rows
 * @param {{width: number, height: number, top: number}} scene.port
 * @param {number} scene.zoomDepth
 * @param {boolean[] | null} scene.isMatch By method
 * @param {number} scene.method The chosen one, or -1
 * @param {import("./tree.js").Node | null} scene.cursor
 */
export function paint(canvas, { stacks, rows, port, zoomDepth, isMatch, method, cursor }) {
  const style = getComputedStyle(canvas);
  const colours = {};
  const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`) || style.getPropertyValue("--other"));
  const pen = canvas.getContext("2d");

  canvas.width = port.width * devicePixelRatio;
  canvas.height = port.height * devicePixelRatio;
  Object.assign(canvas.style, { width: `${port.width}px`, height: `${port.height}px` });
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.getPropertyValue("--code")}`;
  pen.lineWidth = 2;
  const characterWidth = pen.measureText("m").width;
  const isOutlined = (node) => node === cursor || (method >= 0 && node.method === method);
  const looksAlike = (a, b) =>
    colourOf(stacks, a)[0] === colourOf(stacks, b)[0] && isMatch?.[a.method] === isMatch?.[b.method] && !isOutlined(a) && !isOutlined(b);

  for (let depth = Math.max(0, Math.floor(port.top / ROW_HEIGHT)); depth < rows.length; depth++) {
    const y = Math.round(depth * ROW_HEIGHT - port.top);
    if (y > port.height) break;
    for (const { node, x, width, isSliver } of joinSlivers(rows[depth], looksAlike)) {
      const [fill, opacity] = colourOf(stacks, node);
      const emphasis = isMatch ? (isMatch[node.method] ? 1 : FADED) : depth < zoomDepth ? 0.5 : 1;
      const room = Math.floor((width - 2 * TEXT_INSET) / characterWidth);

      pen.globalAlpha = opacity * emphasis;
      pen.fillStyle = colour(fill);
      pen.fillRect(x, y, isSliver ? width : width - 1, ROW_HEIGHT - 1);
      if (!isSliver && room >= FEWEST_CHARACTERS) {
        pen.globalAlpha = Math.max(emphasis, 0.6);
        pen.fillStyle = colour("ink");
        pen.fillText(fit(stacks.methods[node.method]?.name ?? "all", room), x + TEXT_INSET, y + BASELINE, width - TEXT_INSET);
      }
      if (isOutlined(node)) {
        pen.globalAlpha = 1;
        pen.strokeStyle = colour(node === cursor ? "focus" : "ink");
        pen.strokeRect(x + 1, y + 1, Math.max(0, width - 3), ROW_HEIGHT - 3);
      }
    }
  }
}
