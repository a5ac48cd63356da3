// The dead set: Jobs whose attempts are spent, to replay or delete.

import { ask } from "./actions.js";
import { read } from "./api.js";
import { notify } from "./dialog.js";
import { h } from "./dom.js";
import { count, moment, plural } from "./format.js";
import { redraw } from "./frame.js";
import { live } from "./live.js";
import { empty, filterBoxes, heading, loaded, pagedTable } from "./parts.js";
import { explanation, why } from "./phases.js";
import { query } from "./route.js";
import { nameCell } from "./runs.js";

const NAMED = 8;
const COLUMNS = ["Job", "Last error", "#Attempts", "#Died"];
const VERBS = {
  Replay: { action: "replay-dead", past: "Replayed", text: "Each gets one more attempt." },
  Delete: {
    action: "delete-dead",
    past: "Deleted",
    text: "They cannot be replayed afterwards.",
    danger: true,
  },
};
/** The ticked rows, by UID. */
const ticked = new Map();
let isListing = false;

export function deadPage({ params }) {
  const feed = live("tables/dead", {}, { filter: params });
  const filtered = params.search || params.labels || params.queue;
  const nothing = empty(filtered ? "Nothing matches" : "The dead set is empty");
  return [
    heading(
      "Dead set",
      "Discarded Jobs that belong to no Workflow.",
      feed.data && !feed.error && buttons(feed),
    ),
    h(".filters", filterBoxes(params)),
    loaded(feed, (data) =>
      pagedTable(data, "Dead Jobs", [tick("every Job on this page", data.rows), ...COLUMNS], row, nothing),
    ),
  ];
}

/** They act on the ticked rows of every page, or else on all that the table's own filter finds. */
function buttons({ data: { total, filter } }) {
  const which = ticked.size ? `${count(ticked.size)} selected` : "all";
  const button = (verb, look) =>
    h(
      "button",
      {
        key: verb,
        class: look,
        disabled: isListing || (!ticked.size && !total),
        onclick: () => askAbout(verb, filter).catch((error) => notify(error.message)),
      },
      `${verb} ${which}`,
    );
  return [
    isListing && h("span", { key: "listing" }, "Listing the Jobs…"),
    ticked.size > 0 && h("button", { key: "clear", onclick: untick }, "Clear"),
    button("Replay", "primary"),
    button("Delete"),
  ];
}

function untick() {
  ticked.clear();
  redraw();
}

/** Thousands of Jobs take seconds. */
async function listAll(filter) {
  isListing = true;
  redraw();
  try {
    return await read(`dead${query(filter)}`);
  } finally {
    isListing = false;
    redraw();
  }
}

/** The Jobs are fixed, by UID, before the question is put. */
async function askAbout(verb, filter) {
  const jobs = ticked.size ? [...ticked.values()] : await listAll(filter);
  if (!jobs.length) return (untick(), notify("They have already left the dead set"));
  const { past, ...question } = VERBS[verb];
  const more = jobs.length > NAMED ? ` and ${count(jobs.length - NAMED)} more` : "";
  const named = jobs.slice(0, NAMED).map((job) => job.name);
  ask({
    ...question,
    body: { uids: jobs.map((job) => job.uid) },
    verb: `${verb} ${plural(jobs.length, "Job")}`,
    title: `${verb} ${plural(jobs.length, "Job")}?`,
    text: [h("b", named.join(", ")), `${more}. ${question.text}`],
    done(changed) {
      untick();
      const gone = changed < jobs.length ? `. ${count(jobs.length - changed)} had left the dead set` : "";
      return `${past} ${plural(changed, "Job")}${gone}`;
    },
  });
}

function tick(label, jobs) {
  const number = jobs.filter((job) => ticked.has(job.uid)).length;
  function onchange(event) {
    for (const job of jobs) event.target.checked ? ticked.set(job.uid, job) : ticked.delete(job.uid);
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
