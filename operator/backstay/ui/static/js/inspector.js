// All about one step, or about the run itself: its state, errors, args, output, undo and logs.

import { gateButtons, pathOf, undoneByHandButton } from "./actions.js";
import { activityLine, innermost } from "./activity.js";
import { artifacts } from "./artifacts.js";
import { h } from "./dom.js";
import { count, elapsed, moment, words } from "./format.js";
import { live } from "./live.js";
import { logs } from "./logs.js";
import { alert, definitions, iconButton, section, switcher } from "./parts.js";
import { badge, explanation, itemsMeter, itemsText, lookOf, reported, tone, why } from "./phases.js";
import { address, choose, nameOf, runAddress } from "./route.js";
import { undoOf } from "./undo.js";
import { value } from "./value.js";

const TABS = { details: "Details", logs: "Logs", artifacts: "Artifacts" };
const SHOWN_DEPS = 20;
const SHOWN_BELOW = 50;
const SHOWN_FAILURES = 50;

export function inspector(run, step, params) {
  const subject = { kind: run.kind, name: nameOf(run), step: step?.name };
  const tab = Object.hasOwn(TABS, params.tab) ? params.tab : "details";
  return h(
    "section.card.inspector",
    { key: "inspector", "aria-label": "Details" },
    h(
      ".toolbar",
      h("h2", step?.name ?? `This ${run.kind}`),
      switcher("Show", TABS, tab, (chosen) => choose({ tab: chosen })),
      step && iconButton("Close the step", "close", () => choose({ step: null })),
    ),
    tab === "logs"
      ? logs(subject, run)
      : h(
          ".pane",
          { key: `${tab} ${step?.name}`, tabindex: 0 },
          tab === "details" ? details(subject, run, step) : artifacts(subject, run, step ?? run),
        ),
  );
}

function details(subject, run, step) {
  const part = step ?? run;
  const failed = Math.min(part.items?.failed ?? 0, SHOWN_FAILURES);
  const version = [run.uid, part.phase, part.job, part.hasOutput, failed, part.compensation?.phase].join();
  const { data, error } = live("runs/details", subject, { version });
  const undo = step && undoOf(run, step);
  return [
    error && alert(error),
    step &&
      h(
        ".state",
        badge(step.phase, lookOf(step)),
        h(".buttons", gateButtons(step, `${pathOf(run)} / ${step.name}`)),
      ),
    step && reason(step),
    below(run, part),
    undo &&
      h(
        "section.undone",
        { class: undo.tone, "aria-label": "Its undo" },
        h(
          "h3",
          undo.icon,
          undo.label,
          undo.part && h("small", [undo.part.program, elapsed(undo.part)].filter(Boolean).join(" · ")),
        ),
        undo.part &&
          h(
            ".buttons",
            gateButtons(undo.part, `${pathOf(run)} / undo of ${step.name}`, true),
            undoneByHandButton(run, step),
          ),
        undo.part &&
          h(
            "details",
            { open: undo.part.phase !== "Completed" && undo.part.errors.length > 0 },
            h("summary", "Details of the undo"),
            reason(undo.part),
            sections(undo.part, run, data?.undo),
          ),
      ),
    sections(part, run, data),
  ];
}

/** What its items, children or sub-flow are doing, with their gates. */
function below(run, part) {
  const label = part === run ? "children" : part.name;
  const entries = innermost({ part, label, prefix: "" }).filter((entry) => entry.part !== part);
  const lines = entries.slice(0, SHOWN_BELOW).map((entry) => activityLine(run, entry));
  return lines.length > 0 && section("Waits for", null, h("ul.activity", lines));
}

function reason(part) {
  return why(part) && h("p.reason", { class: tone(lookOf(part)) }, explanation(part));
}

