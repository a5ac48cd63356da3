"""The Workflow, a graph of steps, and the WorkflowTemplate that holds one for later."""

from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from backstay.api import limits
from backstay.api.base import (
    Duration,
    Key,
    Model,
    ObjectName,
    Owner,
    PositiveDuration,
    Resource,
    StepName,
    Stored,
    Time,
)
from backstay.api.resources.cache import Cache
from backstay.api.resources.daemon import Daemon
from backstay.api.resources.link import Link
from backstay.api.resources.parameter import Parameter
from backstay.api.resources.scope import Scope
from backstay.api.resources.status import Progress
from backstay.api.resources.task import Args, ArgsJson, Defaults, StepTask, Undo, Unique, WorkerSpec

Expression = Annotated[str, Field(min_length=1, max_length=limits.EXPRESSION)]


class WorkflowPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    HELD = "Held"
    COMPENSATING = "Compensating"
    COMPLETED = "Completed"
    FAILED = "Failed"
    CANCELLED = "Cancelled"
    COMPENSATED = "Compensated"
    COMPENSATION_FAILED = "CompensationFailed"


FINAL_WORKFLOW_PHASES = frozenset(WorkflowPhase) - {
    WorkflowPhase.PENDING,
    WorkflowPhase.RUNNING,
    WorkflowPhase.HELD,
    WorkflowPhase.COMPENSATING,
}


class ForEach(Model):
    """Runs the step once for each item. Its output is the list of theirs, in input order."""

    items: Any = None
    """A list, or an expression that gives one."""
    range: Any = None
    """A count, `[start, stop]` or `[start, stop, step]`, or an expression that gives one of those."""
    uploaded: bool | None = None
    """The items were uploaded in pages by `client.map` or `backstay map`."""
    batch_size: int | None = Field(None, ge=1, le=limits.BATCH_SIZE)
    """How many items one Job carries. Above 1 it needs a handler. By default, chosen as it runs."""
    parallelism: int | None = Field(None, ge=1, le=1000)
    """How many of its Jobs are unfinished at once. Default 50."""
    max_failures: int | None = Field(None, ge=0, le=limits.ITEMS)
    """How many items may fail before the step does. Default 0."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.items is not None) + (self.range is not None) + bool(self.uploaded) != 1:
            raise ValueError("set exactly one of items and range")
        return self


class Hook(StepTask):
    """A step that goes with the start or the end of another. It inherits nothing from that one."""

    when: Expression | None = None
    """An expression such as `${args.notify}`. If it is false, the step is skipped."""
    allow_failure: bool | None = None
    """If it fails, the run goes on and its output is null."""
    workflow: ObjectName | None = None
    """A WorkflowTemplate to run in place of a program. Its result is the step's output."""


class Step(Hook):
    """A task in a graph. It becomes a Job once it is runnable."""

    name: StepName
    """Its name, unique in the Workflow."""
    deps: list[StepName] | None = Field(None, max_length=limits.STEPS)
    """The steps to wait for."""
    rescue: StepTask | None = None
    """Runs when the attempts are spent. If it completes, its output stands for the step's."""
    compensate: Undo | None = None
    """What undoes the step when the run fails, is cancelled or is deleted unfinished."""
    cache: Cache | None = None
    """Use the output of the same program, if that has completed under this key."""
    answer: dict[str, Parameter] | None = Field(None, min_length=1, max_length=limits.PARAMETERS)
    """For an external task: the keys that its answer may have, each declared like a parameter."""
    for_each: ForEach | None = None
    """Run the step once for each item."""
    daemon: Daemon | None = None
    """Its command is a server that stays until the run ends. Its output is `{host, port, url}`."""
    on_start: Hook | None = None
    """Runs beside the step, as `NAME-onStart`, unless the step is skipped."""
    finally_: Hook | None = Field(None, alias="finally")
    """Runs as `NAME-finally` once the step has ended, however it ended, unless it was skipped."""
    serial_key: Key | None = None
    """Jobs and Workflows with the same key run one at a time. May hold `${...}`."""


class Workspace(Model):
    """One volume that the run's steps share, at $BACKSTAY_WORKSPACE. Pools cannot use it."""

    size: str | None = Field(None, max_length=32, pattern=r"^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP])?$")
    """The storage to claim. Default 1Gi."""
    storage_class: str | None = Field(None, max_length=253)
    """The storage class. Default the cluster's."""
    access_mode: Literal["ReadWriteOnce", "ReadWriteMany"] | None = None
    """Default ReadWriteOnce, which keeps the steps that run at once on one node."""


