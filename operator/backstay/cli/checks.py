"""Every mistake in a set of manifests, each with its file and line."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from backstay.api.base import Object, Resource
from backstay.api.manifests import load
from backstay.api.manifests.load import Document
from backstay.api.problems import Invalid, Path, Problem, parse, suggest
from backstay.api.resources.job import Job
from backstay.api.resources.job_batch import JobBatch
from backstay.api.resources.schedule import Schedule
from backstay.api.resources.workflow import Workflow, WorkflowTemplate
from backstay.api.stored import values
from backstay.cli.files import Manifests
from backstay.client.submit.build import Json
from backstay.engine.task.definitions import Definitions
from backstay.engine.task.inheritance import literal_args
from backstay.engine.task.resolve import check
from backstay.engine.workflow import graph

_MISSING = re.compile(r"there is no (worker|WorkflowTemplate) '([^']*)'")
_INSIDE = re.compile(r"in the (Worker|template) '([^']*)'")
# What stays true of a document after the fields that break its schema are set aside.
_REFERENCES = {"deps", "worker", "workflow", "template", "name", "args", "when", "result", "items", "range"}
_KINDS = {"worker": "Worker", "template": "WorkflowTemplate"}


@dataclass
class Findings:
    mistakes: list[Problem] = field(default_factory=list)
    doubts: list[Problem] = field(default_factory=list)
    """What is a mistake only if it is not to be found elsewhere."""

    def require_none(self) -> None:
        if self.mistakes:
            raise Invalid(self.mistakes)


def definitions(manifests: Manifests, beneath: Definitions | None = None) -> Definitions:
    """The files' Workers and templates, laid over those `beneath`."""
    workers, templates = ({**beneath.workers}, {**beneath.templates}) if beneath else ({}, {})
    for document in manifests.documents:
        kind, name = _identity(document)
        if document.resource and kind in ("Worker", "WorkflowTemplate"):
            (workers if kind == "Worker" else templates)[name] = document.body["spec"]
    return Definitions(workers, templates)


def examine(
    manifests: Manifests, cluster: Definitions | None, *, images: bool, args: Json | None = None
) -> Findings:
    """`cluster` is all else that can be named, and `args` are the command line's. None means not known."""
    known, findings = definitions(manifests, cluster), Findings([*manifests.problems, *_twins(manifests)])
    found = [(each, [*_problems(each, known, images, args)]) for each in manifests.documents]
    faulty = {
        _identity(each): own for each, own in found if not each.resource or not all(map(_is_missing, own))
    }
    for document, problems in found:
        for problem in document.place(problems):
            if _is_echo(problem, document, faulty):
                continue
            # What calls a template may bring workers of its own.
            unsure = cluster is None or (
                _identity(document)[0] == "WorkflowTemplate" and "worker" in problem.path
            )
            doubt = unsure and _is_missing(problem) and not _is_near_miss(problem, document)
            (findings.doubts if doubt else findings.mistakes).append(problem)
    findings.mistakes += _job_cycle(manifests)
    order = {
        name: place for place, name in enumerate(dict.fromkeys(each.file for each in manifests.documents))
    }
    findings.mistakes.sort(key=lambda problem: (order.get(problem.file or "", -1), problem.line or 0))
    return findings


def absent_deps(manifests: Manifests) -> Iterator[Problem]:
    """The deps that name no Job in the files."""
    names = {name for kind, name in map(_identity, manifests.documents) if kind == "Job"}
    batches = {name for kind, name in map(_identity, manifests.documents) if kind == "JobBatch"}
    for document in manifests.documents:
        if isinstance(job := document.resource, Job):
            yield from document.place(
                Problem(
                    ("spec", "deps", place), f"there is no Job {dep!r} in these files{suggest(dep, names)}"
                )
                for place, dep in enumerate(job.spec.deps or ())
                if dep not in names and dep.rpartition("-")[0] not in batches
            )


def boolean_keys(manifests: Manifests) -> Iterator[Problem]:
    """kubectl reads the keys y, n, on, off, yes and no as true and false, which is seldom what was meant."""
    message = "YAML reads a key such as n, y, on or no as true or false: put it in quotes"
    for document in manifests.documents:
        paths = _boolean_keys(document.body["spec"], ("spec",)) if document.resource else ()
        yield from document.place(Problem(path, message) for path in paths)


def _boolean_keys(value: object, path: Path) -> Iterator[Path]:
    entries = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, each in entries:
        if key in ("true", "false"):
            yield (*path, key)
        yield from _boolean_keys(each, (*path, key))


