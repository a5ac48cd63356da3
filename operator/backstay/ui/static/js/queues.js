// Queues: their limits and their backlog.

import { actionButton, field, suspendButton } from "./actions.js";
import { h } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { health } from "./health.js";
import { live } from "./live.js";
import { empty, heading, loaded, pagedTable } from "./parts.js";
import { meter } from "./phases.js";
import { address } from "./route.js";

const COUNTED = ["Available", "Scheduled", "Retryable", "Awaiting", "Completed", "Discarded"];
const COLUMNS = ["Queue", "Executing", ...COUNTED.map((phase) => `#${phase}`), "#Longest wait", "#Actions"];

export function queuesPage({ params }) {
  return [
    heading("Queues", "What holds a slot, and what waits for one."),
    loaded(live("tables/queues", {}, { filter: params }), (data) =>
      pagedTable(data, "Queues", COLUMNS, (queue) => [row(queue), tenantRows(queue)], nothing()),
    ),
  ];
}

function nothing() {
  if (health.forbidden.length) return empty("No queues that you may see", "Others may be in use.");
  return empty("No queues yet", "A queue appears with its first Job.");
}

function row(queue) {
  const jobs = (phase) => address("runs", { queue: queue.name, kind: "Job", steps: true, phase });
  const tally = (phase, number) =>
    h("td.number", number ? h("a", { href: jobs(phase) }, count(number)) : h("span.faint", "0"));
  return h(
    "tr",
    { key: queue.name },
    h(
      "td.name",
      h("a", { href: jobs(), "data-item": true }, queue.name),
      queue.suspended && h("span.badge.tone-wait", "Suspended"),
      h("small", queue.message || (queue.rateLimit && `at most ${queue.rateLimit}`)),
    ),
    slotsCell(queue.executing, queue.concurrency),
    COUNTED.map((phase) => tally(phase, queue[phase.toLowerCase()])),
    h("td.number", queue.oldestAvailableAt && duration(Date.now() - Date.parse(queue.oldestAvailableAt))),
    h(
      "td",
      h(
        ".buttons",
        scaleButton(queue),
        suspendButton(
          { name: queue.name },
          queue.suspended,
          "Executing attempts finish, and no new one starts.",
          "suspend-queue",
        ),
      ),
    ),
  );
}

function slotsCell(executing, concurrency) {
  const slots = `${count(executing)} of ${plural(concurrency, "slot")}`;
  return h("td.progress", meter(concurrency, [["tone-busy", executing]], slots), h("small", slots));
}

function tenantRows(queue) {
  const { partitionLabel: label, tenantRateLimit: rate, moreTenants } = queue;
  const tenantRow = ({ name, executing, available }) =>
    h(
      "tr.tenant",
      { key: `${queue.name}/${name}` },
      h("td", h("code", name ? `${label}=${name}` : `no ${label}`), h("small", rate && `at most ${rate}`)),
      slotsCell(executing, queue.tenantConcurrency ?? queue.concurrency),
      h("td.number", count(available)),
      h("td", { colspan: COLUMNS.length - 3 }),
    );
  const more = h("td.faint", { colspan: COLUMNS.length }, `and ${plural(moreTenants, "more tenant")}`);
  return [
    queue.tenants.map(tenantRow),
    moreTenants > 0 && h("tr.tenant", { key: `${queue.name} more` }, more),
  ];
}

function scaleButton({ name, concurrency }) {
  const input = { name: "concurrency", type: "number", min: 1, required: true, placeholder: concurrency };
  return actionButton("Scale", {
    action: "scale-queue",
    body: (fields) => ({ name, concurrency: Number(fields.concurrency) }),
    title: `Scale ${name}`,
    text: `It has ${plural(concurrency, "slot")}. Executing attempts are not stopped.`,
    fields: field("Concurrency", h("input", input)),
    done: `Scaled ${name}`,
  });
}
