// The three answers above a run: what it is doing, what it waits for, and what was undone.

import { gateButtons } from "./actions.js";
import { h } from "./dom.js";
import { count, elapsed, plural } from "./format.js";
import { isGate, itemsText, meter, phaseIcon, PHASES, tone, why } from "./phases.js";
import { choose, runAddress } from "./route.js";
import { undoOf } from "./undo.js";

const SHOWN = 3;

export function summary(run) {
  const active = [...unfinished(run, run, "")];
  const isBusy = ({ part }) => part.phase === "Executing" && !part.reason;
  const waits = active.filter((each) => !isBusy(each)).sort((a, b) => urgency(b.part) - urgency(a.part));
  const busy = active.filter(isBusy);
  const noWait = run.phase === "Held" ? "For you to retry, complete or cancel." : "Nothing is waiting.";
  return h(
    ".summary",
    { key: "summary" },
    card("Progress", plural(run.steps.length, "step"), progress(run), list(busy, activity, SHOWN - 1)),
    card(
      "Waiting",
      waits.length > SHOWN && `${count(waits.length)} in all`,
      list(waits, activity) || aside(noWait),
    ),
    undoCard(run),
  );
}

/** A gate needs a person; a place in a queue needs only time. */
function urgency(part) {
  return isGate(part) ? 2 : Number(part.phase !== "Available" && part.phase !== "Scheduled");
}

/** Every step and undo that has begun and not ended, or in its place those of its children. */
function* unfinished(root, run, prefix) {
  for (const step of run.steps) {
    for (const part of [step, step.compensation]) {
      if (!part || part.final || part.phase === "Pending") continue;
      const label = `${part === step ? "" : "undo of "}${prefix}${step.name}`;
      const below = part.children ? [...unfinished(root, part.children, `${prefix}${step.name} / `)] : [];
      yield* below.length ? below : [{ part, label, nestedIn: run !== root && run }];
    }
  }
}

function card(title, note, ...content) {
  return h("section.card", { "aria-label": title }, h("h2", title, h("small", note)), content);
}

const list = (entries, draw, most = SHOWN) => entries.length > 0 && h("ul", entries.slice(0, most).map(draw));
const aside = (text) => h("p.faint", text);

function line({ label, step, nestedIn, shade, sign, note, buttons }) {
  const opener = nestedIn
    ? h("a", { href: runAddress("Workflow", nestedIn.name, { step }) }, label)
    : h("button.link", { onclick: () => choose({ step }) }, label);
  return h(
    "li",
    { key: label, class: shade },
    sign,
    opener,
    h("span.note", { title: note }, note),
    buttons && h(".buttons", buttons),
  );
}

function activity({ part, label, nestedIn }) {
  const note = why(part) || (part.items ? itemsText(part.items) : elapsed(part) || part.phase);
  const buttons = gateButtons(part);
  return line({
    label,
    step: part.name,
    nestedIn,
    shade: tone(part.phase),
    sign: phaseIcon(part.phase),
    note,
    buttons,
  });
}

function progress({ steps }) {
  const counts = PHASES.toReversed()
    .map((phase) => [phase, steps.filter((step) => step.phase === phase).length])
    .filter(([, number]) => number)
    .sort(([a], [b]) => (b === "Completed") - (a === "Completed"));
  const text = counts.map(([phase, number]) => `${count(number)} ${phase.toLowerCase()}`).join(" · ");
  const begun = counts
    .filter(([phase]) => phase !== "Pending")
    .map(([phase, number]) => [tone(phase), number]);
  return [meter(steps.length, begun, text), h("p.counts", { title: text }, text)];
}

function undoCard(run) {
  const undos = run.steps
    .map((step) => ({ step, ...undoOf(run, step) }))
    .filter((each) => each.label)
    .reverse();
  if (!undos.length) {
    const undoable = run.steps.filter((step) => step.undoable).length;
    const later = `Nothing so far. ${plural(undoable, "step")} can be undone.`;
    return card("Undo", null, aside(undoable && !run.final ? later : "Nothing was undone."));
  }
  const done = undos.filter(({ part }) => part?.phase === "Completed").length;
  const text = `${count(done)} of ${plural(undos.length, "step")} undone`;
  // Where not all fit, an undo that has failed matters most, and one that is done least.
  const rank = ({ part }) => ({ Discarded: 0, Retryable: 1, Executing: 2, Completed: 4 })[part?.phase] ?? 3;
  if (undos.length > SHOWN) undos.sort((a, b) => rank(a) - rank(b));
  return card("Undo", text, meter(undos.length, [["tone-undo", done]], text), list(undos, undoLine));
}

function undoLine({ step, label, tone: shade, icon: sign, part }) {
  const note = [label, part && why(part)].filter(Boolean).join(": ");
  return line({ label: step.name, step: step.name, shade, sign, note });
}
