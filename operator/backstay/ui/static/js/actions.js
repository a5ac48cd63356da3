// The buttons that change something. Each says what will happen, and asks first.

import { confirm, notify } from "./dialog.js";
import { h } from "./dom.js";
import { perform } from "./health.js";
import { isGate } from "./phases.js";

/**
 * Ask, and then perform `action`. `body` is its request, or makes that from the dialog's fields.
 * `done` is the notice, or makes that from the answer.
 */
export function ask({ action, body, done, ...dialog }) {
  async function act(fields) {
    const answer = await perform(action, typeof body === "function" ? body(fields) : { ...body, ...fields });
    notify(typeof done === "function" ? done(answer) : done);
  }
  confirm({ ...dialog, act });
}

export function actionButton(label, { look, ...question }) {
  return h("button", { key: label, class: look, onclick: () => ask({ verb: label, ...question }) }, label);
}

/** Such as `nest / sub / spawn`, which says more than a nested run's own name. */
export const pathOf = (run) => run.trail.map((place) => place.title).join(" / ");

export const field = (label, control) => h("label.field", label, control);

const outputField = (wanted) =>
  field(
    `Output, as JSON${wanted ? `: ${wanted}` : " (optional)"}`,
    h("textarea", { name: "output", rows: 4, spellcheck: "false" }),
  );

const GATE = {
  yes: ["Approve", "Approved", "It completes, and what waits for it goes on."],
  no: ["Reject", "Rejected", "It fails, and is not tried again."],
};
const EXTERNAL_UNDO = {
  yes: ["Confirm", "Confirmed", "The step counts as undone, and the undo goes on."],
  no: ["Fail", "Failed", "The step is not undone, nor are those before it, until the run is retried."],
};

/** `title` names the gate and its run. */
export function gateButtons(part, title, isUndo) {
  if (!isGate(part)) return null;
  const { yes, no } = isUndo ? EXTERNAL_UNDO : GATE;
  const button = ([verb, past, text], rest) =>
    actionButton(verb, {
      body: { kind: "Job", name: part.job, uid: part.uid },
      title: `${verb} ${title}?`,
      done: `${past} ${title}`,
      text,
      ...rest,
    });
  const reason = field("Reason (optional)", h("input", { name: "message", autocomplete: "off" }));
  return [
    button(yes, { action: "complete", look: "primary", fields: outputField(part.wantedAnswer) }),
    button(no, { action: "fail", danger: true, fields: reason }),
  ];
}

export function suspendButton(body, suspended, text, action = "suspend") {
  return actionButton(suspended ? "Resume" : "Suspend", {
    action,
    body: { ...body, suspend: !suspended },
    title: `${suspended ? "Resume" : "Suspend"} ${body.name}?`,
    text: suspended ? "Work starts again." : text,
    done: `${suspended ? "Resumed" : "Suspended"} ${body.name}`,
  });
}

const RETRIES = {
  Held: "What failed runs again, and the run goes on.",
  Failed: "What failed runs again, with all that depends on it.",
  Compensated: "What failed and what was undone run again, under new keys.",
  CompensationFailed: "The undo resumes from where it failed.",
  Cancelled: "What did not complete runs again.",
  Discarded: "It gets one more attempt.",
};

const target = ({ kind, name, uid }) => ({ kind, name, uid });

function retryButton(run, title, text = RETRIES[run.phase]) {
  const label = run.kind === "Job" ? "Replay" : "Retry";
  return actionButton(label, {
    action: "retry",
    body: target(run),
    look: run.phase !== "Completed" && "primary",
    title: `${label} ${title}?`,
    done: `Retrying ${title}`,
    text,
  });
}

/** A Held sub-flow is steered by itself, since its caller has not failed. */
export function heldButtons(run, title) {
  return [
    retryButton(run, title),
    run.failedStep &&
      actionButton("Complete step", {
        action: "complete",
        body: { ...target(run), step: run.failedStep },
        done: `Completed ${run.failedStep}`,
        title: `Complete ${title} / ${run.failedStep} by hand?`,
        fields: outputField(),
        text: "The step counts as completed with this output, and the run goes on.",
      }),
  ];
}