function sections(part, run, values) {
  const progress = reported(part);
  const itemsTitle = part.kind === "JobBatch" ? "Progress" : "Items";
  const isTooLarge = values && !values.output && part !== run && part.items && part.hasOutput;
  return [
    part.items && section(itemsTitle, itemsText(part.items, part.kind), itemsMeter(part.items, part.kind)),
    progress && section("Progress", progress.text, progress.bar),
    facts(part, run),
    part !== run && failures(part.items, values?.failures),
    part.errors.length > 0 && section("Errors", null, part.errors.toReversed().map(failure)),
    values?.args && value("Args", values.args),
    values?.output && value(part.kind === "Workflow" ? "Result" : "Output", values.output),
    isTooLarge &&
      h("p.faint", "The output is too large to show here: use ", h("code", "backstay output"), "."),
  ];
}

function facts(part, run) {
  const link = (kind, name) => name && (run.archived ? name : h("a", { href: runAddress(kind, name) }, name));
  const dep = (name) =>
    part === run ? link("Job", name) : h("button.link", { onclick: () => choose({ step: name }) }, name);
  const more = part.deps.length - SHOWN_DEPS;
  const labels = Object.entries(part.labels ?? {}).filter(([key]) => !key.startsWith("backstay.dev/"));
  const settings = Object.entries(part.settings);
  const pair = ([key, text]) => h("code", `${key}=${text}`);
  const rows = {
    Runs: part.program,
    Worker: part.worker,
    Queue: part.queue && `${part.queue}${part.priority == null ? "" : `, priority ${part.priority}`}`,
    Tenant: part.tenant,
    Attempts: part.attempts,
    Computed: settings.length && settings.map(pair),
    Started: moment(part.startedAt),
    [part.final ? "Took" : "Running for"]: elapsed(part),
    "Times out": moment(part.deadlineAt),
    After: part.deps.length && [
      part.deps.slice(0, SHOWN_DEPS).map(dep),
      more > 0 && `and ${count(more)} more`,
    ],
    Job: part !== run && link("Job", part.job),
    Entries:
      run.kind === "JobBatch" &&
      h("a", { href: address("runs", { labels: `backstay.dev/batch=${run.name}` }) }, "List them"),
    Batch: run.kind === "Job" && part === run && link("JobBatch", run.labels["backstay.dev/batch"]),
    Pod: part.pod,
    Children: link("Workflow", part.group),
    "Sub-flows":
      part !== run &&
      part.items &&
      part.callsSubflow &&
      !run.archived &&
      h("a", { href: nestedRuns(run, part) }, "Those that run or can be undone"),
    Rescue: link("Job", part.rescue?.name),
    Labels: labels.length && labels.map(pair),
  };
  return definitions(Object.entries(rows));
}

function nestedRuns(run, step) {
  const labels = `backstay.dev/workflow=${run.workflow ?? run.name},backstay.dev/step=${step.name}`;
  return address("runs", { kind: "Workflow", steps: true, labels });
}

function failure(error, index) {
  return h(
    "details.failure",
    { key: error.at, open: index === 0 },
    h(
      "summary",
      h(
        "small",
        error.attempt > 0 && `Attempt ${error.attempt} · `,
        `${words(error.reason)} · `,
        moment(error.at),
      ),
      error.message,
    ),
    error.detail && h("pre", { tabindex: 0 }, error.detail),
  );
}

function failures(items, failed) {
  if (!items?.failed || !failed) return null;
  const note = items.secret
    ? "They are stored as a Secret, and are not shown."
    : !failed.length && "They are listed once their results are recorded.";
  const isPartial = failed.length > 0 && failed.length < items.failed;
  const folded = (title, text) => text && h("details", h("summary", title), h("pre", { tabindex: 0 }, text));
  const row = ({ index, item, message, traceback, log }) =>
    h(
      ".failure",
      { key: index },
      h("small", `Item ${count(index)} · `, h("code", item)),
      message,
      folded("Traceback", traceback),
      folded("Log", log),
    );
  const shown = isPartial && `${failed.length} of ${count(items.failed)}`;
  return section("Failed items", shown, note && h("p.faint", note), failed.map(row));
}
