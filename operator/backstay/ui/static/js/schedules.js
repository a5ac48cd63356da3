// Schedules: when each last ran, and when it runs next.

import { actionButton, field, suspendButton } from "./actions.js";
import { h } from "./dom.js";
import { clockTime, moment, plural, withClockTimes } from "./format.js";
import { live } from "./live.js";
import { checkbox, empty, heading, loaded, pagedTable } from "./parts.js";
import { badge } from "./phases.js";
import { address, runAddress } from "./route.js";

const COLUMNS = ["Schedule", "When", "Next tick", "Last run", "Why", "#Active", "#Actions"];

export function schedulesPage({ params }) {
  const nothing = empty("No schedules", "Apply a Schedule, and it appears here.");
  return [
    heading("Schedules", "What starts by itself, and when."),
    loaded(live("tables/schedules", {}, { filter: params }), (data) =>
      pagedTable(data, "Schedules", COLUMNS, row, nothing),
    ),
  ];
}

function nextTick({ nextAt, timeZone }) {
  return nextAt && [clockTime(nextAt, timeZone), h("small", moment(nextAt))];
}

function lastRun({ runs, lastRun: name, lastPhase, lastRunAt }) {
  if (!lastPhase) return name && [name, h("small", "deleted")];
  return [h("a", { href: runAddress(runs, name) }, name), h("small", badge(lastPhase), " ", moment(lastRunAt))];
}

function backfillButton({ name, runs, timeZone, overlap }) {
  const time = (label, props) =>
    field(label, h("input", { placeholder: "2030-01-31 or 2030-01-31T09:00", autocomplete: "off", ...props }));
  const pace = overlap === "Allow" ? "many at once" : "one at a time";
  return actionButton("Backfill", {
    action: "backfill",
    body: (fields) => ({ ...fields, kind: "Schedule", name, again: "again" in fields }),
    title: `Backfill ${name}?`,
    text: `It creates a ${runs} for each past tick in the range, oldest first and ${pace}. Times are in ${timeZone}.`,
    fields: [
      time("From", { name: "start", required: true }),
      time("Up to and including (by default, now)", { name: "end" }),
      checkbox("Also the ticks that have run before", { name: "again" }),
    ],
    done: (ticks) =>
      ticks ? `Backfilling ${plural(ticks, "tick")} of ${name}` : `${name} has no tick to run in that range`,
  });
}

function dropButton({ name }) {
  return actionButton("Drop triggers", {
    action: "cancel-triggers",
    body: { kind: "Schedule", name },
    danger: true,
    title: `Drop what was triggered on ${name}?`,
    text: "The triggered runs that have not been created never will be. Those that exist go on.",
    done: `Dropped the triggers of ${name}`,
  });
}

function row(schedule) {
  const { name, suspended, timeZone } = schedule;
  return h(
    "tr",
    { key: name },
    h(
      "td.name",
      h("a", { href: address("runs", { labels: `backstay.dev/schedule=${name}` }), "data-item": true }, name),
      h("small", `${schedule.runs} · overlap ${schedule.overlap}`),
    ),
    h("td", h("code", schedule.cron), h("small", timeZone)),
    h("td", suspended ? h("span.badge.tone-wait", "Suspended") : nextTick(schedule)),
    h("td", lastRun(schedule)),
    h("td.why", h("span", withClockTimes(schedule.message, timeZone))),
    h("td.number", schedule.active),
    h(
      "td",
      h(
        ".buttons",
        actionButton("Run now", {
          action: "trigger",
          body: { kind: "Schedule", name },
          title: `Run ${name} now?`,
          text: `It creates one ${schedule.runs} when its turn comes, and the next tick stays as it is.`,
          done: `Triggered ${name}`,
        }),
        backfillButton(schedule),
        schedule.triggers > 0 && dropButton(schedule),
        suspendButton(
          { kind: "Schedule", name },
          suspended,
          "Its ticks are dropped. Runs that have started go on.",
        ),
      ),
    ),
  );
}
