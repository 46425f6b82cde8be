// Keys that work anywhere on the page.
import { byId } from "./dom.js";
import { currentState, step } from "./state.js";

/** Undoes one thing at a time. */
function stepBack() {
  if (byId("download").open) byId("download").open = false;
  else if (document.activeElement === byId("search")) byId("flame").focus();
  else if (currentState().zoom) byId("reset").click();
  else step({ method: "", search: "" });
}

const ANYWHERE = {
  r: () => byId("record").click(),
  h: () => byId("chart").focus(),
  c: () => byId("compare").offsetParent && byId("compare").click(),
};
const IN_PROFILE = {
  ...ANYWHERE,
  "/": () => byId("search").focus(),
  f: () => byId("flame").focus(),
  t: () => byId("rank-rows").querySelector("[tabindex]")?.focus(),
  i: () => byId("invert").click(),
  g: () => byId("hide-gems").click(),
  Escape: stepBack,
};

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input[type=search]") && event.key !== "Escape";
  if (!IN_PROFILE[event.key] || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault(); // or a drop-down with the focus would take the letter for a choice
  (byId("profile").hidden ? ANYWHERE : IN_PROFILE)[event.key]?.();
});
