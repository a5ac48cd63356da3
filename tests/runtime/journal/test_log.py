"""The live log on its own: what a commit promises, under lost replies, late writes and a second leader."""

import asyncio
import functools
import inspect
import json
import random
from contextlib import suppress

import pytest

from backstay.api import kinds, names
from backstay.api.stored import journal
from backstay.api.stored.fields import owner_of
from backstay.local.store import MemoryStore
from backstay.outputs.journal_reader import JournalReader
from backstay.outputs.value_store import ValueMissing
from backstay.outputs.versions import NewerVersion
from backstay.ports import Refused, StoreError, TurnedAway, Unavailable
from backstay.runtime.journal import pace
from backstay.runtime.journal.head import Overtaken
from backstay.runtime.journal.journals import Journals
from tests.simulation import loop

SPACE, ROOT = "shop", "root"


class Link:
    """One leader's way to the store. `fault` chooses what becomes of each write."""

    def __init__(self, world):
        self.world, self.store = world, world.store
        self.get, self.list = self.store.get, self.store.list
        self.fault = lambda call: None

    def __getattr__(self, call):
        return functools.partial(self._write, call)

    async def _write(self, call, *arguments):
        await asyncio.sleep(0.01)
        fault = self.fault(call)
        if isinstance(fault, StoreError):
            raise fault
        self.world.writes.append((call, len(json.dumps(arguments, default=str))))
        write = getattr(self.store, call)(*arguments)
        if fault == "late":
            self.world.late.append(asyncio.create_task(self.world.land(write)))
            raise Unavailable("no answer came in time")
        written = await write
        if fault == "lost":
            raise Unavailable("connection reset")
        return written


class World:
    def __init__(self, seed):
        self.clock, self.random = asyncio.get_running_loop().clock, random.Random(seed)
        self.store, self.leaders = MemoryStore(self.clock, seed), []
        self.writes, self.late, self._stamp = [], [], 0

    async def lead(self, fault=lambda call: None):
        link = Link(self)
        link.fault, logs = fault, Journals(link, self.clock)
        logs.link = link
        self.leaders.append(logs)
        await logs.load([None])
        return logs

    async def land(self, write):
        await asyncio.sleep(self.random.uniform(0, self.random.choice((0.1, 30))))
        with suppress(StoreError):
            await write

    def member(self, size=10, root=ROOT):
        self._stamp += 1
        metadata = {"uid": journal.new_uid(self._stamp, root), "resourceVersion": str(self._stamp)}
        return {"metadata": metadata, "spec": {"noise": self.random.randbytes(size).hex()}}

    async def head(self):
        return await self.store.get(kinds.JOURNAL, SPACE, journal.HEAD)

    async def stored(self):
        await (reader := JournalReader(self.store)).read(await self.head())
        return reader.contents.families

    async def names(self):
        return [each["metadata"]["name"] for each in (await self.store.list(kinds.JOURNAL, SPACE)).objects]


def simulated(test):
    """Run the test on a virtual clock, with a World as its first argument."""

    def run(**given):
        async def main():
            world = World(given.get("seed", 0))
            try:
                await test(world, **given)
            finally:
                await asyncio.gather(*(logs.close() for logs in world.leaders), *world.late)

        loop.run(main())

    run.__signature__ = inspect.Signature([*inspect.signature(test).parameters.values()][1:])
    return run


async def opened(logs, root=ROOT):
    async with (log := logs.of(SPACE)).holding():
        log.append(["open", root])
    await log.stored()
    return log


async def with_segments(world):
    log = await opened(await world.lead())
    for _ in range(30):
        log.append(["put", world.member(1000)])
        await log.stored()
    return log


def copy(log):
    return {root: dict(members) for root, members in log.contents.families.items()}


