// One Workflow, Job or JobBatch.

import { pathOf, runButtons } from "./actions.js";
import { h } from "./dom.js";
import { elapsed, moment } from "./format.js";
import { graph } from "./graph.js";
import { inspector } from "./inspector.js";
import { live } from "./live.js";
import { markdown } from "./markdown.js";
import { alert, empty, filterBox, loaded, switcher } from "./parts.js";
import { badge, explanation, heldBelow, itemCount, lookOf, phaseIcon, tone } from "./phases.js";
import { address, choose, runAddress } from "./route.js";
import { showStep } from "./selection.js";
import { summary } from "./summary.js";
import { timeline } from "./timeline.js";

const VIEWS = { graph: "Graph", timeline: "Timeline" };

export function runPage({ page, name, params }) {
  const kind = { job: "Job", jobbatch: "JobBatch" }[page] ?? "Workflow";
  const feed = live("runs/report", { kind, name });
  if (feed.error && !feed.data)
    return [alert(feed.error), h("a", { href: address("runs") }, "Back to the runs")];
  return loaded(feed, (run) => [
    header(run),
    cause(run),
    kind === "Workflow" ? body(run, params) : inspector(run, null, params),
  ]);
}

function header(run) {
  const link = ({ title, kind, name }) => h("a", { href: runAddress(kind, name) }, title);
  const outer = run.trail.slice(0, -1);
  const isHeldBelow = !run.final && run.steps.some(heldBelow);
  document.title = `${pathOf(run)} · Backstay`;
  return h(
    "header.heading",
    h(
      "",
      h(
        "nav.crumbs",
        { "aria-label": "Breadcrumbs" },
        h("a", { href: address("runs") }, "Runs"),
        h("span", run.kind, outer.length > 0 && ` ${run.name}`),
      ),
      h(
        ".title",
        h("h1", outer.length ? run.trail.map((place, i) => [i > 0 && " / ", link(place)]) : run.name),
        badge(run.phase, lookOf(run)),
        isHeldBelow && badge("A sub-flow is Held", "Held"),
        run.items?.failed > 0 && h("span.badge.tone-bad", `${itemCount(run.items.failed, run.kind)} failed`),
        run.suspended && !run.final && h("span.badge.tone-wait", "Suspended"),
        run.archived && h("span.badge.tone-idle", "Archived"),
        run.deleting && !run.archived && h("span.badge.tone-bad", "Being deleted"),
        h(
          "span.faint",
          "created ",
          moment(run.createdAt),
          run.startedAt && ` · ${run.final ? "took" : "running for"} ${elapsed(run)}`,
          run.kind === "Workflow" && run.deadlineAt && [" · deadline ", moment(run.deadlineAt)],
        ),
      ),
      run.title && h("p.run-title", markdown(run.title)),
      run.description && h("p.run-description", markdown(run.description)),
    ),
    h(".buttons", !run.archived && runButtons(run)),
  );
}

function cause(run) {
  if (!run.reason && (!run.message || run.phase === "Running")) return null;
  const shade = run.failedStep ? "tone-bad" : tone(run.phase);
  return h(
    ".alert",
    { key: "cause", class: shade },
    phaseIcon(run.failedStep ? "Failed" : run.phase),
    h("span", explanation(run)),
    run.duplicateOf && h("a", { href: runAddress(run.kind, run.duplicateOf) }, "Open the one that runs"),
    run.failedStep && h("button.link", { onclick: () => showStep(run.failedStep) }, "Show the step"),
  );
}

function body(run, params) {
  const { steps } = run;
  const view = params.view === "timeline" ? "timeline" : "graph";
  const search = (params.search ?? "").toLowerCase();
  const found = steps.filter((step) =>
    `${step.name} ${step.phase} ${step.program}`.toLowerCase().includes(search),
  );
  const selected = steps.find((step) => step.name === params.step);
  const onsubmit = (event) => {
    event.preventDefault();
    if (found.length) choose({ step: found[(found.indexOf(selected) + 1) % found.length].name });
  };
  return [
    summary(run),
    h(
      ".workbench",
      { key: "workbench" },
      h(
        "section.card.stage",
        { "aria-label": "Steps" },
        h(
          ".toolbar",
          switcher("View", VIEWS, view, (chosen) => choose({ view: chosen })),
          h(
            "form",
            { onsubmit },
            search && h("small", `${found.length} found`),
            filterBox(params, "search", "Find a step"),
          ),
        ),
        steps.length ? (view === "graph" ? graph : timeline)(run, found, selected) : empty("No steps yet"),
      ),
      inspector(run, selected, params),
    ),
  ];
}
