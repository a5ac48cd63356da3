"""The entries that `job.count` counts. A batch's status lags behind what its carriers have done."""

from collections.abc import Iterator

from backstay.api import kinds, limits
from backstay.api.base import Object
from backstay.api.recent import Recent
from backstay.api.stored import entries
from backstay.api.stored.entries import State
from backstay.api.stored.fields import is_final, parent_of, uid_of
from backstay.engine.batch import jobs
from backstay.engine.fanout import batch_job
from backstay.runtime.core.context import Context

# The positions that are remembered from reports, and how many each report counts for on top of its own.
_REMEMBERED = 10 * limits.ENTRIES
_REPORT_COST = 50


class EntryCounter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._reports = Recent[tuple[str, str], tuple[list[int], str | None]](_REMEMBERED)
        """For a stored report: the positions that it completed, and the report before it."""

    def unfinished(self, asker: Object, labels: dict[str, str], completed: int) -> int:
        """How many entries with these labels are unfinished, and have no Job of their own.

        If `asker` is a carrier, its attempt has `completed` that many.
        """
        cache, namespace, count = self._context.cache, asker["metadata"]["namespace"], 0
        existing = cache.named(kinds.JOB, namespace)
        for name, batch in cache.named(kinds.JOB_BATCH, namespace).items():
            if is_final(batch) or not labels.items() <= entries.labels_of(batch).items():
                continue
            ledger = entries.ledger_of(batch)
            carried = {*ledger.positions(State.CARRIED)}.difference(*self._stored_as_completed(batch))
            # An interim result has stored all that came before the entry which asks.
            is_unstored = parent_of(asker) == uid_of(batch) and "settled" not in asker["status"]["attempt"]
            count += ledger.count(State.WAITING) + max(len(carried) - completed * is_unstored, 0)
            count += sum(entries.name_of(name, at) not in existing for at in ledger.positions(State.LEAVING))
        return count

    def _stored_as_completed(self, batch: Object) -> Iterator[list[int]]:
        """By the reports that are in memory. The batch's next pass reads any others."""
        for carrier in self._context.cache.children(uid_of(batch)):
            stored = jobs.span_of(batch, carrier) and carrier.get("status", {}).get("output")
            while stored and (read := self._read(batch["metadata"]["namespace"], stored)):
                positions, stored = read
                yield positions

    def _read(self, namespace: str, stored: str) -> tuple[list[int], str | None] | None:
        place = namespace, stored
        if place not in self._reports and (text := self._context.value_store.peek(*place)):
            report = batch_job.read_report(text)
            assert report is not None
            # A chain's link stands for the next, until its batch has added that.
            completed = [] if report.next_args else [at for at in report.indexes if at not in report.faults]
            self._reports.put(place, (completed, report.earlier), len(completed) + _REPORT_COST)
        return self._reports.get(place)
