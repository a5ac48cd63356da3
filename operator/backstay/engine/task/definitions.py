"""The Workers and WorkflowTemplates that a spec can name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from backstay.api.base import Model, Object
from backstay.api.problems import Invalid, Path, Problem, nearest, parse, suggest
from backstay.api.resources import computed
from backstay.api.resources.task import WorkerSpec
from backstay.api.resources.workflow import TemplateSpec, WorkflowSpec
from backstay.api.stored import values
from backstay.api.stored.ledger import SpecSnapshot
from backstay.engine.task import inheritance

M = TypeVar("M", bound=Model)
_MOST_SUGGESTED = 20


class Missing(Invalid):
    """The only mistake is a missing Worker or template, which may be about to be applied."""


@dataclass(frozen=True)
class Definitions:
    """Specs by name, as the API holds them."""

    workers: Mapping[str, Object] = field(default_factory=dict)
    templates: Mapping[str, Object] = field(default_factory=dict)

    def worker(self, name: str, path: Path, inline: Mapping[str, WorkerSpec] | None = None) -> WorkerSpec:
        if inline and name in inline:
            return inline[name]
        if name not in self.workers:
            hint = suggest(name, [*(inline or ()), *self.workers])
            cure = "apply a Worker of that name" + ("" if inline is None else ", or add it to spec.workers")
            raise Missing([Problem(path, f"there is no worker {name!r}{hint}: {cure}")])
        return _read(WorkerSpec, self.workers[name], path, f"the Worker {name!r}")

    def template(self, name: str, path: Path) -> TemplateSpec:
        if name not in self.templates:
            hint = suggest(name, self.templates)
            raise Missing([Problem(path, f"there is no WorkflowTemplate {name!r}{hint}: apply it first")])
        return _read(TemplateSpec, self.templates[name], path, f"the template {name!r}")

    def expand(self, spec: WorkflowSpec) -> TemplateSpec:
        """The spec laid over its template, if it has one."""
        if not spec.template:
            return spec
        base = self.template(spec.template, ("spec", "template"))
        own = inheritance.fields(spec, TemplateSpec.model_fields)
        own["workers"] = {**(base.workers or {}), **(spec.workers or {})}
        if base.parameters and spec.parameters:
            own["parameters"] = {**base.parameters, **spec.parameters}
        args = {**inheritance.literal_args(base), **inheritance.literal_args(spec)}
        return base.model_copy(update={**own, "args": None, "args_json": values.pack(values.dumps(args))})


def _read(model: type[M], spec: Object, path: Path, what: str) -> M:
    try:
        return parse(model, spec, ("spec",))
    except Invalid as error:
        raise within(error, path, what) from None


def within(error: Invalid, path: Path, what: str) -> Invalid:
    """The same problems, reported at the field that names the object they are in."""
    return type(error)([Problem(path, f"in {what}, {problem}") for problem in error.problems])


def gather(spec: WorkflowSpec, definitions: Definitions) -> SpecSnapshot:
    """The spec with a copy of every Worker and template that it can reach.

    For a missing name it copies the one with the most similar name, so that the error can suggest it.
    """
    body = spec.model_copy(update={"cancel": None, "suspend": None, "link": None}).dump()
    source, unread = SpecSnapshot(spec=body), [body]
    while unread:
        workers, templates = _named(unread.pop())
        source.workers |= _found(workers, definitions.workers)
        called = _found(templates, definitions.templates)
        unread += [template for name, template in called.items() if name not in source.templates]
        source.templates |= called
    source.version = 2 if has_computed_settings(source) else 1
    return source


def has_computed_settings(source: SpecSnapshot) -> bool:
    specs = (source.spec, *source.templates.values())
    return any(computed.find(task) for spec in specs for task in _tasks(spec))


def needs_people(snapshot: Object) -> bool:
    """Whether a dumped SpecSnapshot has, at any depth, a setting with which people act on it by kubectl."""
    specs = [snapshot["spec"], *snapshot.get("templates", {}).values()]
    workers = [worker for holder in (snapshot, *specs) for worker in (holder.get("workers") or {}).values()]
    tasks = [*workers, *(task for spec in specs for task in _tasks(spec))]
    return any(task.get("external") for task in tasks) or any(
        spec.get("onFailure") == "Hold" or spec.get("stepJobs") for spec in specs
    )


def _found(names: list[str], specs: Mapping[str, Object]) -> dict[str, Object]:
    near = [nearest(name, specs) for name in [name for name in names if name not in specs][:_MOST_SUGGESTED]]
    return {name: specs[name] for name in (*names, *near) if name and name in specs}


def steps_of(spec: Object) -> list[Object]:
    """With its hooks. A hook has its step's `when` by default, since it is skipped with that step."""
    steps = [*(spec.get("steps") or ()), *(spec.get("finally") or ())]
    hooks = [
        {"when": step.get("when"), **step[moment]}
        for step in steps
        for moment in ("onStart", "finally")
        if step.get(moment)
    ]
    return [*steps, *hooks, *filter(None, [spec.get("onStart")])]


def _tasks(spec: Object) -> list[Object]:
    steps = steps_of(spec)
    return [task for step in steps for task in (step, step.get("compensate"), step.get("rescue")) if task]


def _named(spec: Object) -> tuple[list[str], list[str]]:
    """The Workers and the templates that a spec names."""
    steps = steps_of(spec)
    workers = {task.get("worker") for task in _tasks(spec)}
    templates = {spec.get("template"), *(step.get("workflow") for step in steps)}
    return sorted(filter(None, workers - set(spec.get("workers") or ()))), sorted(filter(None, templates))
