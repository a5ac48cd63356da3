"""For tests that set up one situation on the rig, in place of a seed's."""

import functools

import pytest

from tests.simulation import loop
from tests.simulation.rig import OFF, ON, running_rig
from tests.simulation.units import Unit
from tests.simulation.users import is_final

COMMAND = {"image": "tool", "command": ["do"]}
POOLED = {"image": "app", "app": "app", "handler": "do", "pool": {"max": 4, "concurrency": 10}}


def simulated(test, journal=OFF):
    """Run an `async def test(rig, ...)` on virtual time, and fail it if any promise is broken."""

    @functools.wraps(test)
    def run(rig, **arguments):
        async def main():
            async with running_rig(journal=journal) as made:
                await made.operator.ready.wait()
                try:
                    await test(made, **arguments)
                finally:
                    assert not made.referee.violations, f"the referee objects: {made.referee.violations}"

        loop.run(main())

    return pytest.mark.parametrize("rig", [None], ids=["simulated"])(run)


def journalled(test):
    """Like `simulated`, with the journal on."""
    return simulated(test, ON)


def job(name, program=COMMAND, spec=(), **fields):
    return Unit(name, spec={**program, "args": {"unit": name}, **dict(spec)}, **fields)


def workflow(*steps, **spec):
    root = Unit(
        "w", kind="workflow", members=list(steps), spec={"steps": [step.spec for step in steps], **spec}
    )
    for step in steps:
        step.parent = root
        step.spec |= {"name": step.name, "deps": [dep.name for dep in step.deps]}
    return root


def with_child(parent, name, mode, spec=(), **fields):
    """Have the parent's handler register a child."""
    task = {"name": name, "handler": "do", **dict(spec)}
    parent.members.append(Unit(name, parent=parent, mode=mode, spec=task, **fields))


def aim(rig, start, *faults):
    """Have the next requests whose description begins with `start` meet these faults, one each."""
    rig.faults.aimed.append((start, left := list(faults)))
    return left


def always(rig, start, fault):
    aim(rig, start, *[fault] * 1000)


def find(rig, kind, start):
    return next(body for body in rig.everything(kind) if body["metadata"]["name"].startswith(start))


async def finished(rig, kind, name, seconds=600):
    assert await rig.until(lambda: is_final(find(rig, kind, name)), seconds), rig.story()[-5000:]
    return find(rig, kind, name)["status"]


def ran(rig):
    return [str(each).partition(" ")[2] for each in rig.record.executions]
