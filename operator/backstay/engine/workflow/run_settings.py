"""What a run computes from its args as it starts: the steps that it wants, and its own labels."""

from typing import Any

from backstay.api.expressions import ExpressionError
from backstay.api.problems import Invalid, Problem, describe, invalid, parse, suggest
from backstay.api.resources.task import Task
from backstay.api.stored import values
from backstay.engine.workflow.plan import Plan

_TARGETS = ("spec", "targets")


def wanted_steps(plan: Plan) -> int:
    """A bit for the targets, their hooks and ancestors, `onStart` and the `finally` steps. Raises Invalid."""
    if (given := _value(plan, "targets")) is None:
        return (1 << len(plan.nodes)) - 1
    targets = [given] if isinstance(given, str) else given
    if not (isinstance(targets, list) and targets and all(isinstance(name, str) for name in targets)):
        raise invalid(_TARGETS, "it must give a step's name, a list of at least one, or null for all")
    steps, wanted = {step.name for step in plan.spec.steps or ()}, 0
    for name in targets:
        if name not in steps:
            hint = suggest(name, sorted(steps))
            raise invalid(_TARGETS, f"there is no step {describe(name)} in steps{hint}")
    chosen = set(targets)
    for node in plan.nodes.values():
        owner = node.written.hook_of or node.name
        if owner in chosen or owner not in steps:
            wanted |= 1 << node.index | (0 if node.is_finally else node.ancestors)
    return wanted


def labels(plan: Plan) -> dict[str, str]:
    """Raises Invalid."""
    given = (_value(plan, "runLabels") or {}).items()
    texts = {
        key: each if isinstance(each, str) else values.dumps(each) for key, each in given if each is not None
    }
    return _checked_labels(texts) if texts else {}


def problems(plan: Plan, *, complete: bool, secret: bool, called: bool) -> list[Problem]:
    """`complete`: no more args will be given. `called`: it is a sub-flow, which is not labelled."""
    try:
        if "targets" in plan.templates and (complete or plan.templates["targets"].constant):
            wanted_steps(plan)
        if plan.spec.run_labels and not called:
            labels(plan) if complete else _checked_labels(dict.fromkeys(plan.spec.run_labels, ""))
    except Invalid as error:
        withheld = "it cannot be used; the reason is withheld, since the args come from a Secret output"
        return [Problem(each.path, withheld) if secret else each for each in error.problems]
    return []


def _checked_labels(texts: dict[str, str]) -> dict[str, str]:
    try:
        parse(Task, {"labels": texts})
    except Invalid as error:
        raise Invalid(
            Problem(("spec", "runLabels", *each.path[1:]), each.message) for each in error.problems
        ) from None
    return texts


def _value(plan: Plan, field: str) -> Any:
    try:
        return plan.templates[field].render({"args": plan.args}) if field in plan.templates else None
    except ExpressionError as error:
        raise invalid(("spec", field), str(error)) from None
