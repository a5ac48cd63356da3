"""The task: the shape shared by a Job's spec, a step, a Worker, an undo and a rescue.

A field that is None is unset, and is inherited. Defaults are applied last, by `engine.task`.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    GetJsonSchemaHandler,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic_core import CoreSchema

from backstay.api import expressions, limits, names, selector
from backstay.api.base import Duration, Model, Object, ObjectName, PositiveDuration, Stored, Time
from backstay.api.resources import computed
from backstay.api.resources.artifacts import Artifacts
from backstay.api.resources.programs import Http, KubernetesObject
from backstay.api.resources.scope import Scope
from backstay.api.stored import values
from backstay_worker import codec

_PROGRAMS = ("http", "resource", "command", "handler", "app", "image")
_LABEL_RULE = "use up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def _check_labels(labels: dict[str, str]) -> dict[str, str]:
    for key, value in labels.items():
        if not selector.is_key(key):
            raise ValueError(f"{key!r:.80} is not a label key: {_LABEL_RULE}")
        if key.startswith(f"{names.GROUP}/") or key == names.MANAGED_BY:
            raise ValueError(f"{key!r} is Backstay's own label: choose another key")
        if not selector.is_value(value):
            raise ValueError(f"{value!r:.80} is not a value for the label {key!r}: {_LABEL_RULE}")
    return labels


def check_args_size(text: str) -> None:
    if (size := codec.size(text)) > limits.VALUE:
        raise ValueError(
            f"the args are {size} bytes and the limit is {limits.VALUE}: "
            "keep the data elsewhere and pass its address"
        )


def _check_args(args: Object) -> Object:
    try:
        check_args_size(values.dumps(args))
    except TypeError as error:
        raise ValueError(f"{error}: args must be JSON") from None
    return args


def _check_args_json(packed: str) -> str:
    text = values.unpack(packed)
    check_args_size(text)
    if not isinstance(values.loads(text), dict):
        raise ValueError("must be the text of a JSON object")
    return packed


Args = Annotated[Object, AfterValidator(_check_args)]
ArgsJson = Annotated[Stored, AfterValidator(_check_args_json)]
Labels = Annotated[
    dict[str, Annotated[str, Field(max_length=63)]], Field(max_length=64), AfterValidator(_check_labels)
]
Priority = Annotated[int, Field(ge=0, le=9)]


def _check_retry_condition(source: str) -> str:
    return expressions.check_condition(source, "failure", "args")


class Retry(Model):
    """When a failed attempt is tried again."""

    max_attempts: int | None = Field(None, ge=1, le=limits.ATTEMPTS)
    """How many runs in all. Default 3, and 10 for an undo."""
    backoff: Duration | None = None
    """The wait after the first failure. Default 2s."""
    factor: float | None = Field(None, ge=1, le=100)
    """What each wait is multiplied by for the next. Default 2."""
    max_backoff: Duration | None = None
    """The longest wait. Default 1h."""
    jitter: float | None = Field(None, ge=0, le=1)
    """The share by which a wait may be longer or shorter, to spread retries out. Default 0.1."""
    discard_on: list[Annotated[int, Field(ge=1, le=255)]] | None = Field(None, max_length=255)
    """Exit codes that end the Job with no more attempts."""
    when: (
        Annotated[str, Field(max_length=limits.EXPRESSION), AfterValidator(_check_retry_condition)] | None
    ) = None
    """A CEL condition on `failure` and `args`. If it is false, there are no more attempts."""
    max_interruptions: int | None = Field(None, ge=0, le=limits.ATTEMPTS)
    """How many evictions, preemptions and lost pods it survives. None counts as an attempt. Default 10."""


class Pool(Model):
    """Warm pods that run handlers. Equal workers in a namespace share one pool."""

    min: int | None = Field(None, ge=0, le=1000)
    """Pods to keep when idle. Default 0."""
    max: int | None = Field(None, ge=1, le=1000)
    """The most pods. Default 4, or `min` if that is more."""
    concurrency: int | None = Field(None, ge=1, le=256)
    """Attempts at once in one pod. Python handlers each have their own process. Default 4."""
    idle: Duration | None = None
    """How long a pod may be idle before it goes. Default 5m."""
    max_attempts_per_process: int | None = Field(None, ge=1, le=1_000_000_000)
    """Replace a process after this many attempts or batch items, to bound a leak. No limit by default."""
    port: int | None = Field(None, ge=1, le=65_535)
    """`command` starts an HTTP server on this port of 127.0.0.1, and each attempt is posted to it."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}): lower min or raise max")
        return self


