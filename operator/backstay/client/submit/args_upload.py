"""Stores a JobBatch whose args are too large to be written again with each of its statuses.

The batch is created with no entries, so that it can own the ConfigMap of its args. The patch that names
that ConfigMap stores the entries. If it never comes, the operator fails the empty batch.
"""

from contextlib import suppress

from backstay.api import kinds, names
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.client.errors import Unconfirmed
from backstay.client.ref import Ref
from backstay.client.session import Session
from backstay.client.submit import create
from backstay.client.submit.build import Draft
from backstay.concurrency import gather
from backstay.outputs import entry_args
from backstay.ports import Conflict, NotFound, StoreError, Unavailable

_NEEDED = (("create", kinds.CONFIG_MAP), ("patch", kinds.JOB_BATCH))


async def is_allowed(session: Session) -> bool:
    """An enqueuer may not, and leaves it to the operator to move the args."""
    connection = session.objects.connection
    return all(await gather(connection.allows(*each, connection.namespace) for each in _NEEDED))


async def start(session: Session, empty: Draft, args: list[str]) -> Ref:
    """Raises Unconfirmed only if the entries may be stored."""
    objects, waiter, name = session.objects, session.waiter, empty.body["metadata"]["name"]
    empty.body["metadata"].setdefault("annotations", {})[names.UPLOADING] = "args"
    try:
        batch = await waiter.find(await create.start(session, empty))
        try:
            patch = await entry_args.store(objects.value_store, batch.body, values.join(args), len(args))
        except StoreError:
            with suppress(StoreError):
                await objects.delete(batch.body)
            raise
    except Unconfirmed as error:
        raise Unavailable(f"the entries of {name} were not stored: {error.__cause__ or error}") from error
    objects.value_store.forget(objects.namespace, patch["spec"]["argsJson"])
    try:
        stored = await objects.patch(batch.body, patch)
    except (NotFound, Conflict) as error:
        raise Unconfirmed(name, f"{name} was deleted while its entries were being stored") from error
    if stored.get("status", {}).get("reason") == Reason.INVALID:
        raise Unavailable(f"the entries of {name} were not stored: {stored['status']['message']}")
    waiter.observe(stored)
    return batch
