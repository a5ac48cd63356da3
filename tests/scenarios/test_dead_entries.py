"""A JobBatch holds most of its discarded entries itself. They are in the dead set as any Job is."""

import asyncio

import pytest

from backstay import Deleted, JobFailed, NotFound
from backstay.api import limits
from backstay.runtime.core.cache import Cache
from backstay_worker import Discard
from tests.scenarios.stage import ONCE, ending
from tests.scenarios.test_job_batch import batch_of, many, stage

__all__ = ["stage"]

ODD = range(1, 60, 2)


def failing(stage, error=Discard, **task):
    """The odd entries fail their first attempt. Gives all the handles, and those that have no Job."""

    def play(job):
        if job.args["n"] % 2 and job.attempt == 1:
            raise error(f"no {job.args['n']}")
        return job.args["n"]

    stage.script("a", play)
    jobs = many(stage, labels={"team": "x"}, **task)
    stage.backstay.wait_all(jobs, return_exceptions=True)
    stage.backstay.drain()
    real = stage.names("Job")
    return jobs, [jobs[n] for n in ODD if jobs[n].name not in real]


@pytest.mark.parametrize(("error", "task"), [(Discard, {}), (ValueError, {"retry": ONCE})])
def test_they_read_as_the_few_that_became_jobs_do(stage, error, task):
    jobs, held = failing(stage, error, **task)
    backstay, batch = stage.backstay, batch_of(jobs[0])
    assert len(held) >= len(ODD) - limits.FEW_ENTRY_JOBS
    dead = {row.name: row for row in backstay.dead.list(labels={"team": "x"}, queue="default")}
    listed = {row.name: row for row in backstay.list(phase="Discarded")}
    assert {*dead} == {*listed} == {jobs[n].name for n in ODD}
    reason = "Discarded" if error is Discard else "Error"
    for n in ODD:
        with pytest.raises(JobFailed, match=f"no {n}") as failure:
            jobs[n].result()
        report = backstay.get(jobs[n].name, args=True)
        assert report.args == {"n": n}
        for each in (report, failure.value.report, dead[jobs[n].name]):
            [only] = each.errors
            assert (each.phase, each.reason, each.attempts) == ("Discarded", reason, 1)
            assert (only.message.endswith(f"no {n}"), "Traceback" in only.detail) == (True, True)
        assert listed[jobs[n].name].message == report.message == report.errors[0].message
    assert [(each.index, each.item) for each in backstay.items(batch, failed=True)] == [
        (n, {"n": n}) for n in ODD
    ]
    report = backstay.get(batch)
    assert (*ending(report), report.items.failed, report.items.succeeded) == ("Failed", "ItemsFailed", 30, 30)
    assert [row.discarded for row in backstay.queues.list()] == [30]


@pytest.mark.parametrize(
    ("error", "task"),
    [(ValueError, {}), (Discard, {"failed_ttl": "1h"}), (Discard, {"rescue": {"handler": "b"}})],
    ids=["a retry", "an expiry", "a rescue"],
)
def test_an_entry_with_more_to_come_is_a_job(stage, error, task):
    assert failing(stage, error, **task)[1] == []


def test_one_is_retried_under_its_key(stage):
    jobs, [job, *_] = failing(stage)
    job.retry()
    assert job.result() == jobs.index(job)
    assert (stage.calls[-1].job.key, stage.calls[-1].job.attempt, len(stage.calls)) == (job.uid, 2, 61)
    assert len(stage.backstay.dead.list()) == 29


def test_a_replay_of_one_looks_for_no_job_of_the_others(stage, monkeypatch):
    _, [chosen, *others] = failing(stage)
    get, looked_for = Cache.get, set()
    monkeypatch.setattr(Cache, "get", lambda *given: looked_for.add(given[-1]) or get(*given))
    chosen.retry()
    stage.backstay.drain()
    assert looked_for & {job.name for job in (chosen, *others)} == {chosen.name}


def test_all_are_replayed_once_each(stage, monkeypatch):
    monkeypatch.setattr("backstay.client.control.dead._AT_ONCE", 7)
    jobs, _ = failing(stage)
    listed, told = stage.backstay.dead.list(), []
    replayed = stage.backstay.dead.replay(uids=[row.uid for row in listed], on_each=told.append)
    assert (replayed, sorted(told)) == ([row.name for row in listed], sorted(replayed))
    assert (stage.backstay.wait_all(jobs), len(stage.calls)) == ([*range(60)], 90)
    assert stage.backstay.dead.list() == []


def test_they_are_deleted_without_becoming_jobs(stage):
    jobs, [first, *_] = failing(stage)
    stage.backstay.delete(first.name)
    assert len(stage.backstay.dead.delete(all=True)) == 29
    stage.backstay.drain()
    assert (stage.backstay.dead.list(), stage.names("Job")) == ([], [])
    assert stage.backstay.get(batch_of(first)).items.failed == 30
    with pytest.raises(NotFound):
        stage.backstay.get(first.name)
    assert jobs[0].result() == 0


