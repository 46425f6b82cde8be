// Keys that work anywhere on the page.
import { byId } from "./dom.js";
import { amend, currentState } from "./state.js";

/** Undoes one thing at a time. */
function stepBack() {
  if (byId("download").open) byId("download").open = false;
  else if (document.activeElement === byId("search")) byId("flame").focus();
  else if (currentState().zoom) byId("reset").click();
  else amend({ method: "", search: "" });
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
  t: () => byId("rank-rows").firstElementChild?.focus(),
  i: () => byId("invert").click(),
  g: () => byId("hide-gems").click(),
  Escape: stepBack,
};

addEventListener("keydown", (event) => {
  const action = (byId("profile").hidden ? ANYWHERE : IN_PROFILE)[event.key];
  const isTyping = event.target.matches("input[type=search], select") && event.key !== "Escape";
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
