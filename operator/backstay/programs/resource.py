"""The `resource` program: applies, reads, patches or deletes a Kubernetes object, and waits for it."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from backstay.api import expressions, names
from backstay.api.base import Object
from backstay.kube.apiserver import credentials
from backstay.kube.apiserver.http import Server, reach
from backstay.ports import NotFound, Refused, StoreError, Unavailable
from backstay.programs import changes, schemas
from backstay.programs.outcomes import FailedLate, OutcomeUnknown
from backstay.programs.target import NoSuchObject, Target, Writes, locate
from backstay_worker import Discard, Job, Retry, handler

_LONGEST_PAUSE = 5.0


@handler
async def resource(job: Job) -> Object:
    """A failure before any write was taken leaves nothing to undo, and its outcome says so."""
    writes = Writes()
    if _is_undo_by_deletion(job) and names.CONTEXT_VARIABLE not in os.environ:
        return {"deleted": False}  # With no cluster the step was a stub, and created nothing.
    try:
        async with reach(partial(credentials.load, _context())) as server:
            return await _perform(job, server, writes)
    except Exception as error:
        invalid = isinstance(error, Refused) and error.cause == "Invalid"
        message = f"the API server refuses it: {error}" if invalid else str(error)
        if invalid or isinstance(error, Discard):
            raise (FailedLate if writes.count else Discard)(message) from None
        raise (OutcomeUnknown if writes.count else Retry)(message) from error


def _is_undo_by_deletion(job: Job) -> bool:
    return not job.args["$resource"].keys() & {"manifest", "target"}


def _context() -> str | None:
    """A local run must never reach for whichever cluster kubectl happens to use."""
    if (context := os.environ.get(names.CONTEXT_VARIABLE)) is None:
        cure = f"name a kubeconfig context in the variable {names.CONTEXT_VARIABLE}, or stub the step"
        raise Discard(f"a resource step needs a cluster: {cure}")
    return context or None


async def _perform(job: Job, server: Server, writes: Writes) -> Object:
    request = job.args["$resource"]
    if _is_undo_by_deletion(job):
        return {"deleted": await _undo(job, server, writes)}
    target = await _locate(server, request, job.namespace, job.key, writes)
    if request.get("delete"):
        found = await target.read()
        bodies = [] if found is None else [found] if target.name else found["items"]
        return {"deleted": await _delete(target, bodies)}
    if conditions := {field: request[field] for field in ("waitFor", "failWhen") if field in request}:
        await schemas.check(target, conditions)
    body: Object | None
    validation = "Ignore" if request.get("ignoreUnknownFields") else "Strict"
    if request.get("manifest"):
        body = await changes.apply(target, request["manifest"], job.key, _owner(job, target), validation)
    elif "patch" in request:
        if not isinstance(request["patch"], dict | list):
            raise Discard("resource.patch: it must give a mapping, or a list of JSON patch operations")
        body = await changes.patch(target, request["patch"], job.key, validation)
    else:
        body = await target.read()
    if conditions:
        body = await _wait(job, target, body, conditions)
    if body is None:
        raise NotFound(f"{target} does not exist: to wait for it, set waitFor")
    return target.output(body)


async def _locate(server: Server, request: Object, namespace: str, key: str, writes: Writes) -> Target:
    if "target" in request:
        return await locate(server, {"namespace": namespace, **request["target"]}, "target", writes)
    manifest = request["manifest"]
    metadata = manifest["metadata"] if isinstance(manifest.get("metadata"), dict) else {}
    prefix = metadata.get("generateName")
    named = {
        "apiVersion": manifest.get("apiVersion"),
        "kind": manifest.get("kind"),
        "namespace": metadata.get("namespace") or namespace,
        # Derived from the key, so that a second attempt finds what the first one created.
        "name": metadata.get("name") or (prefix and f"{prefix}"[:53] + names.digest(key)),
    }
    return await locate(server, named, "manifest", writes)


def _owner(job: Job, target: Target) -> Object | None:
    """Kubernetes deletes an object at once if it cannot find the owner, as it could not a local run."""
    if not job.args["$resource"].get("deleteWithRun"):
        return None
    if target.namespace != job.namespace:
        raise Discard(f"resource.deleteWithRun: {target} is not in the run's namespace: delete it in finally")
    return None if _context() else dict(job.args["$owner"])


async def _wait(job: Job, target: Target, body: Object | None, conditions: dict[str, str]) -> Object:
    wait_for, pauses = conditions["waitFor"], _pauses()
    while body is None or not _holds(conditions, "waitFor", body):
        if body and _holds(conditions, "failWhen", body):
            raise Discard(f"{target} has failed: {conditions['failWhen']}")
        lack = expressions.absence(wait_for, body) if body else f"{target} does not exist"
        job.progress(0, message=f"waiting for {wait_for}" + (f": {lack}" if lack else ""))
        await asyncio.sleep(next(pauses))
        with suppress(Unavailable):
            if (newest := await target.read()) is None and body:
                raise StoreError(f"{target} was deleted while the step waited for it")
            body = newest
    return body


def _holds(conditions: dict[str, str], field: str, body: Object) -> bool:
    try:
        return field in conditions and expressions.holds(conditions[field], body)
    except expressions.ExpressionError as error:
        raise Discard(f"resource.{field}: {error}") from None


async def _undo(job: Job, server: Server, writes: Writes) -> bool:
    assert job.forward
    try:
        target = await _locate(server, job.forward.args["$resource"], job.namespace, job.forward.key, writes)
    except NoSuchObject:  # With a manifest that names nothing, the step created nothing.
        return False
    body = await target.read()
    return await _delete(target, [body] if body and changes.created_by(body) == job.forward.key else [])


async def _delete(target: Target, bodies: list[Object]) -> bool:
    """Returns once they are gone: whether there were any."""
    for body in bodies:
        await changes.delete(target, body)
    for body in bodies:
        uid, pauses = body["metadata"]["uid"], _pauses()
        while (now := await target.item(body).read()) and now["metadata"]["uid"] == uid:
            await asyncio.sleep(next(pauses))
    return bool(bodies)


def _pauses() -> Iterator[float]:
    pause = 0.1
    while True:
        yield pause
        pause = min(pause * 1.5, _LONGEST_PAUSE)