class Output(Model):
    """How an output is read and kept."""

    format: Literal["json", "text"] | None = None
    """How to read what a command wrote to $BACKSTAY_OUTPUT. Default json."""
    store: Literal["ConfigMap", "Secret", "None"] | None = None
    """Where it is kept. Default ConfigMap, and Secret for a step that can read a Secret output."""
    large: bool | None = None
    """Lets a command write an output of full size in place of about 4 KiB, by adding a helper container."""


class Remind(Model):
    """A handler that runs at intervals while an external task waits for its answer."""

    every: PositiveDuration
    """How long before the first reminder, and between the end of one and the next."""
    handler: str = Field(min_length=1, max_length=253)
    """A handler of the task's own worker. It gets the task's args, and `job.forward`."""


class Defaults(Model):
    """The task fields that a Workflow can set for all its steps."""

    queue: Annotated[ObjectName | None, Scope.ROUTING] = None
    """The queue that admits it. No Queue object is needed. Default `default`."""
    priority: Annotated[Priority | None, Scope.ROUTING] = None
    """0 to 9, with 0 first. Default 0."""
    retry: Annotated[Retry | None, Scope.ATTEMPT] = None
    """When a failed attempt is tried again."""
    output: Annotated[Output | None, Scope.OUTCOME] = None
    """How the output is read and kept."""
    pod_ttl: Annotated[Duration | None, Scope.ATTEMPT] = None
    """How long an attempt's own pod is kept once it has ended. Default 30s."""
    failed_pod_ttl: Annotated[Duration | None, Scope.ATTEMPT] = None
    """The same, if the attempt failed. Default 30s."""


class WorkerSpec(Defaults):
    """Defaults for the tasks that name this worker."""

    image: Annotated[str | None, Scope.POD] = Field(None, min_length=1, max_length=512)
    """The container image. A local run ignores it."""
    command: Annotated[list[Annotated[str, Field(max_length=120 * limits.KIB)]] | None, Scope.PROGRAM] = (
        Field(None, min_length=1, max_length=256)
    )
    """A program and its arguments. `$(ARG_NAME)` expands to an arg; `${...}` is left alone."""
    app: Annotated[str | None, Scope.RUNNER] = Field(
        None, max_length=253, pattern=r"^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$"
    )
    """The Python module that defines the handlers."""
    handler: Annotated[str | None, Scope.HANDLER] = Field(None, min_length=1, max_length=253)
    """The name of a handler in `app`, or in the server of a pool that has a `port`."""
    pool: Annotated[Pool | None, Scope.RUNNER] = None
    """Run handlers in warm pods. Without it, each attempt has a pod of its own."""
    env: Annotated[list[Object] | None, Scope.POD] = Field(None, max_length=256)
    """Environment variables, as in a container. Merged with the worker's by name."""
    env_from: Annotated[list[Object] | None, Scope.POD] = Field(None, max_length=64)
    """ConfigMaps and Secrets to take variables from, as in a container."""
    resources: Annotated[Object | None, Scope.POD] = None
    """Requests and limits, as in a container."""
    service_account_name: Annotated[str | None, Scope.POD] = Field(None, min_length=1, max_length=253)
    """The pod's service account. Without one, no API token is mounted."""
    pod_template: Annotated[Object | None, Scope.POD] = None
    """A pod template (`metadata`, `spec`), merged last. The task's container is `main`."""
    args: Annotated[Args | None, Scope.OWN] = None
    """A JSON object for the program. In a step, its undo and its rescue, values may hold `${...}`."""
    args_json: Annotated[ArgsJson | None, Scope.OWN] = None
    """Args as JSON text, which arrives exactly and is never evaluated. `args` is laid over it."""
    labels: Annotated[Labels | None, Scope.ROUTING] = None
    """Labels for the Job and its pod."""
    timeout: Annotated[PositiveDuration | None, Scope.OUTCOME] = None
    """How long an attempt may run. No limit by default."""
    start_timeout: Annotated[PositiveDuration | None, Scope.ATTEMPT] = None
    """How long an attempt's pod may take to start. Default 10m."""
    await_timeout: Annotated[PositiveDuration | None, Scope.OWN] = None
    """How long it may be Awaiting. No limit by default."""
    run_at: Annotated[Time | None, Scope.OWN] = None
    """The earliest start."""
    delay: Annotated[Duration | None, Scope.OWN] = None
    """The earliest start, counted from the Job's creation."""
    external: Annotated[bool | None, Scope.OWN] = None
    """After it returns, await completion from outside. With no program it is an approval gate."""
    remind: Annotated[Remind | None, Scope.OWN] = None
    """For an external task: a handler to run at intervals until the wait ends."""

    def computable_pod_fields(self) -> Object:
        """Those in which a step may have expressions, as a manifest spells them."""
        return {
            "image": self.image,
            "env": self.env,
            "resources": self.resources,
            "podTemplate": self.pod_template,
        }

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        serves = self.pool and self.pool.port
        if serves and self.app:
            raise ValueError("app and pool.port are both set: keep app for Python, or the port for a server")
        if self.command and self.handler and not serves:
            raise ValueError("command and handler are both set: keep one")
        if self.command and self.pool and not serves:
            raise ValueError("a pool runs handlers: remove pool, or set pool.port if the command is a server")
        if self.run_at and self.delay is not None:
            raise ValueError("runAt and delay are both set: keep one")
        for number, variable in enumerate(self.env or ()):
            _check_variable(number, variable)
        return self