@pytest.mark.parametrize("later", ["0s", "3d"], ids=["at once", "once the batch is pruned"])
@pytest.mark.parametrize("which", ["standalone", "entry with a Job", "entry without"])
def test_a_handle_keeps_the_failure_of_what_is_deleted_from_the_dead_set(stage, which, later):
    jobs, held = failing(stage)
    if which == "standalone":
        job = stage.enqueue("a", {"n": 1})
        stage.backstay.drain()
    else:
        job = held[0] if which == "entry without" else next(jobs[n] for n in ODD if jobs[n] not in held)
    before = job.wait()
    stage.backstay.dead.delete(all=True)
    stage.backstay.advance(later)
    with pytest.raises(JobFailed, match=before.message) as failure:
        job.result()
    for after in (failure.value.report, job.wait()):
        assert (after.phase, after.errors, after.cancel_asked) == ("Discarded", before.errors, False)
    with pytest.raises(Deleted):
        job.get()


@pytest.mark.parametrize("task", [{}, {"ttl": "1m"}], ids=["pruned", "ttl"])
@pytest.mark.parametrize("action", ["replay", "delete"])
def test_the_batch_stays_for_as_long_as_it_holds_one(stage, task, action):
    _, held = failing(stage, **task)
    settle = getattr(stage.backstay.dead, action)
    settle(*held[1:])
    stage.backstay.advance("3d")
    assert stage.backstay.get(held[0].name).phase == "Discarded"
    settle(held[0])
    stage.backstay.advance("3d")
    assert stage.names("JobBatch") == []
    assert len(stage.backstay.dead.list()) == len(ODD) - len(held)


def test_a_job_that_names_one_in_deps_runs_once_that_is_replayed(stage):
    _, [dep, *_] = failing(stage)
    after = stage.backstay.enqueue("w", "b", deps=[dep.name])
    assert ending(after.wait()) == ("Cancelled", "DepFailed")
    stage.backstay.dead.replay(uids=[dep.uid])
    assert (after.wait().phase, stage.order[-2:]) == ("Completed", ["a", "b"])


@pytest.mark.parametrize(("error", "retry"), [(Discard, {}), (ValueError, ONCE)])
@pytest.mark.parametrize("change", ["deleted", "more attempts"])
def test_one_that_becomes_a_job_stays_as_it_died_whatever_has_become_of_its_worker(
    stage, error, retry, change
):
    stage.worker("w", queue="q", retry=retry)
    jobs, [dep, *_] = failing(stage, error)
    stage.worker("other")
    if change == "deleted":
        stage.delete("Worker", "w")
    else:
        stage.worker("w", queue="q", retry={"maxAttempts": 3})
    assert len(stage.backstay.dead.list(queue="q")) == len(ODD)
    before = stage.backstay.get(dep.name)
    assert ending(stage.backstay.enqueue("other", "b", deps=[dep.name]).wait()) == ("Cancelled", "DepFailed")
    assert stage.backstay.enqueue("other", "b", deps=[jobs[0].name]).wait().phase == "Completed"
    after = stage.backstay.get(dep.name)
    assert dep.name in stage.names("Job")
    assert (*ending(after), after.attempts, after.message) == (*ending(before), 1, before.message)
    assert len(stage.backstay.dead.list()) == stage.backstay.get(batch_of(dep)).items.failed == len(ODD)
    dep.retry()
    stage.worker("w")
    assert dep.result() == jobs.index(dep)


def test_another_job_of_its_name_does_not_hide_one(stage):
    _, [hidden, *_] = failing(stage)
    stage.backstay.enqueue("w", "b", name=hidden.name).wait()
    assert hidden.uid in [row.uid for row in stage.backstay.dead.list()]
    assert len(stage.backstay.dead.delete(all=True)) == len(ODD)
    assert (stage.backstay.dead.list(), stage.names("Job")) == ([], [hidden.name])


def test_a_flood_of_retries_has_few_writes_under_way_at_once(stage, monkeypatch):
    write, writing, crowds = stage.store.write_status, set(), []

    async def slow_write(body, status):
        if body["kind"] == "Job":
            writing.add(body["metadata"]["name"])
        crowds.append(len(writing))
        for _ in range(1000):
            await asyncio.sleep(0)
        writing.discard(body["metadata"]["name"])
        return await write(body, status)

    monkeypatch.setattr(stage.store, "write_status", slow_write)
    stage.script("a", lambda job: 1 / (job.attempt - 1))
    assert stage.backstay.wait_all(many(stage, pool={"max": 4, "concurrency": 15})) == [1] * 60
    assert 1 <= max(crowds) <= 4
