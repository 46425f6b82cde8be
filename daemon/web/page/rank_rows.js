// Rows of ranks, for the table and for a method's details. One is in the tab order; arrows move on.
import { element, faint, swatch } from "./dom.js";
import { amend } from "./state.js";
import { amount, change, growth, percent, place, share } from "./words.js";

function amountCell({ profile, total, whole }, amounts) {
  const difference = amounts.now - amounts.base;
  const cell = element("td", { className: "number" },
    (profile.isComparison ? change : amount)(difference, profile.unit, amounts.variance + amounts.baseVariance),
    element("span", { className: "share" }, profile.isComparison ? growth(amounts) : share(amounts, whole)));
  cell.style.setProperty("--share", percent(Math.abs(difference), total.width[0]));
  if (profile.isComparison) {
    cell.title = `From ${amount(amounts.base, profile.unit, amounts.baseVariance)} to ${amount(amounts.now, profile.unit, amounts.variance)}`;
    cell.style.setProperty("--meter", `var(--${difference > 0 ? "grew" : "shrank"})`);
  } else if (difference < 0) {
    cell.style.setProperty("--meter", "var(--shrank)");
  }
  return cell;
}

function onKey(event) {
  const row = event.currentTarget;
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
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
    const row = element("tr", { tabIndex: index ? -1 : 0, onkeydown: onKey, onclick: () => amend({ method: String(rank.method) }) },
      ...columns.map((column) => amountCell(stacks, rank[column])),
      element("td", { className: "code", title: `${name}\n${place(file, rank.line)}` },
        swatch(origin), byLine ? where : name, " ", faint(byLine ? name : (gem ?? where))));
    row.dataset.method = rank.method;
    return row;
  });
}
