"""Steering what exists: changes to its spec, and requests that the operator answers."""

import asyncio
import secrets
from contextlib import aclosing, suppress
from datetime import UTC, datetime

from backstay.api import kinds, names
from backstay.api.base import Object, format_time, merge_patch
from backstay.api.problems import invalid, parse
from backstay.api.resources.request import Refusal, Request
from backstay.api.stored import values
from backstay.api.stored.fields import is_final, label, uid_of, version_of
from backstay.api.stored.journal import family_of, is_journalled
from backstay.client.control import entries
from backstay.client.errors import AlreadyAnswered, Deleted, TooLate, Unconfirmed, WrongState
from backstay.client.namespace import Namespace, state
from backstay.client.read import entry_jobs
from backstay.client.read.descendants import Descendants
from backstay.client.ref import Ref, Target
from backstay.client.session import Session
from backstay.concurrency import gather_some
from backstay.engine.requests import SPEC_CHANGES, pending_in, placing
from backstay.outputs.value_store import ValueLost
from backstay.ports import Conflict, NotFound, Refused


class StepStarted(WrongState):
    """An answer was put to a run for a step whose Job has been created since."""


_ERRORS: dict[str, type[WrongState]] = {
    Refusal.ALREADY_ANSWERED: AlreadyAnswered,
    Refusal.TOO_LATE: TooLate,
    Refusal.ASK_THE_JOB: StepStarted,
}


async def cancel(objects: Namespace, target: Target) -> list[str]:
    """Returns the names of the `finally` steps that it ends, as a second cancel does."""
    body = await objects.find(target)
    if await entries.cancel_chain(objects, body):
        return []
    if not is_final(body) and body["spec"].get("cancel"):
        return await _end_finally_steps(objects, body)
    if not is_final(body) and entry_jobs.is_entry(body):
        await entries.stop(objects, [body], "Cancel")
        return []
    if is_final(body) or is_final(body := await _change_spec(objects, body, "cancel")):
        status = body["status"]
        can_undo = status.get("undoable") is True and status["phase"] in ("Completed", "Failed")
        cure = f": undo it with `backstay undo {body['metadata']['name']}`" if can_undo else ""
        raise WrongState(f"{state(body)}, so there is nothing to cancel{cure}")
    if await _ends_without_undo(objects, body):
        name = body["metadata"]["name"]
        raise WrongState(
            f"only the finally steps of {name} are left, so a cancel undoes nothing: "
            f"cancel again to end them, and use `backstay undo {name}` once it has finished"
        )
    return []


async def _ends_without_undo(objects: Namespace, body: Object) -> bool:
    """Whether a run that has something to undo has gone on to its `finally` steps without undoing it."""
    status = body.get("status", {})
    if body["kind"] == "Workflow" and status.get("undoable") and "deletionTimestamp" not in body["metadata"]:
        try:
            ledger = values.loads(await objects.value_store.read(objects.namespace, status.get("ledger")))
        except (ValueLost, Refused):
            # A ledger that is stored apart is deleted once the next is written.
            newer = await objects.get(kinds.WORKFLOW, body["metadata"]["name"], uid_of(body)) or body
            replaced = newer.get("status", {}).get("ledger") != status.get("ledger")
            return replaced and await _ends_without_undo(objects, newer)
        return ledger.get("outcome") in ("Completed", "Failed")
    return False


async def _end_finally_steps(objects: Namespace, body: Object) -> list[str]:
    async def end(job: Object) -> str:
        with suppress(NotFound):
            await _change_spec(objects, job, "cancel")
        return label(job, names.STEP) or ""

    jobs = await Descendants(objects).walk(body)
    unfinished = [job for job in jobs if label(job, names.ROLE) == "finally" and not is_final(job)]
    return sorted(set(await gather_some(end, unfinished)))


async def suspend(objects: Namespace, target: Target, suspended: bool) -> None:
    body = await objects.find(target, kinds.WORKFLOW, kinds.SCHEDULE)
    if suspended and is_final(body):
        raise WrongState(f"{state(body)}, so there is nothing to suspend")
    await _change_spec(objects, body, "suspend" if suspended else "resume")


async def restart(objects: Namespace, worker: str) -> None:
    """Replace the pods of its pool."""
    mark = f"{format_time(datetime.now(UTC))} {secrets.token_hex(4)}"
    body = await objects.find(worker, kinds.WORKER)
    await objects.patch(body, {"metadata": {"annotations": {names.RESTARTED_AT: mark}}})


async def _change_spec(objects: Namespace, body: Object, action: str) -> Object:
    """Returns it as it was just after the change, which does nothing to what has finished."""
    patch = {"spec": SPEC_CHANGES[action]}
    if not is_journalled(uid_of(body)):
        return await objects.patch(body, patch)
    receipt = await _put_to_member(objects, body, new_request(action, member=uid_of(body)))
    if receipt.get("reason") == Refusal.TOO_LATE:
        return await objects.find(Ref.of(body))
    _require_accepted(body, action, receipt)
    changed: Object = merge_patch(body, patch)
    return changed


