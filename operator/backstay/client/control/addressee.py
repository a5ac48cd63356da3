"""Finds the Job or Workflow that an answer from outside must be put to."""

from dataclasses import dataclass

from backstay.api import kinds, names, selector
from backstay.api.base import Object
from backstay.api.problems import suggest
from backstay.api.stored.fields import is_final, label, parent_of, uid_of, version_of
from backstay.client.errors import Ambiguous, WrongState
from backstay.client.namespace import Namespace, split_step, state
from backstay.client.read import stored_run
from backstay.client.read.descendants import Descendants
from backstay.client.ref import Ref, Target
from backstay.concurrency import gather_some
from backstay.ports import NotFound


@dataclass(frozen=True, slots=True)
class Addressee:
    body: Object
    """A Job; or the Workflow whose step has no unfinished Job."""
    step: str | None = None


async def find(objects: Namespace, target: Target, step: str | None, *, undo: bool) -> Addressee:
    target, step = split_step(target, step)
    try:
        root = await objects.find(target)
    except NotFound:
        if step or not isinstance(target, str):
            raise
        if not (children := await _children_named(objects, target, undo=undo)):
            raise
        return Addressee(_one_of(children, target))
    if step is None and root["kind"] == "Job":
        return Addressee(root)
    while step and "/" in step:
        caller, step = step.split("/", 1)
        root = await _workflow_under(objects, root, caller, step.partition("/")[0], undo=undo)
    jobs, status = await Descendants(objects).walk(root), root.get("status", {})
    if step is not None:
        return await _of_step(objects, root, jobs, step, undo=undo)
    if status.get("phase") == ("CompensationFailed" if undo else "Held"):
        return Addressee(root, None if undo else status.get("failedStep"))
    waiting = ", ".join(
        f"{root['metadata']['name']}/{label(job, names.STEP)}"
        for job in jobs
        if _is_open(job) and is_undo(job) == undo
    )
    raise WrongState(f"{state(root)}: " + (f"name a step, such as {waiting}" if waiting else "no step waits"))


async def _workflow_under(objects: Namespace, root: Object, caller: str, step: str, *, undo: bool) -> Object:
    """The Workflow that `caller/step` leads to."""
    jobs = [job for job in await Descendants(objects).walk(root) if label(job, names.STEP) == caller]
    if workflow := await _workflow_with(objects, jobs, step, undo=undo):
        return workflow
    raise NotFound(
        f"{Ref.of(root)} has started no sub-flow or children with a step {step!r} under {caller!r}"
    )


async def _of_step(
    objects: Namespace, root: Object, jobs: list[Object], step: str, *, undo: bool
) -> Addressee:
    """The run's own step of that name; or, unless that one is external, a step or a child further down."""
    named = [job for job in jobs if label(job, names.STEP) == step and is_undo(job) == undo]
    named = [job for job in named if job is not root and label(job, names.ROLE) != "remind"]
    direct = {uid_of(job) for job in named if parent_of(job) == uid_of(root)}
    own = [job for job in named if uid_of(job) in direct or _rescues(job, direct)]
    if any(map(_is_open, own)):
        return Addressee(_one_of(own, step))
    steps = await stored_run.declared(objects, root) if root["kind"] == "Workflow" else {}
    declared = steps.get(step)
    if declared and ((declared.undo or {}) if undo else declared.task).get("external"):
        named = own
    is_held = root.get("status", {}).get("phase") == "Held"
    if any(map(_is_open, named)) or not (is_held or all(map(is_final, named))):
        return Addressee(_one_of(named, step))
    if declared:
        return Addressee(root, step)
    if workflow := await _workflow_with(objects, jobs, step, undo=undo):
        return Addressee(workflow, step)
    if named:
        return Addressee(_one_of(named, step))
    missing = f"child {step!r} that has started" if root["kind"] == "Job" else f"step {step!r}"
    raise NotFound(f"{root['kind']} {root['metadata']['name']} has no {missing}{suggest(step, steps)}")


async def _workflow_with(objects: Namespace, jobs: list[Object], step: str, *, undo: bool) -> Object | None:
    """The sub-flow or group of children that has the step, and of several the one that can use an answer."""
    below = await Descendants(objects).workflows(jobs)
    steps = await gather_some(lambda workflow: stored_run.declared(objects, workflow), below)
    having = [workflow for workflow, names_ in zip(below, steps, strict=True) if step in names_]
    live = [
        each
        for each in having
        if (each.get("status", {}).get("phase") == "CompensationFailed" if undo else not is_final(each))
    ]
    if len(live) > 1:
        raise Ambiguous(step, sorted(f"{Ref.of(each)}/{step}" for each in live))
    return max(live or having, key=version_of, default=None)


def is_undo(job: Object) -> bool:
    return bool(job["spec"].get("link", {}).get("role") == "undo")


def _rescues(job: Object, uids: set[str]) -> bool:
    return label(job, names.ROLE) == "rescue" and parent_of(job) in uids


def _is_open(job: Object) -> bool:
    """Whether it can be completed from outside, now or early."""
    status = job.get("status", {})
    external = job["spec"].get("external") or status.get("reason") == "AwaitingExternal"
    return bool(external) and not is_final(job) and status.get("reason") != "Rescuing"


def _one_of(jobs: list[Object], name: str) -> Object:
    """The Job that waits; or else the unfinished one, or the last to have ended."""
    unfinished = [job for job in jobs if not is_final(job)]
    candidates = [job for job in unfinished if _is_open(job)]
    candidates = candidates or [job for job in unfinished if label(job, names.ROLE) != "rescue"]
    if len(candidates) > 1:
        raise Ambiguous(name, sorted(str(Ref.of(job)) for job in candidates))
    return max(candidates or jobs, key=version_of)


async def _children_named(objects: Namespace, name: str, *, undo: bool) -> list[Object]:
    """The children that handlers registered under a name. A declared step is never found without its run."""
    if not selector.is_value(name):
        return []

    async def is_child(job: Object) -> bool:
        link = job["spec"].get("link", {})
        if link.get("role") != ("undo" if undo else "step"):
            return not undo and link.get("role") == "detached"
        group = await objects.get(kinds.WORKFLOW, link["parent"]["name"], link["parent"]["uid"])
        return group is not None and group["spec"].get("link", {}).get("role") == "children"

    jobs = await objects.list_with_members(kinds.JOB, f"{names.STEP}={name}")
    for some in (
        [job for job in jobs if not is_final(job)],
        sorted(filter(is_final, jobs), key=version_of)[-1:],
    ):
        if children := [
            job for job, fits in zip(some, await gather_some(is_child, some), strict=True) if fits
        ]:
            return children
    return []
