"""How a task inherits: from its Workflow, its worker, its step or its parent."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from backstay.api.base import Model, Object
from backstay.api.pod_merge import overlay
from backstay.api.problems import Path, Problem
from backstay.api.resources.scope import Scope, fields_in
from backstay.api.resources.task import Output, Retry, StepTask, Task, WorkerSpec
from backstay.api.resources.workflow import TemplateSpec
from backstay.api.stored import values
from backstay.engine.task import programs

T = TypeVar("T", bound=WorkerSpec)

POD_FIELDS = fields_in(Task, Scope.POD)
# Tasks that agree on these share a pool.
POD_SETTINGS = fields_in(Task, Scope.POD, Scope.RUNNER)
PROGRAM_FIELDS = fields_in(Task, Scope.PROGRAM)
# A task's children, undo and rescue take these from its worker.
RUN_DEFAULT_FIELDS = fields_in(Task, Scope.ATTEMPT, Scope.OUTCOME)
ROUTING_FIELDS = fields_in(Task, Scope.ROUTING)
UNDO_ATTEMPTS = 10
NOT_EXTERNAL = "only an external task waits for an answer: set external: true"

# A task that sets the key does not inherit these fields.
_HIDES = {
    **{
        program: ("handler", *fields_in(Task, Scope.RUNNER), *(set(PROGRAM_FIELDS) - {program}))
        for program in PROGRAM_FIELDS
    },
    "handler": PROGRAM_FIELDS,
    "run_at": ("delay",),
    "delay": ("run_at",),
}


def fields(model: Model | None, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named fields that are set."""
    return {name: value for name in names if (value := getattr(model, name, None)) is not None}


def is_served(task: WorkerSpec) -> bool:
    """Whether its `command` starts a server for its handlers, and so takes the place of `app`."""
    return bool(task.pool and task.pool.port)


def pod_settings(task: WorkerSpec, *more: str) -> dict[str, Any]:
    """What another task needs to run in the same pool, and the fields in `more`."""
    return fields(task, (*POD_SETTINGS, *(("command",) if is_served(task) else ()), *more))


def _hidden(own: dict[str, Any], base: dict[str, Any]) -> set[str]:
    """The fields of `base` that a task does not inherit, given what it has already."""
    hidden = {name for key, names in _HIDES.items() if own.get(key) is not None for name in names}
    own_port, base_port = (getattr(each.get("pool"), "port", None) for each in (own, base))
    if any(own.get(name) for name in PROGRAM_FIELDS if name != "command"):
        return hidden
    if own_port:
        return (hidden - {"command", "handler", "pool"}) | {"app"}
    if base_port and own.get("app"):
        return hidden | {"command", "pool"}
    return hidden - {"command"} if base_port else hidden


def inherit(task: T, *bases: dict[str, Any]) -> T:
    """Fill in the unset fields of `task`. An earlier base takes precedence over a later one."""
    merged: dict[str, Any] = {}
    for base in filter(None, bases):
        own = {**task.__dict__, **merged}
        hidden = _hidden(own, base)
        for name, below in base.items():
            if name not in hidden:
                merged[name] = below if own[name] is None else _combine(name, below, own[name])
    return task.model_copy(update=merged) if merged else task


def _combine(name: str, below: Any, above: Any) -> Any:
    if isinstance(above, Model):
        return below.model_copy(update=fields(above, type(above).model_fields))
    if name in ("env", "resources", "pod_template"):
        return overlay({name: below}, {name: above})[name]
    if name == "env_from":
        return [*(source for source in below if source not in above), *above]
    if name == "args_json":
        return values.pack(values.dumps({**_unpacked(below), **_unpacked(above)}))
    return {**below, **above} if name == "labels" else above


def _unpacked(packed: str | None) -> Object:
    return dict(values.loads(values.unpack(packed))) if packed else {}


def literal_args(spec: WorkerSpec | TemplateSpec) -> Object:
    """`args` over `argsJson`, for a Job, a Worker or a Workflow, whose args are never evaluated."""
    return {**_unpacked(spec.args_json), **(spec.args or {})}


def run_args(spec: TemplateSpec) -> Object:
    """What a run's expressions see as `args`."""
    declared = (spec.parameters or {}).items()
    return {name: each.default for name, each in declared if each.default is not None} | literal_args(spec)


def data_args(task: WorkerSpec) -> Object:
    """The args of a step that are never evaluated."""
    return _unpacked(task.args_json)


def from_worker(worker: WorkerSpec | None) -> dict[str, Any]:
    """The fields that a task inherits from a worker. The worker's args are never evaluated."""
    supplied = fields(worker, WorkerSpec.model_fields)
    if worker and supplied.pop("args", None):
        supplied["args_json"] = values.pack(values.dumps(literal_args(worker)))
    return supplied


