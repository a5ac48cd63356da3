"""Keeps a chain's JobBatch in the journal. `engine/batch/chains.py` says what a chain is."""

from contextlib import suppress

from backstay.api.base import Object
from backstay.api.resources.job_batch import JobBatchStatus
from backstay.api.stored import entries
from backstay.api.stored.fields import uid_of
from backstay.engine.batch import chains
from backstay.engine.batch.progress import BatchProgress
from backstay.outputs.versions import NewerVersion
from backstay.ports import Refused
from backstay.runtime.core.context import Context
from backstay.runtime.journal.records import journal_lost


async def open_family(context: Context, batch: Object, status: JobBatchStatus) -> None:
    """For a new batch. Where it cannot use the journal, it does not grow."""
    if chains.digest_in(batch) and context.settings.journal and len(entries.ledger_of(batch).states) == 1:
        with suppress(Refused, NewerVersion):
            await context.members.open(batch)
            status.journalled = True


def check_family(context: Context, progress: BatchProgress, status: JobBatchStatus) -> None:
    """If the journal is lost, so is how far the chain had got. Raises NewerVersion."""
    namespace, uid = progress.batch["metadata"]["namespace"], uid_of(progress.batch)
    if status.journalled and not status.finished_at and context.members.family(namespace, uid) is None:
        status.journalled = None
        message = f"{journal_lost(namespace)}, so this Job and a few after it may have run already"
        progress.give_up_last(message, context.clock.now())
