"""Carries the cancel or the deletion of a chain's batch over to the batches that follow it."""

from backstay.api import kinds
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
    # A batch does not end before its link's first end, so until a replay it cannot have been pruned.
    if (before := chains.batch_of(creator)) is None or creator["status"].get("replays"):
        await context.writer.create(batch)
        return
    name, uid = before

    async def is_stopped() -> bool:
        earlier = await context.store.get(kinds.JOB_BATCH, creator["metadata"]["namespace"], name)
        return _is_stopped(earlier if earlier and uid_of(earlier) == uid else None)

    # The cache can lag either way. This look keeps a link from starting, and the next one misses nothing.
    if _is_stopped(context.cache.by_uid(uid)) and await is_stopped():
        batch = {**batch, "spec": {**batch["spec"], "cancel": True}}
    created = await context.writer.create(batch)
    if await is_stopped():
        await _cancel_last(context, context.cache.by_uid(uid_of(created)) or created)


def _is_stopped(batch: Object | None) -> bool:
    return batch is None or "deletionTimestamp" in batch["metadata"] or bool(batch["spec"].get("cancel"))


async def _cancel_last(context: Context, batch: Object) -> None:
    """It goes on until a batch takes the cancel before its end."""
    while True:
        batches = context.cache.named(kinds.JOB_BATCH, batch["metadata"]["namespace"])
        last = chains.last_of(batch, batches.values())
        if last["spec"].get("cancel") or is_final(last):
            return
        if not is_final(batch := await context.writer.cancel(last)):
            return