class TemplateSpec(Defaults):
    """A graph of steps, and how to run it."""

    args: Annotated[Args | None, Scope.OWN] = None
    """A JSON object that expressions see as `args`. It is data, and is never evaluated."""
    args_json: Annotated[ArgsJson | None, Scope.OWN] = None
    """Args as JSON text, which arrives exactly. `args` is laid over it."""
    parameters: Annotated[dict[str, Parameter] | None, Scope.GRAPH] = Field(
        None, max_length=limits.PARAMETERS
    )
    """The args that it accepts, by name. If set, a missing, unknown or mistyped arg refuses the run."""
    workers: Annotated[dict[ObjectName, WorkerSpec] | None, Scope.GRAPH] = Field(
        None, max_length=limits.WORKERS
    )
    """Workers by name, for this Workflow alone."""
    steps: Annotated[list[Step] | None, Scope.GRAPH] = Field(None, min_length=1, max_length=limits.STEPS)
    """The steps."""
    on_start: Annotated[Hook | None, Scope.GRAPH] = None
    """Runs as the step `onStart` when the run starts. No step waits for it."""
    finally_: Annotated[list[Step] | None, Scope.GRAPH] = Field(
        None, alias="finally", max_length=limits.FINALLY_STEPS
    )
    """Steps that run last, whatever happened. They see the outcome in `workflow`."""
    targets: Annotated[Any, Scope.GRAPH] = None
    """A step's name, a list of them, or an expression on `args`. Steps that these do not need are skipped."""
    run_labels: Annotated[dict[str, Expression] | None, Scope.OWN] = Field(None, max_length=64)
    """Labels for the Workflow itself. Values may hold expressions on `args`."""
    result: Annotated[Any, Scope.OWN] = None
    """The run's result: an expression, or a value that holds some."""
    on_failure: Annotated[Literal["Compensate", "Continue", "Hold"] | None, Scope.OWN] = None
    """When a step fails: undo the run (the default), go on with other branches, or wait for a person."""
    sequential: Annotated[bool | None, Scope.OWN] = None
    """Each step waits for the one before it."""
    accumulate: Annotated[bool | None, Scope.OWN] = None
    """A step's args are the Workflow's, overlaid by its ancestors' object outputs, then by its own."""
    parallelism: Annotated[int | None, Scope.OWN] = Field(None, ge=1, le=limits.STEPS)
    """How many steps may be unfinished at once. No limit by default."""
    step_jobs: Annotated[bool | None, Scope.OWN] = None
    """Make a Job that kubectl can see for every step, at any depth. Pooled steps are then much slower."""
    workspace: Annotated[Workspace | None, Scope.GRAPH] = None
    """One volume that the steps share."""
    deadline: Annotated[PositiveDuration | None, Scope.OWN] = None
    """How long the run may take before it is stopped and undone. The undo has its own time."""
    unique: Annotated[Unique | None, Scope.OWN] = None
    """Drop this run if an equal one came first. Its `key` may hold `${...}`."""
    serial_key: Annotated[Key | None, Scope.OWN] = None
    """Jobs and Workflows with the same key run one at a time, in order of arrival. May hold `${...}`."""
    serial_limit: Annotated[int | None, Scope.OWN] = Field(None, ge=1, le=1000)
    """How many runs may hold its `serialKey` at once. Default 1."""
    ttl: Annotated[Duration | None, Scope.OWN] = None
    """Delete the run, with all that it made, this long after it is Completed, Cancelled or Compensated."""
    failed_ttl: Annotated[Duration | None, Scope.OWN] = None
    """Delete the run this long after it is Failed or CompensationFailed. By default it stays."""


class WorkflowSpec(TemplateSpec):
    """A graph of steps, and how to run it."""

    template: Annotated[ObjectName | None, Scope.HANDLER] = None
    """A WorkflowTemplate to run, in place of `steps`. The fields set here overlay its own."""
    suspend: Annotated[bool | None, Scope.OWN] = None
    """While true, no new attempt starts. An undo is not held back."""
    cancel: Annotated[bool | None, Scope.OWN] = None
    """Set to true to stop the run and undo it."""
    link: Annotated[Link | None, Scope.OPERATOR] = None
    """Set by the operator on the Workflows that it makes. Do not write it."""

    @model_validator(mode="after")
    def _one_graph(self) -> Self:
        if self.steps and self.template:
            raise ValueError("steps and template are both set: keep one")
        if not (self.steps or self.template or self.link):
            raise ValueError("there is nothing to run: set steps, or template")
        return self


class WorkflowStatus(Progress):
    """Where the run is, and why."""

    phase: Annotated[WorkflowPhase, BeforeValidator(lambda name: WorkflowPhase(name))] | None = None
    """Pending, Running, Held, Compensating, Completed, Failed, Cancelled, Compensated or
    CompensationFailed."""
    progress: str | None = None
    """Steps finished, of all."""
    items: str | None = None
    """Items finished, of all, in the run's fan-outs."""
    failed_items: int | None = None
    """How many of those items failed."""
    failed_step: str | None = None
    """The first step that failed."""
    result: Stored | None = None
    """The ConfigMap or Secret that holds the result. Absent when the result is null."""
    deadline_at: Time | None = None
    """When the deadline passes."""
    ttl: Duration | None = None
    """The `ttl` that it started with, which may be its template's."""
    failed_ttl: Duration | None = None
    """The `failedTtl` that it started with, likewise."""
    undoable: bool | None = None
    """Whether any step that started has an undo."""
    anchor: Owner | None = None
    """Holds the spec, Workers and templates that the run started with, and owns its Jobs and outputs."""
    journalled: bool | None = None
    """Whether its pooled steps and its sub-flows are in the namespace's Journal, and are not API objects."""
    finalizer_until: Time | None = None
    """It keeps its finalizer until then, since a request to create its anchor got no answer."""
    ledger: Stored | None = None
    """The run's record of its steps. `backstay get` shows it."""


class Workflow(Resource):
    """A graph of steps that is undone in reverse order if it fails."""

    kind: Literal["Workflow"] = "Workflow"
    spec: WorkflowSpec
    """A graph of steps, and how to run it."""
    status: WorkflowStatus | None = None
    """Where the run is, and why."""


class WorkflowTemplate(Resource):
    """A Workflow's spec, to submit or to call as a sub-flow."""

    kind: Literal["WorkflowTemplate"] = "WorkflowTemplate"
    spec: TemplateSpec
    """A graph of steps, and how to run it."""
