// Paints the rows of a flame graph that are in sight.

/** @typedef {{node: import("./tree.js").Node, x: number, width: number}} Box In pixels */

export const ROW_HEIGHT = 18;
const BASELINE = 12.5;
const TEXT_INSET = 4;
const FEWEST_CHARACTERS = 3;
const FADED = 0.22;

/** A colour's name in colours.css, and its opacity. */
function colourOf({ profile, methods }, { method, now, base }) {
  if (!profile.isComparison) return method < 0 ? ["other", 1] : [methods[method].origin, 1 - 0.07 * (method % 4)];
  if (now === base) return ["same", 1];
  return [now > base ? "grew" : "shrank", 0.15 + 0.85 * Math.min(1, Math.abs(now - base) / Math.max(now, base))];
}

/** A name that does not fit loses its modules first, and then its end. */
function fit(name, room) {
  if (name.length <= room) return name;
  const short = name.replace(/(?:\w+::)+/, "…");
  return short.length <= room ? short : `${short.slice(0, room - 1)}…`;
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

  for (let depth = Math.max(0, Math.floor(port.top / ROW_HEIGHT)); depth < rows.length; depth++) {
    const y = Math.round(depth * ROW_HEIGHT - port.top);
    if (y > port.height) break;
    for (const { node, x, width } of rows[depth]) {
      const [fill, opacity] = colourOf(stacks, node);
      const emphasis = isMatch ? (isMatch[node.method] ? 1 : FADED) : depth < zoomDepth ? 0.5 : 1;
      const room = Math.floor((width - 2 * TEXT_INSET) / characterWidth);

      pen.globalAlpha = opacity * emphasis;
      pen.fillStyle = colour(fill);
      pen.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
      if (room >= FEWEST_CHARACTERS) {
        pen.globalAlpha = Math.max(emphasis, 0.6);
        pen.fillStyle = colour("ink");
        pen.fillText(fit(stacks.methods[node.method]?.name ?? "all", room), x + TEXT_INSET, y + BASELINE, width - TEXT_INSET);
      }
      if (node === cursor || (method >= 0 && node.method === method)) {
        pen.globalAlpha = 1;
        pen.strokeStyle = colour(node === cursor ? "focus" : "ink");
        pen.strokeRect(x + 1, y + 1, Math.max(0, width - 3), ROW_HEIGHT - 3);
      }
    }
  }
}
