"""Which artifacts a task may get and put."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import TYPE_CHECKING

from backstay.api import expressions
from backstay.api.base import Object
from backstay.api.problems import Invalid, Path, Problem, invalid, suggest
from backstay.api.resources.artifacts import NO_STORE, FromStep, is_computed, source_of
from backstay.api.resources.job import JobSpec
from backstay.api.resources.task import Task
from backstay.engine.task import inheritance, programs
from backstay_worker import wire

if TYPE_CHECKING:
    from backstay.engine.workflow.plan import Node

CALLER = "caller"
"""In a source, the step that called this sub-flow."""


def puts(task: Task) -> list[str]:
    return (task.artifacts and task.artifacts.put) or []


def gets(task: Task) -> dict[str, str]:
    return (task.artifacts and task.artifacts.get) or {}


def reads(task: Task) -> set[str]:
    """The names of what is in its folder when it starts."""
    return set(task.artifacts.read if task.artifacts else ())


def to_move(spec: Object) -> wire.Artifacts:
    """What a pod is told of the artifacts in a task's spec."""
    declared = spec.get("artifacts", {})
    return {
        "get": any(map(declared.get, ("get", "text", "git"))),
        "put": declared.get("put", []),
        "optional": declared.get("optional", []),
        "always": declared.get("always", []),
        "workspace": declared.get("workspace", {}),
    }


def may_omit(task: Task | None, name: str) -> bool:
    return bool(task and task.artifacts and name in (task.artifacts.optional or ()))


def always(task: Task) -> list[str]:
    return (task.artifacts and task.artifacts.always) or []


def computed(task: Task | None) -> Object | None:
    """The parts of its `artifacts` that hold an expression, if any do."""
    found: Object = {}
    for (*parents, name), text in _expressions(task):
        reduce(lambda into, parent: into.setdefault(parent, {}), parents, found)[name] = text
    return found or None


def _expressions(task: Task | None) -> list[tuple[tuple[str, ...], str]]:
    if not (declared := task and task.artifacts):
        return []
    texts: dict[tuple[str, ...], str] = {("get", name): text for name, text in (declared.get or {}).items()}
    texts |= {("publish", name): text for name, text in (declared.publish or {}).items()}
    for name, git in (declared.git or {}).items():
        texts |= {("git", name, "repo"): git.repo, ("git", name, "revision"): git.revision or ""}
    return [(address, text) for address, text in texts.items() if is_computed(text)]


def require_none(tasks: Iterable[Task | None], path: Path) -> None:
    """For an installation that has no object store. Raises Invalid."""
    if any(task and task.artifacts for task in tasks):
        raise invalid(path, NO_STORE)


def is_from_caller(nodes: Mapping[str, Node], source: FromStep) -> bool:
    return source.step == CALLER and CALLER not in nodes


def needed_from_caller(nodes: Mapping[str, Node]) -> Iterator[tuple[str, Node]]:
    """Each artifact that a template cannot do without, with a step that gets it."""
    for node in nodes.values():
        for task, _ in node.tasks():
            for name, source in _step_sources(task):
                if is_from_caller(nodes, source) and not may_omit(task, name):
                    yield source.name, node


def call_problems(node: Node, called: Mapping[str, Node]) -> Iterator[Problem]:
    """For a step that calls a template, which has these nodes."""
    at, template = (*node.path, "artifacts"), node.step.workflow
    for name, reader in needed_from_caller(called):
        if name not in reads(node.step):
            message = f"the step {reader.name!r} of {template!r} gets {CALLER}/{name}: add {name!r} here"
            yield Problem((*at, "get"), message)
    made = {name for each in called.values() for name in puts(each.step)} if puts(node.step) else set()
    for name in puts(node.step):
        if name not in made:
            yield Problem((*at, "put"), f"no step of {template!r} puts {name!r}{suggest(name, made)}")


