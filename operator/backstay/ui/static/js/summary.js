// The three answers above a run: what it is doing, what it waits for, and what was undone.

import { activityLine, line, unfinished } from "./activity.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { isGate, lookOf, meter, PHASES, tone, why } from "./phases.js";
import { mayBeUndone, undoOf } from "./undo.js";

const SHOWN = 50;
const COUNTED_AS = { ItemsFailed: "with failed items" };

export function summary(run) {
  const active = unfinished(run);
  const isBusy = ({ part }) => part.phase === "Executing" && !part.reason;
  const waits = active.filter((each) => !isBusy(each)).sort((a, b) => urgency(b.part) - urgency(a.part));
  const activity = (entry) => activityLine(run, entry);
  const noWait =
    run.phase === "Held" ? "For you to retry it, or to complete the step." : "Nothing is waiting.";
  return h(
    ".summary",
    { key: "summary" },
    card("Progress", plural(run.steps.length, "step"), progress(run), list(active.filter(isBusy), activity)),
    card(
      "Waiting",
      waits.length > 1 && `${count(waits.length)} in all`,
      list(waits, activity) || aside(noWait),
    ),
    undoCard(run),
  );
}

/** A gate or a Held sub-flow needs a person; a place in a queue needs only time. */
function urgency(part) {
  if (isGate(part) || part.phase === "Held") return 2;
  return Number(part.phase !== "Available" && part.phase !== "Scheduled");
}

function card(title, note, ...content) {
  return h("section.card", { "aria-label": title }, h("h2", title, h("small", note)), content);
}

function list(entries, draw) {
  const more = entries.length > SHOWN && h("li.faint", `and ${count(entries.length - SHOWN)} more`);
  return entries.length > 0 && h("ul.activity", entries.slice(0, SHOWN).map(draw), more);
}

const aside = (text) => h("p.faint", text);

function progress({ steps }) {
  const looks = steps.map(lookOf);
  const counts = PHASES.toReversed()
    .map((phase) => [phase, looks.filter((look) => look === phase).length])
    .filter(([, number]) => number)
    .sort(([a], [b]) => (b === "Completed") - (a === "Completed"));
  const text = counts
    .map(([phase, number]) => `${count(number)} ${COUNTED_AS[phase] ?? phase.toLowerCase()}`)
    .join(" · ");
  const begun = counts
    .filter(([phase]) => phase !== "Pending")
    .map(([phase, number]) => [tone(phase), number]);
  return [meter(steps.length, begun, text), h("p.counts", { title: text }, text)];
}

function undoCard(run) {
  // In the order that they ran, and then those to come, in the order that they will.
  const began = ({ part }) => Date.parse(part?.startedAt ?? part?.finishedAt) || Number.MAX_VALUE;
  const undos = run.steps
    .map((step) => ({ step, ...undoOf(run, step) }))
    .filter((each) => each.label)
    .reverse()
    .sort((a, b) => began(a) - began(b));
  if (!undos.length) {
    const undoable = run.steps.filter(mayBeUndone).length;
    const later = `Nothing so far. ${plural(undoable, "step")} can be undone.`;
    const none = `Nothing was undone${run.deadSpans.length ? " since its last retry" : ""}.`;
    return card("Undo", null, aside(undoable && !run.final ? later : none));
  }
  const [done, failed] = ["Completed", "Discarded"].map(
    (phase) => undos.filter(({ part }) => part?.phase === phase).length,
  );
  const text = `${count(done)} of ${plural(undos.length, "step")} undone${failed ? `, ${count(failed)} failed` : ""}`;
  const shares = Object.entries({ "tone-undo": done, "tone-bad": failed });
  return card("Undo", text, meter(undos.length, shares, text), list(undos, undoLine));
}

function undoLine({ step, label, tone: shade, icon: sign, part }) {
  const note = [label, part && why(part)].filter(Boolean).join(": ");
  return line({ label: step.name, step: step.name, shade, sign, note });
}