def undo_or_rescue(task: T, step: WorkerSpec, own_worker: WorkerSpec | None, *defaults: dict[str, Any]) -> T:
    """An undo or a rescue: it runs where its step does, unless it names a worker of its own."""
    settings = from_worker(own_worker) if own_worker else pod_settings(step)
    if task.external and not (own_worker or fields(task, (*PROGRAM_FIELDS, "handler", "image"))):
        settings = {}
    # An `http` or `resource` undo or rescue does not need the pod settings of a step that runs code.
    if programs.name_of(task) and not (own_worker or programs.name_of(step)):
        settings = {}
    return inherit(task, fields(step, ROUTING_FIELDS), settings, *defaults)


def as_undo(run_defaults: dict[str, Any]) -> dict[str, Any]:
    """The defaults as an undo takes them: their backoff, but not `maxAttempts`, `discardOn` or `when`."""
    retry = run_defaults.get("retry") or Retry()
    return {
        **run_defaults,
        "retry": retry.model_copy(update={"max_attempts": UNDO_ATTEMPTS, "discard_on": None, "when": None}),
    }


def store(task: WorkerSpec) -> str:
    return (task.output and task.output.store) or "ConfigMap"


def secret_by_default(task: T, own: Output | None) -> T:
    """Store the output as a Secret unless `own`, what the task itself says, chooses otherwise."""
    if (own and own.store) or store(task) == "None":
        return task
    output = (task.output or Output()).model_copy(update={"store": "Secret"})
    return task.model_copy(update={"output": output})


def has_program(task: WorkerSpec) -> bool:
    if is_served(task):
        return bool(task.handler)
    return bool(fields(task, PROGRAM_FIELDS) or task.handler or (task.image and not task.app))


def is_pause(task: StepTask) -> bool:
    """Whether it only waits for `delay` or `runAt`. With a worker or an app, a program was forgotten."""
    waits = task.delay is not None or task.run_at is not None
    waits = waits or not task.computed_settings().keys().isdisjoint([("delay",), ("runAt",)])
    return waits and not (has_program(task) or task.worker or task.app)


def is_pooled(task: WorkerSpec) -> bool:
    return bool(task.pool and task.handler)


def suits_automatic_batches(task: WorkerSpec) -> bool:
    """Work in an automatic batch shares a process of a pool, and runs again together if its pod is lost."""
    return (
        is_pooled(task)
        and not (task.pool and task.pool.max_attempts_per_process)
        and not (task.retry and (task.retry.max_interruptions == 0 or task.retry.when))
    )


def program_problems(
    task: Task, path: Path, *, images: bool, undoes: Task | None = None
) -> Iterator[Problem]:
    """The reasons why a resolved task cannot run. `images` is false where they are ignored."""
    yield from cache_problems(task, path)
    for name in () if task.external else fields(task, ("remind", "answer")):
        yield Problem((*path, name), NOT_EXTERNAL)
    if (
        task.remind
        and task.external
        and not ((task.app or (is_served(task) and task.command)) and (task.image or not images))
    ):
        cure = "name a worker that has image and either app or pool.port, and no program but a handler"
        yield Problem((*path, "remind"), f"a reminder is a handler of the task's own worker: {cure}")
    if programs.name_of(task) and is_served(task):
        yield Problem((*path, "pool", "port"), f"{programs.name_of(task)} runs by itself: remove pool.port")
    elif programs.name_of(task):
        yield from programs.problems(task, path, undoes=undoes)
    elif not has_program(task):
        if not task.external:
            cure = (
                "handler"
                if task.app or is_served(task)
                else "image and command, or a worker and handler, http, resource, or external: true"
            )
            yield Problem(path, f"there is nothing to run: set {cure}")
    elif is_served(task) and not task.command:
        yield Problem((*path, "command"), "pool.port needs the command that starts the server: set command")
    elif task.handler and not (task.app or is_served(task)):
        yield Problem(
            (*path, "handler"), "a handler needs app, the module that defines it: set app or worker"
        )
    elif images and not task.image:
        yield Problem((*path, "image"), "there is no image to run in: set image, or a worker that has one")
    elif task.pool and not task.handler:
        yield Problem((*path, "pool"), "a pool runs handlers: set app and handler, or remove pool")


def cache_problems(task: Task, path: Path) -> Iterator[Problem]:
    if getattr(task, "cache", None) is None:
        return
    if task.external:
        yield Problem((*path, "cache"), "an answer from outside is never reused: remove cache, or external")
    if task.artifacts and task.artifacts.put:
        message = "artifacts are deleted with their run, and are not cached: remove cache, or artifacts.put"
        yield Problem((*path, "cache"), message)
    elif task.artifacts and (task.artifacts.get or task.artifacts.git):
        field = "get" if task.artifacts.get else "git"
        cure = "remove cache, or have the program fetch the file and put its version in cache.key"
        yield Problem((*path, "cache"), f"what artifacts.{field} names can change under the same key: {cure}")
