"""Hooks reduce to steps of their own, which the dependants of their step wait for too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from backstay.api.problems import Path
from backstay.api.resources.workflow import Hook, Step, TemplateSpec

Stage = Literal["steps", "finally"]
Moment = Literal["onStart", "finally"]


@dataclass(frozen=True, slots=True)
class Written:
    """A step or a hook, as the spec has it."""

    step: Step
    path: Path
    deps: tuple[str, ...] = ()
    """The steps that it follows, whether or not those exist."""
    hooks: tuple[str, ...] = ()
    """The names of its own hooks."""
    hook_of: str | None = None
    moment: Moment | None = None


def expand(spec: TemplateSpec, stage: Stage) -> Iterator[Written]:
    """The stage's steps in their written order, each between its hooks."""
    if stage == "steps" and spec.on_start:
        yield Written(_as_step(spec.on_start, "onStart"), ("spec", "onStart"), moment="onStart")
    steps = (spec.steps if stage == "steps" else spec.finally_) or []
    for place, step in enumerate(steps):
        before = [steps[place - 1].name] if spec.sequential and place else []
        path, deps = ("spec", stage, place), tuple(dict.fromkeys([*before, *(step.deps or ())]))
        first = [_hook(step.on_start, "onStart", step, path, deps)] if step.on_start else []
        last = [_hook(step.finally_, "finally", step, path, (step.name,))] if step.finally_ else []
        own = Written(step, path, deps, tuple(each.step.name for each in (*first, *last)))
        yield from (*first, own, *last)


def waits(written: dict[str, Written]) -> dict[str, tuple[str, ...]]:
    """For each, the deps that exist, and their hooks. A `finally` hook waits for its step alone."""
    return {
        name: tuple(
            other
            for dep in each.deps
            if dep in written
            for other in (dep, *(() if dep == each.hook_of else written[dep].hooks))
            if other in written
        )
        for name, each in written.items()
    }


def _hook(hook: Hook, moment: Moment, step: Step, path: Path, deps: tuple[str, ...]) -> Written:
    return Written(_as_step(hook, f"{step.name}-{moment}"), (*path, moment), deps, (), step.name, moment)


def _as_step(hook: Hook, name: str) -> Step:
    """The name is set apart from validation, so that the planner can say why it is too long."""
    return Step.model_validate({**hook.dump(), "name": "hook"}).model_copy(update={"name": name})
