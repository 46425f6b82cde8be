// Rows of ranks, for the table and for a method's details. One is in the tab order; arrows move on.
import { element, keepingEnd, swatch } from "./dom.js";
import { isNoise, withoutBlock } from "./profile.js";
import { step } from "./state.js";
import { amountIn, changeIn, growth, percent, place, share } from "./words.js";

/** Gives an element a bar, for an amount or for a change that is more than noise. */
export function addMeter(target, profile, amounts, width) {
  const difference = amounts.now - amounts.base;
  target.classList.toggle("noise", isNoise(profile, amounts));
  target.style.setProperty("--share", percent(isNoise(profile, amounts) ? 0 : Math.abs(difference), width));
  if (profile.comparison || difference < 0) target.style.setProperty("--meter", `color-mix(in srgb, var(--${difference > 0 ? "grew" : "shrank"}) 45%, transparent)`);
  if (profile.comparison) target.title = `From ${amountIn(profile, amounts.base, amounts.baseVariance)} to ${amountIn(profile, amounts.now, amounts.variance)} ${profile.comparison.unit ?? ""}`.trim();
  return target;
}

function amountCell({ profile, total, whole }, amounts) {
  const cell = element("td", { className: "number" },
    profile.comparison ? changeIn(profile, amounts) : amountIn(profile, amounts.now, amounts.variance),
    element("span", { className: "share" }, profile.comparison ? growth(amounts) : share(amounts, whole)));
  return addMeter(cell, profile, amounts, total.width[0]);
}

function onKey(event) {
  const row = event.currentTarget;
  const rows = [...row.parentElement.querySelectorAll("[tabindex]")];
  const next = rows[rows.indexOf(row) + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (event.key === "Enter" || event.key === " ") row.click();
  else if (next) next.focus();
  else return;
  event.preventDefault();
}

/**
 * @param {import("./profile.js").Stacks} stacks
 * @param {import("./ranking.js").Rank[]} ranks
 * @param {{columns: ("self" | "total")[], byLine: boolean}} options
 * @returns {HTMLTableRowElement[]}
 */
export function rankRows(stacks, ranks, { columns, byLine }) {
  return ranks.map((rank, index) => {
    const { name, file, shortFile, origin, gem, hasLines } = stacks.methods[rank.method];
    const where = hasLines ? place(shortFile, rank.line) : "";
    const isToldByPlace = !byLine && name.endsWith(">"); // as `<top (required)>` is
    const row = element("tr", { tabIndex: index ? -1 : 0, onkeydown: onKey, onclick: () => step({ method: String(rank.method) }) },
      ...columns.map((column) => amountCell(stacks, rank[column])),
      element("td", { className: "code", title: `${name}\n${place(file, rank.line)}` },
        element("div", { className: "fits" },
          swatch(origin), keepingEnd(byLine ? where : name), " ", keepingEnd(byLine ? withoutBlock(name) : (gem ?? where), isToldByPlace ? "faint stays" : "faint"))));
    row.dataset.method = rank.method;
    return row;
  });
}
