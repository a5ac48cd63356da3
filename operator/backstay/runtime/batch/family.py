"""A JobBatch's family in the journal, which holds its carriers."""

from contextlib import suppress

from backstay.api.resources.job_batch import JobBatchStatus
from backstay.api.stored.fields import uid_of
from backstay.engine.batch.progress import BatchProgress
from backstay.outputs.versions import NewerVersion
from backstay.ports import Refused
from backstay.runtime.core.context import Context


async def open_for_first_carriers(context: Context, progress: BatchProgress, status: JobBatchStatus) -> None:
    """Where the journal cannot be used, the batch's carriers are real Jobs."""
    if context.settings.journal and progress.carriers and not progress.had_carriers:
        with suppress(Refused, NewerVersion):
            await context.members.open(progress.batch)
            status.journalled = True


def note_loss(context: Context, progress: BatchProgress, status: JobBatchStatus) -> None:
    """A carrier that is missing must not be taken for one that has not run. Raises NewerVersion."""
    namespace, uid = progress.batch["metadata"]["namespace"], uid_of(progress.batch)
    if status.journalled and not status.finished_at and context.members.family(namespace, uid) is None:
        status.journalled = None
        progress.lose_carriers()
