// What a step or a run has printed. The view follows the end, unless the reader has scrolled up.

import { h } from "./dom.js";
import { count } from "./format.js";
import { live } from "./live.js";
import { empty, loaded } from "./parts.js";

const COLOURS = /\x1b\[[0-9;]*m/g;
const scrolledUp = new WeakSet();

function onscroll({ target }) {
  if (target.scrollHeight - target.scrollTop - target.clientHeight > 24) scrolledUp.add(target);
  else scrolledUp.delete(target);
}

function drawn(pane) {
  if (!scrolledUp.has(pane)) pane.scrollTop = pane.scrollHeight;
}

export function logs(subject, run) {
  // The feed ends with the run, so a retry must start it again.
  const feed = live("runs/logs", subject, { version: `${run.uid} ${run.finishedAt}` });
  return h(
    ".pane.logs",
    { key: `logs ${subject.step}`, tabindex: 0, role: "log", "aria-live": "off", onscroll, drawn },
    loaded(feed, ({ lines, cut, ended }) => [
      cut &&
        h("p.faint", `The last ${count(lines.length)} lines. `, h("code", "backstay logs"), " has the rest."),
      lines.length
        ? lines.map(line)
        : empty(ended ? "No log" : "Nothing yet", "A log lasts as long as its pod."),
    ]),
  );
}

function line({ job, step, role, attempt, text }, i, lines) {
  const isNew = lines[i - 1]?.job !== job || lines[i - 1].attempt !== attempt;
  const source = `${role === "undo" ? "undo of " : ""}${step ?? job} · attempt ${attempt}`;
  return [
    isNew && h("h3", { class: role === "undo" && "tone-undo" }, source),
    h(".line", text.replace(COLOURS, "") || " "),
  ];
}
