// The frame around every page.

import { takeToken } from "./api.js";
import { deadPage } from "./dead.js";
import { h, render } from "./dom.js";
import { drawWith, redraw } from "./frame.js";
import { checkHealth, forbiddenNote, health } from "./health.js";
import { historyPage } from "./history.js";
import { onkeydown, showKeys } from "./keys.js";
import { closeUnwanted, isLoading } from "./live.js";
import { alert, empty, iconButton } from "./parts.js";
import { queuesPage } from "./queues.js";
import { address, route, SECTIONS } from "./route.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { schedulesPage } from "./schedules.js";
import { arrive, restorePlace } from "./scrolling.js";
import { applyTheme, switchTheme } from "./theme.js";

const PAGES = {
  runs: runsPage,
  queues: queuesPage,
  schedules: schedulesPage,
  dead: deadPage,
  history: historyPage,
  workflow: runPage,
  job: runPage,
  jobbatch: runPage,
};

function bar(section) {
  return h(
    "header.top",
    h("a.brand", { href: address("runs") }, h("img", { src: "/static/icon.svg", alt: "" }), "Backstay"),
    h(
      "nav",
      { "aria-label": "Sections" },
      Object.entries(SECTIONS).map(([page, title]) =>
        h("a", { href: address(page), "aria-current": page === section && "page" }, title),
      ),
    ),
    health.namespace &&
      h(
        "span.namespace",
        { class: health.fault ? "tone-bad" : "tone-good" },
        "namespace ",
        h("b", health.namespace),
      ),
    iconButton("Keyboard shortcuts", "keys", showKeys),
    iconButton("Switch between light and dark", "theme", switchTheme),
  );
}

function draw() {
  const here = route();
  const section = Object.hasOwn(SECTIONS, here.page) ? here.page : "runs";
  const page = Object.hasOwn(PAGES, here.page) ? PAGES[here.page] : () => empty("There is no such page");
  const warning = health.fault ? `${health.fault}. This page may be out of date.` : forbiddenNote();
  document.title = `${here.name || SECTIONS[section]} · Backstay`;
  render(
    document.querySelector("#app"),
    bar(section),
    warning && h(".banner", { key: "banner" }, alert(warning, "tone-wait")),
    h("main", { key: `${here.page}/${here.name}` }, page(here)),
  );
  closeUnwanted();
  if (!isLoading()) restorePlace();
}

takeToken();
arrive();
applyTheme();
drawWith(draw);
checkHealth();
addEventListener("keydown", onkeydown);
addEventListener("resize", redraw);
addEventListener("hashchange", () => {
  if (takeToken()) checkHealth();
  arrive();
  redraw();
});
// Ages and running times move on by themselves.
setInterval(redraw, 1000);
