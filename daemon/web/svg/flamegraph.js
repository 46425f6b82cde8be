// Zoom, search and scrolling for the SVG of format/flamegraph.c, whose measures these are.
"use strict";

const ROW_HEIGHT = 18;
const BASELINE = 13;
const TEXT_INSET = 4;
const CHARACTER_WIDTH = 6.7;
const FEWEST_CHARACTERS = 3;
const ROUNDING = 1e-5;
const CALLER_ROWS = 2; // that stay in sight above a frame that is scrolled to

const SVG = "http://www.w3.org/2000/svg";
const HTML = "http://www.w3.org/1999/xhtml";
const svg = document.documentElement;
const frameGroup = /** @type {Element} */ (document.getElementById("frames"));

/**
 * @typedef {object} Box
 * @property {Element} group
 * @property {Element} rect
 * @property {?Element} label
 * @property {string} name
 * @property {string} words what a search looks in
 * @property {number} left in percent, like `width`
 * @property {number} top in pixels
 * @property {number} width
 */

/** @type {Box[]} Callers come before their callees. */
const boxes = Array.from(frameGroup.children, (group) => {
  const [title, rect, label = null] = group.children;
  const lines = title.textContent.split("\n");
  const [left, top, width] = ["x", "y", "width"].map((key) => parseFloat(rect.getAttribute(key) ?? ""));
  const words = lines.slice(0, -1).join("\n").toLowerCase();
  return { group, rect, label, name: lines[0], words, left, top, width };
});
const rowCount = 1 + boxes.reduce((top, box) => Math.max(top, box.top), 0) / ROW_HEIGHT;
let zoomed = boxes[0];

