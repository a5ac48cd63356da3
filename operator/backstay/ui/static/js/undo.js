// What the page says of a step's undo.

import { icon } from "./icons.js";
import { phaseIcon, tone } from "./phases.js";

const UNDOING = new Set(["Compensating", "Compensated", "CompensationFailed"]);

/** A step that ended without running, or on a cached output, is never undone. */
export const mayBeUndone = (step) =>
  step.undoable && step.reason !== "Cached" && !(step.final && !step.startedAt);

/** `{label, tone, icon, part}`, or null if no undo has run and none is to come. `part` is its report. */
export function undoOf(run, step) {
  const part = step.compensation;
  if (part?.phase === "Completed") return { label: "Undone", tone: "tone-undo", icon: icon("undo"), part };
  if (part?.phase === "Discarded")
    return { label: "Undo failed", tone: "tone-bad", icon: icon("alert"), part };
  if (part) {
    const label = part.phase === "Executing" ? "Undoing" : `Undo ${part.phase.toLowerCase()}`;
    const shade = part.phase === "Executing" ? "tone-undo" : tone(part.phase);
    return { label, tone: shade, icon: phaseIcon(part.phase), part };
  }
  if (!UNDOING.has(run.phase) || !mayBeUndone(step) || !step.startedAt) return null;
  if (!run.final) return { label: "Not yet undone", tone: "tone-idle", icon: icon("pending") };
  return {
    label: "Not undone",
    tone: run.phase === "Compensated" ? "tone-idle" : "tone-wait",
    icon: icon("stopped"),
  };
}