/** Any other part of a run is steered through that run. */
export function runButtons(run) {
  const title = pathOf(run);
  const role = run.labels["backstay.dev/role"];
  return [
    gateButtons(run, title, role === "undo"),
    run.phase === "Held" && heldButtons(run, title),
    (!role || role === "detached") && !run.duplicateOf && (run.final ? endedButtons(run) : stopButtons(run)),
  ];
}

/** For an undo that failed, whose work a person has done. One that failed in a sub-flow is answered there. */
export function undoneByHandButton(run, { name, compensation }) {
  return (
    run.phase === "CompensationFailed" &&
    !run.archived &&
    compensation.phase === "Discarded" &&
    compensation.reason !== "ChildFailed" &&
    actionButton("Mark undone", {
      action: "complete",
      body: { ...target(run), step: name, undo: true },
      title: `Was ${pathOf(run)} / ${name} undone by hand?`,
      text: "It counts as undone, and the undos that it blocked go on.",
      done: `Marked ${name} undone`,
    })
  );
}

function endedButtons(run) {
  if (run.kind === "JobBatch") return null;
  const onlyItems = "Only they run again. The steps that came after them do not.";
  return [
    run.phase === "Completed"
      ? run.items?.failed > 0 && retryButton(run, `the failed items of ${run.name}`, onlyItems)
      : retryButton(run, run.name),
    run.kind === "Workflow" &&
      run.undoable &&
      (run.phase === "Completed" || run.phase === "Failed") &&
      actionButton("Undo", {
        action: "undo",
        body: target(run),
        danger: true,
        title: `Undo ${run.name}?`,
        verb: "Undo the run",
        text: "Its steps are undone in reverse order, and its finally steps run again.",
        done: `Undoing ${run.name}`,
      }),
  ];
}

/** The paths of the unfinished finally steps that have begun, at any depth. */
function finallyUnderWay(part, prefix = "") {
  const own = (part.steps ?? []).flatMap((step) =>
    step.isFinally && !step.final && step.phase !== "Pending"
      ? [prefix + step.name]
      : finallyUnderWay(step, `${prefix}${step.name} / `),
  );
  const below = [part.children, part.compensation, part.rescue, ...part.awaitingItems].filter(Boolean);
  return [...new Set([...own, ...below.flatMap((each) => finallyUnderWay(each, prefix))])];
}

function endFinallyButton(run) {
  const begun = finallyUnderWay(run);
  return (
    begun.length > 0 &&
    actionButton("End finally steps", {
      action: "cancel",
      body: { ...target(run), again: true },
      danger: true,
      title: `End the finally steps of ${run.name}?`,
      text: `This stops ${begun.join(", ")}, and their work stays unfinished.`,
      done: `Ending the finally steps of ${run.name}`,
    })
  );
}

function effectOfCancel({ kind, steps }) {
  if (kind === "Job") return "It is stopped.";
  if (kind === "JobBatch") return "Every unfinished entry is cancelled.";
  return steps.some((step) => step.isFinally && step.phase !== "Pending")
    ? "Only its finally steps are left, so this undoes nothing. They go on, and you can then end them."
    : "Running attempts are stopped, and the steps that started are undone.";
}

function stopButtons(run) {
  if (run.cancelAsked) return endFinallyButton(run);
  if (run.phase === "Compensating") return null;
  const isWorkflow = run.kind === "Workflow";
  return [
    isWorkflow &&
      suspendButton(target(run), run.suspended, "Running attempts finish, and no new one starts."),
    actionButton("Cancel", {
      action: "cancel",
      body: target(run),
      danger: true,
      title: `Cancel ${run.name}?`,
      done: `Cancelling ${run.name}`,
      verb: isWorkflow ? "Cancel the run" : `Cancel the ${run.kind}`,
      text: effectOfCancel(run),
    }),
  ];
}
