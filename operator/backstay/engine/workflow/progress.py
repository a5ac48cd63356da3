"""A run's progress through its three stages: forward, undo, finally.

All that it knows is in its plan and its ledger, or is told to it again after a restart by `adopt` and
`record`. A step costs time in proportion to its edges, not to the size of the graph.
"""

from typing import Literal

from backstay.api.resources.status import Reason
from backstay.api.resources.workflow import WorkflowPhase
from backstay.api.stored import values
from backstay.api.stored.ledger import Cause, Ledger, StepRecord, StepResult
from backstay.engine.workflow import saga
from backstay.engine.workflow.graph import Frontier
from backstay.engine.workflow.plan import Node, Plan

# The ledger keeps the messages of this many steps, cut to this length. Their Jobs have the rest.
_MESSAGES = 100
_MESSAGE = 500


class RunProgress:
    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.plan, self.ledger = plan, ledger
        self.active: dict[str, None] = {}
        """The steps of this stage that have begun and not ended."""
        self.reload()

    def reload(self) -> None:
        """Work out from the ledger where the stage is."""
        plan, ledger = self.plan, self.ledger
        edges = saga.order(plan) if self.undoing else plan.edges(is_finally=ledger.stage != "Forward")
        self._frontier = Frontier(edges)
        self._next: Node | None = None
        self._due_hooks = {
            name: node
            for name, node in plan.nodes.items()
            if node.follows and self.role(node) == "finally" and self.ended(node.follows)
            if not (self.ended(name) or name in self.active)
        }
        """The `finally` hooks that have yet to begin after their step. No failure or halt holds them back."""
        self._messages = sum(bool(each.result and each.result.message) for each in ledger.steps.values())

    @property
    def undoing(self) -> bool:
        return self.ledger.stage == "Undo"

    @property
    def held(self) -> bool:
        ledger = self.ledger
        waiting = ledger.stage == "Forward" and ledger.cause is not None and not ledger.halt
        return waiting and self.plan.spec.on_failure == "Hold"

    @property
    def awaits_person(self) -> bool:
        """It is held, and the hooks of what failed have ended."""
        return self.held and not any(
            hook in self.active or hook in self._due_hooks
            for name in self.failed()
            for hook in self.plan.nodes[name].written.hooks
        )

    @property
    def halted(self) -> bool:
        """Nothing more will start in this stage, except the `finally` hooks of steps that had begun."""
        return self.ledger.stage == "Forward" and self.ledger.halt is not None

    def step(self, name: str) -> StepRecord:
        if name not in self.ledger.steps:
            self.ledger.steps[name] = StepRecord()
        return self.ledger.steps[name]

    def ended(self, name: str) -> StepResult | None:
        """How the step ended in this stage, if it has."""
        if (record := self.ledger.steps.get(name)) is None:
            return None
        return record.undo if self.undoing else None if record.redo else record.result

    def failed(self) -> list[str]:
        """The steps that have failed in this stage."""
        return [name for name in self.ledger.steps if (entry := self.ended(name)) and not passes(entry)]

    def role(self, node: Node) -> Literal["step", "undo", "finally"] | None:
        """What a Job for this step would be in this stage; None if the step has no part in it."""
        if self.ledger.stage == "Finally":
            return "finally" if node.is_finally else None
        if node.is_finally or self.ledger.stage == "Done":
            return None
        return "undo" if self.undoing else "finally" if node.follows else "step"

    def take(self) -> Node | None:
        """The next step to begin, if one may."""
        limit = self.plan.spec.parallelism
        if limit and len(self.active) >= limit:
            return None
        node = next(iter(self._due_hooks.values()), None)
        if node := node or (None if self.halted or self.held else self._peek()):
            self.adopt(node.name)
        return node

    def adopt(self, name: str) -> None:
        self.active[name] = None
        self._due_hooks.pop(name, None)

    def record(self, name: str, entry: StepResult) -> None:
        """The step, or in that stage its undo, has ended."""
        node, record = self.plan.nodes[name], self.step(name)
        self.active.pop(name, None)
        self._due_hooks.pop(name, None)
        self._next = None if self._next is node else self._next
        said = entry.message or entry.reason or entry.phase
        entry.message = values.clip(entry.message, _MESSAGE) if entry.message else None
        if not self.undoing:
            self._record_result(node, record, entry, said)
        elif entry.phase != "Skipped":
            record.undo = entry
        if passes(entry):
            self._frontier.settle(name)
        self._messages += bool(entry.message)
        if self._messages > _MESSAGES:
            entry.message = None
        for hook in (self.plan.nodes[each] for each in node.written.hooks):
            if hook.follows and not (self.undoing or self.ended(hook.name) or hook.name in self.active):
                self._due_hooks[hook.name] = hook
                if entry.phase == "Skipped":
                    self.record(hook.name, StepResult(phase="Skipped"))

    def _record_result(self, node: Node, record: StepRecord, entry: StepResult, said: str) -> None:
        if before := record.result:
            entry.cache_entry = entry.cache_entry or before.cache_entry
            entry.ran = entry.ran or before.ran
            entry.may_have_effects = entry.may_have_effects or before.may_have_effects
            entry.undoable = list(dict.fromkeys([*(before.undoable or ()), *(entry.undoable or ())])) or None
        record.result, record.redo, record.answer = entry, False, None
        if passes(entry):
            return
        entry.tolerated = bool(node.step.allow_failure) and not (self.halted and entry.phase == "Cancelled")
        if not entry.tolerated:
            verb = "was cancelled" if entry.phase == "Cancelled" else "failed"
            self.fail(Cause(reason=Reason.STEP_FAILED, message=f"{node.name} {verb}: {said}", step=node.name))

    def fail(self, cause: Cause) -> None:
        ledger = self.ledger
        ledger.cause = ledger.cause or cause
        if ledger.stage == "Finally":
            ledger.outcome = (
                WorkflowPhase.FAILED if ledger.outcome == WorkflowPhase.COMPLETED else ledger.outcome
            )
        elif self.plan.spec.on_failure in (None, "Compensate"):
            ledger.halt = ledger.halt or "Drain"

    def halt(self, how: Literal["Drain", "Stop"], cause: Cause) -> bool:
        """Send the run to its undo. Returns whether that changed anything: only the forward stage halts."""
        ledger = self.ledger
        if ledger.stage != "Forward" or ledger.halt in (how, "Stop"):
            return False
        ledger.halt, ledger.cause = how, ledger.cause or cause
        return True

    @property
    def needs_result(self) -> bool:
        """Every step has passed, and the run's `result` must be computed for `succeed`."""
        is_busy = self.active or self._due_hooks
        return self.ledger.stage == "Forward" and not (self.ledger.cause or is_busy or self._peek())

    def succeed(self, result: str | None) -> None:
        self.ledger.result = result
        self._enter_finally(WorkflowPhase.COMPLETED)

    def advance(self) -> bool:
        """Go on to the next stage if this one is over, and say whether it was."""
        ledger = self.ledger
        is_busy = self.active or self._due_hooks
        if is_busy or self.held or ledger.stage == "Done" or (not self.halted and self._peek()):
            return False
        if self.halted:
            ledger.stage = "Undo"
            self.reload()
        elif self.undoing:
            self._enter_finally(saga.outcome(ledger))
        elif ledger.stage == "Finally":
            ledger.stage, ledger.finally_done = "Done", True
        elif ledger.cause:
            self._enter_finally(WorkflowPhase.FAILED)
        else:
            return False
        return True

    def _enter_finally(self, outcome: WorkflowPhase) -> None:
        self.ledger.outcome = outcome
        self.ledger.stage = "Done" if self.ledger.finally_done else "Finally"
        self.reload()

    def _peek(self) -> Node | None:
        while not self._next or self._next.name in self.active or self.ended(self._next.name):
            self._next = None
            if not self._frontier:
                break
            node = self.plan.nodes[self._frontier.take()]
            # A step that has passed is settled only in its turn: a retry may rerun items of a step before it.
            passed = (entry := self.ended(node.name)) and passes(entry)
            if passed or (self.undoing and not saga.owes_undo(node, self.ledger.steps.get(node.name))):
                self._frontier.settle(node.name)
            else:
                self._next = node
        return self._next


def passes(entry: StepResult) -> bool:
    """Whether the steps that depend on one with this result may start."""
    return entry.phase in ("Completed", "Skipped") or entry.tolerated