def _check_variable(number: int, variable: dict[str, Any]) -> None:
    if not isinstance(variable.get("name"), str) or not variable["name"]:
        raise ValueError(f"env[{number}] has no name: write it as {{name: NAME, value: VALUE}}")
    if unknown := variable.keys() - {"name", "value", "valueFrom"}:
        raise ValueError(f"env[{number}] has the unknown field {min(unknown)!r}: use value or valueFrom")
    if not isinstance(variable.get("value") or "", str) or variable.get("value") in (0, False):
        raise ValueError(f"env[{number}].value must be a string: put it in quotes")


class Task(WorkerSpec):
    """A program, and how to run it."""

    worker: Annotated[ObjectName | None, Scope.HANDLER] = None
    """A name in the Workflow's `workers`, or else a Worker. It supplies defaults for every field."""
    http: Annotated[Http | None, Scope.PROGRAM] = None
    """An HTTP request to make, in place of a command or a handler."""
    resource: Annotated[KubernetesObject | None, Scope.PROGRAM] = None
    """A Kubernetes object to apply, read, patch or delete, in place of a command or a handler."""
    artifacts: Annotated[Artifacts | None, Scope.FILES] = None
    """Files and folders that it reads and writes. They need an object store."""

    @model_validator(mode="after")
    def _one_program(self) -> Self:
        if self.http or self.resource:
            given = [name for name in _PROGRAMS if getattr(self, name)]
            if len(given) > 1:
                raise ValueError(f"{given[0]} runs by itself, in Backstay's own image: remove {given[1]}")
        return self


class StepTask(Task):
    """A task in a Workflow. Some of its settings may hold `${...}`."""

    # An expression that does not fit its field's type is kept here, and the field reads as unset.
    _set_aside: dict[computed.Address, str] | None = PrivateAttr(None)

    def computed_settings(self) -> dict[computed.Address, str]:
        return computed.find(self.computable_pod_fields()) | (self._set_aside or {})

    @model_validator(mode="wrap")
    @classmethod
    def _set_expressions_aside(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if type(data) is Task:
            data = data.dump()
        if not isinstance(data, dict):
            return handler(data)
        rest, set_aside = computed.set_aside(data)
        task = handler(rest)
        if set_aside:
            task._set_aside = set_aside
            if {"runAt", "delay"} <= task.dump().keys():
                raise ValueError("runAt and delay are both set: keep one")
        return task

    @model_serializer(mode="wrap")
    def _put_expressions_back(self, handler: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        body = handler(self)
        for address, text in (self._set_aside or {}).items() if info.include is None else ():
            body = computed.replaced(body, address, text)
        return body

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> Object:
        schema = handler(core)
        computed.allow_in_schema(handler.resolve_ref_schema(schema)["properties"])
        return schema


class Undo(StepTask):
    """What undoes a step. It inherits the step's worker, pod settings and resolved args."""

    include_failed: bool | None = None
    """If false, a step whose every attempt itself reported failure is not undone.

    Default true, but false for a `resource` undo of a `resource` step, and for an `http` undo that takes
    its URL from the answer to an `http` step.
    """


class Unique(Model):
    """Drops a duplicate, which ends Cancelled with the reason Duplicate."""

    key: str | None = Field(None, min_length=1, max_length=1024)
    """What makes two the same. By default the program and its args."""
    period: PositiveDuration | None = None
    """How long after the original's creation. By default, until the original finishes."""
    replace: bool | None = None
    """Drop the earlier one instead, so that the newest args win. If it is running, run after it."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.replace and self.period:
            raise ValueError("replace runs the newest call and period drops it: remove period, and set delay")
        return self
