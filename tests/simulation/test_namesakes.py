"""The API server cannot refuse the name of a journalled Job, so a real Job may have it too. Both run."""

import asyncio

import pytest

from backstay.api import kinds
from tests.simulation.directed import POOLED, find, finished, job, journalled, ran, workflow
from tests.simulation.units import NAMESPACE, manifest
from tests.simulation.users import User, phase_of


async def apply_namesake(rig, name, seconds):
    """The referee knows a Job by the first word of its name, unless its link names a step."""
    unit = job("own", POOLED, {"link": {"role": "detached", "step": "own"}}, seconds=seconds)
    rig.record.learn(unit)
    uid = (await rig.store.create(manifest("Job", name, unit.spec)))["metadata"]["uid"]
    return lambda: phase_of(rig.store.by_uid(uid))


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("seconds", [10, 100], ids=["ends first", "outlasts the run"])
@journalled
async def test_a_job_with_the_name_of_a_running_step_runs_beside_it(rig, seconds, restart):
    await rig.submit(workflow(job("a", POOLED, seconds=30)))
    assert await rig.until(lambda: rig.record.running)
    name = find(rig, "Job", "w-a")["metadata"]["name"]
    phase = await apply_namesake(rig, name, seconds)
    assert await rig.until(lambda: len(rig.record.running) == 2, 10)
    if restart:
        rig.kill()
        rig.start()

    assert (await finished(rig, "Workflow", "w"))["phase"] == "Completed"
    assert await rig.until(lambda: phase() == "Completed" and not rig.journal.live)
    assert ran(rig) == ["do a", "do own"]
    await rig.store.delete(kinds.JOB, NAMESPACE, name)
    await asyncio.sleep(1)
    assert not [*rig.operator.cache.all(kinds.JOB)]


@journalled
async def test_a_retry_brings_back_a_step_whose_name_a_running_job_has_taken(rig):
    await rig.submit(workflow(job("a", POOLED, scripts={"do": ["discard", "complete"]})))
    assert (await finished(rig, "Workflow", "w"))["phase"] == "Failed"
    name = find(rig, "Job", "w-a")["metadata"]["name"]
    assert await rig.until(lambda: not rig.journal.live)
    phase = await apply_namesake(rig, name, 100)
    assert await rig.until(lambda: rig.record.running)

    await User(rig, rig.random).do("retry", find(rig, "Workflow", "w"))

    assert await rig.until(lambda: phase() == "Completed")
    assert phase_of(find(rig, "Workflow", "w")) == "Completed"
    assert ran(rig) == ["do a", "do own", "do a"]
