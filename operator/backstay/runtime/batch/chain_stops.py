"""Carries the cancel or the deletion of a chain's batch over to the batches that follow it."""

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.stored.fields import is_final, uid_of
from backstay.engine.batch import chains
from backstay.runtime.core.context import Context


async def pass_on_cancel(context: Context, batch: Object) -> None:
    """A batch outlasts the creation of the next, so a cancel that it took before its end reaches that."""
    if batch["spec"].get("cancel") and not is_final(batch):
        await _cancel_last(context, batch)


async def create_batch(context: Context, creator: Object, batch: Object) -> None:
    """Create the batch for what a Job has enqueued. It is cancelled if the one before has been stopped."""
    # The cache can lag either way. This look keeps a link from starting, and the next one misses nothing.
    if _is_stopped(context.cache.by_uid(_batch_uid(creator))) and await _is_last_link(context, creator):
        batch = {**batch, "spec": {**batch["spec"], "cancel": True}}
    created = await context.writer.create(batch)
    if await _is_last_link(context, creator):
        await _cancel_last(context, context.cache.by_uid(uid_of(created)) or created)


async def _is_last_link(context: Context, job: Object) -> bool:
    """A batch does not end before its link's first end, so until a replay it cannot have been pruned."""
    if not chains.is_link(job) or job["status"].get("replays"):
        return False
    namespace, name = job["metadata"]["namespace"], job["metadata"]["name"].rpartition("-")[0]
    batch = await context.store.get(kinds.JOB_BATCH, namespace, name)
    return _is_stopped(batch if batch and uid_of(batch) == _batch_uid(job) else None)


def _is_stopped(batch: Object | None) -> bool:
    return batch is None or "deletionTimestamp" in batch["metadata"] or bool(batch["spec"].get("cancel"))


def _batch_uid(link: Object) -> str | None:
    uid: str | None = link["metadata"].get("annotations", {}).get(names.CREATOR)
    return uid


async def _cancel_last(context: Context, batch: Object) -> None:
    last = chains.last_of(
        batch, context.cache.named(kinds.JOB_BATCH, batch["metadata"]["namespace"]).values()
    )
    if not (last["spec"].get("cancel") or is_final(last)):
        await context.writer.patch(last, {}, {"cancel": True})
