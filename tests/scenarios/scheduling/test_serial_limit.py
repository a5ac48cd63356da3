"""Runs that share a serial key under a `serialLimit`."""

import pytest

from backstay import WorkflowFailed, WrongState
from tests.scenarios.stage import call, gate, only_pooled, step
from tests.scenarios.workflow.test_restarts import restart

pytestmark = only_pooled
SHARED = {"serialKey": "db", "serialLimit": 2}


def states(backstay, runs):
    backstay.drain()
    return [run.get().phase for run in runs]


def test_a_place_is_held_through_a_restart_and_an_undo(stage, backstay, settings):
    steps = step("a", compensate={"external": True}), gate("go", "a")
    runs = [stage.submit(*steps, **SHARED) for _ in range(4)]
    assert states(backstay, runs) == ["Running", "Running", "Pending", "Pending"]
    restart(backstay, settings)
    runs[0].fail(step="go")
    assert states(backstay, runs) == ["Compensating", "Running", "Pending", "Pending"]
    runs[1].complete(step="go")
    assert states(backstay, runs) == ["Compensating", "Completed", "Running", "Pending"]
    assert runs[3].get().reason == "SerialKeyHeld"


def test_a_retry_needs_a_free_place(stage, backstay):
    failed, *others = (stage.submit(gate("go"), **SHARED) for _ in range(3))
    backstay.drain()
    failed.fail(step="go")
    assert states(backstay, [failed, *others]) == ["Failed", "Running", "Running"]
    with pytest.raises(WrongState, match="has its serialKey"):
        failed.retry()
    others[0].complete(step="go")
    backstay.drain()
    failed.retry()
    assert states(backstay, [failed, *others]) == ["Running", "Completed", "Running"]


def test_a_deadlock_with_one_of_the_holders_is_found(stage, backstay):
    other = stage.submit(gate("go"), step("b", "go", serialKey="db"), serialKey="cache")
    holders = [stage.submit(first, **SHARED) for first in (gate("go"), step("a", serialKey="cache"))]
    backstay.drain()
    other.complete(step="go")
    assert states(backstay, [other, *holders]) == ["Failed", "Running", "Completed"]
    assert other.get().steps["b"].reason == "Deadlock"


@pytest.mark.parametrize(
    ("steps", "spec", "message"),
    [([step("a")], {"serialLimit": 2}, "set serialKey"), ([call("a", "shared")], {}, "outermost run")],
)
def test_a_limit_that_cannot_hold_is_refused(stage, steps, spec, message):
    stage.template("shared", step("a"), **SHARED)
    with pytest.raises(WorkflowFailed, match=message):
        stage.submit(*steps, **spec).result()
