"""What ran, as the programs themselves tell it, and which of their results reached the store."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.simulation.units import SECRET, Unit


@dataclass(eq=False)
class Attempt:
    """One that the store has shown as executing."""

    job: dict
    pod: str
    operator: int
    """Which start of the operator recorded it."""
    stray: bool
    """It was recorded by a write that landed late, or by an operator that had a successor."""
    open: bool = True
    doubtful: bool = False
    """The operator cannot know how far it got."""
    executions: list["Execution"] = field(default_factory=list)

    def carries(self, key):
        link = self.job["spec"].get("link", {})
        return link.get("key") == (key.rpartition("-")[0] if link.get("batched") else key)


@dataclass(eq=False)
class Execution:
    """One call of a program, for one item."""

    number: int
    attempt: Attempt
    unit: Unit
    role: str
    given: dict
    planned: str
    round: int
    """How many retries of its root had been accepted when it started."""
    bulk: str = ""
    """Padding for its output."""
    outcome: str | None = None
    stored: bool = False
    handed_on: bool = False
    """It completed in a batch, with children. Its result counts once a Job of its own has taken it over."""

    def __str__(self):
        item = "" if self.item is None else f"[{self.item}]"
        return f"#{self.number} {self.role} {self.unit.name}{item}"

    @property
    def item(self):
        return self.given["args"].get("item")

    @property
    def key(self):
        return self.given["key"]

    @property
    def effect(self):
        """The key of the work that it does, rescues or undoes."""
        return self.key if self.role == "do" else self.given["forward"]["key"]

    @property
    def reported_failure(self):
        return self.outcome in ("retry", "discard", "cancel", "snooze")

    @property
    def knows_secret(self):
        return (self.unit.secret and self.role == "do") or SECRET in json.dumps(self.given)

    @property
    def output(self):
        return {**self._signature, **({"bulk": self.bulk} if self.bulk else {})}

    @property
    def _signature(self):
        return {"by": self.number, **({"token": SECRET} if self.knows_secret else {})}

    @property
    def words(self):
        """What it logs and raises. It is careless with secrets."""
        return f"{self} says {SECRET if self.knows_secret else self.unit.complaint}"

    def children(self):
        registered = self.unit.enqueued_by(self)
        for child in self.unit.members_for(self.item) if self.role == "do" else ():
            task = dict(child.spec)
            args = {**self._signature, "unit": child.name, "item": self.item, "parent": self.number}
            handler = task.pop("handler", None)
            registered.append(
                {"handler": handler, "mode": child.mode, "args": json.dumps(args), "task": task}
            )
        return registered


class Record:
    def __init__(self):
        self.units = {}
        self.executions = []
        self.running = []
        self.attempts = {}
        self.rounds = Counter()
        """By root: the retries that have been accepted."""
        self.commands = defaultdict(set)
        """By root: what users have asked of it, or of anything under it."""
        self.out_of_memory = set()
        """The pods with one slot that were killed for it."""
        self.stopped_pods = set()
        """Those that the operator has deleted."""
        self.by_hand = []
        """The outputs that users have given."""
        self.cached = defaultdict(list)
        """By unit and item: the executions whose output it may have taken from the step cache."""
        self.undone_by_hand = {}
        """By unit: how many executions there had been when a user stood in for its undo."""
        self.undos_asked = set()
        """Each step whose run has had a Job at work on its undo, with the round."""
        self._by_unit = defaultdict(list)

    def add(self, execution):
        for each in (
            self.executions,
            self.running,
            execution.attempt.executions,
            self._by_unit[execution.unit],
        ):
            each.append(execution)

    def learn(self, root):
        self.units |= {unit.name: unit for unit in root.walk()}

    def unit_of(self, body):
        return self.units[
            body["spec"].get("link", {}).get("step") or body["metadata"]["name"].partition("-")[0]
        ]

    def attempt_in(self, pod):
        return next(attempt for attempt in self.attempts.values() if attempt.pod == pod)

    def of(self, unit, item=None, role="do"):
        return [each for each in self._by_unit[unit] if (each.item, each.role) == (item, role)]

    def under(self, unit, item=None):
        """The executions of the unit and of all that it waits for; with `item`, only for that one."""
        return [each for each in self.executions if unit in each.unit.lineage and item in (None, each.item)]

    def with_effect(self, key, *roles):
        return [each for each in self.executions if each.role in roles and each.effect == key]

    def in_doubt(self, key):
        """Whether the work, or its rescue, may have started for all that the operator knows."""
        doubtful = [attempt for attempt in self.attempts.values() if attempt.doubtful]
        return any(attempt.carries(each) for attempt in doubtful for each in (key, f"{key}-rescue"))

    def is_spared(self, execution):
        """Whether `includeFailed: false` applies to the work that it was part of."""
        return execution.unit.spec["compensate"].get("includeFailed") is False and all(
            each.reported_failure for each in self.with_effect(execution.effect, "do")
        )

    def standing(self, executions):
        """Those of them that did work which has an undo, and which no undo has yet answered."""
        return [
            each
            for each in executions
            if each.role == "do"
            and "compensate" in each.unit.spec
            and not self.is_spared(each)
            and not any(each.number < self.undone_by_hand.get(unit, 0) for unit in each.unit.lineage)
            and not any(
                undo.stored and undo.number > each.number for undo in self.with_effect(each.key, "undo")
            )
        ]
