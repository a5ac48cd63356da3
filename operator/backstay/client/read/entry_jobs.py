"""Shows the entries of a JobBatch as Jobs, so that whatever reads a Job can read an entry.

Such a body exists only in the client. Its `ENTRY_OF` holds the batch's identity and the entry's position.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.resources.status import Reason, WaitsOn, waits_on
from backstay.api.stored import entries, values
from backstay.api.stored.entries import EntryLedger, Part, State
from backstay.api.stored.fields import args_of, is_final, uid_of
from backstay.api.stored.ledger import Handover
from backstay.client.errors import Deleted
from backstay.client.read import entry_results
from backstay.client.read.report import Item
from backstay.concurrency import gather_some
from backstay.outputs import entry_args
from backstay.outputs.value_store import ValueLost
from backstay.ports import Refused

if TYPE_CHECKING:
    from backstay.client.namespace import Namespace

ENTRY_OF = "entryOf"
IS_LINK = "isLink"
CARRIERS = f"{names.ROLE}=entries"
_SHOWN = entries.UNFINISHED_IN_BATCH + State.COMPLETED + State.DISCARDED + State.CANCELLED
_OF_CARRIER = ("phase", "reason", "message", "attempts", "attempt", "pod", "startedAt")


def is_entry(body: Object) -> bool:
    return ENTRY_OF in body


async def batch_named(objects: Namespace, name: str) -> Object | None:
    """None also for a user who may not read JobBatches, such as an answerer."""
    try:
        return await objects.get(kinds.JOB_BATCH, name)
    except Refused:
        return None


async def batches(objects: Namespace, namespace: str | None, selector: str = "") -> list[Object]:
    """None for a user who may not read JobBatches."""
    try:
        return [*(await objects.store.list(kinds.JOB_BATCH, namespace, selector)).objects]
    except Refused:
        return []


async def find(objects: Namespace, name: str) -> Object | None:
    """The entry of that name with its args and output, or the Job that it has just become."""
    if (place := entries.split_name(name)) is None or (batch := await batch_named(objects, place[0])) is None:
        return None
    ledger, position = entries.ledger_of(batch), place[1]
    if not _is_shown(batch, ledger, position):
        return await objects.get(kinds.JOB, name)
    output, carrier, last = None, None, None
    if ledger.states[position] == State.COMPLETED:
        for part in ledger.parts_of(position):
            if position in (found := (await entry_results.read(objects, part)).outputs):
                output = found[position]
                break
    elif ledger.states[position] == State.DISCARDED:
        last = (await entry_results.last_attempts(objects, batch, position)).get(position)
    elif (number := _carrier_numbers(batch).get(position)) is not None:
        wanted = entries.carrier_name(batch, number)
        in_journal = (
            job for job in await journalled_carriers(objects, [batch]) if _identity(job)[1] == wanted
        )
        carrier = next(in_journal, None) or await objects.get(kinds.JOB, wanted)
    body = as_job(batch, position, output, carrier, last)
    args = {**args_of(body["spec"]), **(await _args(objects, batch))[position]}
    body["spec"] = {**body["spec"], "args": args}
    return body


async def journalled_carriers(objects: Namespace, found: Iterable[Object]) -> list[Object]:
    """Those that these batches have in the journal, among others."""
    namespaces = {batch["metadata"]["namespace"] for batch in found if has_journalled_carrier(batch)}
    listings = [
        await objects.members.list([kinds.JOB], namespace, CARRIERS, at_rest=False)
        for namespace in namespaces
    ]
    return [job for listing in listings for job in listing]


def has_journalled_carrier(batch: Object) -> bool:
    return {"journalled", "carriers"}.issubset(batch.get("status", ()))


async def of_batch(objects: Namespace, batch: Object) -> list[Object]:
    """All its entries, those that have become Jobs included."""
    jobs = await objects.list(kinds.JOB, f"{names.BATCH}={batch['metadata']['name']}")
    carriers = [*jobs, *await journalled_carriers(objects, [batch])]
    return [
        *await listed(objects, [batch], jobs, carriers),
        *(job for job in jobs if not entries.is_carrier(job)),
    ]


async def items(objects: Namespace, batch: Object, *, failed: bool = False) -> AsyncGenerator[Item, None]:
    """The entries that have completed or been discarded, or only the latter. A pruned Job is left out."""
    ledger, name = entries.ledger_of(batch), batch["metadata"]["name"]
    done: dict[int, Any] = {}
    for found in await gather_some(partial(entry_results.read, objects), () if failed else ledger.parts):
        done |= found.outputs
    jobs = {job["metadata"]["name"]: job for job in await objects.list(kinds.JOB, f"{names.BATCH}={name}")}
    dead_here = {entry[ENTRY_OF]["position"]: entry["status"] for entry in await dead(objects, [batch])}
    args = await _args(objects, batch)
    for position in range(len(ledger.states)):
        job = jobs.get(entries.name_of(name, position))
        status = job.get("status", {}) if job and entries.was_entry(job, batch, position) else {}
        status = status or dead_here.get(position, {})
        if position in done:
            yield Item(position, done[position])
        elif status.get("phase") == "Completed" and not failed:
            text = await objects.value_store.read(objects.namespace, status.get("output"))
            yield Item(position, values.loads(text))
        elif status.get("phase") == "Discarded":
            error = status["attempts"], status.get("reason"), status.get("message")
            yield Item(
                position, None, True, args[position], *error, status.get("errors", [{}])[-1].get("detail")
            )


async def dead(objects: Namespace, found: Iterable[Object], jobs: Iterable[Object] = ()) -> list[Object]:
    """As `listed`, for the entries that are in the dead set."""
    recorded = (job for job in jobs if "status" in job)
    return await listed(objects, filter(entries.dead_count, found), recorded, (), State.DISCARDED)


async def listed(
    objects: Namespace,
    found: Iterable[Object],
    jobs: Iterable[Object],
    carriers: Iterable[Object],
    states: str = _SHOWN,
) -> list[Object]:
    """The entries of these batches that are not among `jobs`, without args or outputs."""
    keys = {job["spec"].get("link", {}).get("key") for job in jobs}
    by_name = {_identity(job): job for job in carriers}
    bodies = []
    for batch in found:
        ledger, namespace = entries.ledger_of(batch), batch["metadata"]["namespace"]
        parts = {at: part for part in ledger.parts for at in range(part.first, part.last + 1)}
        named = {
            number: by_name.get((namespace, entries.carrier_name(batch, number)))
            for number in batch.get("status", {}).get("carriers", ())
        }
        numbers, labels = _carrier_numbers(batch), entries.labels_of(batch)
        last = await entry_results.last_attempts(objects, batch)
        for at in ledger.positions(states):
            if _is_shown(batch, ledger, at) and entries.key_of(batch, at) not in keys:
                carrier = named.get(numbers.get(at))
                status = _status(batch, ledger.states[at], parts.get(at), carrier, last.get(at))
                bodies.append(_body(batch, at, labels, status))
    return bodies


def as_job(
    batch: Object, at: int, output: Any = None, carrier: Object | None = None, last: Handover | None = None
) -> Object:
    ledger = entries.ledger_of(batch)
    status = _status(batch, ledger.states[at], next(iter(ledger.parts_of(at)), None), carrier, last)
    if output is not None:
        status["output"] = values.pack(values.dumps(output))
    return _body(batch, at, entries.labels_of(batch), status)


async def _args(objects: Namespace, batch: Object) -> list[Object]:
    try:
        return await entry_args.read(objects.value_store, batch)
    except ValueLost as error:
        raise Deleted(f"the args of JobBatch {batch['metadata']['name']} are gone: {error}") from None


def _identity(body: Object) -> tuple[str, str]:
    return body["metadata"]["namespace"], body["metadata"]["name"]


def _is_shown(batch: Object, ledger: EntryLedger, position: int) -> bool:
    is_there = position < len(ledger.states) and ledger.states[position] in _SHOWN
    return is_there and entries.stop_asked(batch, position) != "Delete"


def _carrier_numbers(batch: Object) -> dict[int, str]:
    spans = batch.get("status", {}).get("carriers", {}).items()
    return {position: number for number, (first, last) in spans for position in range(first, last + 1)}


def _body(batch: Object, position: int, labels: Mapping[str, str], status: Object) -> Object:
    meta, spec = batch["metadata"], batch["spec"]["task"]
    return {
        "apiVersion": names.API_VERSION,
        "kind": kinds.JOB.name,
        "metadata": {
            "name": entries.name_of(meta["name"], position),
            "namespace": meta["namespace"],
            "uid": entries.key_of(batch, position),
            "resourceVersion": meta["resourceVersion"],
            "creationTimestamp": meta["creationTimestamp"],
            "labels": labels,
        },
        "spec": {**spec, "cancel": True} if entries.stop_asked(batch, position) == "Cancel" else spec,
        "status": status,
        ENTRY_OF: {"name": meta["name"], "uid": uid_of(batch), "position": position},
        IS_LINK: names.CHAIN in meta.get("annotations", ()),
    }


def _status(
    batch: Object, state: str, part: Part | None, carrier: Object | None, last: Handover | None
) -> Object:
    own = batch.get("status", {})
    status = {"arrival": own.get("arrival"), "queue": own.get("queue"), "phase": entries.waiting_phase(batch)}
    if state == State.COMPLETED and part:
        times = {"startedAt": part.started_at, "finishedAt": part.finished_at}
        return status | {"phase": "Completed", "attempts": 1, "pod": part.pod, **times}
    if state in entries.FAILED and part:
        return status | entry_results.dead_status(part, last)
    if state == State.CANCELLED:
        ending = {"reason": Reason.CANCELLED.value, "message": "it was cancelled"}
        return status | {"phase": "Cancelled", "finishedAt": own.get("finishedAt"), **ending}
    if state == State.LEAVING:
        return status | {"phase": "Scheduled", "message": "it is becoming a Job of its own"}
    if carrier and "phase" in carrier.get("status", {}) and not is_final(carrier):
        return status | {key: carrier["status"][key] for key in _OF_CARRIER if key in carrier["status"]}
    if waits_on(own.get("reason")) == WaitsOn.TIME:
        status["dueAt"] = own.get("dueAt")
    return status | {key: own[key] for key in ("reason", "message") if key in own}
