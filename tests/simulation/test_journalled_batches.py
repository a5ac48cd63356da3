"""What a chain costs, and what becomes of a JobBatch whose journal is lost or switched off."""

import asyncio
from functools import partial

from backstay import AsyncClient
from backstay.api import limits
from backstay.client.connection import Connection
from tests.simulation.batches import Batch, unfinished
from tests.simulation.chains import Chain, ChainReferee, submit
from tests.simulation.directed import find, journalled, simulated
from tests.simulation.test_journal import remove_head
from tests.simulation.units import NAMESPACE, manifest
from tests.simulation.workloads import WORKERS


async def begun(rig, links):
    rig.referee = ChainReferee(rig)
    await rig.store.create(manifest("Worker", "pool", WORKERS["pool"]))
    await submit(rig, Chain("c", seconds=0.001, length=links))


def links(rig):
    return [each.item for each in rig.record.executions]


async def lose_the_journal(rig):
    rig.kill()
    rig.referee.has_loss = True
    await remove_head(rig)
    rig.start()
    await asyncio.sleep(200)


@journalled
async def test_a_link_makes_no_write_but_to_the_journal(rig):
    await begun(rig, 30)
    assert await rig.until(lambda: len(links(rig)) == 30)
    written = [text.split()[0] for _, source, text in rig.lines if source == "store"]
    assert written.count("JobBatch") + written.count("ConfigMap") < 10
    assert len(rig.store.everything("Job")) == 1


@journalled
async def test_a_chain_whose_journal_is_lost_stops_in_the_dead_set(rig):
    await begun(rig, 30)
    await rig.after(10, "run", 60)
    before = links(rig)
    await lose_the_journal(rig)

    batch = find(rig, "JobBatch", "do-")
    dead = find(rig, "Job", batch["metadata"]["name"])["status"]
    assert (batch["status"]["phase"], dead["phase"], dead["reason"]) == ("Failed", "Discarded", "StateLost")
    assert "may have run already" in dead["message"]
    assert links(rig) == before

    rig.referee.checks = []
    await rig.ask(find(rig, "Job", batch["metadata"]["name"]), "retry")
    assert await rig.until(lambda: links(rig)[-1] == 29)


@journalled
async def test_entries_that_a_lost_journal_carried_join_the_dead_set_and_the_others_run(rig):
    rig.referee = ChainReferee(rig)
    rig.referee.checks = []
    rig.record.learn(Batch("b"))
    task = {**WORKERS["pool"], "handler": "do"}
    args = [{"unit": "b", "item": at} for at in range(30)]
    await rig.store.create(manifest("JobBatch", "b", {"task": task, "args": args}))
    await rig.after(6, "run", 60)
    await lose_the_journal(rig)

    dead = {int(job["metadata"]["name"][2:]): job["status"] for job in rig.everything("Job")}
    assert {(each["phase"], each["reason"]) for each in dead.values()} == {("Discarded", "StateLost")}
    assert len(links(rig)) == len({*links(rig)}) > len(dead)
    assert {*links(rig), *dead} == {*range(30)}
    assert find(rig, "JobBatch", "b")["status"]["failedItems"] == len(dead)


@partial(simulated, journal=(True, False))
async def test_a_cancel_follows_a_chain_after_the_journal_is_switched_off(rig, monkeypatch):
    monkeypatch.setattr(limits, "CHAIN_LEDGER", 1500)
    await begun(rig, 200)
    assert await rig.until(lambda: links(rig)[1:])
    first, before = find(rig, "JobBatch", "do-")["metadata"]["name"], links(rig)[-1]
    rig.kill()
    rig.start()
    assert await rig.until(lambda: links(rig)[-1] > before + 20)
    assert len(rig.store.everything("JobBatch")) < len(links(rig)) / 2

    async with AsyncClient(Connection(rig.store, None, NAMESPACE, rig.clock)) as client:
        await client.cancel(first)
    reached = links(rig)[-1]
    assert await rig.until(lambda: not unfinished(rig, "Job", "JobBatch"))
    assert links(rig)[-1] <= reached + 2 < 199
