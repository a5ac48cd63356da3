// What a step or a run has printed. The view follows the end, unless the reader has scrolled up.

import { h } from "./dom.js";
import { count } from "./format.js";
import { redraw } from "./frame.js";
import { live } from "./live.js";
import { empty, loaded } from "./parts.js";

const NO_LOG =
  "Once its pod is gone, only a failed attempt keeps its log, and your role must list ConfigMaps to see that.";

/** The lines that a reader has scrolled up in. They stay, since the feed drops old lines as new ones come. */
let reading = null;

function follow() {
  reading = null;
  redraw();
}

function drawn(pane, isNew) {
  if (isNew && reading) follow();
  if (!reading) pane.scrollTop = pane.scrollHeight;
}

export function logs(subject, run) {
  // The feed ends with the run, so a retry must start it again.
  const feed = live("runs/logs", subject, { version: `${run.uid} ${run.finishedAt}` });
  const data = reading ?? feed.data;
  function onscroll({ target }) {
    if (target.scrollHeight - target.scrollTop - target.clientHeight > 24) reading ??= data;
    else if (reading) follow();
  }
  return [
    h(
      ".pane.logs",
      { key: `logs ${subject.step}`, tabindex: 0, role: "log", "aria-live": "off", onscroll, drawn },
      loaded({ data, error: feed.error }, content),
    ),
    data !== feed.data && h("button.primary.follow", { onclick: follow }, "Show new lines"),
  ];
}

function content({ lines, cut, ended }) {
  return [
    cut &&
      h("p.faint", `The last ${count(lines.length)} lines. `, h("code", "backstay logs"), " has the rest."),
    lines.length ? lines.map(line) : ended ? empty("No log was found", NO_LOG) : empty("Waiting for lines…"),
  ];
}

function line({ job, path, item, role, attempt, text, pieces }, i, lines) {
  const isNew = lines[i - 1]?.job !== job || lines[i - 1].attempt !== attempt;
  const name = `${path.replaceAll("/", " / ") || job}${item === null ? "" : `[${item}]`}`;
  const source = `${role === "undo" ? "undo of " : ""}${name} · attempt ${attempt}`;
  return [
    isNew && h("h3", { class: role === "undo" && "tone-undo" }, source),
    h(".line", pieces?.length ? pieces.map(piece) : (!pieces && text) || " "),
  ];
}

function piece({ text, colour, background, bold }) {
  const style = {
    color: colour && `var(--log-${colour})`,
    background: background && `color-mix(in srgb, var(--log-${background}) 30%, transparent)`,
  };
  return h(bold ? "b" : "span", { style }, text);
}
