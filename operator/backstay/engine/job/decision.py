"""What one pass over a Job has to go on, and what it decides."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from backstay.api import limits, names
from backstay.api.base import Object, Owner
from backstay.api.kinds import Kind
from backstay.api.resources.cache import CacheEntry
from backstay.api.resources.job import Job, JobPhase, JobSpec, JobStatus
from backstay.api.resources.link import Link
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.engine.actions import Action, BeginChain, Directive, Save
from backstay.engine.process import Process
from backstay.engine.scheduling.serial_keys import SerialKeys
from backstay.engine.scheduling.slots import Admission, PodProblem
from backstay.engine.scheduling.unique_keys import UniqueKeys
from backstay.engine.task import inheritance
from backstay.engine.task.definitions import Definitions
from backstay.engine.workflow.plan_cache import PlanCache
from backstay_worker import codec, wire

Lookup = Callable[[Kind, str], Object | None]
"""Finds another object in the Job's namespace."""

_STANDALONE = Link(role="detached")


class ValueNeeded(Exception):
    """The pass needs this stored value: read it into `Facts.values` and decide again."""

    def __init__(self, stored: str) -> None:
        self.stored = stored


class CacheLookup(Exception):
    """The pass needs this entry of the step cache: read it into `Facts.cached` and decide again."""

    def __init__(self, entry_id: str, *, secret: bool) -> None:
        self.entry_id, self.secret = entry_id, secret


@dataclass(slots=True)
class Facts:
    now: datetime
    admission: Admission
    serial_keys: SerialKeys
    unique_keys: UniqueKeys
    lookup: Lookup
    definitions: Definitions
    """For a step, what its run started with."""
    plans: PlanCache
    arrival: int
    created: datetime
    """The latest that the Job can have been created, since the API rounds that time down to a second."""
    directive: Directive = Directive.GO
    images: bool = False
    grace: timedelta = timedelta()
    """How long a missing Worker is given to appear."""
    process: Process | None = None
    ended_at: datetime | None = None
    """When the process was first seen to have ended."""
    unlaunched: bool = False
    """The executing attempt's pod is known not to have been created."""
    refusal: PodProblem | None = None
    """Why that pod could not be created."""
    in_doubt_until: datetime | None = None
    """Until then, a request to create it that got no answer may still be carried out."""
    known_since: datetime | None = None
    """When this operator first saw the executing attempt. Before that, it may have had no gateway."""
    taken_at: datetime | None = None
    """When this operator first knew that a runner had the attempt."""
    bucket_folder: str | None = None
    """Where its run's large outputs go in the object store. None if the installation has none."""
    inline_limit: int = 0
    """The most characters of an output that its status may hold. Only a journalled Job's holds any."""
    may_chain: bool = False
    """The journal is on or the Job is a link, and the runner of the attempt that ended can run entries."""
    moves_artifacts: bool = False
    """The executing attempt's pod has called about its artifacts."""
    bucket_wait: str | None = None
    """Why that pod waits for the object store."""
    report: wire.Result | None = None
    interim: wire.Result | None = None
    """The results so far of an automatic batch that has met a slow item."""
    progress: wire.Progress | None = None
    """The latest that the executing attempt has reported to this operator."""
    log: str = ""
    fault: tuple[Reason, str] | None = None
    """Something that the last decision needed can never be read or stored."""
    early_answer: str | None = None
    """The text of a request to complete or fail its step that came before the Job existed."""
    cached: dict[str, tuple[CacheEntry, str] | None] = field(default_factory=dict)
    """The entries of the step cache that have been looked up, each with its output."""
    values: dict[str, str] = field(default_factory=dict)

    def read(self, stored: str | None) -> str:
        if stored is None or not values.is_reference(stored):
            return values.unpack(stored or "null")
        if stored not in self.values:
            raise ValueNeeded(stored)
        return self.values[stored]


