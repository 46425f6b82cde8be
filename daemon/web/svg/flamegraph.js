// Zoom and search for the SVG of format/flamegraph.c, whose measures these are.
"use strict";

const BASELINE = 13;
const TEXT_INSET = 4;
const CHARACTER_WIDTH = 6.7;
const FEWEST_CHARACTERS = 3;
const ROUNDING = 1e-5;

const SVG = "http://www.w3.org/2000/svg";
const HTML = "http://www.w3.org/1999/xhtml";
const svg = document.documentElement;

// Callers come before their callees. `left` and `width` are in percent.
const boxes = Array.from(document.getElementById("frames").children, (group) => {
  const rect = group.querySelector("rect");
  const lines = group.querySelector("title").textContent.split("\n");
  const [left, top, width] = ["x", "y", "width"].map((key) => parseFloat(rect.getAttribute(key)));
  const words = lines.slice(0, -1).join("\n").toLowerCase();
  return { group, rect, label: group.querySelector("text"), name: lines[0], words, left, top, width };
});
let zoomed = boxes[0];

function add(parent, namespace, tag, attributes) {
  const element = parent.appendChild(document.createElementNS(namespace, tag));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

const holder = add(svg, SVG, "foreignObject", { x: "55%", width: "45%", height: 44 });
const controls = add(holder, HTML, "div", { id: "controls" });
const matched = add(controls, HTML, "output", { id: "matched" });
const field = add(controls, HTML, "input", { id: "search", placeholder: "Search (/)", "aria-label": "Search" });
const reset = add(controls, HTML, "button", { id: "reset" });
reset.textContent = "Reset zoom";

function relabel(box, left, pixels) {
  const room = Math.floor((pixels - 2 * TEXT_INSET) / CHARACTER_WIDTH);
  if (room < FEWEST_CHARACTERS) {
    box.label?.replaceChildren();
    return;
  }
  box.label ??= add(box.group, SVG, "text", { y: box.top + BASELINE, dx: TEXT_INSET });
  box.label.setAttribute("x", `${left}%`);
  box.label.textContent = box.name.length > room ? `${box.name.slice(0, room - 1)}…` : box.name;
}

function zoom(target) {
  const pixelsPerPercent = svg.getBoundingClientRect().width / 100;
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

function search() {
  const wanted = field.value.trim().toLowerCase();
  let share = 0;
  let countedTo = 0;
  for (const box of boxes.slice(1)) {
    const isMatch = box.group.classList.toggle("match", wanted !== "" && box.words.includes(wanted));
    if (isMatch && box.left > countedTo - ROUNDING) {
      share += box.width;
      countedTo = box.left + box.width;
    }
  }
  matched.textContent = wanted ? `${share.toFixed(1)}% matches` : "";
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
svg.setAttribute("width", "100%");
zoom(zoomed);
