"""Steering the entries of a JobBatch, and a chain."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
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
from backstay.concurrency import gather_some
from backstay.engine.batch import chains
from backstay.ports import Unavailable

_NOT_YET_A_JOB = entries.UNFINISHED + entries.State.CANCELLED + entries.State.DISCARDED


async def stop(objects: Namespace, chosen: Iterable[Object], how: str) -> list[tuple[Object, list[int]]]:
    """Ask for these entries to be cancelled or deleted. Returns each batch, with their positions in it."""
    by_batch = defaultdict[tuple[str, str], list[int]](list)
    for place in (entry[ENTRY_OF] for entry in chosen):
        by_batch[place["name"], place["uid"]].append(place["position"])

    async def ask(batch: tuple[str, str]) -> tuple[Object, list[int]]:
        (name, uid), positions = batch, by_batch[batch]
        patch = {"metadata": {"uid": uid}, "spec": {"stop": dict.fromkeys(map(str, positions), how)}}
        return await objects.store.patch(kinds.JOB_BATCH, objects.namespace, name, patch), positions

    return await gather_some(ask, by_batch)


async def cancel_chain(objects: Namespace, body: Object) -> bool:
    """For a chain's batch or link. Returns whether there was a chain to stop.

    It may be many links further on, so the cancel follows it until a batch takes that before its end.
    """
    if body.get(IS_LINK):
        body = await objects.find(Ref(kinds.JOB_BATCH.name, body[ENTRY_OF]["name"], body[ENTRY_OF]["uid"]))
    elif body["kind"] == kinds.JOB.name and (batch := chains.batch_of(body)):
        body = await objects.get(kinds.JOB_BATCH, *batch) or body
    while body["kind"] == kinds.JOB_BATCH.name and chains.digest_in(body):
        if not (is_final(body) or is_final(await objects.patch(body, {"spec": {"cancel": True}}))):
            return True
        if not (later := await objects.list(kinds.JOB_BATCH, f"{names.FOLLOWS}={body['metadata']['name']}")):
            break
        [body, *_] = later
    return False


async def as_job(session: Session, entry: Object, action: str) -> Object:
    """The Job that a request can be put to. Only the retry of a cancelled or dead entry needs one."""
    if action != "retry" or entry["status"]["phase"] not in ("Cancelled", "Discarded"):
        why = "only a failed Job is retried" if action == "retry" else "it is not an external task"
        raise WrongState(f"cannot {action} it: {state(entry)}, and {why}")
    await make_jobs(session, [entry])
    return await session.objects.find(Ref.of(entry))


async def make_jobs(session: Session, ended: Iterable[Object]) -> None:
    """Have each of these entries become a Job that has ended as it did."""
    objects, loop = session.objects, asyncio.get_running_loop()
    for asked, positions in await stop(objects, ended, "Cancel"):
        try:
            async with asyncio.timeout(None) as limit, aclosing(objects.versions(asked)) as versions:
                async for batch in versions:
                    session.waiter.observe(batch)
                    if not any(entries.ledger_of(batch).states[at] in _NOT_YET_A_JOB for at in positions):
                        break
                    limit.reschedule(loop.time() + objects.patience)
        except TimeoutError:
            silence = f"the operator has made no Job of its entries in {objects.patience:g}s"
            cure = "check that it runs, and that no other Job has the name of one"
            raise Unavailable(f"{state(batch)}, and {silence}, so no more were retried: {cure}") from None
