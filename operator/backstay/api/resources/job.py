"""The Job: one unit of work and its attempts."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from backstay.api import limits
from backstay.api.base import Duration, Key, Model, ObjectName, Resource, Stored, Time
from backstay.api.resources.cache import Cache
from backstay.api.resources.link import Link
from backstay.api.resources.parameter import Parameter
from backstay.api.resources.scope import Scope
from backstay.api.resources.status import Progress
from backstay.api.resources.task import ArgsJson, Task, Unique


class JobPhase(StrEnum):
    SCHEDULED = "Scheduled"
    AVAILABLE = "Available"
    EXECUTING = "Executing"
    RETRYABLE = "Retryable"
    AWAITING = "Awaiting"
    COMPLETED = "Completed"
    DISCARDED = "Discarded"
    CANCELLED = "Cancelled"


FINAL_JOB_PHASES = frozenset({JobPhase.COMPLETED, JobPhase.DISCARDED, JobPhase.CANCELLED})


class JobSpec(Task):
    """A task, and when it may run."""

    deps: Annotated[list[ObjectName] | None, Scope.OWN] = Field(None, max_length=limits.JOB_DEPS)
    """Jobs in this namespace to wait for. If one fails, this Job is Cancelled until that is replayed."""
    dep_outputs_json: Annotated[ArgsJson | None, Scope.OWN] = None
    """The outputs of deps that have completed, by name, as JSON text. Those Jobs need no longer exist."""
    rescue: Annotated[Task | None, Scope.OWN] = None
    """Runs when the attempts are spent. If it completes, its output stands for this Job's."""
    unique: Annotated[Unique | None, Scope.OWN] = None
    """Drop this Job if an equal one came first."""
    serial_key: Annotated[Key | None, Scope.OWN] = None
    """Jobs and Workflows with the same key run one at a time, in order of arrival."""
    cache: Annotated[Cache | None, Scope.SHARED] = None
    """Use the output of the same program, if that has completed under this key."""
    answer: Annotated[dict[str, Parameter] | None, Scope.OWN] = Field(
        None, min_length=1, max_length=limits.PARAMETERS
    )
    """For an external task: the keys that its answer may have, each declared like a parameter."""
    cancel: Annotated[bool | None, Scope.OWN] = None
    """Set to true to stop the Job."""
    ttl: Annotated[Duration | None, Scope.OWN] = None
    """Delete the Job this long after it finishes, unless it is Discarded."""
    failed_ttl: Annotated[Duration | None, Scope.OWN] = None
    """Delete the Job this long after it is Discarded. By default it stays in the dead set."""
    link: Annotated[Link | None, Scope.OPERATOR] = None
    """Set by the operator on the Jobs that it makes. Do not write it."""

    @model_validator(mode="after")
    def _replaces_without_deps(self) -> Self:
        # It could replace the very Job that it waits for.
        if self.deps and self.unique and self.unique.replace:
            raise ValueError("deps and unique.replace are both set: have the dep enqueue this Job instead")
        return self


class AttemptProgress(Model):
    """How far an attempt says that it is."""

    done: float
    """How much is done."""
    total: float | None = None
    """Of how much."""
    message: str | None = None
    """What it is doing."""
    at: Time
    """When this was recorded."""


class Attempt(Model):
    """The attempt that is executing."""

    pod: str
    """The pod that it runs in."""
    pool: str | None = None
    """The pool that the pod belongs to."""
    queue: str
    """The queue whose slot it holds."""
    handler: str | None = None
    """The handler that it runs, if it is not a command."""
    stop: str | None = None
    """Why it is being stopped."""
    stop_message: str | None = None
    """That reason in words."""
    progress: AttemptProgress | None = None
    """How far it says that it is."""
    settled: int | None = None
    """For an automatic batch with a slow item: how many items before that one have their results stored."""


class Timing(Model):
    """What the items of an attempt took."""

    items: int
    """How many ended."""
    seconds: float
    """Their time in all."""
    bytes: int
    """The size of their outputs."""


class Isolation(Model):
    """How a Job runs after an out-of-memory kill, or its server's crash, that other work may have caused."""

    items: int
    """The most items of its batch that the next attempt carries."""
    suspects: int
    """How many of its next items include one that may have caused the kill."""


class Failure(Model):
    """How one attempt failed."""

    attempt: int
    """The attempt's number."""
    at: Time
    """When it ended."""
    reason: str
    """The kind of failure."""
    message: str
    """The exception, or the exit code."""
    detail: str | None = None
    """The traceback, or the end of the log."""
    exit_code: int | None = None
    """The command's exit code."""
    pod: str | None = None
    """The pod that it ran in."""


