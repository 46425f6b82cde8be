// Making elements. Strings become text nodes, never markup.

/** @param {string} id @returns {any} */
export const byId = (id) => document.getElementById(id);

/** Spells out control characters, and those that reorder a line. @param {string} text */
export const printable = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) =>
    encodeURIComponent(character).toLowerCase().replaceAll("%", "\\x"),
  );

/**
 * @param {string} tag
 * @param {object} properties
 * @param {...(Node | string | false | undefined)} children
 * @returns {any}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean).map((child) => (typeof child === "string" ? printable(child) : child)));
  return made;
}

/** @param {string} text */
export const faint = (text) => element("span", { className: "faint" }, text);

/** @param {string} colour a name in colours.css */
export function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = `var(--${colour}, var(--other))`;
  return made;
}

/** @param {string} value @param {string} text */
export const option = (value, text) => element("option", { value }, text);

/**
 * Groups in the order of first appearance.
 * @template T
 * @param {Iterable<T>} items
 * @param {(item: T) => string} keyOf
 * @returns {Map<string, T[]>}
 */
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** A method's name or a path, which loses its start if it does not fit. @param {string} text */
export const keepingEnd = (text, className = "") => element("span", { className: `keeps-end ${className}` }, element("bdi", { dir: "ltr" }, text));

/** Gives each cell its column's title, which a narrow screen shows beside it. @param {HTMLTableSectionElement} body */
export function titleCells(body) {
  const titles = [...body.parentElement.tHead.rows[0].cells];
  for (const { cells } of body.rows) {
    let column = 0;
    for (const cell of cells) {
      cell.dataset.title = titles[column].textContent;
      column += cell.colSpan;
    }
  }
}
