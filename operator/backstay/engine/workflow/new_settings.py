"""What a retry takes up from today's Workflow, Workers and templates: how steps run, never what they do."""

from pydantic.alias_generators import to_camel

from backstay.api.base import Object, difference, format_duration, without
from backstay.api.problems import Invalid, parse
from backstay.api.resources.task import Task
from backstay.api.resources.workflow import WorkflowSpec
from backstay.api.stored.ledger import SpecSnapshot
from backstay.engine.task import inheritance
from backstay.engine.task.definitions import Definitions, gather, has_computed_settings
from backstay.engine.workflow.plan import Plan

_TAKEN_UP = frozenset(map(to_camel, (*inheritance.POD_SETTINGS, "timeout", "start_timeout", "retry")))
_EFFECTIVE_AT_ONCE = ("ttl", "failedTtl")


def take_up(started: SpecSnapshot, spec: Object, definitions: Definitions) -> SpecSnapshot:
    """`started` with the settings of `spec` and `definitions`. What they no longer have keeps its own."""
    template = started.templates.get(started.spec.get("template", ""), {})
    named = {**started.workers, **template.get("workers", {})}
    # A Workflow may add a worker in place of one that it took from its template or from the namespace.
    added = {name: named[name] for name in spec.get("workers", {}) if name in named}
    before = {**started.spec, "workers": added | started.spec.get("workers", {})} if added else started.spec
    update = {
        "spec": _graph(before, spec),
        "workers": {
            name: _task(each, definitions.workers.get(name)) for name, each in started.workers.items()
        },
        "templates": {
            name: _graph(each, definitions.templates.get(name, each))
            for name, each in started.templates.items()
        },
    }
    mended = started.model_copy(update=update)
    if not has_computed_settings(started) and has_computed_settings(mended):
        mended.version = 2
    return mended


def with_deadline(subflow: SpecSnapshot, caller: Task) -> SpecSnapshot:
    """A sub-flow's deadline is the `timeout` of the step that calls it."""
    spec = without(subflow.spec, "deadline")
    deadline = {"deadline": format_duration(caller.timeout)} if caller.timeout else {}
    return subflow.model_copy(update={"spec": spec | deadline})


def _graph(before: Object, now: Object) -> Object:
    graph = _task(before, now)
    if "workers" in before:
        workers = now.get("workers") or {}
        graph["workers"] = {name: _task(each, workers.get(name)) for name, each in before["workers"].items()}
    for stage in before.keys() & {"steps", "finally"}:
        steps = {step["name"]: step for step in now.get(stage) or ()}
        graph[stage] = [_task(step, steps.get(step["name"])) for step in before[stage]]
    return graph


def _task(before: Object, now: Object | None) -> Object:
    # Settings that were written for another worker would not fit the old one.
    if now is None or now.get("worker") != before.get("worker"):
        return before
    task = without(before, *_settings(before)) | _settings(now)
    for part in before.keys() & {"compensate", "rescue", "onStart", "finally"}:
        if isinstance(before[part], dict):  # A run's own `finally` is a list of steps.
            task[part] = _task(before[part], now.get(part))
    return task


def _settings(task: Object) -> Object:
    serves = (task.get("pool") or {}).get("port")  # Its command then stands for `app`.
    return {
        name: value for name, value in task.items() if name in _TAKEN_UP or (serves and name == "command")
    }


def as_started(spec: Object) -> Object:
    """A Workflow's spec in the form that a snapshot has it. Raises Invalid."""
    return gather(parse(WorkflowSpec, spec, ("spec",)), Definitions()).spec


def has_ignored_edit(started: SpecSnapshot, spec: Object) -> bool:
    """Whether the Workflow's spec has been changed in a way that not even a retry takes up."""
    try:
        now = as_started(spec)
        reachable = as_started(take_up(started, now, Definitions()).spec)
    except Invalid:
        return True
    ignored = dict.fromkeys(_EFFECTIVE_AT_ONCE)
    return now | ignored != reachable | ignored


def adopt(running: Plan, mended: Plan) -> None:
    """Give the nodes of a running plan the settings of the same graph, planned from what `take_up` gave."""
    running.source, running.spec = mended.source, mended.spec
    for name, node in running.nodes.items():
        new = mended.nodes[name]
        node.step, node.undo, node.rescue = new.step, new.undo, new.rescue
        node.run_defaults = new.run_defaults
        node.settings, node.undo_settings = new.settings, new.undo_settings


def adopt_images(running: Plan, images: dict[str, list[str | None]]) -> None:
    """Apply the corrected images in a ledger that 0.1.0 wrote."""
    for name, corrected in images.items():
        node = running.nodes[name]
        for part, image in zip(("step", "undo", "rescue"), corrected, strict=True):
            if image and (task := getattr(node, part)):
                setattr(node, part, task.model_copy(update={"image": image}))


def job_patch(spec: Object, wanted: Object) -> Object:
    """The merge patch that gives the spec of an existing Job the settings of `wanted`, and of its rescue."""
    return difference(spec, _task(spec, wanted))


def defaults_patch(link: Object, defaults: Object | None) -> Object:
    """The same for the defaults that the Job's children take from its worker."""
    patch = difference({"defaults": link.get("defaults", {})}, {"defaults": defaults or {}})
    return {"link": patch} if patch else {}
