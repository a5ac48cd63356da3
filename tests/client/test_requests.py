import asyncio
import json

import pytest

from backstay import AsyncClient, Unconfirmed, WrongState
from backstay.api import kinds, names
from tests.client.stores import asynchronous, until

GATE = {"external": True}


def request(store, name="gate"):
    return json.loads(store.one(name)["metadata"].get("annotations", {}).get(names.REQUEST, "null"))


async def answer(store, accepted=True, **status):
    await store.set_status(
        "gate", request={"id": request(store)["id"], "accepted": accepted, "message": "no"}, **status
    )


@asynchronous
async def test_a_request_waits_until_the_last_one_is_answered(connection, store):
    await store.add(kinds.JOB, "gate", GATE, phase="Awaiting")
    async with AsyncClient(connection) as client:
        first = asyncio.create_task(client.complete("gate", 1))
        await until(lambda: request(store))
        second = asyncio.create_task(client.fail("gate"))
        await until(lambda: len(store.watches) == 2)
        assert request(store)["output"] == 1
        await answer(store, phase="Completed")
        await first
        await until(lambda: request(store)["action"] == "fail")
        await answer(store, accepted=False, phase="Completed")
        with pytest.raises(WrongState, match="cannot fail Job gate: no"):
            await second


@asynchronous
async def test_an_absent_operator_is_reported(connection, store):
    await store.add(kinds.JOB, "gate", GATE, phase="Awaiting")
    async with AsyncClient(connection, patience=0.1) as client:
        with pytest.raises(Unconfirmed, match="may still act"):
            await client.complete("gate")
        with pytest.raises(WrongState, match="earlier request"):
            await client.fail("gate")
    assert request(store)["action"] == "complete"


@pytest.mark.parametrize("spec", [{"output": {"store": "Secret"}}, {"worker": "vault"}])
@asynchronous
async def test_a_secret_output_stays_out_of_the_annotation(connection, store, spec):
    await store.add(kinds.WORKER, "vault", {"output": {"store": "Secret"}})
    job = await store.add(kinds.JOB, "gate", GATE | spec, phase="Awaiting")
    async with AsyncClient(connection) as client:
        completing = asyncio.create_task(client.complete("gate", "hunter2"))
        await until(lambda: request(store))
        [secret] = store.all(kinds.SECRET)
        assert request(store)["outputFrom"] == f"secret/{secret['metadata']['name']}"
        assert secret["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
        assert "hunter2" not in json.dumps(store.all())
        await answer(store, accepted=False, phase="Awaiting")
        with pytest.raises(WrongState):
            await completing
    assert store.all(kinds.SECRET) == []
