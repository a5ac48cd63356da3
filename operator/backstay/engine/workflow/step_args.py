"""Evaluates a step's expressions, and so gives the data that its Job starts from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.expressions import CompiledValue, ExpressionError
from backstay.api.problems import Path
from backstay.api.resources.task import Task
from backstay.api.stored import values
from backstay.api.stored.ledger import ItemFailure, StepResult
from backstay.engine.task import inheritance, programs
from backstay.engine.workflow import computed_settings
from backstay.engine.workflow.plan import Node
from backstay.engine.workflow.progress import RunProgress
from backstay_worker import codec

_FORWARD = ("args", "key", "cache", "when", "step_when", "items", "range", "rescue", "artifacts")
_UNDO = ("args", "key", "undo", "undo_artifacts")
TOO_LARGE_CURE = (
    "pass less, read it in a handler with job.outputs, give the list to a forEach, "
    "or stream it with `backstay output`"
)


class ArgsError(Exception):
    """An expression failed, or gave a value that cannot be used."""


def render(
    template: CompiledValue, scope: Mapping[str, Any], field: str, *, secret: bool, null_below: Path = ()
) -> Any:
    try:
        return template.render(scope, null_below=null_below)
    except ExpressionError as error:
        why = "an expression failed; its text is withheld, since it can read a Secret output"
        raise ArgsError(f"{field}: {why if secret else error}") from None


def as_key(value: Any) -> str:
    return value if isinstance(value, str) else values.dumps(value)


def _error(result: StepResult | None) -> Object | None:
    """What expressions see as `steps.NAME.error`."""
    if result is None or result.phase in ("Completed", "Skipped"):
        return None
    reason = str(result.reason or result.phase)
    return {"reason": reason, "message": result.message or reason, "exitCode": result.exit_code}


def _undo_reads_item(node: Node) -> bool:
    """`http` and `resource` have no `forward`, so in their undo the step's own name stands for the item."""
    return bool(node.step.for_each and node.undo and programs.is_provided(node.undo.app))


def _args_field(task: Task | None) -> str:
    """The request of `http` or `resource` travels as an arg, but its errors name its own field."""
    return str(task.handler) if task and programs.is_provided(task.app) else "args"


class Bindings:
    def __init__(self, run: RunProgress, scope: Object) -> None:
        self._run, self._scope = run, scope
        self._order = list(run.plan.nodes.values())
        # The last accumulation, which a chain extends by one output at a time.
        self._merged: tuple[int, int, Object] = (0, 0, {})

    def needs(self, node: Node | None) -> list[str]:
        """The steps whose outputs must be read to bind this step, or with None the run's result."""
        named = [name for template in self._templates(node) for name in template.outputs]
        if node and _undo_reads_item(node):
            named = [name for name in named if name != node.name]
        return list(dict.fromkeys([*named, *self._unmerged(self._accumulates(node))[1]]))

    def bind(self, node: Node, outputs: Mapping[str, Any]) -> "Bound":
        inherited = (
            self._accumulate(self._accumulates(node), outputs) if self._run.plan.spec.accumulate else {}
        )
        scope = {**self._scope, "steps": self._steps(node, outputs)}
        with_outcome = self._seeing_outcome(scope)
        return Bound(node, with_outcome if node.is_finally else scope, with_outcome, inherited)

    def result(self, outputs: Mapping[str, Any]) -> str:
        plan = self._run.plan
        if template := plan.templates.get("result"):
            scope = {**self._scope, "steps": self._steps(None, outputs)}
            value = render(template, scope, "result", secret=plan.secret_result)
        else:
            value = self._accumulate(self._accumulates(None), outputs) if plan.spec.accumulate else None
        return within_limit(value, "result")

    def _templates(self, node: Node | None) -> Iterable[CompiledValue]:
        templates = node.templates if node else self._run.plan.templates
        keys = (_UNDO if self._run.undoing else _FORWARD) if node else ("result",)
        settings = (node.undo_settings if self._run.undoing else node.settings) if node else ()
        return [*(templates[key] for key in keys if key in templates), *(each.value for each in settings)]

    def _steps(self, node: Node | None, outputs: Mapping[str, Any]) -> Object:
        steps = {}
        for name in {name for template in self._templates(node) for name in template.steps}:
            entry = self._run.step(name).result
            phase = entry.phase if entry else "Cancelled"
            steps[name] = {"output": outputs.get(name), "phase": phase, "error": _error(entry)}
        return steps

    def _seeing_outcome(self, scope: Object) -> Object:
        ledger = self._run.ledger
        cause = {"message": ledger.cause.message, "failedStep": ledger.cause.step} if ledger.cause else {}
        return {
            **scope,
            "workflow": {**scope["workflow"], "phase": str(ledger.outcome or "Compensating"), **cause},
        }

    def _accumulates(self, node: Node | None) -> int:
        plan = self._run.plan
        if not plan.spec.accumulate or (node is None and "result" in plan.templates):
            return 0
        return node.ancestors if node else (1 << len(plan.edges(is_finally=False))) - 1

    def _unmerged(self, ancestors: int) -> tuple[Object, list[str]]:
        """What has been accumulated towards these ancestors, and the steps still to be laid over it."""
        round_, done, merged = self._merged
        if round_ != self._run.ledger.round or ancestors & ((1 << done.bit_length()) - 1) != done or not done:
            done, merged = 0, self._run.plan.args
        rest, names = ancestors & ~done, []
        while rest:
            node = self._order[(rest & -rest).bit_length() - 1]
            rest &= rest - 1
            if not (node.step.for_each or node.written.moment):
                names.append(node.name)
        return merged, names

    def _accumulate(self, ancestors: int, outputs: Mapping[str, Any]) -> Object:
        merged, names = self._unmerged(ancestors)
        merged = dict(merged)
        for name in names:
            if isinstance(output := outputs[name], dict) and output.keys() != {"$bytes"}:
                merged.update(output)
        self._merged = (self._run.ledger.round, ancestors, merged)
        return merged