class Verdict(Model):
    """A completion from outside that came before the Job was Awaiting."""

    output: Stored | None = None
    """Where its output is."""


class Wait(Model):
    """What an Awaiting Job waits for."""

    on: Literal["Undo", "Children", "External", "Rescue"]
    """The undo of its step's children, its own children, an answer from outside, or its rescue."""
    since: Time
    """When the wait began."""
    name: str | None = None
    """The Workflow or Job, once it has been created."""
    request: str | None = None
    """The id of the request that the Workflow must answer first."""
    stop: str | None = None
    """Why the awaited Workflow or Job is being stopped."""
    ending: bool | None = None
    """Whether the wait for an answer is over, and only its reminder has yet to stop."""


class JobStatus(Progress):
    """Where the Job is, and why."""

    phase: Annotated[JobPhase, BeforeValidator(lambda name: JobPhase(name))] | None = None
    """Scheduled, Available, Executing, Retryable, Awaiting, Completed, Discarded or Cancelled."""
    queue: str | None = None
    """Its queue, once its worker's defaults are applied."""
    priority: int | None = None
    """Its priority, likewise."""
    tenant: str | None = None
    """The value of its queue's partition label when it last asked for a slot. Empty if it has none."""
    attempts: int = 0
    """Attempts spent, with the one that is executing. Snoozes and interruptions spend none."""
    max_attempts: int | None = None
    """The limit on attempts, once a replay has changed it."""
    attempts_before: int | None = None
    """The attempts spent before the last replay. They do not lengthen the backoff."""
    launches: int = 0
    """Attempts ever started. No number is used twice."""
    interruptions: int | None = None
    """Attempts lost to eviction, preemption or a lost pod."""
    replays: int | None = None
    """How often it has been replayed."""
    replayed_at: Time | None = None
    """When it was last replayed, or revived by the replay of a dep."""
    round: int | None = None
    """The number of the last retry of its run that it has carried out."""
    due_at: Time | None = None
    """The earliest start of the next attempt."""
    attempted_at: Time | None = None
    """When the last attempt was admitted."""
    attempt: Attempt | None = None
    """The attempt that is executing."""
    attempt_items: int | None = None
    """How many items of its batch the last attempt was given."""
    last_item_given: int | None = None
    """The highest index of an item that any attempt was given. Later items have not started."""
    last_item: int | None = None
    """The index of the last item that an automatic batch keeps. It has given the rest back to its fan-out."""
    timing: Timing | None = None
    """For a fan-out that sizes its own batches: what its items took."""
    isolation: Isolation | None = None
    """Set after a kill or a crash that other work may have caused. It then shares no pod."""
    pod: str | None = None
    """The pod of the last attempt."""
    awaiting: Wait | None = None
    """What it waits for."""
    errors: list[Failure] | None = Field(None, max_length=limits.ERRORS)
    """The last failures, oldest first."""
    output: Stored | None = None
    """The ConfigMap or Secret that holds the output. Absent when the output is null."""
    reads_secret: bool | None = Field(default=None, alias="tainted")
    """Whether one of its `deps` has an output that is stored as a Secret."""
    ran: bool | None = None
    """Whether its program may have started."""
    may_have_effects: bool | None = Field(default=None, alias="uncertain")
    """Whether an attempt may have had effects: it succeeded, or it ended without reporting failure."""
    returned: bool | None = None
    """Whether its program has reported success."""
    children: Stored | None = None
    """The children that it registered, until they have been created."""
    group: str | None = None
    """The Workflow that runs its children or its sub-flow."""
    group_done: bool | None = None
    """Whether that Workflow has completed."""
    rescue: str | None = None
    """The Job that rescues it."""
    undoable: list[str] | None = None
    """The Workflows under it that have something to undo."""
    undone: bool | None = None
    """For an undo: whether its step's children and sub-flow have been undone."""
    cache_entry: str | None = None
    """The id of the entry in the step cache that its output goes to."""
    repeats: int | None = None
    """For a reminder: how many times it has run to its end."""
    verdict: Verdict | None = None
    """A completion from outside that came early."""


class Job(Resource):
    """One unit of work and its attempts."""

    kind: Literal["Job"] = "Job"
    spec: JobSpec
    """A task, and when it may run."""
    status: JobStatus | None = None
    """Where the Job is, and why."""
