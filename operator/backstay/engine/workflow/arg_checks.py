"""Finds missing, unknown and mistyped args before a run's first step starts.

These checks are not part of the plan, because a run that has started must always be able to load its plan.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from backstay.api import expressions, limits
from backstay.api.base import Object
from backstay.api.expressions import CompiledValue, ExpressionError, paths
from backstay.api.problems import Path, Problem, format_path, suggest
from backstay.api.resources.parameter import Parameter
from backstay.api.stored import values
from backstay.engine.task import artifact_rules, inheritance, programs
from backstay.engine.workflow import computed_settings, planner, run_settings
from backstay.engine.workflow.mistakes import MOST
from backstay.engine.workflow.plan import Node, Plan

_UNKNOWN = object()
"""The value of an arg that is computed while the run goes on."""
_RUN_FIELDS = {"result": "result", "key": "serialKey", "unique": "unique"}


@dataclass(frozen=True, slots=True)
class _Args:
    """As much as is known of a run's args."""

    values: Object
    complete: bool
    """No other arg will be given."""
    secret: bool
    """They come from a Secret output, so no message may quote them."""


class _Calls:
    """Bounds the work on sub-flows. One that is left out is still checked when it is called."""

    def __init__(self, outermost: Plan) -> None:
        self._outermost, self._plans = outermost, dict(outermost.subflows)
        self._seen: set[tuple[int, bool]] = set()
        self._steps_left = 10 * limits.STEPS

    def plan_of(self, template: str) -> Plan:
        # A run's own template has no plan as a sub-flow, even if it is called again.
        if template not in self._plans:
            self._plans[template] = planner.plan(
                self._outermost.source.model_copy(update={"spec": {"template": template}})
            )
        return self._plans[template]

    def should_check(self, node: Node, called: Plan, *, certain: bool) -> bool:
        if (id(node), certain) in self._seen or self._steps_left < 0:
            return False
        self._seen.add((id(node), certain))
        self._steps_left -= len(called.nodes)
        return True


def problems(
    plan: Plan, *, complete: bool = True, secret: bool = False, called: bool = False
) -> list[Problem]:
    """`complete`: no more args will be given. `called`: it is a sub-flow, whose caller checked the names."""
    args = _Args(plan.args, complete, secret)
    unknown = () if called else _undeclared(plan, plan.args, ("spec", "args"))
    found = [*unknown, *_against_parameters(plan, args, ("spec", "args"))]
    found += computed_settings.in_workers(plan.spec.workers or {})
    if not called:
        found += _unusable_expressions(plan)
    if complete and not called:
        for name, node in islice(artifact_rules.needed_from_caller(plan.nodes), MOST):
            message = f"it gets caller/{name}, and no step calls this run: call it as a sub-flow"
            found.append(Problem((*node.path, "artifacts", "get"), message))
    found = found or run_settings.problems(plan, complete=complete, secret=secret, called=called)
    # A misspelt arg is also a missing one, and saying so for each step that reads it would not help.
    return found or list(islice(_within(plan, args, _Calls(plan), certain=True), MOST))


def _unusable_expressions(plan: Plan) -> Iterator[Problem]:
    """Expressions that would show their mistake only in a pod, or in the middle of an undo."""
    for node in plan.nodes.values():
        step = node.written.step
        for below, task in (((), step), (("compensate",), step.compensate), (("rescue",), step.rescue)):
            for place in computed_settings.in_references(task) if task else ():
                yield Problem((*node.path, *below, *place), computed_settings.NOT_EVALUATED)
            yield from computed_settings.near_misses(task, (*node.path, *below)) if task else ()
        if step.for_each and "undo" in node.templates and not programs.name_of(step.compensate):
            output, read = ("steps", node.name, "output"), node.templates["undo"].plain_paths
            if any(isinstance(key, str) for path in read if path[:3] == output for key in path[3:4]):
                message = "is the list of all items: read the item's in forward.output"
                yield Problem((*node.path, "compensate", "args"), f"steps.{node.name}.output {message}")


def _undeclared(plan: Plan, names: Iterable[str], at: Path) -> Iterator[Problem]:
    if (parameters := plan.spec.parameters) is None:
        return
    listed = f": the parameters are {values.clip(', '.join(parameters), 200) or 'none'}"
    for name in islice((name for name in names if name not in parameters), MOST):
        yield Problem((*at, name), f"there is no such parameter{suggest(name, parameters) or listed}")


