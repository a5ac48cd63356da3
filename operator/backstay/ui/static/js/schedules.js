// Schedules: when each last ran, and when it runs next.

import { suspendButton } from "./actions.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { live } from "./live.js";
import { empty, heading, loaded, pager, table } from "./parts.js";
import { address, runAddress } from "./route.js";

const COLUMNS = ["Schedule", "When", "Next tick", "Last run", "Why", "#Active", "#Actions"];

export function schedulesPage({ params }) {
  return [
    heading("Schedules", "What starts by itself, and when."),
    loaded(live("tables/schedules", {}, { filter: params }), (data) => [
      data.total
        ? table("Schedules", COLUMNS, data.rows.map(row))
        : empty("No schedules", "Apply a Schedule, and it appears here."),
      pager(data),
    ]),
  ];
}

function row(schedule) {
  const { name, lastRun, suspended } = schedule;
  return h(
    "tr",
    { key: name },
    h(
      "td.name",
      h("a", { href: address("runs", { labels: `backstay.dev/schedule=${name}` }), "data-item": true }, name),
      h("small", `${schedule.runs} · overlap ${schedule.overlap}`),
    ),
    h("td", h("code", schedule.cron), h("small", schedule.timeZone)),
    h("td", suspended ? h("span.badge.tone-wait", "Suspended") : moment(schedule.nextAt)),
    h(
      "td",
      lastRun && h("a", { href: runAddress(schedule.runs, lastRun) }, lastRun),
      h("small", moment(schedule.lastAt)),
    ),
    h("td.why", h("span", schedule.message)),
    h("td.number", schedule.active),
    h(
      "td",
      h(
        ".buttons",
        suspendButton(
          { kind: "Schedule", name },
          suspended,
          "Its ticks are dropped. Runs that have started go on.",
        ),
      ),
    ),
  );
}
