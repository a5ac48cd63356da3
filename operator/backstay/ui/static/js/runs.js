// The list of runs.

import { h } from "./dom.js";
import { count, elapsed, moment, plural } from "./format.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { empty, filterBoxes, heading, loaded, pager, switcher, table } from "./parts.js";
import { badge, explanation, meter, phaseIcon, PHASES, tone, why } from "./phases.js";
import { choose, runAddress } from "./route.js";

const KINDS = { "": "All", Workflow: "Workflows", Job: "Jobs" };
const COLUMNS = ["Name", "Phase", "Why", "Progress", "#Created", "#Took"];

export function runsPage({ params }) {
  const onchange = (event) => choose({ steps: event.target.checked, page: null });
  return [
    heading("Runs", "Workflows and Jobs, newest first."),
    h(
      ".filters",
      filterBoxes(params),
      switcher("Kind", KINDS, params.kind ?? "", (kind) => choose({ kind, page: null })),
      h(
        "label.check",
        h("input", { type: "checkbox", checked: Boolean(params.steps), onchange }),
        "Include steps",
      ),
    ),
    loaded(live("tables/runs", {}, { filter: params }), (data) => [
      chips(data.phases, params.phase),
      data.total ? table("Runs", COLUMNS, data.rows.map(row)) : nothing(params),
      pager(data),
    ]),
  ];
}

function nothing(params) {
  if (Object.keys(params).length) return empty("Nothing matches", "Try fewer filters.");
  return empty("No runs yet", [
    "Start one with ",
    h("code", "backstay submit FILE"),
    ", and it appears here.",
  ]);
}

function chips(counts, chosen) {
  const chip = (phase, number) =>
    h(
      "button.chip",
      {
        key: phase,
        class: phase ? tone(phase) : "tone-idle",
        "aria-pressed": String(phase === chosen),
        onclick: () => choose({ phase: phase === chosen ? null : phase, page: null }),
      },
      phase && phaseIcon(phase),
      phase ?? "All",
      h("b", count(number)),
    );
  return h(
    ".chips",
    { key: "chips", role: "group", "aria-label": "Phase" },
    chip(
      undefined,
      Object.values(counts).reduce((sum, each) => sum + each, 0),
    ),
    PHASES.filter((phase) => counts[phase] || phase === chosen).map((phase) =>
      chip(phase, counts[phase] ?? 0),
    ),
  );
}

export function nameCell(run) {
  const note = [run.kind, run.program, run.queue && `queue ${run.queue}`].filter(Boolean).join(" · ");
  return h(
    "td.name",
    h(
      ".titled",
      icon(run.kind.toLowerCase()),
      h("", h("a", { href: runAddress(run.kind, run.name), "data-item": true }, run.name), h("small", note)),
    ),
  );
}

function row(run) {
  return h(
    "tr",
    { key: run.uid },
    nameCell(run),
    h("td", badge(run.phase)),
    h("td.why", h("span", { title: why(run) }, explanation(run))),
    h("td.progress", progress(run)),
    h("td.number", moment(run.createdAt)),
    h("td.number", elapsed(run)),
  );
}

function progress(run) {
  const [done, total] = (run.items || run.progress).split("/").map(Number);
  if (!total) return run.attempts > 0 && h("small", plural(run.attempts, "attempt"));
  const text = `${count(done)} of ${plural(total, run.items ? "item" : "step")}`;
  return [meter(total, [[tone(run.phase), done]], text), h("small", text)];
}
