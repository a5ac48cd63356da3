"""Choosing objects by label, phase and queue."""

from collections.abc import Collection, Mapping, Sequence
from typing import get_args

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.problems import invalid, suggest
from backstay.api.resources.job import JobPhase
from backstay.api.resources.link import Role
from backstay.api.resources.workflow import WorkflowPhase
from backstay.api.stored.fields import FINAL_PHASES, label, version_of
from backstay.client.namespace import Namespace, kind_named
from backstay.client.read import entry_jobs
from backstay.client.read.queue_use import QueueUse
from backstay.client.read.rows import Row, ScheduleRow
from backstay.concurrency import gather

_PHASES = {phase.lower(): str(phase) for phase in (*JobPhase, *WorkflowPhase)}
_PARTS = [role for role in get_args(Role) if role != "detached"]
_STANDS_ALONE = f"{names.ROLE} notin ({','.join(_PARTS)})"


def selector(labels: str | Mapping[str, str], *, steps: bool) -> str:
    if not isinstance(labels, str):
        for key, value in labels.items():
            if {*f"{key}{value}"} & {*",=!() "}:
                raise invalid(("labels",), f"{key!r}: {value!r} is not a label: give a selector as a string")
        labels = ",".join(f"{key}={value}" for key, value in labels.items())
    return ",".join(filter(None, (labels, "" if steps else _STANDS_ALONE)))


async def rows(
    objects: Namespace,
    kind: str | None,
    labels: str | Mapping[str, str],
    phase: str | Collection[str],
    queue: str | None,
    steps: bool,
    batches: bool,
    all_namespaces: bool,
) -> list[Row]:
    phases = phases_named(phase)
    namespace, chosen = None if all_namespaces else objects.namespace, selector(labels, steps=steps)
    among = (kind_named(kind),) if kind else kinds.RUNS
    listings = await gather(objects.store.list(each, namespace, chosen) for each in among)
    found = [body for listing in listings for body in listing.objects]
    if kinds.JOB in among and (stored := await entry_jobs.batches(objects, namespace, chosen)):
        found += stored if batches else await _entries(objects, namespace, stored, found)
    if steps:
        found += await objects.members.list(
            among, namespace, chosen, at_rest=not phases or bool(phases & FINAL_PHASES)
        )
    if phases:
        found = [body for body in found if body.get("status", {}).get("phase", "Pending") in phases]
    if queue:
        use = await QueueUse.read(objects, workflows=kinds.WORKFLOW in among, all_namespaces=all_namespaces)
        found = [body for body in found if use.uses(body, queue)]
    listed = [Row.of(body) for body in sorted(found, key=age)]
    await _mark_held_subflows(objects, namespace, listed)
    return listed


async def _entries(
    objects: Namespace, namespace: str | None, batches: list[Object], jobs: list[Object]
) -> list[Object]:
    carriers: Sequence[Object] = ()
    if any("carriers" in batch.get("status", ()) for batch in batches):
        real = await objects.store.list(kinds.JOB, namespace, entry_jobs.CARRIERS)
        carriers = [*real.objects, *await entry_jobs.journalled_carriers(objects, batches)]
    real_jobs = (job for job in jobs if job["kind"] == kinds.JOB.name)
    return await entry_jobs.listed(objects, batches, real_jobs, carriers)


async def _mark_held_subflows(objects: Namespace, namespace: str | None, listed: list[Row]) -> None:
    """A run's own status says only that it waits for its sub-flow."""
    callers = {(row.namespace, row.name): row for row in listed if row.phase == "Running"}
    if not callers:
        return
    for body in (await objects.store.list(kinds.WORKFLOW, namespace, f"{names.ROLE}=subflow")).objects:
        held = Row.of(body)
        if held.phase == "Held" and (row := callers.get((held.namespace, held.workflow or ""))):
            row.held_subflow, row.reason = held.name, held.reason
            row.message = f"the sub-flow of {label(body, names.STEP)} is Held: {held.message}"


async def schedules(objects: Namespace) -> list[ScheduleRow]:
    bodies = await objects.list(kinds.SCHEDULE)
    listings = await gather(objects.list(kind, names.SCHEDULE) for kind in kinds.RUNS if bodies)
    runs = {run["metadata"]["name"]: run for listing in listings for run in listing}
    last_runs = (runs.get(body.get("status", {}).get("lastRun")) for body in bodies)
    return [
        ScheduleRow.of(body, Row.of(run) if run else None)
        for body, run in zip(bodies, last_runs, strict=True)
    ]


def age(body: Object) -> tuple[str, int]:
    """Oldest first. A creation time has only whole seconds."""
    meta = body["metadata"]
    return meta["creationTimestamp"], body.get("status", {}).get("arrival") or version_of(body)


def phases_named(phase: str | Collection[str]) -> set[str]:
    return {_phase(each) for each in ([phase] if isinstance(phase, str) else phase)}


def _phase(name: str) -> str:
    if (phase := _PHASES.get(name.lower())) is None:
        hint = suggest(name, _PHASES.values()) or f": use one of {', '.join(_PHASES.values())}"
        raise invalid(("phase",), f"{name!r} is not a phase{hint}")
    return phase
