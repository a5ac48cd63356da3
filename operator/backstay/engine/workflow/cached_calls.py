"""What a sub-flow must not hold if a step that calls it has `cache`."""

from collections.abc import Iterator

from backstay.api.problems import Problem
from backstay.api.resources.artifacts import FromUrl, is_computed, source_of
from backstay.api.resources.task import Task
from backstay.engine.task import artifact_rules
from backstay.engine.workflow.plan import Node, Plan


def problems(plan: Plan) -> Iterator[Problem]:
    """For an outermost plan, once all its sub-flows are planned. Each is reported at the step above it."""
    plans = {str(plan.source.spec.get("template", "")): plan, **plan.subflows}
    seen: set[tuple[str, bool]] = set()
    for top in plan.nodes.values():
        unread: list[tuple[Node, bool]] = [(top, False)]
        while unread:
            node, cached = unread.pop()
            call = (node.step.workflow or "", cached or node.step.cache is not None)
            if not call[0] or node.detached is not None or call in seen:
                continue
            seen.add(call)
            for inner in plans[call[0]].nodes.values():
                unread.append((inner, call[1]))
                if call[1] and (why := _unfit(inner.step) or (inner.rescue and _unfit(inner.rescue))):
                    cure = "put cache on other steps, not on a call to this template"
                    yield Problem(top.path, f"the step {inner.name!r} of {call[0]!r} {why}: {cure}")


def _unfit(task: Task) -> str | None:
    if task.external:
        return "waits for an answer, which is never reused"
    if task.resource and task.resource.delete_with_run:
        return "makes an object that goes with its run"
    sources = artifact_rules.gets(task).values()
    if (task.artifacts and task.artifacts.git) or any(map(_may_be_url, sources)):
        return "gets an artifact that can change under the same key"
    return None


def _may_be_url(source: str) -> bool:
    if is_computed(source):
        start = source.partition("${")[0]
        return "/" not in start or "://" in start
    return isinstance(source_of(source), FromUrl)
