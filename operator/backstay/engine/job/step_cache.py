"""When a Job uses a cached output, when its own is cached, and when an undo drops that again."""

from collections.abc import Iterator
from datetime import timedelta

from backstay.api import names
from backstay.api.resources.cache import CacheEntry
from backstay.api.resources.job import JobPhase
from backstay.api.resources.status import Reason
from backstay.api.resources.workflow import WorkflowSpec
from backstay.api.stored import values
from backstay.engine.job.decision import CacheLookup, Decision
from backstay.engine.scheduling.serial_keys import hashed_key
from backstay.engine.task import inheritance, programs
from backstay.engine.task.definitions import gather

DEFAULT_MAX_AGE = timedelta(days=7)
_SHOWN = 100
# The fields that make two tasks the same program. `resources` and `pool` only say how much room it has.
_PROGRAM = sorted(
    {*inheritance.POD_SETTINGS, *inheritance.PROGRAM_FIELDS, "handler"} - {"resources", "pool"},
)


def use(decision: Decision) -> bool:
    """Complete the Job from the cache if that has its output. Raises CacheLookup."""
    task, status, facts = decision.task, decision.status, decision.facts
    if task.cache is None:
        return False
    status.cache_entry = entry_id = names.digest(*_identity(decision), length=32)
    # A program that has started may have half done its work, and must finish it.
    if status.ran:
        return False
    if entry_id not in facts.cached:
        raise CacheLookup(entry_id, secret=inheritance.store(task) == "Secret")
    if (found := facts.cached[entry_id]) is None:
        return False
    entry, output = found
    if min(entry.expires_at, entry.created_at + (task.cache.max_age or DEFAULT_MAX_AGE)) <= facts.now:
        return False
    status.cache_entry, status.started_at = None, facts.now
    status.output = decision.save_output(output, "cached", entry.value)
    decision.finish(JobPhase.COMPLETED, Reason.CACHED, f"it uses the output of the Job {entry.job}")
    return True


def new_entry(decision: Decision) -> CacheEntry | None:
    """The entry for a Job that has just ended, if its own program completed."""
    task, status, meta, now = decision.task, decision.status, decision.job.metadata, decision.facts.now
    if not (task.cache and status.cache_entry and status.phase == JobPhase.COMPLETED) or status.reason:
        return None
    program = decision.link.template or task.handler or " ".join(task.command or ()) or task.image
    return CacheEntry(
        key=hashed_key(_key(decision)) if decision.link.secret else values.clip(_key(decision), _SHOWN),
        program=values.clip(program or "", _SHOWN),
        job=meta.name,
        value=names.digest(meta.uid, status.launches),
        secret=inheritance.store(task) == "Secret",
        created_at=now,
        expires_at=now + (task.cache.max_age or DEFAULT_MAX_AGE),
    )


def _key(decision: Decision) -> str:
    assert decision.task.cache is not None
    return str(decision.data().get("cacheKey", decision.task.cache.key))


def _identity(decision: Decision) -> Iterator[object]:
    """How the output is read and stored is part of it, so that a Secret output reaches only another."""
    task = decision.task
    yield values.canonical(_key(decision))
    yield values.canonical(inheritance.fields(task, _PROGRAM))
    yield inheritance.store(task), (task.output and task.output.format) or "json", bool(decision.link.secret)
    if template := decision.link.template:
        reached = gather(WorkflowSpec(template=template), decision.facts.definitions)
        yield values.canonical([template, reached.templates, reached.workers])
    if programs.is_provided(task.app):
        yield values.canonical(decision.data()["args"].get(programs.arg_name(task.handler or "")))
