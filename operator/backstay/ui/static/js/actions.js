// The buttons that change something. Each says what will happen, and asks first.

import { perform } from "./api.js";
import { confirm, notify } from "./dialog.js";
import { h } from "./dom.js";
import { isGate } from "./phases.js";

/** A button for `action`. `body` is its request, or makes that from the dialog's fields. */
export function actionButton(label, { action, body, done, look, disabled, after, ...dialog }) {
  async function act(fields) {
    await perform(action, typeof body === "function" ? body(fields) : { ...body, ...fields });
    notify(done);
    after?.();
  }
  const onclick = () => confirm({ verb: label, ...dialog, act });
  return h("button", { key: label, class: look, disabled, onclick }, label);
}

export const field = (label, control) => h("label.field", label, control);

const outputField = () =>
  field("Output, as JSON (optional)", h("textarea", { name: "output", rows: 4, spellcheck: "false" }));

export function gateButtons(part) {
  if (!isGate(part)) return null;
  const body = { kind: "Job", name: part.job };
  return [
    actionButton("Approve", {
      action: "complete",
      body,
      look: "primary",
      done: `Approved ${part.name}`,
      title: `Approve ${part.name}?`,
      text: "It completes, and what waits for it goes on.",
      fields: outputField(),
    }),
    actionButton("Reject", {
      action: "fail",
      body,
      danger: true,
      done: `Rejected ${part.name}`,
      title: `Reject ${part.name}?`,
      text: "It fails, and is not tried again.",
      fields: field("Reason (optional)", h("input", { name: "message", autocomplete: "off" })),
    }),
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

/** A part of a run is steered through that run. */
export function runButtons(run, isPart) {
  const { kind, name, uid } = run;
  const body = { kind, name, uid };
  const isWorkflow = kind === "Workflow";
  const again = isWorkflow ? "Retry" : "Replay";
  return [
    gateButtons(run),
    !isPart &&
      !run.duplicateOf &&
      RETRIES[run.phase] &&
      actionButton(again, {
        action: "retry",
        body,
        look: "primary",
        title: `${again} ${name}?`,
        text: RETRIES[run.phase],
        done: `Retrying ${name}`,
      }),
    run.phase === "Held" &&
      run.failedStep &&
      actionButton("Complete step", {
        action: "complete",
        body: { ...body, step: run.failedStep },
        done: `Completed ${run.failedStep}`,
        title: `Complete ${run.failedStep} by hand?`,
        fields: outputField(),
        text: "The step counts as completed with this output, and the run goes on.",
      }),
    !isPart &&
      !run.final &&
      run.phase !== "Compensating" && [
        isWorkflow && suspendButton(body, run.suspended, "Running attempts finish, and no new one starts."),
        actionButton("Cancel", {
          action: "cancel",
          body,
          danger: true,
          title: `Cancel ${name}?`,
          done: `Cancelling ${name}`,
          verb: isWorkflow ? "Cancel the run" : "Cancel the Job",
          text: isWorkflow
            ? "Running attempts are stopped, and the steps that started are undone."
            : "It is stopped.",
        }),
      ],
  ];
}
