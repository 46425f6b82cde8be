// The flame graph: which boxes there are, and what the pointer and the keys do to them.
import { byId, element, keepingEnd } from "./dom.js";
import { paint, ROW_HEIGHT } from "./flame_paint.js";
import { isNoise } from "./profile.js";
import { step } from "./state.js";
import { amountIn, changeIn, place, share } from "./words.js";

/** @typedef {import("./tree.js").Node} Node */

const NARROWEST_BOX = 0.5;
const SMALLEST_ENTRANCE = 0.1; // of the whole
const ROWS_OF_CONTEXT = 4;
const HELP = [
  "Click a frame to zoom in and see its lines.",
  "Keys: f graph, t table, arrows move, Enter zooms, Esc resets, / search, i invert, g hide gems, r record",
];

const scroller = byId("flame");
const canvas = scroller.querySelector("canvas");
/** @type {{tree: import("./tree.js").Tree, zoomed: Node, isMatch: boolean[] | null, method: number} | null} */
let shown = null;
/** @type {import("./flame_paint.js").Box[][]} */
let rows = [];
/** @type {Node} The keyboard's */
let cursor;
let pendingPaint = 0;

/** Its cost goes by the pixels, not by the size of the tree. */
function layOut() {
  const { tree, zoomed } = shown;
  const fullWidth = scroller.clientWidth;
  const scale = zoomed.width ? fullWidth / zoomed.width : 0;

  rows = [];
  for (let node = zoomed; node; node = node.parent) rows[node.depth] = [{ node, x: 0, width: fullWidth }];
  for (;;) {
    const row = [];
    for (const { node: parent } of rows.at(-1)) {
      for (const node of tree.childrenOf(parent)) {
        if (node.width * scale < NARROWEST_BOX) break;
        row.push({ node, x: (node.left - zoomed.left) * scale, width: node.width * scale });
      }
    }
    if (!row.length) break;
    rows.push(row);
  }
  byId("flame-extent").style.height = `${rows.length * ROW_HEIGHT}px`;
}

function repaint() {
  pendingPaint ||= requestAnimationFrame(() => {
    const { tree, zoomed, isMatch, method } = shown;
    const port = { width: scroller.clientWidth, height: scroller.clientHeight, top: scroller.scrollTop };
    pendingPaint = 0;
    paint(canvas, { stacks: tree.stacks, rows, port, zoomDepth: zoomed.depth, isMatch, method, cursor: scroller.matches(":focus-visible") ? cursor : null });
  });
}

/** @param {Node} [node] */
function describe(node) {
  const { stacks, root } = shown.tree;
  const { profile } = stacks;
  if (!node) {
    const lines = root.width ? HELP : ["This profile has no samples."];
    byId("pointed").replaceChildren(...lines.map((line) => element("div", { className: "faint" }, line)));
    return;
  }
  const { name = "all", file = "", line = null } = stacks.methods[node.method] ?? {};
  const now = amountIn(profile, node.now, node.variance);
  const figures = profile.comparison
    ? [now, profile.comparison.unit, `(${changeIn(profile, node)}${isNoise(profile, node) ? ", within noise" : ""})`]
    : [now, `(${share(node, stacks.whole)})`];
  byId("pointed").replaceChildren(
    element("div", { className: "code fits" }, element("b", { className: "fits" }, keepingEnd(name)), " ", element("span", {}, figures.filter(Boolean).join(" "))),
    element("div", { className: "code faint fits" }, keepingEnd(place(file, line))));
}

/** @param {Node} node */
function reveal({ depth }) {
  const top = depth * ROW_HEIGHT - scroller.scrollTop;
  if (top < 0 || top + ROW_HEIGHT > scroller.clientHeight) scroller.scrollTop = Math.max(0, depth - ROWS_OF_CONTEXT) * ROW_HEIGHT;
}

/** Of equals, the one nearest the root. @param {(method: number) => boolean} passes */
function widestBox(passes) {
  let widest;
  for (const row of rows) for (const box of row) if (box.width > (widest?.width ?? 0) && passes(box.node.method)) widest = box;
  return widest;
}

/** @param {(method: number) => boolean} passes */
function revealWidest(passes) {
  const widest = widestBox(passes);
  if (widest) reveal((cursor = widest.node));
}

/** Where to start: in a web app, screens of middleware lie above the app's own code. */
function entrance() {
  const { stacks, root, isInverted } = shown.tree;
  const widest = widestBox((method) => stacks.methods[method]?.origin === "app");
  return !isInverted && widest?.node.width > root.width * SMALLEST_ENTRANCE ? widest.node : root;
}

/** @param {MouseEvent} event */
function nodeAt({ offsetX, offsetY }) {
  const row = rows[Math.floor((offsetY + scroller.scrollTop) / ROW_HEIGHT)];
  return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node;
}

/** @param {Node} [node] */
function zoomTo(node) {
  if (node) step({ zoom: shown.tree.pathOf(node), method: node.parent ? String(node.method) : "" });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const row = rows[cursor.depth] ?? [];
  const index = row.findIndex(({ node }) => node === cursor);
  const moves = {
    ArrowUp: cursor.parent,
    ArrowDown: rows[cursor.depth + 1]?.find(({ node }) => node.parent === cursor)?.node,
    ArrowLeft: row[index - 1]?.node,
    ArrowRight: row[index + 1]?.node,
  };
  if (event.altKey || event.metaKey || !(event.key in moves || event.key === "Enter")) return;

  event.preventDefault();
  if (event.key === "Enter") zoomTo(cursor);
  cursor = moves[event.key] ?? cursor;
  scroller.scrollTop = Math.min(cursor.depth * ROW_HEIGHT, Math.max(scroller.scrollTop, (cursor.depth + 1) * ROW_HEIGHT - scroller.clientHeight));
  describe(cursor);
  repaint();
}

/** @param {NonNullable<typeof shown>} next */
export function showFlame(next) {
  const before = shown;
  shown = next;
  if (next.zoomed !== before?.zoomed) {
    layOut();
    reveal((cursor = next.zoomed.parent ? next.zoomed : entrance()));
    describe(next.zoomed.parent ? cursor : undefined);
  }
  if (next.isMatch && next.isMatch !== before?.isMatch) revealWidest((method) => next.isMatch[method]);
  if (next.method >= 0 && next.method !== before?.method && next.method !== next.zoomed.method) revealWidest((method) => method === next.method);
  repaint();
}

canvas.onclick = (event) => zoomTo(nodeAt(event));
canvas.onmousemove = (event) => describe(nodeAt(event));
canvas.onmouseleave = () => describe();
scroller.onkeydown = onKey;
scroller.onscroll = scroller.onfocus = scroller.onblur = repaint;
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => shown && repaint());
new ResizeObserver(() => {
  if (!shown || !scroller.clientWidth) return;
  layOut();
  repaint();
}).observe(scroller);
