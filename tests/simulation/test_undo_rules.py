"""What is undone, and when, around a rescue and around the retry of a Completed run."""

import pytest

from tests.simulation import promises
from tests.simulation.directed import (
    COMMAND,
    POOLED,
    aim,
    find,
    finished,
    job,
    ran,
    simulated,
    with_child,
    workflow,
)
from tests.simulation.test_outages import take_over_at_once
from tests.simulation.users import User

ONCE = {"retry": {"maxAttempts": 1}}
UNDO = {"compensate": {"handler": "undo"}}


async def retried(rig, then):
    """A run completes without its one item, whose child fails. It is retried, and the child does `then`."""
    fan = job("fan", POOLED, {"forEach": {"range": 1, "maxFailures": 1}}, items=1)
    with_child(fan, "child", "blocking", UNDO | ONCE, scripts={"do": ["retry", then]})
    await rig.submit(workflow(fan, job("later", POOLED, UNDO, deps=[fan])))
    assert (await finished(rig, "Workflow", "w"))["phase"] == "Completed"
    assert ran(rig) == ["do fan[0]", "do child[0]", "undo child[0]", "do later"]
    await User(rig, rig.random).do("retry", find(rig, "Workflow", "w"))
    assert await rig.until(lambda: len(ran(rig)) == 5)


@simulated
async def test_a_retried_item_that_fails_again_undoes_its_children_and_leaves_later_steps(rig):
    await retried(rig, "retry")
    assert (await finished(rig, "Workflow", "w"))["phase"] == "Completed"
    assert ran(rig)[4:] == ["do child[0]", "undo child[0]"]


@simulated
async def test_a_cancel_during_that_retry_undoes_the_item_and_the_later_steps(rig):
    await retried(rig, "hang")
    await User(rig, rig.random).do("cancel", find(rig, "Workflow", "w"))
    assert (await finished(rig, "Workflow", "w"))["phase"] == "Compensated"
    assert ran(rig)[4:] == ["do child[0]", "undo child[0]", "undo later"]


@simulated
async def test_a_retried_item_that_completed_is_undone_after_the_later_steps(rig):
    await retried(rig, "complete")
    assert (await finished(rig, "Workflow", "w"))["phase"] == "Completed"
    await User(rig, rig.random).do("undo", find(rig, "Workflow", "w"))
    assert await rig.until(lambda: find(rig, "Workflow", "w")["status"]["phase"] == "Compensated")
    assert ran(rig)[4:] == ["do child[0]", "undo later", "undo child[0]"]

    *_, later, child = rig.record.executions
    later.stored = False
    assert [*promises.undo_in_order(rig.record, child)], "the referee must still check this order"


def rescued(spec=(), undo=(), **scripts):
    tasks = {"rescue": {"command": ["rescue"], **ONCE}, "compensate": {"command": ["undo"], **dict(undo)}}
    return workflow(job("a", COMMAND, {**ONCE, **tasks, **dict(spec)}, scripts=scripts))


@simulated
async def test_a_step_that_reported_failure_is_undone_if_its_rescue_may_have_started(rig):
    take_over_at_once(rig)
    await rig.submit(rescued(undo={"includeFailed": False}, do=["retry"]))
    assert await rig.until(lambda: rig.record.running)
    unused = aim(rig, "create Pod", "crash")
    assert await rig.until(lambda: not unused)
    await User(rig, rig.random).do("cancel", find(rig, "Workflow", "w"))
    assert (await finished(rig, "Workflow", "w"))["phase"] == "Compensated"
    assert ran(rig) == ["do a", "undo a"]


@simulated
async def test_a_step_is_spared_if_its_rescue_also_reported_failure(rig):
    await rig.submit(rescued(undo={"includeFailed": False}, do=["retry"], rescue=["retry"]))
    assert (await finished(rig, "Workflow", "w"))["phase"] == "Failed"
    assert ran(rig) == ["do a", "rescue a"]


@pytest.mark.parametrize("ending", ["retry", "hang"])
@simulated
async def test_a_step_that_never_started_is_undone_if_its_rescue_did(rig, ending):
    rig.cluster.denial = "the policy no-latest-tag denied the request"
    await rig.submit(rescued({"startTimeout": "1m", "timeout": "30s"}, rescue=[ending]))
    assert await rig.until(lambda: len(rig.everything("Job")) == 2)
    rig.cluster.denial = None
    assert await rig.until(lambda: ran(rig) == ["rescue a"])
    if ending == "hang":
        await User(rig, rig.random).do("cancel", find(rig, "Workflow", "w"))
    assert (await finished(rig, "Workflow", "w"))["phase"] == "Compensated"
    assert ran(rig) == ["rescue a", "undo a"]


async def run_hook_twice_and_undo(rig, step, hook, last_call):
    step.spec["onStart"] = hook.spec
    hook.parent = run = workflow(step, onFailure="Hold")
    run.members.append(hook)
    await rig.submit(run)
    for times, command in enumerate(("retry", "cancel"), 1):
        assert await rig.until(lambda times=times: ran(rig).count(last_call) == times)
        assert await rig.until(lambda: find(rig, "Workflow", "w")["status"]["phase"] == "Held")
        await User(rig, rig.random).do(command, find(rig, "Workflow", "w"))
    assert (await finished(rig, "Workflow", "w"))["phase"] == "Compensated"


@simulated
async def test_the_children_of_a_hook_are_undone_for_each_time_that_it_ran(rig):
    step = job("a", POOLED, ONCE, scripts={"do": ["discard"]}, seconds=10)
    hook = job("a-onStart", POOLED, hook_of=step)
    with_child(hook, "child", "blocking", UNDO)
    await run_hook_twice_and_undo(rig, step, hook, "do child")
    done, undone = (rig.record.of(hook.members[0], role=role) for role in ("do", "undo"))
    assert [each.effect for each in undone] == [done[1].key, done[0].key]

    undone[1].given["forward"]["key"] = done[1].key
    assert any("has another key" in each for each in promises.no_repeat(rig.record, undone[1]))


@simulated
async def test_each_time_that_a_hook_ran_is_undone_in_its_own_order(rig):
    step = job("a", POOLED, ONCE, scripts={"do": ["discard"]}, seconds=10)
    hook = job("a-onStart", POOLED, hook_of=step)
    with_child(hook, "first", "blocking", UNDO)
    with_child(hook, "second", "blocking", UNDO)
    first, second = hook.members
    second.deps = [first]
    await run_hook_twice_and_undo(rig, step, hook, "do second")
    assert ran(rig)[-4:] == ["undo second", "undo first"] * 2

    for early, late in zip(*(rig.record.of(unit, role="undo") for unit in (second, first)), strict=True):
        early.stored = False
        assert any("was undone" in each for each in promises.undo_in_order(rig.record, late))
        early.stored = True
