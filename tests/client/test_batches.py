"""What `enqueue_many` and `Client(batching=True)` write."""

import asyncio
import random
from dataclasses import replace

import pytest

from backstay import AsyncClient, Client, Invalid, PartlyEnqueued, Refused, Unavailable, Unconfirmed
from backstay.api import kinds
from backstay.api.resources.job_batch import entry_args
from backstay.client.submit import batches
from tests.client.stores import asynchronous


def stored(store):
    """Each entry's args, by its name."""
    return {
        f"{batch['metadata']['name']}-{position}": args
        for batch in store.all(kinds.JOB_BATCH)
        for position, args in enumerate(entry_args(batch["spec"]))
    }


LARGE = [{"n": n, "text": "x" * 100_000} for n in range(2)]


@pytest.fixture
def enqueuer(connection):
    async def allows(verb, kind, namespace):
        return kind is not kinds.CONFIG_MAP

    with Client(replace(connection, allows=allows)) as client:
        yield client


def test_entries_are_split_by_number_and_by_size(enqueuer, store):
    args = [{"n": n} for n in range(2501)] + [{"text": "é" * 250_000}] * 2
    jobs = enqueuer.enqueue_many("shop", "s" * 200, args)
    assert stored(store) == {job.name: each for job, each in zip(jobs, args, strict=True)}
    assert sorted(len(entry_args(batch["spec"])) for batch in store.all(kinds.JOB_BATCH)) == [1, 2, 2500]
    assert max(len(job.name) for job in jobs) == 63
    assert enqueuer.enqueue_many("shop", "score", []) == []


def test_large_args_are_written_once_and_can_be_read_while_no_operator_runs(client, store):
    args, sizes = [{"n": n, "text": random.Random(n).randbytes(1000).hex()} for n in range(1500)], []
    store.before = lambda body: sizes.append(len(str(body)))
    jobs = client.enqueue_many("shop", "score", args)
    batch_names = {batch["metadata"]["name"] for batch in store.all(kinds.JOB_BATCH)}
    assert (len(batch_names), sum(size > 2000 for size in sizes)) == (2, 3)
    assert {
        each["metadata"]["ownerReferences"][0]["name"] for each in store.all(kinds.CONFIG_MAP)
    } == batch_names
    assert [client.get(jobs[at].name, args=True).args for at in (0, 1499)] == [args[0], args[1499]]
    assert len(client.list()) == 1500


@pytest.mark.parametrize("fault", [Refused("Quota", "full"), Unavailable("reset")])
def test_no_entry_is_stored_unless_its_args_are(connection, store, fault):
    def fail(body):
        if body.get("kind") == "ConfigMap":
            raise fault

    store.before = fail
    with Client(connection, patience=0.1) as client, pytest.raises(PartlyEnqueued) as caught:
        client.enqueue_many("shop", "score", LARGE)
    assert (caught.value.unstored, store.all(kinds.JOB_BATCH)) == ([0, 1], [])


def test_entries_are_in_doubt_if_the_write_that_names_their_args_is(connection, store):
    def fail(body):
        if "kind" not in body:
            raise Unavailable("reset")

    store.after = fail
    with Client(connection, patience=0.1) as client:
        with pytest.raises(PartlyEnqueued) as caught:
            client.enqueue_many("shop", "score", LARGE)
        assert client.get(caught.value.unknown[1], args=True).args == LARGE[1]


def test_a_bad_entry_refuses_the_whole_call(client, store):
    with pytest.raises(Invalid, match=r"args\[2600\]: must be a dict"):
        client.enqueue_many("shop", "score", [{}] * 2600 + [7])
    assert stored(store) == {}


def test_a_partial_failure_accounts_for_every_entry(connection, store, monkeypatch):
    def fail(body):
        if (first := entry_args(body["spec"])[0]["n"]) == 2:
            raise Unavailable("reset")
        if first == 4:
            raise Refused("Quota", "full")

    monkeypatch.setattr(batches, "_ENTRIES", 2)
    store.before = fail
    with Client(connection, patience=0.2) as client, pytest.raises(PartlyEnqueued) as caught:
        client.enqueue_many("shop", "score", [{"n": n} for n in range(6)])
    error = caught.value
    assert {job.name: {"n": n} for n, job in error.stored.items()} == stored(store)
    assert ([*error.stored], [*error.unknown], error.unstored) == ([0, 1], [2, 3], [4, 5])


def test_entries_can_be_read_and_cancelled_while_no_operator_runs(client):
    first, second = client.enqueue_many("shop", "score", [{"n": 1}, {"n": 2}])
    second.cancel()
    assert (first.get(args=True).args, first.get().cancel_asked, second.get().cancel_asked) == (
        {"n": 1},
        False,
        True,
    )
    with pytest.raises(TimeoutError, match="not yet seen by the operator"):
        first.result(timeout=0.01)


@asynchronous
async def test_concurrent_calls_share_a_write_and_return_once_it_is_stored(connection, store):
    async def enqueue(n, **task):
        job = await client.enqueue("shop", "score", {"n": n}, **task)
        return stored(store).get(job.name) or store.one(job.name)["kind"]

    async with AsyncClient(connection, batching=True) as client:
        calls = [
            *map(enqueue, range(50)),
            enqueue(50, priority=3),
            enqueue(51, name="mine"),
            enqueue(52, unique=True),
        ]
        *results, bad = await asyncio.gather(*calls, enqueue(object()), return_exceptions=True)
    assert results == [{"n": n} for n in range(50)] + ["Job"] * 3
    assert (type(bad), len(store.all(kinds.JOB_BATCH))) == (Invalid, 1)


@pytest.mark.parametrize(
    ("fault", "error"), [(Refused("Quota", "full"), Refused), (Unavailable("reset"), Unconfirmed)]
)
@asynchronous
async def test_each_caller_hears_of_a_shared_write_that_failed(connection, store, fault, error):
    def fail(body):
        raise fault

    store.before = fail
    async with AsyncClient(connection, batching=True, patience=0.1) as client:
        results = await asyncio.gather(
            *(client.enqueue("shop", "a") for _ in range(3)), return_exceptions=True
        )
        assert [type(each) for each in results] == [error] * 3
        store.before = lambda body: None
        assert store.one((await client.enqueue("shop", "a")).name)