@simulated
async def test_entries_that_come_together_share_one_write_and_an_idle_log_makes_none(world):
    log = await opened(await world.lead())
    world.writes.clear()
    for body in (world.member() for _ in range(20)):
        log.append(["put", body])
        await asyncio.sleep(0)
        log.append(["status", body["metadata"]["uid"], "99", {"phase": "Executing"}])
    await log.stored()
    await asyncio.sleep(3600)

    assert [call for call, _ in world.writes] == ["replace"]
    assert await world.stored() == copy(log)


@simulated
async def test_commits_stay_small_and_the_log_stays_in_proportion_to_what_is_live(world):
    log = await opened(await world.lead())
    for body in (kept := [world.member(100) for _ in range(50)]):
        log.append(["put", body])
    for number in range(1500):
        uid = kept[number % 50]["metadata"]["uid"]
        log.append(["status", uid, str(number), world.member(100)["spec"]])
        await log.stored()

    commits = sorted(size for call, size in world.writes if call == "replace")
    assert commits[len(commits) * 95 // 100] < 8_000
    assert len(await world.names()) < 20
    assert await world.stored() == copy(log)


@simulated
async def test_a_log_that_only_gains_objects_is_seldom_rewritten(world):
    log = await opened(await world.lead())
    for _ in range(400):
        log.append(["put", world.member(1000)])
        await log.stored()

    calls = [call for call, _ in world.writes]
    assert calls.count("delete") < calls.count("create") / 4
    assert await world.stored() == copy(log)


@simulated
async def test_a_commit_too_large_for_one_object_is_stored_whole_and_within_the_allowance(world):
    log, began = await opened(await world.lead()), world.clock.now()
    for _ in range(50):
        log.append(["put", world.member(30_000)])
    await log.stored()
    assert await world.stored() == copy(log)

    for _ in range(150):
        log.append(["put", body := world.member(60_000)])
        await log.stored()
        log.append(["drop", body["metadata"]["uid"]])
    seconds = (world.clock.now() - began).total_seconds()
    assert sum(size for _, size in world.writes) < (seconds + 25) * pace.BYTES_A_SECOND


@simulated
async def test_a_leader_that_has_been_overtaken_commits_nothing_and_stops(world):
    old = await world.lead()
    log = await opened(old)
    await world.lead()

    log.append(["put", world.member()])

    with pytest.raises(Overtaken):
        await old.watch_over()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(log.stored(), 60)
    assert await world.stored() == {ROOT: {}}


@simulated
async def test_the_head_is_held_only_while_it_has_a_family_and_is_made_again_after_that(world):
    logs = await world.lead()
    log = await opened(logs)
    for _ in range(30):
        log.append(["put", world.member(1000)])
        await log.stored()
    for name in await world.names():
        await world.store.delete(kinds.JOURNAL, SPACE, name)
    log.append(["put", world.member()])
    await asyncio.sleep(5)
    assert await world.stored() == copy(log)

    log.append(["close", ROOT])
    await asyncio.sleep(5)
    assert await world.names() == []

    await opened(logs, "next")
    assert await world.stored() == {"next": {}}


@pytest.mark.parametrize(
    "harm", [{"data": "{"}, {"metadata": {"finalizers": None}}], ids=["damaged", "removed"]
)
@simulated
async def test_a_running_leader_writes_a_harmed_head_again_from_memory(world, harm):
    log = await with_segments(world)
    await world.store.patch(kinds.JOURNAL, SPACE, journal.HEAD, harm)
    await world.store.delete(kinds.JOURNAL, SPACE, journal.HEAD)

    log.append(["put", world.member()])
    await log.stored()

    assert await world.stored() == copy(log)


@pytest.mark.parametrize("deleted", [slice(1), slice(1, 2), slice(None)], ids=["head", "segment", "all"])
@pytest.mark.parametrize("idle", [0, 3600])
@simulated
async def test_an_idle_leader_writes_again_what_was_deleted(world, deleted, idle):
    log = await with_segments(world)
    await asyncio.sleep(idle)
    await world.store.patch(kinds.JOURNAL, SPACE, journal.HEAD, {"metadata": {"finalizers": None}})
    for name in (await world.names())[deleted]:
        await world.store.delete(kinds.JOURNAL, SPACE, name)

    await asyncio.sleep(601)

    assert await world.stored() == copy(log)


@simulated
async def test_a_segment_that_the_last_leader_asked_for_is_deleted_though_it_lands_late(world):
    await opened(old := await world.lead())
    await old.close()
    await world.lead()
    await asyncio.sleep(59)
    late = journal.new_object(SPACE, "journal-late-0", "segment", "", owner_of(await world.head()), {})
    await world.store.create(late)

    await asyncio.sleep(10)

    assert "journal-late-0" not in await world.names()


@simulated
async def test_a_leader_that_has_been_overtaken_deletes_no_segment_of_its_successor(world):
    await opened(old := await world.lead())
    log = await with_segments(world)

    with pytest.raises(Overtaken):
        await old.watch_over()

    assert await world.stored() == copy(log)


@pytest.mark.parametrize("data", ["", "{", '{"tail": ["AAAA"]}', '{"segments": [["journal-gone", 1]]}'])
@simulated
async def test_a_new_leader_takes_nothing_from_a_damaged_log_and_starts_another(world, data):
    await opened(old := await world.lead())
    await old.close()
    await world.store.patch(kinds.JOURNAL, SPACE, journal.HEAD, {"data": data})

    logs = await world.lead()

    assert logs.of(SPACE).contents.families == {}
    await opened(logs, "next")
    assert await world.stored() == {"next": {}}


@simulated
async def test_a_head_that_has_lost_its_label_is_still_taken_over(world):
    await opened(old := await world.lead())
    await old.close()
    await world.store.patch(kinds.JOURNAL, SPACE, journal.HEAD, {"metadata": {"labels": None}})

    await opened(await world.lead(), "next")

    assert await world.stored() == {ROOT: {}, "next": {}}


@simulated
async def test_a_stray_segment_is_deleted_and_a_record_and_its_segments_are_not(world):
    for part in ("segment", "record", "record-segment"):
        await world.store.create(journal.new_object(SPACE, part, part, "", None, {}))

    await opened(await world.lead())
    await asyncio.sleep(200)

    assert await world.names() == [journal.HEAD, "record", "record-segment"]


@simulated
async def test_a_wait_for_a_position_is_not_prolonged_by_later_entries(world):
    log = await opened(logs := await world.lead())
    log.append(["put", first := world.member()])
    position = log.position
    assert await log.stored(up_to=position) == position

    logs.link.fault = lambda call: Unavailable("no answer")
    log.append(["put", world.member()])

    assert await log.stored(up_to=position) == position < log.position
    assert [*(await world.stored())[ROOT].values()] == [first]


@simulated
async def test_a_log_of_a_later_version_is_left_as_it_is(world):
    before = await world.store.create(
        journal.new_object(SPACE, journal.HEAD, "head", '{"version":2}', None, {})
    )

    logs = await world.lead()

    with pytest.raises(NewerVersion, match="upgrade Backstay"):
        logs.of(SPACE)
    await logs.stored(SPACE)
    assert await world.head() == before


@simulated
async def test_with_a_full_quota_the_tail_grows_to_a_bound_and_then_nothing_new_is_taken(world):
    logs = await world.lead(
        full := lambda call: Refused("Quota", "exceeded quota") if call == "create" else None
    )
    with pytest.raises(Refused, match="quota"):
        await opened(logs)
    await logs.stored(SPACE)

    logs.link.fault = lambda call: None
    log = await opened(logs)
    logs.link.fault = full
    with pytest.raises(Refused, match="quota"):
        for _ in range(1000):
            log.require_room()
            log.append(["put", world.member(5000)])
            await log.stored()
    assert await world.stored() == copy(log)

    logs.link.fault = lambda call: None
    with pytest.raises(Refused):
        log.require_room()
    await asyncio.sleep(5)
    log.require_room()


@simulated
async def test_a_namespace_that_is_ending_holds_up_no_other_write_once_its_head_is_gone(world):
    log = await opened(logs := await world.lead())
    await world.store.patch(kinds.JOURNAL, SPACE, journal.HEAD, {"metadata": {"finalizers": None}})
    await world.store.delete(kinds.JOURNAL, SPACE, journal.HEAD)
    logs.link.fault = lambda call: Refused("Terminating", "being terminated") if call == "create" else None

    log.append(["put", world.member()])

    await asyncio.wait_for(log.stored(), 5)
    assert await world.names() == []


@pytest.mark.parametrize("seed", range(12))
@simulated
async def test_a_successor_gets_a_state_that_the_last_leader_had_and_all_that_it_was_told_is_stored(
    world, seed
):
    chance, follower = world.random, JournalReader(world.store)

    def fault(call):
        return chance.choice((None,) * 8 + ("lost", "late", TurnedAway("busy")))

    async def change(log):
        members = log.contents.families.get(root := chance.choice("ab"))
        if members is None:
            with suppress(TurnedAway):
                async with log.holding():
                    log.append(["open", root])
        elif not members or (roll := chance.random()) < 0.4:
            log.append(["put", world.member(chance.choice((10, 10, 10, 3000, 3000, 40_000)), root)])
        elif roll < 0.97:
            uid = chance.choice([*members])
            log.append(["drop", uid] if roll < 0.6 else ["status", uid, "1", world.member()["spec"]])
        else:
            log.append(["close", root])

    possible = [{}]
    for _ in range(6):
        log = (logs := await world.lead(fault)).of(SPACE)
        assert copy(log) in possible
        possible = [copy(log)]
        for _ in range(chance.randrange(60)):
            await change(log)
            possible.append(copy(log))
            if chance.random() < 0.3:
                await log.stored()
                possible = possible[-1:]
                with suppress(ValueMissing):
                    await follower.read(await world.head())
                    assert [follower.contents.families] == possible
            await asyncio.sleep(chance.choice((0, 0, 0.004)))
        await logs.close()

    await asyncio.gather(*world.late)
    log = (await world.lead()).of(SPACE)
    for root in [*log.contents.families]:
        log.append(["close", root])
    await asyncio.sleep(70)
    assert await world.names() == [journal.HEAD]
    assert names.JOURNAL_FINALIZER not in (await world.head())["metadata"].get("finalizers", ())


@simulated
async def test_a_leader_that_could_not_raise_the_term_stops_if_the_last_one_has_committed_since(world):
    log = await opened(await world.lead())
    new = await world.lead(lambda call: Refused("Forbidden", "a policy denies it"))
    assert copy(new.of(SPACE)) == copy(log)
    with pytest.raises(TurnedAway, match="a policy denies it"):
        await new.require_stored(SPACE)

    log.append(["put", world.member()])
    await log.stored()
    new.link.fault = lambda call: None

    with pytest.raises(Overtaken):
        await new.watch_over()
    assert await world.stored() == copy(log)


@simulated
async def test_a_family_that_closes_while_the_log_is_rewritten_leaves_nothing(world):
    logs = await world.lead()
    log = logs.of(SPACE)
    for root in (ROOT, "other"):
        await opened(logs, root)
        for _ in range(4 if root == ROOT else 1):
            log.append(["put", world.member(100_000, root)])
    await log.stored()

    def close_the_last(call):
        if call == "create" and log.contents.families:
            log.append(["close", "other"])

    await asyncio.sleep(5)
    logs.link.fault = close_the_last
    log.append(["close", ROOT])
    await asyncio.sleep(200)
    assert (await world.stored(), await world.names()) == ({}, [journal.HEAD])
