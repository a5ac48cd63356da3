"""One leader stores a batch's report and dies. The next must not take that report for its own."""

import asyncio

import pytest

from tests.simulation.directed import POOLED, aim, finished, job, ran, simulated, with_child, workflow

ONE_SLOT = POOLED | {"pool": {"max": 1, "concurrency": 1}}


@pytest.mark.parametrize("is_killed", [False, True], ids=["runner reports again", "runner is killed"])
@simulated
async def test_an_item_that_counts_as_completed_has_its_fire_and_forget_child(rig, is_killed):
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
