"""An item that a batch's report has as completed gets its fire-and-forget children."""

import asyncio

import pytest

from tests.simulation import runners
from tests.simulation.directed import POOLED, aim, find, finished, job, ran, simulated, with_child, workflow
from tests.simulation.users import User

ONE_SLOT = POOLED | {"pool": {"max": 1, "concurrency": 1}}


@pytest.mark.parametrize("is_killed", [False, True], ids=["runner reports again", "runner is killed"])
@simulated
async def test_a_leader_does_not_take_the_report_that_the_last_one_saved_for_its_own(rig, is_killed):
    rig.crash = rig.kill
    fan = job("fan", ONE_SLOT, {"forEach": {"range": 1, "batchSize": 2}}, items=1)
    with_child(fan, "child", "fire_and_forget")
    await rig.submit(workflow(fan))
    assert await rig.until(lambda: rig.record.running)
    unused = aim(rig, "status Job w-fan", "crash")
    assert await rig.until(lambda: not unused)
    assert any("-items-" in each["metadata"]["name"] for each in rig.everything("ConfigMap"))
    if is_killed:
        rig.cluster.pods[rig.record.executions[0].attempt.pod].run_out_of_memory()
        await asyncio.sleep(1)
    rig.start()

    assert (await finished(rig, "Workflow", "w"))["phase"] == "Completed"
    assert await rig.until(lambda: "do child[0]" in ran(rig), 60), ran(rig)
    assert ran(rig) == ["do fan[0]"] * (1 + is_killed) + ["do child[0]"]


@simulated
async def test_a_cancelled_batch_creates_the_children_of_the_items_that_it_completed(rig, monkeypatch):
    # A real runner goes on after an item that has children, where the model ends the batch.
    monkeypatch.setattr(runners, "_is_full", lambda *_: False)
    monkeypatch.setattr(runners, "_children", lambda done: done[0].children())
    each = {"forEach": {"range": 2, "batchSize": 2}}
    fan = job("fan", ONE_SLOT, each, items=2, scripts={"do": ["hang"]}, odd_item=1)
    with_child(fan, "child", "fire_and_forget")
    await rig.submit(workflow(fan))
    assert await rig.until(lambda: len(ran(rig)) == 2)

    await User(rig, rig.random).do("cancel", find(rig, "Workflow", "w"))

    assert (await finished(rig, "Workflow", "w"))["phase"] == "Cancelled"
    assert await rig.until(lambda: "do child[0]" in ran(rig), 60)
    assert ran(rig) == ["do fan[0]", "do fan[1]", "do child[0]"]
