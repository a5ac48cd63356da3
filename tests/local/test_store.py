"""What the memory store promises beyond the contract."""

import asyncio
import gc
import tracemalloc
from contextlib import aclosing

import pytest

from backstay.api.kinds import CONFIG_MAP, SECRET
from backstay.local import store as module
from backstay.local.clock import VirtualClock
from backstay.local.store import MemoryStore
from backstay.ports import Listing, Refused
from tests.contract.store import body, config, names, owners


def test_a_long_chain_of_owners_cascades():
    async def chain():
        store = MemoryStore(VirtualClock())
        last = await store.create(config("n", "c0"))
        for number in range(1, 3000):
            last = await store.create(config("n", f"c{number}", ownerReferences=owners(last)))
        await store.delete(CONFIG_MAP, "n", "c0")
        return names(await store.list(CONFIG_MAP, None))

    assert asyncio.run(chain()) == []


def test_what_is_deleted_leaves_nothing_behind():
    async def growth():
        store = MemoryStore(VirtualClock())
        before = tracemalloc.get_traced_memory()[0]
        for number in range(1000):
            owner = await store.create(config("n", f"owner{number}"))
            await store.create(config("n", f"owned{number}", ownerReferences=owners(owner)))
            await store.delete(CONFIG_MAP, "n", f"owner{number}")
        gc.collect()
        return tracemalloc.get_traced_memory()[0] - before

    tracemalloc.start()
    try:
        # Keeping only the UID of each owner would take more than this.
        assert asyncio.run(growth()) < 80_000
    finally:
        tracemalloc.stop()


def test_a_watcher_that_falls_behind_gets_a_new_listing(monkeypatch):
    monkeypatch.setattr(module, "BACKLOG", 2)

    async def watch():
        store = MemoryStore(VirtualClock())
        async with aclosing(store.watch(CONFIG_MAP, None)) as events:
            await anext(events)
            for name in "abcd":
                await store.create(config("n", name))
            return await anext(events)

    event = asyncio.run(watch())
    assert isinstance(event, Listing)
    assert names(event) == list("abcd")


def test_a_seed_repeats_names_and_uids():
    def metadata(seed):
        store = MemoryStore(VirtualClock(), seed)
        return asyncio.run(store.create(config("n", None, generateName="a-")))["metadata"]

    assert metadata(1) == metadata(1)
    assert metadata(None)["uid"] != metadata(None)["uid"]


@pytest.mark.parametrize(
    ("content", "cure"),
    [({"data": {"key": "not base64"}}, "stringData"), ({"stringData": {"key": 1}}, "quotes")],
)
def test_a_bad_secret_is_refused_with_the_cure(content, cure):
    with pytest.raises(Refused, match=cure):
        asyncio.run(MemoryStore(VirtualClock()).create(body(SECRET, "n", "a", content)))
