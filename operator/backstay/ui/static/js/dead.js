// The dead set: Jobs whose attempts are spent, to replay or delete.

import { actionButton } from "./actions.js";
import { h } from "./dom.js";
import { moment, plural } from "./format.js";
import { redraw } from "./frame.js";
import { live } from "./live.js";
import { empty, filterBoxes, heading, loaded, pager, table } from "./parts.js";
import { explanation, why } from "./phases.js";
import { nameCell } from "./runs.js";

const ticked = new Set();

export function deadPage({ params }) {
  const feed = live("tables/dead", {}, { filter: params });
  const filtered = params.search || params.labels || params.queue;
  return [
    heading(
      "Dead set",
      "Discarded Jobs that belong to no Workflow.",
      feed.data && !feed.error && buttons(feed),
    ),
    h(".filters", filterBoxes(params)),
    loaded(feed, ({ rows, total }) => [
      total
        ? table(
            "Dead Jobs",
            [tick("every Job on this page", rows), "Job", "Last error", "#Attempts", "#Died"],
            rows.map(row),
          )
        : empty(filtered ? "Nothing matches" : "The dead set is empty"),
      pager(feed.data),
    ]),
  ];
}

/** They act on the ticked rows that are in sight, or else on all that the table's own filter found. */
function buttons({ data: { rows, total, filter } }) {
  const names = rows.filter((job) => ticked.has(job.uid)).map((job) => job.name);
  const jobs = plural(names.length || total, "Job");
  const which = names.length ? `${names.length} selected` : "all";
  const shared = {
    body: names.length ? { names } : { matching: filter, count: total },
    disabled: !total,
    after: () => ticked.clear(),
  };
  return [
    actionButton(`Replay ${which}`, {
      ...shared,
      action: "replay-dead",
      look: "primary",
      verb: `Replay ${jobs}`,
      title: `Replay ${jobs}?`,
      text: "Each gets one more attempt.",
      done: `Replayed ${jobs}`,
    }),
    actionButton(`Delete ${which}`, {
      ...shared,
      action: "delete-dead",
      danger: true,
      verb: `Delete ${jobs}`,
      title: `Delete ${jobs}?`,
      text: "They cannot be replayed afterwards.",
      done: `Deleted ${jobs}`,
    }),
  ];
}

function tick(label, jobs) {
  const number = jobs.filter((job) => ticked.has(job.uid)).length;
  function onchange(event) {
    for (const { uid } of jobs) event.target.checked ? ticked.add(uid) : ticked.delete(uid);
    redraw();
  }
  return h("input", {
    type: "checkbox",
    "aria-label": `Select ${label}`,
    onchange,
    checked: number === jobs.length,
    indeterminate: number > 0 && number < jobs.length,
  });
}

function row(job) {
  return h(
    "tr",
    { key: job.uid },
    h("td.tick", tick(job.name, [job])),
    nameCell(job),
    h("td.why", h("span", { title: why(job) }, explanation(job))),
    h("td.number", job.attempts),
    h("td.number", moment(job.finishedAt)),
  );
}
