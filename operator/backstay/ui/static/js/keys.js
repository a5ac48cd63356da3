// The keyboard's shortcuts.

import { show } from "./dialog.js";
import { h } from "./dom.js";
import { definitions } from "./parts.js";
import { address, choose, route, SECTIONS } from "./route.js";

const PAGES = Object.fromEntries(Object.keys(SECTIONS).map((page) => [page[0], page]));
const ARROWS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, Home: -Infinity, End: Infinity };
const HELP = [
  [["/"], "Search"],
  [["j", "k"], "Next and previous row or step"],
  [["↓", "↑"], "The same, in a graph or a timeline"],
  [["Enter"], "Open the row; in a search of steps, go to the next match"],
  [["Esc"], "Leave the search, or close the step"],
  ...Object.entries(SECTIONS).map(([page, title]) => [["g", page[0]], `Go to the ${title.toLowerCase()}`]),
  [["?"], "Show these keys"],
];

export function showKeys() {
  show("Keyboard", (close) => [
    definitions(HELP.map(([keys, meaning]) => [keys.map((key) => h("kbd", key)), meaning])),
    h("footer", h("button", { onclick: close }, "Close")),
  ]);
}

function move(by) {
  const items = [...document.querySelectorAll("[data-item]")];
  const current =
    document.activeElement.closest("[data-item]") ?? items.find((item) => item.ariaPressed === "true");
  const next = items[Math.max(0, Math.min(items.length - 1, items.indexOf(current) + by))];
  next?.focus();
  if (next?.dataset.step) next.click();
}

let previous = "";

/** Returns whether the key meant something. */
function press({ key, target }) {
  const afterG = previous === "g";
  previous = key;
  if (target.matches("input:not([type=checkbox]), textarea")) {
    if (key === "Escape") target.blur();
    return key === "Escape";
  }
  if (afterG && Object.hasOwn(PAGES, key)) location.hash = address(PAGES[key]);
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key in ARROWS && target.closest("[data-arrows]")) move(ARROWS[key]);
  else if (key === "/") document.querySelector("[name=search]")?.focus();
  else if (key === "?") showKeys();
  else if (key === "Escape" && route().params.step) choose({ step: null });
  else return false;
  return true;
}

export function onkeydown(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (press(event)) event.preventDefault();
}
