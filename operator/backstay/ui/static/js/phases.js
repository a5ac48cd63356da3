// How each phase looks. Colour is never the only sign: each has an icon and its name too.

import { h } from "./dom.js";
import { count, plural, relative, withClockTimes, words } from "./format.js";
import { icon } from "./icons.js";

/** Tone and icon, in the order that the list's filters take. */
const LOOKS = {
  Running: ["busy", "running"],
  Executing: ["busy", "running"],
  Compensating: ["undo", "running"],
  Held: ["wait", "paused"],
  Awaiting: ["wait", "paused"],
  Retryable: ["wait", "retry"],
  Available: ["idle", "waiting"],
  Scheduled: ["idle", "waiting"],
  Pending: ["idle", "pending"],
  CompensationFailed: ["bad", "alert"],
  Failed: ["bad", "failed"],
  Discarded: ["bad", "failed"],
  Compensated: ["undo", "undo"],
  Completed: ["good", "done"],
  ItemsFailed: ["wait", "alert"],
  Cancelled: ["idle", "stopped"],
  Skipped: ["idle", "skipped"],
};
const looks = (phase) => (Object.hasOwn(LOOKS, phase) ? LOOKS[phase] : LOOKS.Pending);

export const PHASES = Object.keys(LOOKS);
export const tone = (phase) => `tone-${looks(phase)[0]}`;
export const phaseIcon = (phase) => icon(looks(phase)[1]);
export const badge = (phase, look = phase) => h("span.badge", { class: tone(look) }, phaseIcon(look), phase);

/** The Held sub-flow under a step, at any depth. */
export function heldBelow({ children, awaitingItems = [] }) {
  if (children?.phase === "Held") return children;
  return [...(children?.steps ?? []), ...awaitingItems].map(heldBelow).find(Boolean);
}

/** The phase that a step, a run or a row looks like. Its own may hide what needs a person. */
export function lookOf(part) {
  if (part.phase === "Completed" && (part.failedItems || part.items?.failed)) return "ItemsFailed";
  return !part.final && (part.heldSubflow || heldBelow(part)) ? "Held" : part.phase;
}

/** Whether it waits to be approved or rejected. */
export const isGate = (part) => part.reason === "AwaitingExternal" && Boolean(part.job) && !part.items;

/** The reasons whose message has a timestamp of the operator's. */
const TIMED_REASONS = new Set(["NotDue", "AwaitingExternal"]);

/** Why it is in its phase, in a line. */
export function why(part) {
  const held = !part.final && heldBelow(part);
  if (held) return `its sub-flow is Held: ${held.message}`;
  const isAhead = !part.final && Date.parse(part.dueAt) > Date.now();
  const due = isAhead && `${part.reason === "NotDue" ? "" : "next attempt "}${relative(part.dueAt)}`;
  const timeout = part.job && part.deadlineAt && `times out ${relative(part.deadlineAt)}`;
  const message = TIMED_REASONS.has(part.reason) ? withClockTimes(part.message) : part.message;
  const below = part.reason === "AwaitingChildren" && part.children?.message;
  return [due, timeout, below || message || words(part.reason)].filter(Boolean).join(" · ");
}

/** The same, after the name of its reason. */
export function explanation(part) {
  return [part.reason && part.message && h("strong", words(part.reason), " "), why(part)];
}

/** A bar of `[tone, amount]` parts. */
export function meter(total, parts, label) {
  const segment = ([name, amount]) =>
    amount > 0 && h("span", { key: name, class: name, style: { width: `${(100 * amount) / total}%` } });
  return h("span.meter", { role: "img", "aria-label": label }, parts.map(segment));
}

/** What an executing attempt has reported: `{text, bar}`, or null. Without a total there is no bar. */
export function reported({ kind, progress, progressMessage }) {
  if (!progress || kind === "Workflow") return null;
  const [done, total] = progress.split("/").map(Number);
  const amount = total ? `${count(done)} of ${count(total)}` : count(done);
  const text = [amount, progressMessage].filter(Boolean).join(" · ");
  return { text, bar: total > 0 && meter(total, [["tone-busy", done]], text) };
}

/** Such as "3 items", or for a JobBatch "3 entries". */
export function itemCount(number, kind) {
  return kind === "JobBatch" ? plural(number, "entry", "entries") : plural(number, "item");
}

export function itemsText({ total, succeeded, failed, skipped = 0, cancelled = 0 }, kind) {
  const notes = Object.entries({ failed, skipped, cancelled })
    .map(([ending, number]) => (number ? `, ${count(number)} ${ending}` : ""))
    .join("");
  return `${count(succeeded + failed + skipped + cancelled)} of ${itemCount(total, kind)}${notes}`;
}

export function itemsMeter(items, kind) {
  return meter(
    items.total,
    [
      ["tone-good", items.succeeded + (items.skipped ?? 0) + (items.cancelled ?? 0)],
      ["tone-bad", items.failed],
    ],
    itemsText(items, kind),
  );
}
