"""A Job's `deps`: waiting for them, being cancelled when one fails, and being revived when it is replayed."""

from collections.abc import Collection, Iterable

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.problems import invalid
from backstay.api.resources.job import FINAL_JOB_PHASES, JobPhase
from backstay.api.resources.status import Reason
from backstay.api.stored import entries, values
from backstay.engine.job import supervise
from backstay.engine.job.decision import Decision, Lookup
from backstay.engine.workflow import graph

_LONGEST_WALK = 1000
_FAILED = FINAL_JOB_PHASES - {JobPhase.COMPLETED}


def find(lookup: Lookup, name: str) -> Object | None:
    """The Job of that name or, if that is a duplicate, the Job that does its work."""
    seen = set()
    while name not in seen and (job := lookup(kinds.JOB, name)):
        seen.add(name)
        if not (name := job.get("status", {}).get("duplicateOf")):
            return job
    return None


def statuses(lookup: Lookup, deps: Iterable[str] | None, carried: str | None) -> dict[str, Object | None]:
    """The status of each dep, or None if it does not exist. `carried` is the Job's `depOutputsJson`."""
    outputs = values.loads(values.unpack(carried)) if carried else {}
    found: dict[str, Object | None] = {}
    for name in deps or ():
        if name in outputs:
            found[name] = {"phase": JobPhase.COMPLETED, "output": values.pack(values.dumps(outputs[name]))}
        else:
            job = find(lookup, name)
            found[name] = job.get("status", {}) if job else {} if _is_entry(lookup, name) else None
    return found


def _is_entry(lookup: Lookup, name: str) -> bool:
    """Whether a JobBatch has an entry of that name, which becomes a Job once it has ended."""
    place = entries.split_name(name)
    return place is not None and entries.is_pending(lookup(kinds.JOB_BATCH, place[0]), place[1])


def _of(decision: Decision) -> dict[str, Object | None]:
    return statuses(decision.facts.lookup, decision.task.deps, decision.task.dep_outputs_json)


def have_secret_output(decision: Decision) -> bool:
    return any(dep and values.is_secret(dep.get("output")) for dep in _of(decision).values())


def are_done(decision: Decision) -> bool:
    """The gate. If it is shut, the Job's status says why."""
    if decision.status.launches:
        return True
    deps, waiting = _of(decision), None
    for name, dep in deps.items():
        phase = dep.get("phase") if dep else None
        if dep is None and decision.wake_at(supervise.start_deadline(decision.task, decision.facts.created)):
            decision.finish(JobPhase.CANCELLED, Reason.DEP_FAILED, f"its dep {name} does not exist")
            return False
        if phase in _FAILED:
            decision.finish(JobPhase.CANCELLED, Reason.DEP_FAILED, f"its dep {name} is {phase}")
            return False
        if dep is None:
            waiting = f"its dep {name} does not exist: create it, or correct the name"
        elif phase != JobPhase.COMPLETED:
            waiting = waiting or "it waits for " + ", ".join(deps)
    if waiting:
        if decision.status.reason != Reason.WAITING_FOR_DEPS:
            _refuse_cycle(decision)
        decision.rest(JobPhase.SCHEDULED, Reason.WAITING_FOR_DEPS, waiting)
    return not waiting


def revive(decision: Decision) -> None:
    """Reopen a Job that a failed dep cancelled, if that dep was replayed and no other has failed."""
    status = decision.status
    if status.reason != Reason.DEP_FAILED or decision.task.cancel or decision.job.metadata.deletion_timestamp:
        return
    if _are_replayed(_of(decision).values()):
        # It is accepted afresh, since an equal Job may have taken its unique key in the meantime.
        status.finished_at = status.arrival = status.unique_key = status.unique_until = None
        status.replayed_at = decision.facts.now
        decision.rest(JobPhase.SCHEDULED)


def may_be_revived(lookup: Lookup, job: Object) -> bool:
    """Whether a failed dep cancelled the Job, and a cause of that is in the dead set or has been replayed."""
    causes = _causes(lookup, job)
    return any(each and each.get("phase") == JobPhase.DISCARDED for each in causes) or _are_replayed(causes)


def is_being_revived(lookup: Lookup, job: Object) -> bool:
    """Whether `revive` is about to reopen the Job, perhaps after the Jobs between it and a replayed dep."""
    return _are_replayed(_causes(lookup, job))


def _causes(lookup: Lookup, job: Object) -> list[Object | None]:
    """The statuses of the deps that led to its DepFailed, through any that are DepFailed themselves."""
    causes: list[Object | None] = []
    unvisited, seen = [job] if _awaits_replay(job) else [], set[str]()
    while unvisited and len(seen) < _LONGEST_WALK:
        spec = unvisited.pop()["spec"]
        unseen = sorted(set(spec.get("deps") or ()) - seen)
        seen.update(unseen)
        for name, status in statuses(lookup, unseen, spec.get("depOutputsJson")).items():
            if status and "reason" in status and (dep := find(lookup, name)) and _awaits_replay(dep):
                unvisited.append(dep)
            else:
                causes.append(status)
    # A chain too long to follow counts as having a dead Job at its head.
    return [*causes, {"phase": JobPhase.DISCARDED}] if unvisited else causes


def _awaits_replay(job: Object) -> bool:
    stopped = job["spec"].get("cancel") or "deletionTimestamp" in job["metadata"]
    return job.get("status", {}).get("reason") == Reason.DEP_FAILED and not stopped


def _are_replayed(deps: Collection[Object | None]) -> bool:
    hopeful = all(dep is not None and dep.get("phase") not in _FAILED for dep in deps)
    return hopeful and any(dep and "replayedAt" in dep for dep in deps)


def _refuse_cycle(decision: Decision) -> None:
    own = decision.job.metadata.name
    came_from, unvisited = {own: own}, [own]
    while unvisited and len(came_from) < _LONGEST_WALK:
        name = unvisited.pop()
        job = decision.facts.lookup(kinds.JOB, name) or {}
        for dep in job.get("spec", {}).get("deps") or ():
            if dep == own:
                path = [name]
                while path[-1] != own:
                    path.append(came_from[path[-1]])
                loop = graph.describe([*reversed(path), own])
                raise invalid(("spec", "deps"), f"these Jobs wait for each other: {loop}")
            if dep not in came_from:
                came_from[dep] = name
                unvisited.append(dep)