@dataclass(slots=True)
class Decision:
    """Do `before`, store `status`, and only then act on `order`."""

    job: Job
    facts: Facts
    task: JobSpec
    """The spec, with its worker's defaults once they are known."""
    status: JobStatus
    before: list[Action | BeginChain] = field(default_factory=list)
    order: Literal["Launch", "Collect", "Stop"] | None = None
    """What to do about the executing attempt. A handler needs no order: its runner polls for it."""
    to_cache: CacheEntry | None = None
    """An entry to add for its output, after `before` and ahead of `status`."""
    to_uncache: str | None = None
    """The id of an entry to drop, likewise."""
    obsolete: str | None = None
    """A stored value to delete once `status`, which no longer names it, is stored."""
    wake: datetime | None = None
    pool: str | None = None
    """The pool that it waits for."""
    only_waits: bool = False
    """Once `status` is stored, there is nothing to decide until `wake`, or until a fact changes."""

    @property
    def link(self) -> Link:
        return self.task.link or _STANDALONE

    @property
    def directive(self) -> Directive:
        cancelled = self.task.cancel or self.job.metadata.deletion_timestamp
        return Directive.STOP if cancelled else self.facts.directive

    @property
    def hides_errors(self) -> bool:
        return hides_errors(self.task)

    @property
    def output_owner(self) -> Owner:
        return self.link.output_owner or self.job.as_owner()

    def rest(self, phase: JobPhase, reason: str | None = None, message: str | None = None) -> None:
        self.status.phase, self.status.reason, self.status.message = phase, reason, message

    def finish(self, phase: JobPhase, reason: str | None = None, message: str | None = None) -> None:
        self.rest(phase, reason, message)
        self.status.finished_at = self.facts.now
        self.status.awaiting = self.status.holds_key = self.status.due_at = None

    def cancel(self, detail: str = "") -> None:
        self.finish(JobPhase.CANCELLED, Reason.CANCELLED, f"it was cancelled{detail}")

    def await_group(self) -> None:
        self.rest(
            JobPhase.AWAITING, Reason.AWAITING_CHILDREN, f"it waits for the Workflow {self.status.group}"
        )

    def wake_at(self, when: datetime) -> bool:
        """Whether that time has come. If it has not, there will be another pass when it does."""
        if when <= self.facts.now:
            return True
        self.wake = min(when, self.wake or when)
        return False

    def data(self) -> Object:
        """What the Job starts from: `args`, and where they apply `forward`, `rescueArgs` and `batch`."""
        if self.link.data:
            return dict(values.loads(self.facts.read(self.link.data)))
        return {"args": inheritance.literal_args(self.task)}

    def save(self, what: str, text: str, *identity: object, secret: bool) -> str:
        meta = self.job.metadata
        reference = values.reference(
            names.derive(f"{meta.name[:40]}-{what}", meta.uid, what, *identity), secret=secret
        )
        self.before.append(Save(reference, text, self.output_owner))
        return reference

    def save_output(self, text: str | None, *identity: object) -> str | None:
        store = inheritance.store(self.task)
        if text is None or text == "null" or store == "None":
            return None
        if store == "ConfigMap" and len(text) <= self.facts.inline_limit:
            return values.pack(text)
        if self.facts.bucket_folder and store == "ConfigMap" and codec.size(text) > limits.VALUE:
            name = names.derive(self.job.metadata.name, self.job.metadata.uid, *identity)
            reference = str(values.ValueRef(values.Scheme.OBJECT, f"{self.facts.bucket_folder}/{name}"))
            self.before.append(Save(reference, text, self.output_owner))
            return reference
        return self.save("output", text, *identity, secret=store == "Secret")


def hides_errors(task: JobSpec) -> bool:
    """Whether the task can see a value that is stored as a Secret, so that its errors stay out of status."""
    return bool(task.link and task.link.secret) or inheritance.store(task) == "Secret"


def output_limit(task: JobSpec, *, has_bucket: bool) -> int:
    """A secret never goes to the object store, and an item's output is kept in a page."""
    is_item = task.link is not None and task.link.batch is not None
    fits_bucket = has_bucket and inheritance.store(task) == "ConfigMap" and not is_item
    return limits.STORED_OUTPUT if fits_bucket else limits.VALUE


def attempt_id(uid: str, launch: int) -> str:
    return f"{uid}/{launch}"


def key_of(job: Job) -> str:
    """The Job's idempotency key. A reminder has a new one each time."""
    key = (job.spec.link and job.spec.link.key) or job.metadata.uid
    return f"{key}-{job.status.repeats}" if job.status and job.status.repeats else key
