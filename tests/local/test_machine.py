"""The whole of a local run: the operator, the gateway and real runners."""

import asyncio
import os
import time
from pathlib import Path

import pytest
from aiohttp import ClientSession

from backstay.client.async_client import AsyncClient
from backstay.local.machine import machine
from backstay.runtime.gateway.http import _Gateway

APP = """
import os
from backstay_worker import handler
from neighbour import FACTOR

@handler
def look(job):
    print("looking")
    env = os.environ
    return {"n": job.args["n"] * FACTOR, "key": env["key"], "pid": os.getpid(), "home": env["HOME"]}
"""
MEETING = """
import time
from backstay_worker import handler

@handler
def meet(job):
    time.sleep(max(0, job.args["at"] - time.time()))
    return job.args["n"]
"""
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"key": "k"}}


def worker(**fields):
    spec = {"image": "unused", "app": "shop", "envFrom": [{"secretRef": {"name": "keys"}}], **fields}
    return {
        "apiVersion": "backstay.dev/v1alpha1",
        "kind": "Worker",
        "metadata": {"name": "shop"},
        "spec": spec,
    }


@pytest.mark.parametrize("fields", [{}, {"pool": {"max": 1}}], ids=["process", "pool"])
def test_a_handler_runs_in_another_process_that_ends_with_the_machine(tmp_path, fields):
    folders = [tmp_path / "one", tmp_path / "two"]
    for folder, name, text in zip(folders, ("shop.py", "neighbour.py"), (APP, "FACTOR = 2"), strict=True):
        folder.mkdir()
        (folder / name).write_text(text)
    heard = []

    async def run():
        local = machine(
            folders, objects=[SECRET, worker(**fields)], on_log=lambda _, line: heard.append(line)
        )
        async with local as connection, AsyncClient(connection) as client:
            return await client.result(await client.enqueue("shop", "look", {"n": 21}))

    output = asyncio.run(run())
    assert (output["n"], output["key"]) == (42, "k")
    assert any(line.endswith("looking") for line in heard)
    assert not Path(output["home"]).parents[2].exists()
    with pytest.raises(ProcessLookupError):
        os.kill(output["pid"], 0)


def test_results_that_share_a_request_each_reach_their_own_job(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(MEETING)
    results, shared = _Gateway.results, []

    async def noting(gateway, caller, body):
        shared.append(await results(gateway, caller, body))
        return shared[-1]

    monkeypatch.setattr(_Gateway, "results", noting)

    async def run():
        local = machine(tmp_path, objects=[SECRET, worker(pool={"max": 1, "concurrency": 4})])
        async with local as connection, AsyncClient(connection) as client:
            while not shared:
                args = [{"n": n, "at": time.time() + 0.2} for n in range(4)]
                jobs = [await client.enqueue("shop", "meet", each) for each in args]
                assert await client.wait_all(jobs) == [0, 1, 2, 3]

    asyncio.run(asyncio.wait_for(run(), 60))


def test_the_gateway_refuses_a_token_that_it_did_not_issue():
    async def poll():
        async with machine() as connection, ClientSession() as session:
            url, headers = f"{connection.logs.gateway}/v1/poll", {"Authorization": "Bearer made-up"}
            async with session.post(url, json={}, headers=headers) as reply:
                return url, reply.status

    url, status = asyncio.run(poll())
    assert url.startswith("http://127.0.0.1:")
    assert status == 401
