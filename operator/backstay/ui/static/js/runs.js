// The list of runs.

import { h } from "./dom.js";
import { count, elapsed, moment, plural } from "./format.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { markdown } from "./markdown.js";
import { checkbox, empty, filterBoxes, heading, loaded, pagedTable, switcher, table } from "./parts.js";
import { badge, explanation, itemCount, lookOf, meter, phaseIcon, PHASES, reported, tone, why } from "./phases.js";
import { choose, nameOf, runAddress } from "./route.js";

const KINDS = { "": "All", Workflow: "Workflows", Job: "Jobs", JobBatch: "Batches" };
const COLUMNS = ["Name", "Phase", "Why", "Progress", "#Created", "#Took"];

export function runsPage({ params }) {
  const onchange = (event) => choose({ steps: event.target.checked, page: null });
  return [
    heading("Runs", "Workflows and Jobs, newest first."),
    h(
      ".filters",
      filterBoxes(params),
      switcher("Kind", KINDS, params.kind ?? "", (kind) => choose({ kind, page: null })),
      checkbox("Include steps", { checked: Boolean(params.steps), onchange }),
    ),
    loaded(live("tables/runs", {}, { filter: params }), (data) => [
      chips(data.phases, params.phase?.split(",") ?? []),
      pagedTable(data, "Runs", COLUMNS, row, nothing(params)),
    ]),
  ];
}

export const archiveTable = (runs) => table("Archived runs", COLUMNS, runs.map(row));

function nothing(params) {
  if (Object.keys(params).length) return empty("Nothing matches", "Try fewer filters.");
  return empty("No runs yet", [
    "Start one with ",
    h("code", "backstay submit FILE"),
    ", and it appears here.",
  ]);
}

/** Each chip adds its phase to those chosen, or takes it away. */
function chips(counts, chosen) {
  const chip = (phase, number, isPressed, phases) =>
    h(
      "button.chip",
      {
        key: phase,
        class: tone(phase),
        "aria-pressed": String(isPressed),
        onclick: () => choose({ phase: phases.join(), page: null }),
      },
      phase !== "All" && phaseIcon(phase),
      phase,
      number && h("b", count(number)),
    );
  const toggled = (phase) =>
    chosen.includes(phase) ? chosen.filter((each) => each !== phase) : [...chosen, phase];
  const shown = PHASES.filter((phase) => counts[phase] || chosen.includes(phase));
  const total = Object.values(counts).reduce((sum, each) => sum + each, 0);
  return h(
    ".chips",
    { key: "chips", role: "group", "aria-label": "Phase" },
    chip("All", total || null, !chosen.length, []),
    shown.map((phase) => chip(phase, counts[phase], chosen.includes(phase), toggled(phase))),
  );
}

export function nameCell(run) {
  const step = run.labels["backstay.dev/step"];
  const place = step && run.workflow && `${step} in ${run.workflow}`;
  const note = [run.kind, place, run.program, run.queue && `queue ${run.queue}`].filter(Boolean).join(" · ");
  return h(
    "td.name",
    h(
      ".titled",
      icon(run.kind.toLowerCase()),
      h(
        "",
        h("a", { href: runAddress(run.kind, nameOf(run)), "data-item": true }, run.name),
        h("small", run.title && [markdown(run.title), " · "], note),
      ),
    ),
  );
}

function row(run) {
  return h(
    "tr",
    { key: run.uid },
    nameCell(run),
    h("td", badge(run.phase, lookOf(run))),
    h("td.why", h("span", { title: why(run) }, explanation(run))),
    h("td.progress", progress(run)),
    h("td.number", moment(run.createdAt)),
    h("td.number", elapsed(run)),
  );
}

function progress(run) {
  const own = reported(run);
  if (own) return [own.bar, h("small", own.text)];
  const [done, total] = (run.items || run.progress).split("/").map(Number);
  if (!total) return run.attempts > 0 && h("small", plural(run.attempts, "attempt"));
  const text = `${count(done)} of ${run.items ? itemCount(total, run.kind) : plural(total, "step")}`;
  const failed = run.failedItems ? `, ${count(run.failedItems)} failed` : "";
  const shares = [
    [tone(run.phase), done - run.failedItems],
    ["tone-bad", run.failedItems],
  ];
  return [meter(total, shares, text + failed), h("small", text + failed)];
}
