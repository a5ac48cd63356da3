"""The Workers and WorkflowTemplates that a spec can name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from backstay.api import values
from backstay.api.base import Model, Object
from backstay.api.ledger import Source
from backstay.api.problems import Invalid, Problem, parse, suggest
from backstay.api.task import WorkerSpec
from backstay.api.workflow import TemplateSpec, WorkflowSpec
from backstay.engine import tasks
from backstay.engine.tasks import Path

M = TypeVar("M", bound=Model)


class Missing(Invalid):
    """Invalid only for want of a Worker or template, which may be about to be applied."""


@dataclass(frozen=True)
class Library:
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
        own = tasks.fields(spec, TemplateSpec.model_fields)
        own["workers"] = {**(base.workers or {}), **(spec.workers or {})}
        args = {**tasks.literal_args(base), **tasks.literal_args(spec)}
        return base.model_copy(update={**own, "args": None, "args_json": values.pack(values.dumps(args))})


def _read(model: type[M], spec: Object, path: Path, what: str) -> M:
    try:
        return parse(model, spec, ("spec",))
    except Invalid as error:
        raise within(error, path, what) from None


def within(error: Invalid, path: Path, what: str) -> Invalid:
    """The same problems, reported at the field that names the object they are in."""
    return type(error)([Problem(path, f"in {what}, {problem}") for problem in error.problems])


def gather(spec: WorkflowSpec, library: Library) -> Source:
    """The spec with a copy of every Worker and template that it can reach."""
    body = spec.model_copy(update={"cancel": None, "suspend": None, "link": None}).dump()
    source, unread = Source(spec=body), [body]
    while unread:
        for kind, name in _named(unread.pop()):
            if kind == "worker" and name in library.workers:
                source.workers[name] = library.workers[name]
            elif kind == "template" and name in library.templates and name not in source.templates:
                source.templates[name] = library.templates[name]
                unread.append(library.templates[name])
    return source


def _named(spec: Object) -> Iterator[tuple[str, Any]]:
    yield "template", spec.get("template")
    for step in (*(spec.get("steps") or ()), *(spec.get("finally") or ())):
        yield "template", step.get("workflow")
        for task in (step, step.get("compensate") or {}, step.get("rescue") or {}):
            yield "worker", task.get("worker")
