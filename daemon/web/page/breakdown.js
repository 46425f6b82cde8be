// A profile's amounts by label: the main labels on screen, and all of them in a drop-down.
import { byId, element, faint, keepingEnd, option } from "./dom.js";
import { sumByLabel } from "./profile.js";
import { addMeter } from "./rank_rows.js";
import { currentState, step } from "./state.js";
import { amountIn, changeIn, labelValue, share } from "./words.js";

/** @typedef {import("./profile.js").Profile} Profile */

const MAX_ON_SCREEN = 6;
const MAX_IN_DROP_DOWN = 100;

/** Only its samples, or all again. @param {string} where */
export const toggleLabel = (where) => step({ zoom: "", where: currentState().where === where ? "" : where });

/** @param {Profile} profile @param {string} [asked] A label to show first */
export function showBreakdown(profile, asked) {
  const sums = sumByLabel(profile);
  const whole = profile.rows.now.reduce((sum, value) => sum + Math.abs(value), 0);
  /** @param {import("./profile.js").Amounts} amounts */
  const figureOf = (amounts) => (profile.comparison ? changeIn(profile, amounts) : share(amounts, whole));
  // One request has its strip instead.
  const keys = new Set([asked, ...(profile.events ? [] : [profile.breakdown, "endpoint"].filter((key) => key && sums.has(key)))]);

  byId("breakdown").replaceChildren(...[...keys].flatMap((key) => {
    if (!key) return [];
    const values = sums.get(key) ?? [];
    const buttons = values.slice(0, MAX_ON_SCREEN).map(([value, amounts]) => addMeter(
      element("button", { className: "fits", value: `${key}=${value}`, title: amountIn(profile, amounts.now, amounts.variance), onclick: () => toggleLabel(`${key}=${value}`) },
        keepingEnd(labelValue(key, value)), " ", element("b", {}, figureOf(amounts))),
      profile, amounts, whole));
    const rest = !values.length ? "No sample has this label" : values.length > MAX_ON_SCREEN && `${values.length - MAX_ON_SCREEN} more`;
    return [element("div", { className: "bar" }, element("h2", {}, `By ${key}`), ...buttons, rest && faint(rest))];
  }));

  const groups = [...sums]
    .filter(([key, values]) => values.length > 1 || keys.has(key) || profile.labelSets.some((labels) => !Object.hasOwn(labels, key)))
    .map(([key, values]) => element("optgroup", { label: key },
      ...values.slice(0, MAX_IN_DROP_DOWN).map(([value, amounts]) => option(`${key}=${value}`, `${value} (${figureOf(amounts)})`))));
  byId("where").replaceChildren(option("", "All samples"), ...groups);
  byId("where").hidden = !groups.length;
}

/** @param {string} [where] */
export function markLabel(where = "") {
  byId("where").value = where;
  for (const button of byId("breakdown").querySelectorAll("button")) button.ariaPressed = String(button.value === where);
}

byId("where").onchange = () => step({ zoom: "", where: byId("where").value });
