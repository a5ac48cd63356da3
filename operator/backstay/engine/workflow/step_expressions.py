"""Compiles the expressions of a plan, and checks that each reads only what it may."""

from dataclasses import replace
from typing import Any

from backstay.api import expressions
from backstay.api.expressions import CompiledValue
from backstay.api.problems import Path, suggest
from backstay.api.resources.task import StepTask, Task
from backstay.api.resources.workflow import Step
from backstay.engine.task import artifact_rules, inheritance, programs
from backstay.engine.workflow import computed_settings
from backstay.engine.workflow.computed_settings import Setting
from backstay.engine.workflow.mistakes import Mistakes
from backstay.engine.workflow.plan import Node, Plan


class ExpressionCompiler:
    def __init__(self, plan: Plan, mistakes: Mistakes, *, secret: bool) -> None:
        """`secret`: the run's args come from a Secret output."""
        self._plan, self._mistakes, self._secret = plan, mistakes, secret

    def add_run(self, forward: int) -> None:
        """`forward` has a bit for each step that is not in `finally`."""
        spec = self._plan.spec
        for key, value, path in (
            ("result", spec.result, ("result",)),
            ("key", spec.serial_key, ("serialKey",)),
            ("unique", spec.unique and spec.unique.key, ("unique", "key")),
            ("targets", spec.targets, ("targets",)),
            ("runLabels", spec.run_labels, ("runLabels",)),
        ):
            if compiled := self._compile(value, ("spec", *path), forward if key == "result" else 0):
                self._plan.templates[key] = compiled
                if key in ("targets", "runLabels") and "workflow" in compiled.roots:
                    self._mistakes.add(("spec", *path), "only args can be read here")

    def add_settings(self, node: Node, written: Step) -> None:
        own = self._settings(node, written, node.step, ())
        node.settings = own
        if written.rescue and node.rescue:
            taken = [*computed_settings.inherited(own, written.rescue, node.rescue)]
            found = taken + self._settings(node, written.rescue, node.rescue, ("rescue",))
            node.settings = own + [replace(each, of_rescue=True) for each in found]
        if written.compensate and node.undo:
            taken = [*computed_settings.inherited(own, written.compensate, node.undo)]
            node.undo_settings = taken + self._settings(node, written.compensate, node.undo, ("compensate",))
        called = self._plan.subflows.get(written.workflow or "")
        if called and node.reads_secret and called.has_setting_from_args():
            message = "its args can come from a Secret output, and the template computes a setting from args"
            self._mistakes.add((*node.path, "workflow"), f"{message}: pass the value to its step as an arg")

    def _settings(self, node: Node, written: StepTask, resolved: StepTask, below: Path) -> list[Setting]:
        found = []
        for address, text in written.computed_settings().items():
            path = (*below, *computed_settings.path_of(address, written))
            if self._plan.source.version == 1:
                if address[0] not in computed_settings.POD_FIELDS:
                    self._mistakes.add((*node.path, *path), computed_settings.NOT_EVALUATED)
            elif value := self._compile_in(node, expressions.SettingText(text), path):
                found.append(Setting(address, text, value, path))
                if why := self._unfit_setting(node, resolved, found[-1]):
                    self._mistakes.add((*node.path, *path), f"{why}: pass the value as an arg")
        return found

    def _unfit_setting(self, node: Node, task: Task, setting: Setting) -> str | None:
        per_item = "item" in setting.value.roots
        sources = [node.templates[key] for key in ("items", "range") if per_item and key in node.templates]
        if any(map(self._reads_secret, (setting.value, *sources))):
            return "this reads a Secret output, and anyone who can read the Job can read its settings"
        if per_item and node.batch_size > 1:
            return "the items of a batch share their settings"
        if per_item and setting.shapes_pod and inheritance.is_pooled(task):
            return "each item would start a pool of its own"
        return None

    def _reads_secret(self, value: CompiledValue) -> bool:
        nodes = [self._plan.nodes[name] for name in value.outputs if name in self._plan.nodes]
        return (self._secret and "args" in value.roots) or any(node.secret for node in nodes)

    def add_step(self, node: Node) -> None:
        step = node.step
        self._add_args(node, "args", step, ())
        self._add(node, "artifacts", artifact_rules.computed(step), ("artifacts",))
        cache_key = self._add(node, "cache", step.cache and step.cache.key, ("cache", "key"))
        if cache_key and step.for_each and "item" not in cache_key.roots:
            message = "every item would get the same output: use ${item} in the key"
            self._mistakes.add((*node.path, "cache", "key"), message)
        self._add(node, "key", step.serial_key, ("serialKey",))
        if (when := self._add(node, "when", step.when, ("when",))) and when.constant:
            self._mistakes.add((*node.path, "when"), "must be an expression: write it as ${...}")
        if step.for_each:
            self._add(node, "items", step.for_each.items, ("forEach", "items"))
            self._add(node, "range", step.for_each.range, ("forEach", "range"))
        if step.rescue:
            self._add_args(node, "rescue", step.rescue, ("rescue",))
        if undo := step.compensate:
            self._add_args(node, "undo", undo, ("compensate",))
            self._add(node, "undo_artifacts", artifact_rules.computed(undo), ("compensate", "artifacts"))

    def _add_args(self, node: Node, key: str, task: Task, below: Path) -> None:
        """The request of `http` or `resource` travels as an arg, but its mistakes name its own field."""
        args = task.args
        if program := programs.name_of(task):
            request, before = programs.request(task), len(self._mistakes)
            self._compile_in(node, request, (*below, program))
            if not self._mistakes and task.http and programs.pastes_into_body(task.http):
                message = "a value would go into this text unescaped: write the body as a mapping"
                self._mistakes.add((*node.path, *below, "http", "body"), message)
            if len(self._mistakes) == before:
                args = {**(args or {}), programs.arg_name(program): request}
        self._add(node, key, args, (*below, "args"))

    def _add(self, node: Node, key: str, value: Any, below: Path) -> CompiledValue | None:
        if compiled := self._compile_in(node, value, below):
            node.templates[key] = compiled
        return compiled

    def _compile_in(self, node: Node, value: Any, below: Path) -> CompiledValue | None:
        """`below` is where the value is in the step. Only its undo can read the step itself."""
        seen = node.ancestors | (below[0] == "compensate") << node.index
        item = node.step.for_each is not None and below[0] != "forEach"
        return self._compile(value, (*node.path, *below), seen, item=item)

    def _compile(self, value: Any, path: Path, seen: int, *, item: bool = False) -> CompiledValue | None:
        """None if it is unset or cannot be compiled. `seen` has a bit for each step that it may read."""
        if value is None or self._mistakes.full:
            return None
        template = None
        with self._mistakes.collecting():
            template = expressions.compile(value, path)
            if "item" in template.roots and not item:
                self._mistakes.add(path, "item exists only in a step with forEach, and not in forEach itself")
            if (parameters := self._plan.spec.parameters) is not None:
                # A caller's forEach passes `item` without its being declared.
                for name in sorted(template.args - parameters.keys() - {"item"}):
                    cure = suggest(name, parameters) or ": add it to parameters"
                    self._mistakes.add(path, f"there is no parameter {name!r}{cure}")
            for name in sorted(template.steps):
                if (other := self._plan.nodes.get(name)) is None:
                    self._mistakes.add(path, f"there is no step {name!r}{suggest(name, self._plan.nodes)}")
                elif not seen >> other.index & 1 and path[: len(other.path)] == other.path:
                    message = "only its undo and its finally can read it; a rescue's program gets `forward`"
                    self._mistakes.add(path, message)
                elif not seen >> other.index & 1:
                    cure = "add it to deps" if len(path) > 3 else "it has not run when this is needed"
                    self._mistakes.add(path, f"the step {name!r} is not an ancestor: {cure}")
        return template
