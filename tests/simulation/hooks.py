"""Gives some workloads hooks and daemons. They have dice of their own, so a seed's other choices stay."""

from tests.simulation.units import Unit, manifest
from tests.simulation.workloads import Workload

_NOT_FOR_DAEMONS = {"external", "forEach", "cache", "finally"}


class HookedWorkload(Workload):
    def __init__(self, random, own_random):
        super().__init__(random)
        self._random = own_random
        has_hooks, has_daemons = own_random.random() < 0.3, own_random.random() < 0.3
        units = [unit for root in self.roots for unit in root.walk()]
        for step in (unit for unit in units if unit.parent and not unit.mode):
            for moment in ("onStart", "finally") if has_hooks else ():
                if own_random.random() < 0.5:
                    self._hook_step(step, moment)
            if has_daemons and "command" in step.spec and _NOT_FOR_DAEMONS.isdisjoint(step.spec):
                step.spec["daemon"] = {"port": 80}
        if has_hooks and (run := self.roots[0]).kind == "workflow" and own_random.random() < 0.3:
            run.spec["onStart"] = self._hook(Unit("onStart", parent=run)).spec

    def _hook_step(self, step, moment):
        hook = Unit(f"{step.name}-{moment}", parent=step.parent, hook_of=step)
        hook.is_finally, hook.skipped = step.is_finally, step.skipped
        hook.deps = list(step.deps) if moment == "onStart" else []
        for other in step.parent.members:
            if step in other.deps:
                other.deps.append(hook)
        step.spec[moment] = self._hook(hook).spec

    def _hook(self, unit):
        # The last member is the step whose output is the result.
        unit.parent.members.insert(0, unit)
        self._inner_key = "a" if unit.root.spec.get("serialKey") == "b" else "b"
        unit.queue, unit.seconds = unit.parent.queue, self._random.choice((0.05, 1, 4))
        spec, place = unit.spec, self._random.choice(self._places)
        spec["args"] = {"unit": unit.name, **({"item": "${args.item}"} if unit.per_item else {})}
        if self._uses("allowFailure", 0.4):
            spec["allowFailure"] = True
        if not unit.is_finally and self._uses("subflows", 0.4):
            unit.kind, spec["workflow"] = "subflow", unit.name.lower()
            self.definitions.append(manifest("WorkflowTemplate", spec["workflow"], self._graph(unit)))
            return unit
        self._task(unit, place, plain=True)
        spec.pop("compensate", None)
        if not unit.is_finally and place != "command" and self._uses("children", 0.3):
            self._children(unit)
        return unit
