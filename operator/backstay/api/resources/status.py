"""What the statuses of Jobs and Workflows share, and the one list of reasons."""

from datetime import datetime
from enum import Enum, StrEnum, auto
from typing import Literal

from pydantic import Field

from backstay.api import limits
from backstay.api.base import Model, Time
from backstay.api.resources.request import Receipt


class WaitsOn(Enum):
    """What has to happen for a wait to end."""

    TIME = auto()
    SLOT = auto()
    """Its queue or its pool has room."""
    OTHER_WORK = auto()
    """Another Job or Workflow finishes."""
    PERSON = auto()
    POD = auto()
    """Whatever keeps its pod from starting passes."""
    CLUSTER = auto()
    """The API server or a node recovers."""


def waits_on(reason: str | None) -> WaitsOn | None:
    """For the reason in a status. None if that is not a wait."""
    return _WAITS.get(reason or "")


class Reason(StrEnum):
    """Why a Job or Workflow is where it is. Each member has a line for the reference."""

    meaning: str
    waits_on: WaitsOn | None

    def __new__(cls, name: str, meaning: str, waits_on: WaitsOn | None = None) -> "Reason":
        member = str.__new__(cls, name)
        member._value_ = name
        member.meaning, member.waits_on = meaning, waits_on
        return member

    # Waits.
    SUSPENDED = "Suspended", "Its Workflow is suspended.", WaitsOn.PERSON
    WORKER_MISSING = (
        "WorkerMissing",
        "A Worker or WorkflowTemplate that it names does not exist.",
        WaitsOn.PERSON,
    )
    UPLOADING = "Uploading", "Its items are still being uploaded.", WaitsOn.TIME
    WAITING_FOR_DEPS = "WaitingForDeps", "A Job in `deps` has not completed.", WaitsOn.OTHER_WORK
    NOT_DUE = "NotDue", "`runAt` or `delay` has not come.", WaitsOn.TIME
    SNOOZED = "Snoozed", "It asked to run again later.", WaitsOn.TIME
    SERIAL_KEY_HELD = "SerialKeyHeld", "An earlier Job or Workflow has its `serialKey`.", WaitsOn.OTHER_WORK
    UNIQUE_KEY_HELD = "UniqueKeyHeld", "An earlier call with its `unique` key is running.", WaitsOn.OTHER_WORK
    NAME_TAKEN = "NameTaken", "Another Job has the name of an entry of this JobBatch.", WaitsOn.PERSON
    QUEUE_SUSPENDED = "QueueSuspended", "Its queue is suspended.", WaitsOn.PERSON
    QUEUE_FULL = "QueueFull", "Its queue, or its tenant's share of it, had no free slot.", WaitsOn.SLOT
    RATE_LIMITED = "RateLimited", "Its queue or its tenant had reached its rate limit.", WaitsOn.SLOT
    WAITING_FOR_POOL = "WaitingForPool", "Its pool had no free slot, or no pod yet.", WaitsOn.SLOT
    QUOTA_EXCEEDED = "QuotaExceeded", "The namespace's quota has no room for its pod.", WaitsOn.POD
    WRITE_REFUSED = (
        "WriteRefused",
        "The API server refuses an object that must be stored for it.",
        WaitsOn.CLUSTER,
    )
    OBJECT_STORE_UNAVAILABLE = (
        "ObjectStoreUnavailable",
        "The object store does not answer, or refuses.",
        WaitsOn.CLUSTER,
    )
    POD_REFUSED = "PodRefused", "The API server refuses to create its pod.", WaitsOn.POD
    UNSCHEDULABLE = "Unschedulable", "No node can take its pod.", WaitsOn.POD
    IMAGE_UNAVAILABLE = "ImageUnavailable", "Its image cannot be pulled.", WaitsOn.POD
    POD_MISCONFIGURED = "PodMisconfigured", "Its pod cannot start, as for want of a Secret.", WaitsOn.POD
    NODE_NOT_READY = "NodeNotReady", "The node that runs its pod has stopped reporting.", WaitsOn.CLUSTER
    POD_STUCK = "PodStuck", "Its pod was deleted, and its node has not confirmed the end.", WaitsOn.CLUSTER
    POD_IN_DOUBT = "PodInDoubt", "Its pod is missing, and may yet appear within a minute.", WaitsOn.TIME
    STOPPING = "Stopping", "Its attempt or its children are being stopped.", WaitsOn.TIME
    AWAITING_CHILDREN = (
        "AwaitingChildren",
        "Its children or its sub-flow have not finished.",
        WaitsOn.OTHER_WORK,
    )
    AWAITING_EXTERNAL = "AwaitingExternal", "It waits to be completed or failed from outside.", WaitsOn.PERSON
    NEWER_VERSION = (
        "NewerVersion",
        "A later Backstay stored its state, and only that can go on with it.",
        WaitsOn.PERSON,
    )
    RESCUING = "Rescuing", "It failed, and its rescue has not finished.", WaitsOn.OTHER_WORK
    # How an attempt ended.
    ERROR = "Error", "The handler raised, or the command exited with a status other than 0."
    TIMED_OUT = "TimedOut", "The attempt ran past `timeout`."
    START_TIMEOUT = "StartTimeout", "Its pod did not start within `startTimeout`."
    OOM_KILLED = "OOMKilled", "The attempt ran out of memory."
    CRASHED = "Crashed", "The process that ran the handler died."
    IMPORT_FAILED = "ImportFailed", "The app cannot be imported."
    UNKNOWN_HANDLER = "UnknownHandler", "The app has no handler of that name."
    BAD_ARTIFACT = "BadArtifact", "An artifact is missing or damaged, or cannot be stored."
    BAD_OUTPUT = "BadOutput", "The output is cut off, garbled or too large."
    EVICTED = "Evicted", "Its pod was evicted or preempted."
    POD_LOST = "PodLost", "Its pod was deleted, or went with its node."
    # How a Job or Workflow ended.
    DISCARDED = "Discarded", "The program asked for no more attempts."
    CANCELLED = "Cancelled", "It was cancelled or deleted, or its run stopped."
    DUPLICATE = "Duplicate", "`unique` dropped it in favour of another."
    DEADLOCK = "Deadlock", "Runs each waited for a `serialKey` that another held, and this one gave way."
    DEP_FAILED = "DepFailed", "A Job in `deps` failed, or never appeared."
    CHILD_FAILED = "ChildFailed", "A child or the sub-flow did not complete."
    REJECTED = "Rejected", "It was failed from outside."
    AWAIT_TIMEOUT = "AwaitTimeout", "It was Awaiting past `awaitTimeout`."
    RESCUED = "Rescued", "It failed, and its rescue's output stands for its own."
    CACHED = "Cached", "The same program had completed under its `cache.key`, so nothing ran."
    ENQUEUED = "Enqueued", "It is a fire-and-forget child, and goes on as a Job of its own."
    ITEMS_FAILED = "ItemsFailed", "Items of a fan-out, or entries of a JobBatch, failed."
    STEP_FAILED = "StepFailed", "A step's attempts are spent."
    DEADLINE_EXCEEDED = "DeadlineExceeded", "The run went past `deadline`."
    INVALID = "Invalid", "Its spec, or a value computed from it, cannot be used."
    DAEMON_LOST = "DaemonLost", "Its input has the address of a daemon whose pod is gone."
    STATE_LOST = "StateLost", "Something that Backstay stored for it was deleted or damaged."
    NAMESPACE_TERMINATING = "NamespaceTerminating", "Its namespace is being deleted."


