// Runs that are archived in the object store.

import { h } from "./dom.js";
import { live } from "./live.js";
import { empty, filterBox, heading, loaded, pager, switcher } from "./parts.js";
import { choose } from "./route.js";
import { archiveTable } from "./runs.js";

const ENDINGS = {
  "": "All",
  Completed: "Completed",
  "Failed,Discarded,Compensated,CompensationFailed": "Failed",
  Cancelled: "Cancelled",
};

export function historyPage({ params }) {
  const nothing = Object.keys(params).length ? "Nothing matches" : "No run has been archived";
  return [
    heading("History", "Finished runs, also those that have been deleted. The latest to finish is first."),
    h(
      ".filters",
      filterBox(params, "search", "A run's whole name"),
      filterBox(params, "labels", "Labels, as in app=shop"),
      switcher("Ending", ENDINGS, params.phase ?? "", (phase) => choose({ phase, until: null })),
    ),
    loaded(live("tables/history", {}, { filter: params }), ({ rows, older }) => [
      rows.length ? archiveTable(rows) : empty(nothing),
      (older || params.until) &&
        pager("", { Newest: params.until && { until: null }, Older: older && { until: older } }),
    ]),
  ];
}
