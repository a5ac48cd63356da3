"""For tests that set up one situation on the rig, in place of a seed's."""

import functools

import pytest

from tests.simulation import loop
from tests.simulation.rig import running_rig
from tests.simulation.units import Unit

COMMAND = {"image": "tool", "command": ["do"]}
POOLED = {"image": "app", "app": "app", "handler": "do", "pool": {"max": 4, "concurrency": 10}}


def simulated(test):
    """Run an `async def test(rig, ...)` on virtual time, and fail it if any promise is broken."""

    @functools.wraps(test)
    def run(rig, **arguments):
        async def main():
            async with running_rig() as made:
                await made.operator.ready.wait()
                try:
                    await test(made, **arguments)
                finally:
                    assert not made.referee.violations

        loop.run(main())

    return pytest.mark.parametrize("rig", [None], ids=["simulated"])(run)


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
