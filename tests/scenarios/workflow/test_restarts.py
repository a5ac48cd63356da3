"""Hooks and daemons keep no state of their own, so a new operator must work out where they are."""

import pytest

from backstay.local.operating import operating
from backstay.runtime.operator import Operator
from backstay_worker import Discard
from tests.scenarios.stage import call, only_pods, step
from tests.scenarios.workflow.test_daemons import daemon, servers
from tests.scenarios.workflow.test_hooks import hook, then


def restart(backstay, settings):
    simulation = backstay._simulation
    simulation._operator.cancel()
    simulation._loop.settle()
    launcher = simulation.launcher
    launcher.operator = Operator(simulation.store, launcher, simulation.clock, settings)
    running = simulation._stack.enter_async_context(operating(launcher.operator))
    simulation._operator = simulation._finish(running)


@only_pods
@pytest.mark.parametrize("journal", [{"journal": False}, {"journal": True}], ids=["objects", "journal"])
def test_a_restart_after_each_attempt_changes_nothing(stage, backstay, settings):
    started, serving = backstay.stub("db"), []
    stage.script("b", Discard("no"))
    stage.script("undo-a", lambda job: serving.append(servers(backstay)))
    steps = daemon(), then(step("a", undo=True, onStart=hook("c")), handler="d"), then(step("b"))
    stage.template("inner", *steps, sequential=True, parallelism=1)
    run = stage.submit(call("inner", "inner"))
    while backstay.drain(attempts=1):
        restart(backstay, settings)
    assert (run.wait().phase, stage.order) == ("Compensated", ["c", "a", "d", "b", "last", "undo-a"])
    assert (len(started.calls), serving, servers(backstay)) == (1, [1], 0)