/** @type {(parent: Element, namespace: string, tag: string, attributes?: object, text?: string) => Element} */
function add(parent, namespace, tag, attributes = {}, text = "") {
  const element = parent.appendChild(document.createElementNS(namespace, tag));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent
 * @param {Tag} tag
 */
function addHtml(parent, tag, attributes = {}, text = "") {
  return /** @type {HTMLElementTagNameMap[Tag]} */ (add(parent, HTML, tag, attributes, text));
}

/** @type {(selector: string) => Element[]} */
function takeOut(selector) {
  const elements = [...document.querySelectorAll(selector)];
  for (const element of elements) element.remove();
  return elements;
}

// An SVG's text neither wraps nor stays in place, so all of it moves into HTML that fills the window.
const [heading] = takeOut("#heading");
const notes = takeOut(".note");
const [legend] = takeOut("#legend");
const view = addHtml(add(svg, SVG, "foreignObject", { width: "100%", height: "100%" }), "div", { id: "view" });
const header = addHtml(view, "header");
const scroller = addHtml(view, "div", { id: "scroller", tabindex: 0 });
const canvas = add(scroller, SVG, "svg", { width: "100%", height: rowCount * ROW_HEIGHT });

addHtml(header, "meta", { name: "viewport", content: "width=device-width, initial-scale=1" });
addHtml(header, "h1", { id: "heading" }, heading.textContent);
const controls = addHtml(header, "div", { id: "controls" });
const matched = addHtml(controls, "output", { id: "matched" });
const field = addHtml(controls, "input", { id: "search", placeholder: "Search (/)", "aria-label": "Search" });
const reset = addHtml(controls, "button", { id: "reset" }, "Reset zoom");
const noteList = addHtml(header, "div", { id: "notes" });
const keys = addHtml(header, "div", { id: "legend" });

for (const note of notes) addHtml(noteList, "div", { class: "note" }, note.textContent);
for (const { classList, textContent } of legend.children) {
  const key = addHtml(keys, "span");
  add(add(key, SVG, "svg", { class: classList, width: 11, height: 11 }), SVG, "rect", { width: 11, height: 11, rx: 2 });
  key.append(textContent);
}

/** @type {(name: string, room: number) => string} As fit() in format/flamegraph.c. */
function fit(name, room) {
  if (name.length <= room) return name;
  const method = name.match(/[#.][^#.]*$/)?.[0] ?? "";
  const shorter = name.slice(0, name.length - method.length).replace(/^.*::/, "…") + method;
  if (method && method.length < room) return shorter.length <= room ? shorter : `…${shorter.slice(1 - room)}`;
  const last = method ? method.slice(1) : shorter;
  return last.length <= room ? last : `${last.slice(0, room - 1)}…`;
}

/** @type {(box: Box, left: number, pixels: number) => void} */
function relabel(box, left, pixels) {
  const room = Math.floor((pixels - 2 * TEXT_INSET) / CHARACTER_WIDTH);
  if (room < FEWEST_CHARACTERS) {
    box.label?.replaceChildren();
    return;
  }
  box.label ??= add(box.group, SVG, "text", { y: box.top + BASELINE, dx: TEXT_INSET });
  box.label.setAttribute("x", `${left}%`);
  box.label.textContent = fit(box.name, room);
}

/** @param {Box} target */
function zoom(target) {
  const pixelsPerPercent = scroller.clientWidth / 100;
  zoomed = target;
  reset.disabled = target === boxes[0];
  for (const box of boxes) {
    const overlap = Math.min(box.left + box.width, target.left + target.width) - Math.max(box.left, target.left);
    const isCaller = box.top < target.top;
    if (box.group.classList.toggle("hidden", overlap < ROUNDING)) continue;

    const left = isCaller ? 0 : (100 * (box.left - target.left)) / target.width;
    const width = (100 * overlap) / target.width;
    box.group.classList.toggle("caller", isCaller);
    box.rect.setAttribute("x", `${left}%`);
    box.rect.setAttribute("width", `${width}%`);
    relabel(box, left, width * pixelsPerPercent);
  }
}

/**
 * Scrolls to the screenful with the most of these. The first is not enough: in Rails it is a
 * middleware, a hundred frames above the rest.
 * @param {Box[]} wanted
 */
function scrollToMostOf(wanted) {
  const rowsInSight = Math.max(1, Math.floor(scroller.clientHeight / ROW_HEIGHT) - CALLER_ROWS);
  const widths = new Array(rowCount).fill(0);
  for (const box of wanted) widths[box.top / ROW_HEIGHT] += box.width;

  const least = Math.max(...widths) / 4; // a row of slivers is no place to start
  const scores = widths.map((width, row) => (width < least ? 0 : widths.slice(row, row + rowsInSight).reduce((a, b) => a + b)));
  const best = Math.max(...scores);
  if (best > 0) scroller.scrollTop = (scores.indexOf(best) - CALLER_ROWS) * ROW_HEIGHT;
}

function search() {
  const wanted = field.value.trim().toLowerCase();
  const matches = boxes.slice(1).filter((box) => box.group.classList.toggle("match", wanted !== "" && box.words.includes(wanted)));
  let share = 0;
  let countedTo = 0;
  for (const box of matches) {
    if (box.left < countedTo - ROUNDING) continue;
    share += box.width;
    countedTo = box.left + box.width;
  }
  matched.textContent = wanted ? `${share.toFixed(1)}% matches` : "";
  scrollToMostOf(matches.filter((box) => !box.group.classList.contains("hidden")));
}

for (const box of boxes) box.group.addEventListener("click", () => zoom(box));
field.addEventListener("input", search);
reset.addEventListener("click", () => zoom(boxes[0]));
addEventListener("resize", () => zoom(zoomed));
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== field) {
    event.preventDefault();
    field.focus();
  } else if (event.key === "Escape") {
    field.value = "";
    search();
    zoom(boxes[0]);
  }
});
document.title = heading.textContent;
frameGroup.removeAttribute("transform");
canvas.append(frameGroup);
svg.setAttribute("width", "100%");
svg.setAttribute("height", "100%");
zoom(zoomed);
scrollToMostOf(boxes.filter((box) => box.rect.hasAttribute("data-app")));
scroller.focus();
