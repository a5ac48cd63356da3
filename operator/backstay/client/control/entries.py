"""Steering one entry of a JobBatch, and a chain."""

from contextlib import aclosing

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.stored import entries
from backstay.api.stored.fields import is_final
from backstay.client.errors import WrongState
from backstay.client.namespace import Namespace, state
from backstay.client.read.entry_jobs import ENTRY_OF, IS_LINK
from backstay.client.ref import Ref
from backstay.client.session import Session
from backstay.engine.batch import chains


async def stop(objects: Namespace, entry: Object, how: str) -> Object:
    """Ask for it to be cancelled or deleted. Returns its batch."""
    batch = entry[ENTRY_OF]
    patch = {"metadata": {"uid": batch["uid"]}, "spec": {"stop": {str(batch["position"]): how}}}
    return await objects.store.patch(kinds.JOB_BATCH, objects.namespace, batch["name"], patch)


async def cancel_chain(objects: Namespace, body: Object) -> bool:
    """For a chain's batch or its unfinished link. Returns whether there was a chain to stop.

    It may be many links further on, so the cancel follows it until a batch takes that before its end.
    """
    if body.get(IS_LINK) and not is_final(body):
        body = await objects.find(Ref(kinds.JOB_BATCH.name, body[ENTRY_OF]["name"], body[ENTRY_OF]["uid"]))
    while body["kind"] == kinds.JOB_BATCH.name and chains.digest_in(body):
        if not (is_final(body) or is_final(await objects.patch(body, {"spec": {"cancel": True}}))):
            return True
        if not (later := await objects.list(kinds.JOB_BATCH, f"{names.FOLLOWS}={body['metadata']['name']}")):
            break
        [body, *_] = later
    return False


async def as_job(session: Session, entry: Object, action: str) -> Object:
    """The Job that a request can be put to. Only the retry of a cancelled entry needs one."""
    if action != "retry" or entry["status"]["phase"] != "Cancelled":
        why = "only a failed Job is retried" if action == "retry" else "it is not an external task"
        raise WrongState(f"cannot {action} it: {state(entry)}, and {why}")
    objects = session.objects
    async with aclosing(objects.versions(await stop(objects, entry, "Cancel"))) as versions:
        async for batch in versions:
            session.waiter.observe(batch)
            if entries.ledger_of(batch).states[entry[ENTRY_OF]["position"]] not in (
                entries.UNFINISHED + entries.State.CANCELLED
            ):
                break
    return await objects.find(Ref.of(entry))
