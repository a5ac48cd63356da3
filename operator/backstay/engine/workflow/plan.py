"""A run's graph: a node for each step, with all that it inherits. `planner.py` builds it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from backstay.api.base import Object
from backstay.api.expressions import CompiledValue
from backstay.api.problems import Path
from backstay.api.resources.task import StepTask, Task, Undo
from backstay.api.resources.workflow import Step, TemplateSpec
from backstay.api.stored.ledger import SpecSnapshot
from backstay.engine.task import inheritance
from backstay.engine.workflow.computed_settings import Setting
from backstay.engine.workflow.hooks import Written


@dataclass(slots=True)
class Node:
    name: str
    index: int
    """Its place in graph order, and so its bit in a set of ancestors."""
    step: Step
    deps: tuple[str, ...]
    waits_for: tuple[str, ...]
    """Its deps and their hooks."""
    ancestors: int
    is_finally: bool
    written: Written
    reads_secret: bool = False
    """It can read an output that is stored as a Secret."""
    undo: Undo | None = None
    rescue: StepTask | None = None
    run_defaults: dict[str, Any] = field(default_factory=dict)
    detached: Object | None = None
    """For a fire-and-forget child: the spec of the Job that it creates and does not wait for."""
    templates: dict[str, CompiledValue] = field(default_factory=dict)
    """Its compiled expressions, by keys such as `undo`, `rescue`, `when`, `items`, `range` and `key`."""
    settings: Sequence[Setting] = ()
    """The computed settings of the step and of its rescue."""
    undo_settings: Sequence[Setting] = ()

    @property
    def path(self) -> Path:
        """Where it is in the spec."""
        return self.written.path

    def tasks(self) -> Iterator[tuple[StepTask, Path]]:
        """The step, its undo and its rescue, each with where it is in the spec."""
        for task, below in ((self.step, ()), (self.undo, ("compensate",)), (self.rescue, ("rescue",))):
            if task:
                yield task, (*self.path, *below)

    @property
    def follows(self) -> str | None:
        """For a step's `finally` hook: that step."""
        return self.written.hook_of if self.written.moment == "finally" else None

    @property
    def secret(self) -> bool:
        """Its own output is stored as a Secret."""
        return any(task and inheritance.store(task) == "Secret" for task in (self.step, self.rescue))

    @property
    def has_item_condition(self) -> bool:
        """Its `when` reads `item`, and so is judged for each item."""
        return "when" in self.templates and "item" in self.templates["when"].roots

    @property
    def batch_size(self) -> int:
        return (self.step.for_each and self.step.for_each.batch_size) or 1


@dataclass(slots=True)
class Plan:
    source: SpecSnapshot
    spec: TemplateSpec
    """It may be shared between runs, so a run's args are only in `args`."""
    args: Object
    """With the defaults of its parameters."""
    subflows: dict[str, "Plan"]
    """By name, every template that it calls at any depth."""
    nodes: dict[str, Node] = field(default_factory=dict)
    """In graph order, with the `finally` steps last."""
    templates: dict[str, CompiledValue] = field(default_factory=dict)
    """The run's own compiled expressions, by `result`, `key`, `unique`, `targets` and `runLabels`."""
    secret_result: bool = False
    depth: int = 0
    """How many levels of sub-flows are below it."""

    def edges(self, *, is_finally: bool) -> dict[str, tuple[str, ...]]:
        return {name: node.waits_for for name, node in self.nodes.items() if node.is_finally == is_finally}

    def may_skip(self, node: Node) -> bool:
        return bool(node.step.when or self.nodes[node.written.hook_of or node.name].step.when)

    def tasks(self) -> Iterator[Task]:
        """The tasks whose pod settings are known before they start."""
        for node in self.nodes.values():
            if not any(each.shapes_pod for each in (*node.settings, *node.undo_settings)):
                yield from (task for task, _ in node.tasks())

    def has_setting_from_args(self) -> bool:
        settings = (each for node in self.nodes.values() for each in (*node.settings, *node.undo_settings))
        return any("args" in each.value.roots for each in settings)
