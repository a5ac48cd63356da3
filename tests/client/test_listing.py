import pytest

from backstay import AsyncClient, Invalid, WrongState
from backstay.api import kinds, names
from tests.client.stores import asynchronous

STEP = {
    "link": {"role": "step", "parent": {"apiVersion": "v", "kind": "Workflow", "name": "run", "uid": "u"}}
}


async def populate(store):
    await store.add(kinds.WORKER, "mailer", {"queue": "mail"})
    await store.add(kinds.QUEUE, "mail", {"concurrency": 2})
    await store.add(
        kinds.JOB,
        "late",
        {"worker": "mailer"},
        {"a": "1"},
        phase="Discarded",
        finishedAt="2030-01-02T00:00:00Z",
    )
    await store.add(
        kinds.JOB, "early", {"priority": "nonsense"}, phase="Discarded", finishedAt="2030-01-01T00:00:00Z"
    )
    await store.add(kinds.JOB, "waiting", {"queue": "mail"}, {"a": "1"}, phase="Available")
    await store.add(kinds.JOB, "part", STEP, {names.ROLE: "step", names.WORKFLOW: "run"}, phase="Discarded")
    await store.add(kinds.WORKFLOW, "run", {"template": "t"}, phase="Failed")


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, ["late", "early", "waiting", "run"]),
        ({"kind": "bjob", "steps": True}, ["late", "early", "waiting", "part"]),
        ({"labels": {"a": "1"}}, ["late", "waiting"]),
        ({"labels": "!a", "phase": ["failed", "Discarded"]}, ["early", "run"]),
        ({"queue": "mail"}, ["late", "waiting"]),
    ],
)
@asynchronous
async def test_list(connection, store, filters, expected):
    await populate(store)
    assert [row.name for row in await AsyncClient(connection).list(**filters)] == expected


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, ["early", "late"]),
        ({"limit": 1}, ["early"]),
        ({"queue": "mail"}, ["late"]),
        ({"labels": "a=1"}, ["late"]),
    ],
)
@asynchronous
async def test_the_dead_set(connection, store, filters, expected):
    await populate(store)
    dead = AsyncClient(connection).dead
    assert [row.name for row in await dead.list(**filters)] == expected
    assert await dead.delete(**filters, all=True) == expected
    assert len(store.all()) == 4 - len(expected)


@asynchronous
async def test_only_the_dead_that_are_chosen_can_be_deleted(connection, store):
    await populate(store)
    dead = AsyncClient(connection).dead
    with pytest.raises(Invalid, match="no Jobs are chosen"):
        await dead.delete()
    with pytest.raises(WrongState, match="is Available"):
        await dead.delete("late", "waiting")
    with pytest.raises(WrongState, match="part of run"):
        await dead.delete("part")
    assert len(store.all()) == 4


@asynchronous
async def test_queues_are_listed_with_or_without_an_object(connection, store):
    await populate(store)
    queues = AsyncClient(connection).queues
    await queues.scale("new", 7)
    rows = [
        (row.name, row.declared, row.concurrency, row.available, row.discarded) for row in await queues.list()
    ]
    assert rows == [("default", False, 50, 0, 2), ("mail", True, 2, 1, 1), ("new", True, 7, 0, 0)]
    with pytest.raises(Invalid, match="concurrency"):
        await queues.scale("new", 0)


def test_a_mistyped_phase_gets_a_suggestion(client):
    with pytest.raises(Invalid, match="did you mean 'Completed'"):
        client.list(phase="Complete")