class Bound:
    """One step, with the outputs that its expressions need. Every method may raise ArgsError."""

    def __init__(self, node: Node, scope: Object, undo_scope: Object, inherited: Object) -> None:
        self._node, self._scope, self._undo_scope = node, scope, undo_scope
        self._subject = node.follows or node.name
        self._base = {**inherited, **inheritance.data_args(node.step)}

    def skipped(self) -> bool:
        try:
            if self._is_false(self._scope, "step_when"):
                return True
        except ArgsError:
            return True  # A bad `when` fails the step that has it, and not that step's `onStart`.
        return not self._node.has_item_condition and self._is_false(self._scope)

    def skips_item(self, item: Any) -> bool:
        return self._is_false({**self._scope, "item": item})

    def _is_false(self, scope: Object, key: str = "when") -> bool:
        wanted = self._render(key, "when", scope, True)
        if not isinstance(wanted, bool):
            raise ArgsError("when: it must give true or false; compare the value, as in ${args.count > 0}")
        return not wanted

    def items(self) -> Sequence[Any]:
        if "items" in self._node.templates:
            if not isinstance(items := self._render("items", "forEach.items", self._scope), list):
                raise ArgsError("forEach.items: it must give a list")
            return items
        given = self._render("range", "forEach.range", self._scope)
        bounds = given if isinstance(given, list) else [given]
        if not 1 <= len(bounds) <= 3 or any(type(bound) is not int for bound in bounds) or bounds[2:] == [0]:
            raise ArgsError(
                "forEach.range: it must be a count, [start, stop] or [start, stop, step], in whole numbers"
            )
        if len((span := range(*bounds))[: limits.ITEMS + 1]) > limits.ITEMS:
            raise ArgsError(f"forEach.range: the limit is {limits.ITEMS} items: split it into several runs")
        return span

    def settings(self, item: Object, *, undo: bool = False) -> computed_settings.Values:
        """The computed settings of the step and its rescue, or of its undo."""
        found = []
        for setting in self._node.undo_settings if undo else self._node.settings:
            # What an undo inherits must come out as it did for the step.
            scope = self._undo_scope if setting.path[0] == "compensate" else self._scope
            # The plan has made sure that no setting reads a Secret output.
            value = self._evaluate(setting.value, setting.field, {**scope, **item}, secret=False)
            if value is None and setting.address[0] in ("env", "labels") and self._has_failed(scope):
                value = "null"
            try:
                found.append((setting, computed_settings.checked(setting, value)))
            except ValueError as error:
                raise ArgsError(f"{setting.field}: {error}") from None
        return found

    def serial_key(self, item: Object) -> str | None:
        if "key" not in self._node.templates:
            return None
        return as_key(self._render("key", "serialKey", {**self._scope, **item}))

    def undo_serial_key(self, item: Object) -> str | None:
        """A step whose key cannot be computed never held one, though it may have been completed by hand."""
        try:
            return self.serial_key(item)
        except ArgsError:
            return None

    def data(self, item: Object) -> Object:
        """`item` is `{"item": ...}` in a fan-out, and otherwise empty."""
        data: Object = {"args": self._checked(self._args(item), "args")}
        if "cache" in self._node.templates:
            data["cacheKey"] = self._cache_key(item)
        if rescue := self._node.rescue:
            own = self._render("rescue", f"rescue.{_args_field(rescue)}", {**self._scope, **item}, {})
            data["rescueArgs"] = {**inheritance.data_args(rescue), **own}
        return data | self._sources("artifacts", {**self._scope, **item})

    def _cache_key(self, item: Object) -> str:
        key = self._render("cache", "cache.key", {**self._scope, **item})
        if key in (None, ""):
            raise ArgsError("cache.key: it is empty, so unrelated work would share one output")
        within_limit(key, "cache.key")
        return as_key(key)

    def undo_data(
        self, item: Object, output: Any, ended: StepResult | ItemFailure | None, key: str
    ) -> Object:
        args, undo = self._args(item), self._node.undo
        scope = {**self._undo_scope, **item}
        if _undo_reads_item(self._node):
            fault = ended and {"reason": ended.reason, "message": ended.message, "exitCode": None}
            seen = {"output": output, "phase": "Discarded" if ended else "Completed", "error": fault}
            scope["steps"] = {**scope["steps"], self._node.name: seen}
        own = self._render("undo", f"compensate.{_args_field(undo)}", scope, {})
        failed = ended is not None and not (isinstance(ended, StepResult) and ended.phase == "Completed")
        error = (ended.message or ended.reason or "it did not finish") if ended and failed else None
        forward = {"args": args, "output": output, "error": error, "key": key}
        data = {"args": {**args, **(inheritance.data_args(undo) if undo else {}), **own}, "forward": forward}
        return data | self._sources("undo_artifacts", {**self._undo_scope, **item})

    @property
    def args_use_item(self) -> bool:
        template = self._node.templates.get("args")
        return template is not None and "item" in template.roots

    def shared_args(self) -> Object:
        """The args that all the items of a batch have."""
        return self._checked(self._base if self.args_use_item else self._args({}), "args")

    def own_args(self, item: Any) -> Object:
        """What an item of a batch lays over `shared_args`, if `args_use_item`."""
        return dict(self._render("args", "args", {**self._scope, "item": item}))

    def _sources(self, key: str, scope: Object) -> Object:
        """The values of the expressions in `artifacts`, as a part of the Job's data."""
        sources = self._render(key, "artifacts", scope)
        return {"artifacts": self._checked(sources, "artifacts")} if sources else {}

    def _args(self, item: Object) -> Object:
        own = self._render("args", _args_field(self._node.step), {**self._scope, **item}, {})
        return {**self._base, **item, **own}

    def _checked(self, args: Object, field: str) -> Object:
        within_limit(args, field)
        return args

    def _render(self, key: str, field: str, scope: Object, default: Any = None) -> Any:
        if (template := self._node.templates.get(key)) is None:
            return default
        secret = self._node.reads_secret or (key.startswith("undo") and self._node.secret)
        return self._evaluate(template, field, scope, secret=secret)

    def _evaluate(self, template: CompiledValue, field: str, scope: Object, *, secret: bool) -> Any:
        null_below = ("steps", self._subject, "output") if self._has_failed(scope) else ()
        return render(template, scope, field, secret=secret, null_below=null_below)

    def _has_failed(self, scope: Object) -> bool:
        """A step that failed has no output, and an undo or a hook that reads it must run all the same."""
        return bool(scope["steps"].get(self._subject, {}).get("phase", "Completed") != "Completed")


def within_limit(value: Any, field: str) -> str:
    text = values.dumps(value)
    if (size := codec.size(text)) > limits.RESOLVED:
        raise ArgsError(
            f"{field}: this comes to {size} bytes and the limit is {limits.RESOLVED}: {TOO_LARGE_CURE}"
        )
    return text
