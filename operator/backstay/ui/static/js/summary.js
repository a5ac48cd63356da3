// The three answers above a run: what it is doing, what it waits for, and what was undone.

import { gateButtons } from "./actions.js";
import { h } from "./dom.js";
import { count, elapsed, plural } from "./format.js";
import { isGate, itemsText, meter, phaseIcon, PHASES, tone, why } from "./phases.js";
import { choose, runAddress } from "./route.js";
import { undoOf } from "./undo.js";

const SHOWN = 4;

export function summary(run) {
  const active = [...unfinished(run, run, "")];
  const isBusy = ({ part }) => part.phase === "Executing" && !part.reason;
  const waits = active.filter((each) => !isBusy(each)).sort((a, b) => isGate(b.part) - isGate(a.part));
  return h(".summary", { key: "summary" },
    card("Progress", progress(run), active.filter(isBusy).map(activity)),
    card("Waiting", null, waits.map(activity), run.phase === "Held" ? "For you to retry, complete or cancel." : "Nothing is waiting."),
    undoCard(run));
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

function card(title, lead, lines, otherwise) {
  return h("section.card", { "aria-label": title },
    h("h2", title, lines.length > SHOWN && h("small", `${SHOWN} of ${count(lines.length)} shown`)),
    lead,
    lines.length ? h("ul", lines.slice(0, SHOWN)) : otherwise && h("p.faint", otherwise));
}

function line({ label, step, nestedIn, shade, sign, note, buttons }) {
  const opener = nestedIn
    ? h("a", { href: runAddress("Workflow", nestedIn.name, { step }) }, label)
    : h("button.link", { onclick: () => choose({ step }) }, label);
  return h("li", { key: label, class: shade }, sign, opener, h("span.note", { title: note }, note), buttons && h(".buttons", buttons));
}

function activity({ part, label, nestedIn }) {
  const note = why(part) || (part.items ? itemsText(part.items) : elapsed(part) || part.phase);
  const buttons = gateButtons(part);
  return line({ label, step: part.name, nestedIn, shade: tone(part.phase), sign: phaseIcon(part.phase), note, buttons });
}

function progress({ steps }) {
  const counts = PHASES.toReversed()
    .map((phase) => [phase, steps.filter((step) => step.phase === phase).length])
    .filter(([, number]) => number)
    .sort(([a], [b]) => (b === "Completed") - (a === "Completed"));
  const text = counts.map(([phase, number]) => `${count(number)} ${phase.toLowerCase()}`).join(" · ");
  const begun = counts.filter(([phase]) => phase !== "Pending").map(([phase, number]) => [tone(phase), number]);
  return [meter(steps.length, begun, text), h("p", text)];
}

function undoCard(run) {
  const undos = run.steps.toReversed().map((step) => ({ step, ...undoOf(run, step) })).filter((each) => each.label);
  const done = undos.filter(({ part }) => part?.phase === "Completed");
  // Where not all fit, what is left to undo matters most.
  const shown = undos.length > SHOWN ? [...undos.filter((each) => !done.includes(each)), ...done] : undos;
  const text = `${count(done.length)} of ${plural(undos.length, "step")} undone`;
  const lines = shown.map(({ step, label, tone: shade, icon: sign, part }) =>
    line({ label: step.name, step: step.name, shade, sign, note: [label, part && why(part)].filter(Boolean).join(": ") }));
  const lead = undos.length > 0 && meter(undos.length, [["tone-undo", done.length]], text);
  const undoable = run.steps.filter((step) => step.undoable).length;
  const idle = undoable && !run.final ? `Nothing so far. ${plural(undoable, "step")} can be undone.` : "Nothing was undone.";
  return card("Undo", lead, lines, idle);
}