def source_problem(nodes: Mapping[str, Node], reader: Node, source: FromStep, *, undo: bool) -> str | None:
    """Why a step, or its undo, cannot get that artifact."""
    if is_from_caller(nodes, source):
        return None
    if (writer := nodes.get(source.step)) is None:
        return f"there is no step {source.step!r}{suggest(source.step, nodes)}"
    if not (reader.ancestors >> writer.index & 1 or (undo and writer is reader)):
        return f"the step {source.step!r} is not an ancestor: add it to deps"
    if source.name not in puts(writer.step):
        hint = suggest(source.name, puts(writer.step)) or ": add it to that step's artifacts.put"
        return f"the step {source.step!r} does not put {source.name!r}{hint}"
    if source.item is not None and not writer.step.for_each:
        return f"the step {source.step!r} has no forEach: remove the index"
    return None


def step_problems(nodes: Mapping[str, Node], node: Node, *, workspace: bool) -> Iterator[Problem]:
    """For a resolved step, with its undo and its rescue. `workspace`: its run may have one."""
    for task, at in node.tasks():
        if not task.artifacts:
            continue
        calls, here = bool(node.step.workflow) and task is node.step, (*at, "artifacts")
        for field in ("keep", "publish", "always", "workspace"):
            if calls and getattr(task.artifacts, field):
                yield Problem((*here, field), "move it to the sub-flow's step that puts the artifact")
        for name, url in (task.artifacts.publish or {}).items() if node.step.for_each else ():
            if not _reads_item(url):
                message = "every item would replace the last one's: use ${item} in the path"
                yield Problem((*here, "publish", name), message)
        if task.artifacts.workspace and not calls and (problem := _workspace_problem(node, task, workspace)):
            yield Problem((*here, "workspace"), problem)
        batched = node.batch_size > 1
        yield from _task_problems(task, at, computes=not batched and task is not node.rescue, calls=calls)
        for name, source in _step_sources(task):
            if problem := source_problem(nodes, node, source, undo=task is node.undo):
                yield Problem((*here, "get", name), problem)
        if batched and always(task):
            yield Problem((*here, "always"), "each item needs a Job of its own: remove batchSize")
        if batched and (both := reads(task).intersection(puts(task))):
            yield Problem(here, f"a batch cannot both get and put {min(both)!r}: rename one")


def job_problems(spec: JobSpec) -> Iterator[Problem]:
    """For a resolved Job that is no step, with its rescue."""
    for task, at in ((spec, ("spec",)), (spec.rescue, ("spec", "rescue"))):
        if task and task.artifacts:
            yield from _task_problems(task, at, computes=False)
            if task.artifacts.workspace:
                yield Problem((*at, "artifacts", "workspace"), "only a Workflow has a workspace: remove this")
            for name, source in _step_sources(task):
                if source.step not in (spec.deps or ()) or source.item is not None:
                    cure = "write JOB/NAME, and add that Job to deps"
                    yield Problem((*at, "artifacts", "get", name), f"it is not an artifact of a dep: {cure}")


def _workspace_problem(node: Node, task: Task, workspace: bool) -> str | None:
    if not workspace:
        return "the run has no workspace: set spec.workspace"
    if inheritance.is_pooled(task):
        return "a pool does not get the workspace: use a worker that has no pool"
    if node.step.for_each:
        return "every item would store the same path: have a later step put it, or use $BACKSTAY_ARTIFACTS"
    return None


def _reads_item(text: str) -> bool:
    try:
        return "item" in expressions.compile(text).roots
    except Invalid:
        return True  # The mistake is reported where the step's expressions are compiled.


def _step_sources(task: Task) -> Iterator[tuple[str, FromStep]]:
    for name, text in gets(task).items():
        if not is_computed(text) and isinstance(source := source_of(text), FromStep):
            yield name, source


def _task_problems(task: Task, path: Path, *, computes: bool, calls: bool = False) -> Iterator[Problem]:
    built_in = programs.name_of(task) or programs.is_provided(task.app)
    if not calls and (built_in or not inheritance.has_program(task)):
        message = "only a command, a handler or a sub-flow has files: remove artifacts"
        yield Problem((*path, "artifacts"), message)
    for address, text in _expressions(task):
        at = (*path, "artifacts", *address)
        if not computes:
            yield Problem(at, "an expression works only in a step without batchSize, and in its undo")
        elif text.startswith("https:"):
            # Text that was pasted into a URL could change its host or its path.
            yield Problem(at, "an https URL cannot be filled in: make the whole value one expression")
