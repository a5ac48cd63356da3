"""Seeded random sagas: pooled handlers, pods, fan-outs, sub-flows and secret outputs, with four fates."""

import random
from dataclasses import dataclass

from e2e.harness.stage import act, step

FATES = ("complete", "fail", "cancel", "delete")
RETRY = {"maxAttempts": 20, "backoff": "200ms", "maxBackoff": "2s", "discardOn": [3], "maxInterruptions": 20}
ITEMS = 4
_SHAPES = {"pool": 8, "secret": 1, "fan": 2, "flow": 1, "shell": 2, "solo": 1}

# A sub-flow that acts, and is undone, under the names that its caller gives it.
SUB_FLOW = {
    "steps": [{"name": "inner", **act("${args.who}"), "compensate": act("${args.undo}") | {"retry": RETRY}}],
    "result": "${steps.inner.output}",
    "retry": RETRY,
}


@dataclass(frozen=True)
class Saga:
    """`a` waits at the latch of its wave, and `last` depends on every other step and meets the fate."""

    name: str
    fate: str
    steps: list[dict]

    @property
    def ancestors(self):
        found = {}
        for each in self.steps:
            found[each["name"]] = set(each["deps"]).union(*(found[dep] for dep in each["deps"]))
        return found

    def actors(self, name, undo=False):
        """The names that a step, or its undo, goes by at the recorder."""
        who = f"{self.name}/{'undo-' if undo else ''}{name}"
        fanned = any(each["name"] == name and "forEach" in each for each in self.steps)
        return [f"{who}[{item}]" for item in range(ITEMS)] if fanned else [who]


def saga(number, latch):
    chance, name, fate = random.Random(number), f"saga-{number}", FATES[number % len(FATES)]
    steps = [step(name, "a", hold=latch, pause=chance.randint(0, 2)) | {"deps": []}]
    for letter in "bcd"[: chance.randint(1, 3)]:
        deps = chance.sample([each["name"] for each in steps], chance.randint(1, min(2, len(steps))))
        (shape,) = chance.choices([*_SHAPES], [*_SHAPES.values()])
        steps.append(_shaped(name, letter, shape, chance.randint(0, 1)) | {"deps": deps})
    last = step(name, "last", fail=fate == "fail", hold="never" if fate in ("cancel", "delete") else "")
    steps.append(last | {"deps": [each["name"] for each in steps]})
    for each in steps:
        each.get("compensate", {})["retry"] = RETRY
    return Saga(name, fate, steps)


def _shaped(run, name, shape, pause):
    match shape:
        case "flow":
            args = {"who": f"{run}/{name}", "undo": f"{run}/undo-{name}"}
            return {"name": name, "workflow": "sub-flow", "args": args}
        case "fan":
            return step(run, name) | {"forEach": {"range": ITEMS, "batchSize": 2}}
        case "secret":
            return step(run, name, pause=pause) | {"output": {"store": "Secret"}}
    return step(run, name, shape, pause=pause)