def require_callable(template: str, known: Definitions, args: Json, *, images: bool) -> None:
    """Raises Invalid unless a run of just this template could start."""
    run = _with_args(parse(Workflow, {"spec": {"template": template}}), args)
    if problems := check(run, known, images=images):
        raise Invalid(
            replace(each, path=()) if each.path == ("spec", "template") else each for each in problems
        )


def _with_args(workflow: Workflow, args: Json) -> Workflow:
    merged = literal_args(workflow.spec) | values.loads(args.text)
    spec = workflow.spec.model_copy(update={"args": None, "args_json": values.dumps(merged)})
    return workflow.model_copy(update={"spec": spec})


def _identity(document: Document) -> tuple[str, str]:
    match document.body:
        case {"kind": str(kind), "metadata": {"name": str(name)}}:
            return kind, name
        case {"kind": str(kind)}:
            return kind, ""
    return "", ""


def _twins(manifests: Manifests) -> Iterator[Problem]:
    first: dict[tuple[str, ...], Document] = {}
    for document in manifests.documents:
        if resource := document.resource:
            meta = resource.metadata
            other = first.setdefault((resource.kind, meta.namespace, meta.name), document)
            if meta.name and other is not document:
                file, line = other.locate(("metadata", "name"))
                message = f"there is already a {resource.kind} {meta.name!r} at {file}:{line}: rename one"
                yield from document.place([Problem(("metadata", "name"), message)])


def _job_cycle(manifests: Manifests) -> list[Problem]:
    jobs = {
        job.metadata.name: (each, job.spec.deps or [])
        for each in manifests.documents
        if isinstance(job := each.resource, Job)
    }
    if loop := graph.cycle({name: deps for name, (_, deps) in jobs.items()}):
        message = f"these Jobs wait for each other: {graph.describe(loop)}; remove one dep"
        return jobs[loop[0]][0].place([Problem(("spec", "deps"), message)])
    return []


def _problems(document: Document, known: Definitions, images: bool, args: Json | None) -> Iterator[Problem]:
    resource = document.resource or _salvage(document)
    # What was set aside from a salvaged document may have been its args, or the `when` that guards one.
    more_args = not document.resource or (isinstance(resource, Workflow) and args is None)
    if isinstance(resource, Workflow) and args:
        resource = _with_args(resource, args)
    inner: Path = ()
    if isinstance(resource, Schedule):
        spec = resource.spec
        inner = ("job",) if spec.job else ("workflow",)
        try:
            run = {"spec": spec.run_spec(datetime.now(UTC))}
            resource = parse(Job, run) if spec.job else parse(Workflow, run)
        except Invalid as error:
            yield from error.problems
    if isinstance(resource, JobBatch):
        inner, resource = ("task",), Job(spec=resource.spec.task)
    if isinstance(resource, Job | Workflow | WorkflowTemplate):
        for problem in check(resource, known, images=images, more_args=more_args):
            about_parameters = problem.path[1:2] == ("args",)
            if document.resource or (_REFERENCES.intersection(problem.path) and not about_parameters):
                yield replace(problem, path=(*problem.path[:1], *inner, *problem.path[1:]))


def _salvage(document: Document) -> Resource | None:
    """The document without the fields that break its schema, so that its graph can be checked as well."""
    if (model := load.MODELS.get(_identity(document)[0])) is None:
        return None
    body: Object = {"spec": copy.deepcopy(document.body.get("spec"))}
    for _ in range(2):
        try:
            return parse(model, body)
        except Invalid as error:
            for problem in error.problems:
                if problem.path[-2:-1] != ("workers",):
                    load.drop(body, problem.path)
    return None


def _is_missing(problem: Problem) -> bool:
    return _MISSING.search(problem.message) is not None


def _is_near_miss(problem: Problem, document: Document) -> bool:
    missing = _MISSING.match(problem.message)
    match document.body["spec"]:
        case {"workers": dict(inline)} | {"workflow": {"workers": dict(inline)}} if missing:
            return missing[1] == "worker" and bool(suggest(missing[2], inline))
    return False


def _is_echo(problem: Problem, document: Document, faulty: dict[tuple[str, str], list[Problem]]) -> bool:
    """Whether it only repeats what is reported at the Worker or template that it names."""
    if named := _INSIDE.match(problem.message) or _MISSING.match(problem.message):
        other = _KINDS.get(named[1], named[1]), named[2]
        if other in faulty and other != _identity(document):
            return not (named.re is _INSIDE and _is_missing(problem))
    base = document.resource.spec.template if isinstance(document.resource, Workflow) else None
    repeated = faulty.get(("WorkflowTemplate", base or ""), [])
    return not _is_missing(problem) and Problem(problem.path, problem.message) in repeated
