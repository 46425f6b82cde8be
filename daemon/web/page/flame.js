// The flame graph: which boxes there are, and what the pointer and the keys do to them.
import { byId, element, faint } from "./dom.js";
import { paint, ROW_HEIGHT } from "./flame_paint.js";
import { currentState, goTo } from "./state.js";
import { amount, change, percent, place } from "./words.js";

/** @typedef {import("./tree.js").Node} Node */

const NARROWEST_BOX = 0.5;
const HELP = "Click a frame to zoom and see its lines. Keys: f graph, arrows move, Enter zooms, Esc resets, / search, i invert, g hide gems.";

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
  const { unit, isComparison } = stacks.profile;
  if (!node) {
    byId("pointed").replaceChildren(faint(root.width ? HELP : "This profile has no samples."));
    return;
  }
  const { name = "all", file = "", line = 0 } = stacks.methods[node.method] ?? {};
  const difference = isComparison ? `, ${change(node.now - node.base, unit)} from ${amount(node.base, unit)}` : "";
  byId("pointed").replaceChildren(
    element("div", { className: "code" }, element("b", {}, name), ` ${amount(node.now, unit)} (${percent(node.now, root.now)})${difference}`),
    element("div", { className: "code faint" }, place(file, line)));
}

/** @param {Node} node */
function reveal({ depth }) {
  const top = depth * ROW_HEIGHT - scroller.scrollTop;
  if (top < 0 || top + ROW_HEIGHT > scroller.clientHeight) scroller.scrollTop += top - scroller.clientHeight / 3;
}

/** @param {MouseEvent} event */
function nodeAt({ offsetX, offsetY }) {
  const row = rows[Math.floor((offsetY + scroller.scrollTop) / ROW_HEIGHT)];
  return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node;
}

/** @param {Node} [node] */
function zoomTo(node) {
  if (node) goTo({ ...currentState(), zoom: shown.tree.pathOf(node), method: node.parent ? String(node.method) : "" });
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
  reveal(cursor);
  describe(cursor);
  repaint();
}

/** @param {NonNullable<typeof shown>} next */
export function showFlame(next) {
  const before = shown;
  shown = next;
  if (next.zoomed !== before?.zoomed) {
    layOut();
    reveal((cursor = next.zoomed));
    describe(cursor.parent ? cursor : undefined);
  }
  if (next.method >= 0 && next.method !== before?.method && next.method !== next.zoomed.method) {
    const [widest] = rows.flat().filter(({ node }) => node.method === next.method).sort((a, b) => b.width - a.width);
    if (widest) reveal((cursor = widest.node));
  }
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
