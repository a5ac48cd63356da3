"""Small random workloads. Each seed uses only some features, so that rare pairs of them meet often."""

from tests.simulation.units import Unit, manifest

FEATURES = (
    *("when", "failures", "failures", "timeouts", "queues", "compensate", "compensate", "includeFailed"),
    *("finally", "rescue", "children", "gates", "subflows", "forEach", "serialKey", "unique", "onFailure"),
    *(
        "deadline",
        "secrets",
        "allowFailure",
        "failing undos",
        "shapes",
        "delay",
        "jobs",
        "cache",
        "reminders",
        "automatic batches",
        "stepJobs",
    ),
)
WORKERS = {
    "pool": {"image": "app", "app": "app", "pool": {"max": 2, "concurrency": 2, "idle": "15s"}},
    "pod": {"image": "app", "app": "app"},
}
_PLACES = (["pool"], ["pool"], ["pod"], ["command"], ["pool", "pod", "command"], ["pool", "pool", "command"])
_SCRIPTS = (
    ["retry", "complete"],
    ["retry"],
    ["discard"],
    ["discard", "complete"],
    ["retry", "retry", "complete"],
    ["snooze", "complete"],
    ["crashed", "complete"],
    ["crashed", "discard"],
    ["cancel", "complete"],
)


class Workload:
    def __init__(self, random):
        self._random = random
        self.features = sorted({feature for feature in FEATURES if random.random() < 0.4})
        self.roots = []
        self.definitions = [manifest("Worker", name, spec) for name, spec in WORKERS.items()]
        self.limits = {"narrow": random.randint(1, 2)} if "queues" in self.features else {}
        self.tenant_limits = {"narrow": 1} if self.limits.get("narrow") == 2 else {}
        partition = {"partition": {"label": "tenant", "concurrency": 1}} if self.tenant_limits else {}
        self.definitions += [
            manifest("Queue", name, {"concurrency": most, **partition}) for name, most in self.limits.items()
        ]
        self._places = random.choice(_PLACES)
        self._count = 0
        rivals = {"jobs", "serialKey", "unique"}.intersection(self.features)
        for _ in range(random.randint(2, 3) if rivals and random.random() < 0.5 else 1):
            # Roots that draw these in opposite order can deadlock.
            self._outer_key, self._inner_key = random.choice(("ab", "ab", "ba"))
            self.roots.append(self._job() if self._uses("jobs", 0.7) else self._workflow())

    def _uses(self, feature, chance):
        return feature in self.features and self._random.random() < chance

    def _unit(self, prefix, parent, **fields):
        self._count += 1
        queue = parent.queue if parent else "default"
        unit = Unit(f"{prefix}{self._count}", parent=parent, queue=queue, **fields)
        unit.seconds = self._random.choice((0.05, 1, 1, 4))
        if parent:
            parent.members.append(unit)
        return unit

    def _has_room(self):
        return self._count < 5

    def _workflow(self):
        unit = self._unit("w", None, kind="workflow")
        unit.spec = self._graph(unit)
        if self._uses("deadline", 0.6):
            unit.spec["deadline"] = f"{self._random.randint(1, 15)}s"
        self._keys(unit)
        return unit

    def _job(self):
        unit = self._unit("j", None)
        self._task(unit, self._random.choice(self._places))
        unit.spec["args"] = {"unit": unit.name}
        earlier = [root for root in self.roots if root.kind != "workflow" and "unique" not in root.spec]
        if earlier and self._random.random() < 0.4:
            unit.deps = [self._random.choice(earlier)]
            unit.spec["deps"] = [unit.deps[0].name]
        else:
            self._keys(unit)
        return unit

    def _keys(self, root):
        if self._uses("serialKey", 0.7):
            root.spec["serialKey"] = self._outer_key
        if self._uses("unique", 0.7):
            root.spec["unique"] = {
                "key": "same",
                **self._random.choice(({}, {"period": "1h"}, {"replace": True})),
            }

    def _graph(self, owner):
        random, spec = self._random, {}
        shape = (
            random.choice(("sequential", "accumulate", "parallelism")) if self._uses("shapes", 0.7) else None
        )
        if shape:
            spec[shape] = 1 if shape == "parallelism" else True
        if self._uses("stepJobs", 0.2):
            spec["stepJobs"] = True
        if self._uses("onFailure", 0.8):
            spec["onFailure"] = random.choice(("Continue", "Hold"))
        for _ in range(random.randint(1, 3 if self._has_room() else 1)):
            earlier = list(owner.members)
            deps = (
                earlier[-1:] if shape == "sequential" else [each for each in earlier if random.random() < 0.6]
            )
            self._step(self._unit("s", owner, deps=deps))
        spec["steps"] = [step.spec for step in owner.members]
        spec["result"] = f"${{steps.{owner.members[-1].name}.output}}"
        if self._uses("finally", 0.7):
            spec["finally"] = [self._step(self._unit("f", owner, is_finally=True)).spec]
        return spec

    def _step(self, unit):
        random, spec = self._random, unit.spec
        args = {"unit": unit.name, **{dep.name: f"${{steps.{dep.name}.output}}" for dep in unit.deps}}
        spec |= {"name": unit.name, "args": {**args, "item": "${args.item}"} if unit.per_item else args}
        if unit.deps:
            spec["deps"] = [dep.name for dep in unit.deps]
        if self._uses("when", 0.3):
            unit.skipped = random.random() < 0.6
            spec["when"] = "${1 > 2}" if unit.skipped else "${2 > 1}"
        if self._uses("allowFailure", 0.4):
            spec["allowFailure"] = True
        if (
            not (unit.per_item or unit.is_finally)
            and self._has_room()
            and self._uses("automatic batches", 0.5)
        ):
            return self._batched_automatically(unit)
        place = random.choice(self._places)
        if not (unit.per_item or unit.is_finally) and self._has_room() and self._uses("forEach", 0.5):
            self._fan_out(unit, batched=place != "command" and random.random() < 0.5)
        batched = spec.get("forEach", {}).get("batchSize", 1) > 1
        if not (batched or unit.is_finally) and self._has_room() and self._uses("subflows", 0.4):
            unit.kind, spec["workflow"] = "subflow", unit.name
            self.definitions.append(manifest("WorkflowTemplate", unit.name, self._graph(unit)))
            if self._uses("compensate", 0.3):
                spec["compensate"] = {"worker": "pool", "handler": "undo"}
        else:
            self._task(unit, place, plain=batched or unit.is_finally)
            if batched and self._has_room() and self._uses("children", 0.5):
                self._children(unit, ("fire_and_forget",))
        for field in ("queue", "priority", "delay") if self._count % 2 else ():
            if field in spec:
                spec[field] = f"${{has(workflow.name) ? {spec[field]!r} : dyn(null)}}"
        return unit

    def _batched_automatically(self, unit):
        self._fan_out(unit, batched=False, items=self._random.randint(12, 20))
        unit.spec |= {"handler": "do", "worker": "pool"}
        self._manner(unit)
        unit.spec.pop("delay", None)
        unit.odd_item = self._random.choice((None, 7, 9))
        if self._uses("children", 0.7):
            unit.parent_item = self._random.choice((7, 9))
            self._children(unit)
        return unit

    def _fan_out(self, unit, *, batched, items=None):
        random = self._random
        unit.items = items or random.choice((2, 3, 4) if batched else (0, 1, 2, 2, 3))
        each = random.choice(({"range": unit.items}, {"items": list(range(unit.items))}))
        each |= {"batchSize": random.randint(2, 3)} if batched else {}
        each |= random.choice(({}, {}, {"parallelism": 1}, {"maxFailures": 1}))
        unit.spec["forEach"] = each
        if "when" in self.features and "when" not in unit.spec:
            unit.skipped_item = self._count % 3 + (6 if items else 0)
            unit.spec["when"] = f"${{item != {unit.skipped_item}}}"

    def _task(self, unit, place, *, plain=False):
        """`place` is None for a child, which runs where its parent does."""
        random, spec = self._random, unit.spec

        def program(role):
            return {"command": [role]} if place == "command" else {"handler": role}

        if not plain and self._uses("gates", 0.3):
            spec |= {"external": True, **random.choice(({}, {"awaitTimeout": "8s"}))}
            if random.random() < 0.5:
                unit.kind = "gate"
                return
        spec |= program("do") | (
            {"image": "tool"} if place == "command" else {"worker": place} if place else {}
        )
        self._manner(unit)
        if spec.get("external") and place != "command" and self._uses("reminders", 0.8):
            spec["remind"] = {"every": "2s", "handler": "remind"}
            unit.scripts["remind"] = random.choice((None, ["hang"], *_SCRIPTS[:3]))
        if not plain and self._uses("rescue", 0.5):
            spec["rescue"] = {**program("rescue"), "retry": {"maxAttempts": 2}}
            unit.scripts["rescue"] = random.choice((None, None, *_SCRIPTS[:4]))
        if unit.parent and not (unit.is_finally or unit.detached) and self._uses("compensate", 0.8):
            spec["compensate"] = {**program("undo"), "retry": {"maxAttempts": 2}}
            spec["compensate"] |= {"includeFailed": False} if self._uses("includeFailed", 0.6) else {}
            unit.scripts["undo"] = random.choice(_SCRIPTS) if self._uses("failing undos", 0.4) else None
        if not plain and place != "command" and self._has_room() and self._uses("children", 0.5):
            self._children(unit)
        elif place and not (plain or spec.get("external") or unit.per_item) and self._uses("cache", 0.7):
            spec["cache"] = {"key": "same" if unit.items is None else "item ${item}"}
        elif unit.parent and not plain and self._uses("serialKey", 0.4):
            spec["serialKey"] = self._inner_key

    def _manner(self, unit):
        random, spec = self._random, unit.spec
        spec["retry"] = {"maxAttempts": random.randint(1, 2), "backoff": "1s"}
        if self._uses("failures", 0.45):
            unit.scripts["do"] = random.choice(_SCRIPTS)
        if self._uses("timeouts", 0.3):
            spec |= random.choice(({"timeout": "3s"}, {"timeout": "3s", "startTimeout": "5s"}))
            unit.scripts["do"] = random.choice((None, ["hang"], ["hang", "complete"]))
        if unit.items or unit.per_item:
            unit.odd_item = random.choice((None, 0, 1))
        if self._uses("queues", 0.8):
            unit.queue = spec["queue"] = "narrow"
            spec["priority"] = random.randint(0, 2)
            spec["labels"] = {"tenant": "ab"[self._count % 3 == 0]}
        if self._uses("secrets", 0.4):
            unit.secret, spec["output"] = True, {"store": "Secret"}
        if self._uses("delay", 0.2):
            spec["delay"] = "2s"

    def _children(self, parent, modes=("blocking", "blocking", "non_blocking", "fire_and_forget")):
        blocker = []
        for _ in range(self._random.randint(1, 3)):
            mode = self._random.choice(modes)
            child = self._unit("c", parent, mode=mode, deps=blocker)
            child.spec["name"] = child.name
            self._task(child, None)
            blocker = [child] if mode == "blocking" else blocker
