// A run against time: a bar for each step, one for its undo, and a mark for each failed attempt.

import { h } from "./dom.js";
import { duration, elapsed } from "./format.js";
import { empty } from "./parts.js";
import { phaseIcon, tone, why } from "./phases.js";
import { reveal, selectable } from "./selection.js";
import { Sight } from "./sight.js";
import { undoOf } from "./undo.js";

const TICKS = [0, 0.25, 0.5, 0.75, 1];
const LANE_HEIGHT = 32;
const sight = new Sight();

export function timeline(run, found, selected) {
  if (!found.length) return empty("No step matches");
  const parts = run.steps.flatMap((step) => [step, step.compensation]).filter((part) => part?.startedAt);
  const start = Math.min(
    ...parts.map((part) => Date.parse(part.startedAt)),
    Date.parse(run.startedAt ?? run.createdAt),
  );
  const end = run.finishedAt ? Date.parse(run.finishedAt) : Date.now();
  const span = Math.max(1, end - start);
  const at = (time) => Math.max(0, Math.min(100, (100 * ((time ? Date.parse(time) : end) - start)) / span));

  const bar = (part, shade, label) =>
    part?.startedAt && [
      h("span.bar", {
        class: shade,
        title: `${label}, ${elapsed(part)}`,
        style: { left: `${at(part.startedAt)}%`, width: `${at(part.finishedAt) - at(part.startedAt)}%` },
      }),
      part.errors.map((error) =>
        h("span.mark", {
          title: `Attempt ${error.attempt}: ${error.message}`,
          style: { left: `${at(error.at)}%` },
        }),
      ),
    ];
  const shown = found.includes(selected) && selected;
  function row(step, i) {
    const props = { key: step.name, ...selectable(step, shown, i === 0) };
    if (!sight.covers(i * LANE_HEIGHT)) return h("button.lane", props);
    const undo = undoOf(run, step);
    return h(
      "button.lane",
      props,
      h("span.label", { class: tone(step.phase) }, phaseIcon(step.phase), h("b", step.name)),
      h(
        "span.track",
        bar(step, tone(step.phase), step.phase) || h("small", why(step) || step.phase),
        undo && bar(undo.part, `${undo.tone} striped`, undo.label),
      ),
      h("small.number", elapsed(step)),
    );
  }
  function drawn(pane) {
    sight.follow(pane);
    reveal(pane, selected);
  }
  const onscroll = ({ target }) => sight.follow(target);
  return h(
    ".timeline.pane",
    { key: "timeline", "data-arrows": true, drawn, onscroll },
    h(
      ".lane.axis",
      h("span.legend", h("span.bar.tone-undo.striped"), "undo", h("span.mark"), "failure"),
      h(
        "span.track",
        TICKS.map((share) =>
          h("small", { style: { left: `${100 * share}%` } }, share ? duration(share * span) : "0"),
        ),
      ),
    ),
    found.map(row),
  );
}