def _against_parameters(plan: Plan, args: _Args, at: Path) -> Iterator[Problem]:
    for name, parameter in (plan.spec.parameters or {}).items():
        if name not in args.values:
            if parameter.required and args.complete:
                yield Problem((*at, name), f"is required{_purpose(parameter)}")
        elif args.values[name] is not _UNKNOWN and (
            mistake := parameter.mistake(args.values[name], is_arg=True)
        ):
            withheld = "does not fit its parameter; it is withheld, since it comes from a Secret output"
            yield Problem((*at, name), withheld if args.secret else mistake + _purpose(parameter))


def _purpose(parameter: Parameter) -> str:
    return f" ({values.clip(' '.join(parameter.description.split()), 200)})" if parameter.description else ""


def _within(plan: Plan, args: _Args, calls: _Calls, *, certain: bool) -> Iterator[Problem]:
    """`certain`: no `when` lies between the outermost run and this plan."""
    if certain:
        yield from _missing(plan, args)
    for node in plan.nodes.values():
        sure = certain and not plan.may_skip(node) and _is_surely_wanted(plan, node)
        if node.step.workflow and calls.should_check(node, calls.plan_of(node.step.workflow), certain=sure):
            yield from _in_call(plan, node, args, calls, certain=sure)


def _is_surely_wanted(plan: Plan, node: Node) -> bool:
    return node.is_finally or "targets" not in plan.templates


def _missing(plan: Plan, args: _Args) -> Iterator[Problem]:
    """The plain paths into `args` that will be read and are not there."""
    seen: set[Path] = set()
    for reader, at, template in _certain_reads(plan):
        for path in template.plain_paths:
            if path[0] != "args" or path in seen:
                continue
            seen.add(path)
            try:
                _value_at(args, path)
            except ExpressionError as error:
                why = "it is missing" if args.secret else error
                cure = "pass it, or give a default with .?key.orValue(...)"
                yield Problem(at, f"{reader} reads {format_path(path)}, but {why}; {cure}")


def _certain_reads(plan: Plan) -> Iterator[tuple[str, Path, CompiledValue]]:
    for node in (each for each in plan.nodes.values() if _is_surely_wanted(plan, each)):
        despite_when = ("when", "items", "range") if node.has_item_condition else ("when",)
        if (step := node.written.hook_of) and plan.may_skip(plan.nodes[step]):
            continue
        for key, template in node.templates.items():
            if key in despite_when or not node.step.when:
                yield f"the step {node.name!r}", node.path, template
        for setting in () if node.step.when else (*node.settings, *node.undo_settings):
            yield f"the step {node.name!r}", (*node.path, *setting.path), setting.value
    for key, field in _RUN_FIELDS.items():
        if key in plan.templates:
            yield field, ("spec", field), plan.templates[key]


def _value_at(args: _Args, path: Path) -> Any:
    """Raises ExpressionError if it is sure to be missing."""
    name = path[1] if len(path) > 1 else None
    if name is None or args.values.get(str(name), None if args.complete else _UNKNOWN) is _UNKNOWN:
        return _UNKNOWN
    # Whoever adds args may replace this one too.
    with suppress(*([] if args.complete else [ExpressionError])):
        return paths.follow({"args": args.values}, path)
    return _UNKNOWN


def _in_call(plan: Plan, node: Node, args: _Args, calls: _Calls, *, certain: bool) -> Iterator[Problem]:
    name, at = node.step.workflow or "", (*node.path, "args")
    called = calls.plan_of(name)
    yield from islice(artifact_rules.call_problems(node, called.nodes), MOST)
    written = {**inheritance.data_args(node.step), **_computed(node.step.args or {}, args)}
    # What `forEach` and `accumulate` add need not be declared.
    implied = {"item": _UNKNOWN} if node.step.for_each else {}
    passed = _Args({**called.args, **implied, **written}, complete=True, secret=args.secret)
    if plan.spec.accumulate:
        accumulated = (
            dict.fromkeys(passed.values, _UNKNOWN) if node.ancestors else {**called.args, **args.values}
        )
        complete = args.complete and not node.ancestors
        passed = replace(passed, values={**accumulated, **implied, **written}, complete=complete)
    found = [*_undeclared(called, written, at), *_against_parameters(called, passed, at)]
    yield from (Problem(each.path, f"for the template {name!r}: {each.message}") for each in found)
    for each in () if found else _within(called, passed, calls, certain=certain):
        yield Problem(at, f"when it calls {name!r}, {each}")


def _computed(written: Mapping[str, Any], args: _Args) -> Object:
    """A step's args, as far as they are literals or plain paths into the run's."""
    known = dict.fromkeys(written, _UNKNOWN)
    for name, value in written.items():
        template = expressions.compile(value)
        if template.constant:
            known[name] = template.render({})
        elif isinstance(value, str) and not template.is_text and template.roots == {"args"}:
            with suppress(ExpressionError):
                known[name] = next((_value_at(args, path) for path in template.plain_paths), _UNKNOWN)
    return known