_WAITS = {reason.value: reason.waits_on for reason in Reason}


class Condition(Model):
    """A condition, for `kubectl wait` and GitOps tools."""

    type: str
    """Complete, Failed or Finished; and Reconciling or Stalled while those hold."""
    status: Literal["True", "False"]
    """Whether it holds."""
    reason: str
    """The object's reason or phase when the condition last changed."""
    message: str = ""
    """The object's message at that time."""
    last_transition_time: Time
    """When it last changed."""


class DeadSpan(Model):
    """A time for which a Job or Workflow was final, before a request started it again."""

    since: Time
    """When it became final."""
    until: Time
    """When it was started again."""


class WorkStatus(Model):
    """The status fields that Jobs, JobBatches and Workflows share."""

    # A step sets some sixty fields of statuses, and nothing asks pydantic which have been set.
    __setattr__ = object.__setattr__

    reason: str | None = None
    """Why it is in this phase."""
    message: str | None = None
    """The reason in words."""
    conditions: list[Condition] | None = None
    """Complete, Failed and Finished."""
    observed_generation: int | None = None
    """The generation of the spec that this status answers."""
    arrival: int | None = None
    """Its place in the order of arrival."""


class Progress(WorkStatus):
    """The status fields that Jobs and Workflows share."""

    started_at: Time | None = None
    """When it first started."""
    finished_at: Time | None = None
    """When it became final."""
    dead_spans: list[DeadSpan] | None = Field(None, max_length=limits.DEAD_SPANS)
    """The times between its ends and its retries, oldest first. How long it took leaves them out."""
    serial_key: str | None = None
    """A digest of its serial key."""
    serial_limit: int | None = None
    """Its `serialLimit`."""
    holds_key: bool | None = None
    """Whether it holds its serial key."""
    unique_key: str | None = None
    """A digest of its unique key."""
    unique_until: Time | None = None
    """When its unique period ends."""
    unique_replaces: bool | None = None
    """Whether it replaces earlier ones with its unique key."""
    duplicate_of: str | None = None
    """The original, or the later call that replaced it, if this was dropped as a duplicate."""
    request: Receipt | None = None
    """The answer to the last request."""

    def revive(self, now: datetime) -> None:
        """It is final no more. Past the limit the two oldest spans become one that is as long as both."""
        if self.started_at and self.finished_at:
            spans = [*(self.dead_spans or ()), DeadSpan(since=self.finished_at, until=now)]
            if len(spans) > limits.DEAD_SPANS:
                first, second = spans[:2]
                spans[:2] = [DeadSpan(since=second.since - (first.until - first.since), until=second.until)]
            self.dead_spans = spans
        self.finished_at = None
