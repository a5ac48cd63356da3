from backstay import AsyncClient
from backstay.api import kinds, names
from tests.client.stores import asynchronous


async def lines(connection, target):
    return [(line.attempt, line.text) async for line in AsyncClient(connection).logs(target)]


@asynchronous
async def test_a_shared_pod_gives_only_the_lines_of_the_job(connection, store, logs):
    error = {"attempt": 1, "pod": "pool-1"}
    await store.add(kinds.JOB, "a", {}, phase="Completed", pod="pool-2", errors=[{"pod": "gone"}, error])
    logs.pods = {
        "pool-1": ["runner ready", "[a#1] one", "[ab#1] other"],
        "pool-2": ["[b#1] other", "[a#2] two"],
    }
    assert await lines(connection, "a") == [(1, "one"), (2, "two")]


@asynchronous
async def test_a_pod_of_its_own_gives_every_line(connection, store, logs):
    job = await store.add(kinds.JOB, "a", {})
    pod = names.attempt_pod("a", job["metadata"]["uid"], 3)
    await store.set_status("a", phase="Completed", pod=pod, attempts=2)
    logs.pods = {pod: ["plain", "[b#1] only looks like another's"]}
    assert await lines(connection, "a") == [(2, "plain"), (2, "[b#1] only looks like another's")]