async def retry(session: Session, target: Target, attempts: int | None) -> Ref:
    request = new_request("retry", attempts=attempts)
    body = await session.objects.find(target)
    if body["kind"] == kinds.JOB_BATCH.name:
        cure = f"`backstay dead replay -l {names.BATCH}={body['metadata']['name']}` replays its dead entries"
        raise WrongState(f"a JobBatch is not retried as a whole: {cure}")
    if attempts is not None and body["kind"] != "Job":
        raise invalid(("attempts",), "applies only to a Job: a run's steps get their own attempts again")
    for each in await _failed_undos_below(session.objects, body) or [body]:
        await ask(session, each, request)
    return Ref.of(body)


async def _failed_undos_below(objects: Namespace, body: Object) -> list[Object]:
    """The outermost Workflows under a Completed run in which an undo has failed."""
    if body["kind"] != "Workflow" or body.get("status", {}).get("phase") != "Completed":
        return []
    descendants, found = Descendants(objects), list[Object]()
    for below in await descendants.workflows(await descendants.jobs(body)):
        is_stuck = below.get("status", {}).get("phase") == "CompensationFailed"
        found += [below] if is_stuck else await _failed_undos_below(objects, below)
    return found


async def undo(session: Session, target: Target) -> Ref:
    body = await session.objects.find(target, kinds.WORKFLOW)
    await ask(session, body, new_request("undo"))
    return Ref.of(body)


def new_request(action: str, **fields: object) -> Object:
    return parse(Request, {"id": secrets.token_hex(8), "action": action, **fields}).dump()


def refused(body: Object, action: str, reason: str | None, message: str) -> WrongState:
    error = _ERRORS.get(reason or "", WrongState)
    return error(f"cannot {action} {body['kind']} {body['metadata']['name']}: {message}")


def _unanswered(body: Object) -> str | None:
    """The id of the request that the operator has yet to answer."""
    request = pending_in(body)
    return request.id if request else None


async def ask(session: Session, body: Object, request: Object) -> Object:
    """Make a request once the last one has been answered. Returns the object with its receipt."""
    if entry_jobs.is_entry(body):
        body = await entries.as_job(session, body, request["action"])
    objects = session.objects
    if is_journalled(uid_of(body)):
        receipt = await _put_to_member(objects, body, request)
        body = await objects.get(kinds.BY_NAME[body["kind"]], body["metadata"]["name"], uid_of(body)) or body
    else:
        body = await _put(objects, body, request)
        receipt = body["status"]["request"]
    session.waiter.observe(body)
    _require_accepted(body, request["action"], receipt)
    return body


def _require_accepted(body: Object, action: str, receipt: Object) -> None:
    if receipt.get("reason") == Refusal.GONE:
        raise Deleted(f"{body['kind']} {body['metadata']['name']} has been deleted")
    if not receipt["accepted"]:
        raise refused(body, action, receipt.get("reason"), receipt.get("message", ""))


async def _put_to_member(objects: Namespace, member: Object, request: Object) -> Object:
    """Only the operator writes the journal, so the member's run passes it on. Returns the receipt."""
    uid = uid_of(member)
    if batch := label(member, names.ROLE) == "entries" and label(member, names.BATCH):
        raise WrongState(f"{state(member)}, and only carries entries: ask this of one, or of {batch}")
    # One request may be put to several members of a run. `externalOnly` must stay the last field.
    request = {"member": uid, **request, "id": names.digest(request["id"], uid, length=16)}
    async with objects.asking.setdefault(family_of(uid), asyncio.Lock()):
        root = await _put(objects, await objects.root_of(uid, member), request)
    receipt: Object = root["status"]["request"]
    return receipt


async def _put(objects: Namespace, body: Object, request: Object) -> Object:
    """Returns the API object with its receipt."""
    ref, tried, placed = Ref.of(body), False, None
    try:
        async with asyncio.timeout(objects.patience), aclosing(objects.versions(body)) as versions:
            async for body in versions:
                if body.get("status", {}).get("request", {}).get("id") == request["id"]:
                    break
                if placed and version_of(body) > placed and _unanswered(body) != request["id"]:
                    raise Unconfirmed(ref.name, f"another request to {ref.name} replaced this one")
                if not placed and not _unanswered(body):
                    tried = True
                    with suppress(Conflict):
                        patch = _placing(body, request)
                        placed = version_of(await objects.patch(body, patch, if_unchanged=True))
    except TimeoutError:
        silence = f"the operator has not answered in {objects.patience:g}s"
        if tried:
            raise Unconfirmed(ref.name, f"{silence}: if it starts, it may still act on {ref.name}") from None
        raise WrongState(f"{ref.name} has an earlier request, and {silence}: check that it runs") from None
    return body


def _placing(body: Object, request: Object) -> Object:
    patch = placing(body, request["action"], values.dumps(request))
    return {"metadata": patch["metadata"]} if "member" in request else patch
