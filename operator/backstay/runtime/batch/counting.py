"""The entries that `job.count` counts. A batch's status lags behind what its carriers have done."""

from collections.abc import Iterator

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.stored import entries
from backstay.api.stored.entries import State
from backstay.api.stored.fields import is_final, parent_of, uid_of
from backstay.engine.batch import jobs
from backstay.engine.fanout import batch_job
from backstay.runtime.core.context import Context


def unfinished_entries(context: Context, asker: Object, labels: dict[str, str], completed: int) -> int:
    """How many entries with these labels are unfinished, and have no Job of their own.

    If `asker` is a carrier, its attempt has `completed` that many.
    """
    namespace, count = asker["metadata"]["namespace"], 0
    existing = context.cache.named(kinds.JOB, namespace)
    for name, batch in context.cache.named(kinds.JOB_BATCH, namespace).items():
        if is_final(batch) or not labels.items() <= entries.labels_of(batch).items():
            continue
        ledger = entries.ledger_of(batch)
        carried = {*ledger.positions(State.CARRIED)}.difference(_stored_as_completed(context, batch))
        # An interim result has stored all that came before the entry which asks.
        is_unstored = parent_of(asker) == uid_of(batch) and "settled" not in asker["status"]["attempt"]
        count += ledger.count(State.WAITING) + max(len(carried) - completed * is_unstored, 0)
        count += sum(entries.name_of(name, at) not in existing for at in ledger.positions(State.LEAVING))
    return count


def _stored_as_completed(context: Context, batch: Object) -> Iterator[int]:
    """By the reports that are in memory. The batch's next pass reads any others."""
    for carrier in context.cache.children(uid_of(batch)):
        stored = jobs.span_of(batch, carrier) and carrier.get("status", {}).get("output")
        while stored and (text := context.value_store.peek(batch["metadata"]["namespace"], stored)):
            report = batch_job.read_report(text)
            assert report is not None
            yield from (position for position in report.indexes if position not in report.faults)
            stored = report.earlier
