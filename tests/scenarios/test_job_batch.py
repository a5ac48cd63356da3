"""An entry of a JobBatch has all that a Job has. Here entries reach the pool in carriers, as on a cluster."""

import json
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from backstay import Deleted, JobFailed, NotFound, PartlyEnqueued, WrongState
from backstay.api import kinds, names
from backstay.engine.batch import jobs as batch_jobs
from backstay.outputs import entry_args
from backstay.ports import Unavailable
from backstay.runtime.batch.write_pace import WritePace
from backstay.runtime.gateway.dispatch import Dispatch
from backstay.testing import Sandbox, sandbox
from backstay_worker import Cancel, Discard, Snooze
from tests.scenarios.stage import ONCE, POOL, Stage, ending

SETTINGS = replace(
    sandbox._SETTINGS, batches_automatically=True, prune_after=timedelta(days=1), prune_keep=100
)
N = [{"n": n} for n in range(60)]


@pytest.fixture
def stage(journal):
    with Sandbox(settings=replace(SETTINGS, **journal)) as backstay:
        stage = Stage(backstay, POOL)
        stage.script("a", lambda job: job.args["n"] * 2)
        yield stage


def many(stage, args=N, handler="a", **task):
    return stage.backstay.enqueue_many("w", handler, args, **task)


def batch_of(job):
    return job.name.rpartition("-")[0]


def only(position, *behaviours):
    """A handler that does these in turn for one entry."""
    left = [*behaviours]

    def play(job):
        if job.args["n"] == position and left:
            raise left.pop(0)
        return job.args["n"]

    return play


def test_entries_run_once_each_as_themselves_and_leave_no_jobs(stage):
    stage.worker("w", args={"region": "eu"})
    jobs = many(stage, labels={"team": "x"})
    assert stage.backstay.wait_all(jobs) == [2 * n for n in range(60)]
    seen = sorted((job.args["n"], job.args, job.name, job.key, job.attempt) for job in stage.jobs("a"))
    assert seen == [(n, {"n": n, "region": "eu"}, job.name, job.uid, 1) for n, job in enumerate(jobs)]
    stage.backstay.drain()
    assert stage.names("Job") == []
    assert stage.object("JobBatch", batch_of(jobs[0]))["status"]["items"] == "60/60"
    rows = stage.backstay.list(labels={"team": "x"})
    assert [(row.kind, row.name, row.phase) for row in rows] == [
        ("Job", job.name, "Completed") for job in jobs
    ]
    report = stage.backstay.get(jobs[7].name, args=True)
    assert (report.output, report.args, report.attempts, bool(report.pod)) == (14, {"n": 7}, 1, True)
    assert stage.backstay.result(jobs[8].name) == stage.backstay.output(jobs[8]) == 16


def test_values_arrive_exactly(stage):
    stage.script("a", lambda job: job.args)
    args = [{}, {"item": "${1}"}, {"b": b"\xff", "big": 2**80, "none": None, "x": 1.0}]
    assert repr(stage.backstay.wait_all(many(stage, args))) == repr(args)


def test_an_entry_that_fails_goes_on_as_a_job_with_its_key_attempts_and_backoff(stage):
    stage.script("a", only(40, ValueError("once"), Snooze(30), ValueError("twice")))
    job = many(stage, retry={"backoff": "10s", "jitter": 0})[40]
    assert job.result() == 40
    calls = [(call.job.key, call.job.attempt, call.at) for call in stage.calls if call.job.args["n"] == 40]
    times = [(at - calls[0][2]).total_seconds() for _, _, at in calls]
    assert ([call[:2] for call in calls], times) == ([(job.uid, n) for n in (1, 2, 2, 3)], [0, 10, 40, 60])
    assert [error.message for error in job.get().errors] == ["ValueError: once", "ValueError: twice"]


@pytest.mark.parametrize("error", [Discard("no"), ValueError("no")])
def test_a_discarded_entry_joins_the_dead_set_and_outlasts_its_batch(stage, error):
    stage.script("a", only(45, error))
    jobs = many(stage, retry=ONCE, labels={"team": "x"})
    results = stage.backstay.wait_all(jobs, return_exceptions=True)
    assert isinstance(results.pop(45), JobFailed)
    assert (results, len(stage.calls)) == ([n for n in range(60) if n != 45], 60)
    batch = batch_of(jobs[0])
    assert ending(stage.backstay.wait(batch)) == ("Failed", "ItemsFailed")
    assert [(each.index, each.item) for each in stage.backstay.items(batch, failed=True)] == [(45, {"n": 45})]
    stage.backstay.advance("2d")
    assert stage.names("JobBatch") == []
    [dead] = stage.backstay.dead.list(labels={"team": "x"})
    assert (dead.name, dead.attempts, "Traceback" in dead.errors[0].detail) == (jobs[45].name, 1, True)
    jobs[45].retry()
    assert (jobs[45].result(), jobs[3].result(), stage.calls[-1].job.key) == (45, 3, jobs[45].uid)


def test_an_entry_may_cancel_itself_be_rescued_or_wait_for_children(stage):
    def play(job):
        if job.args["n"] == 52:
            job.register("b")
        return only(50, Cancel("not needed"))(job) and only(51, Discard("no"))(job)

    stage.script("a", play)
    stage.script("rescue", lambda job: job.forward.args)
    jobs = many(stage, rescue={"handler": "rescue"})
    assert ending(jobs[50].wait()) == ("Cancelled", "Cancelled")
    assert (jobs[51].result(), jobs[52].result()) == ({"n": 51}, 52)
    assert (stage.order.count("a"), stage.order.count("b")) == (60, 1)


@pytest.mark.parametrize(
    "held_by", [{"delay": "1h"}, {"queue": "paused"}], ids=["in the batch", "in a carrier"]
)
def test_one_entry_is_cancelled_retried_or_deleted(stage, held_by):
    stage.backstay.queues.suspend("paused")
    jobs = many(stage, **held_by)
    assert jobs[0].get().reason == ("NotDue" if "delay" in held_by else "QueueSuspended")
    jobs[0].cancel()
    jobs[1].delete()
    assert ending(jobs[0].wait()) == ("Cancelled", "Cancelled")
    stage.backstay.queues.resume("paused")
    assert stage.backstay.wait_all(jobs[2:]) == [2 * n for n in range(2, 60)]
    assert len(stage.calls) == 58
    with pytest.raises(Deleted):
        jobs[1].result()
    with pytest.raises(NotFound):
        stage.backstay.get(jobs[1].name)
    for refused in (jobs[2].cancel, jobs[2].retry, jobs[2].complete):
        with pytest.raises(WrongState):
            refused()
    jobs[0].retry()
    assert jobs[0].result() == 0


def test_a_cancelled_batch_stops_its_jobs_too_and_an_entry_can_be_retried(stage):
    stage.script("a", only(0, Snooze(3600)))
    stage.apply("Queue", "default", rateLimit={"count": 1, "per": "1m"})
    jobs = many(stage)
    stage.backstay.advance("1s")
    stage.backstay.cancel(batch_of(jobs[0]))
    assert stage.backstay.wait(batch_of(jobs[0])).phase == "Cancelled"
    assert {row.phase for row in stage.backstay.list()} == {"Cancelled"}
    assert (stage.names("Job"), len(stage.calls)) == ([jobs[0].name], 1)
    jobs[30].retry()
    assert jobs[30].result() == 30


def test_a_deleted_batch_takes_its_entries_and_their_values(stage):
    stage.apply("Queue", "default", rateLimit={"count": 5, "per": "1m"})
    jobs = many(stage)
    stage.backstay.advance("1s")
    stage.backstay.delete(batch_of(jobs[0]))
    stage.backstay.advance("1h")
    assert (len(stage.calls), stage.leftovers(), jobs[0].result()) == (5, [], 0)
    with pytest.raises(Deleted):
        jobs[59].result()


def test_a_job_may_name_entries_in_deps_before_and_after_they_have_run(stage):
    stage.script("b", lambda job: sorted(job.outputs.values()))
    jobs = many(stage, delay="1h")
    assert stage.enqueue("b", deps=[jobs[3], jobs[50].name]).result() == [6, 100]
    stage.backstay.drain()
    assert stage.enqueue("b", deps=[jobs[4].name]).result() == [8]
    assert (stage.order.count("a"), len(stage.backstay.list())) == (60, 62)
    stage.backstay.advance("2d")
    assert stage.leftovers() == []
    assert stage.enqueue("b", deps=[jobs[5]]).result() == [10]


def test_entries_are_counted_in_job_count_and_in_their_queue(stage):
    stage.apply("Queue", "slow", suspend=True)
    stage.worker("bulk", labels={"kind": "bulk"}, queue="slow")
    stage.backstay.enqueue_many("bulk", "a", N)
    stage.script("b", lambda job: job.count({"kind": "bulk"}))
    assert stage.enqueue("b").result() == 60
    assert stage.object("Queue", "slow")["status"]["available"] == 60
    assert [row.available for row in stage.backstay.queues.list() if row.name == "slow"] == [60]
    assert len(stage.backstay.list(queue="slow", phase="Available")) == 60


def test_priority_and_tenants_hold(stage):
    stage.apply("Queue", "default", concurrency=1, partition={"label": "tenant"}, suspend=True)
    for handler, tenant, priority in (("b", "x", 3), ("c", "y", 3), ("d", "x", 1)):
        many(stage, N[:4], handler, priority=priority, labels={"tenant": tenant})
    stage.backstay.queues.resume("default")
    stage.backstay.drain()
    assert stage.order[:4] == ["d"] * 4
    assert {*stage.order[4:6]} == {"b", "c"}


def test_a_backlog_of_batches_shares_one_window_and_runs_oldest_first(stage):
    stage.apply("Queue", "default", concurrency=1, suspend=True)
    for start in range(0, 20, 4):
        many(stage, N[start : start + 4])
    assert len(stage.names("Job")) <= 3
    stage.backstay.queues.resume("default")
    stage.backstay.drain()
    assert [job.args["n"] for job in stage.jobs("a")] == [*range(20)]


def test_an_applied_batch_keeps_unique_deps_and_serial_keys(stage):
    first = stage.enqueue("b", delay="1m")
    task = {"worker": "w", "handler": "a", "unique": {}, "deps": [first.name], "serialKey": "k"}
    batch = stage.apply("JobBatch", "mine", task=task, args=[{"n": 1}, {"n": 2}, {"n": 1}])
    assert batch.result() == [2, 4, 2]
    assert (stage.order, stage.backstay.get("mine-2").duplicate_of) == (["b", "a", "a"], "mine-0")
    stage.backstay.advance("30d")
    assert stage.names("JobBatch") == ["mine"]


def test_a_worker_with_no_pool_an_unknown_handler_and_a_missing_worker_are_as_for_jobs(stage):
    stage.worker("solo", pool=None)
    assert stage.backstay.wait_all(stage.backstay.enqueue_many("solo", "a", N[:3])) == [0, 2, 4]
    unknown, missing = many(stage, N[:3], "nope"), stage.backstay.enqueue_many("nobody", "a", N[:2])
    endings = [ending(job.wait()) for job in (*unknown, *missing)]
    assert endings == [("Discarded", "UnknownHandler")] * 3 + [("Discarded", "Invalid")] * 2


def test_a_runner_of_the_first_release_is_given_each_entry_as_a_job(stage, monkeypatch):
    poll = Dispatch.poll
    monkeypatch.setattr(
        Dispatch,
        "poll",
        lambda self, *at, **how: poll(self, *at[:2], {**at[2], "runs_entries": False}, *at[3:], **how),
    )
    jobs = many(stage, N[:12], retry=ONCE)
    assert stage.backstay.wait_all(jobs) == [2 * n for n in range(12)]
    assert {job.name for job in jobs} <= {*stage.names("Job")}


def test_an_entry_waits_for_a_name_that_another_job_has(stage):
    stage.apply("Job", "mine-0", worker="w", handler="b").wait()
    stage.script("a", Discard("no"))
    batch = stage.apply("JobBatch", "mine", task={"worker": "w", "handler": "a"}, args=[{}])
    stage.backstay.drain()
    assert batch.get().reason == "NameTaken"
    stage.backstay.delete("mine-0")
    assert (batch.wait().phase, stage.order) == ("Failed", ["b", "a"])


def test_a_batch_with_a_bad_entry_fails_with_none_run(stage):
    spec = {"task": {"worker": "w", "handler": "a"}, "argsJson": '[{"n": 1}, 7]'}
    stage.await_(
        stage.store.create(
            {
                "kind": "JobBatch",
                "apiVersion": "backstay.dev/v1alpha1",
                "metadata": {"name": "bad", "namespace": "default"},
                "spec": spec,
            }
        )
    )
    report = stage.backstay.wait("bad")
    assert (*ending(report), "position 1" in report.message, stage.calls) == ("Failed", "Invalid", True, [])


def test_a_batch_counts_as_its_entries_among_those_that_a_namespace_keeps(stage):
    batches = []
    for _ in range(4):
        batches.append(batch_of(many(stage)[0]))
        stage.backstay.advance("1s")
    stage.backstay.advance("6m")
    assert stage.names("JobBatch") == sorted(batches[2:])


@pytest.mark.parametrize(
    ("how", "size", "most"), [("uploaded", 2000, 0), ("moved", 1000, 1), ("applied", 2000, 25)]
)
def test_large_args_are_not_stored_again_for_each_slow_entry(stage, how, size, most):
    stage.apply("Queue", "default", rateLimit={"count": 1, "per": "10ms"})
    stage.script("a", only(59, Discard("no")))
    args, written = [{**each, "text": random.Random(each["n"]).randbytes(size).hex()} for each in N], []
    stage.backstay._simulation.launcher.operator.cache.listen(
        kinds.JOB_BATCH, lambda _, new: written.append(len(json.dumps(new)))
    )
    if applied := how == "applied":
        stage.apply("JobBatch", "mine", task={"worker": "w", "handler": "a"}, args=args)
    name = "mine" if applied else batch_of(many(stage, args)[0])
    assert stage.backstay.wait(name).items.succeeded == 59
    assert sum(size > 32_000 for size in written) <= most
    assert [stage.backstay.get(f"{name}-{at}", args=True).args for at in (58, 59)] == args[58:]
    assert sorted((job.args for job in stage.jobs("a")), key=lambda each: each["n"]) == args


def test_an_upload_that_is_given_up_on_stores_no_entries(monkeypatch):
    store = entry_args.store

    async def slowly(*given):
        await backstay._simulation.launcher.operator.settled()
        return await store(*given)

    monkeypatch.setattr(entry_args, "store", slowly)
    with Sandbox(settings=replace(SETTINGS, upload_timeout=timedelta())) as backstay:
        stage = Stage(backstay, POOL)
        with pytest.raises(PartlyEnqueued, match="did not finish uploading") as caught:
            many(stage, [{"n": 1, "text": "x" * 200_000}])
        backstay.advance("2d")
        assert (caught.value.unstored, stage.calls, stage.leftovers()) == ([0], [], [])


def test_a_batch_cannot_take_its_args_from_another_value(stage):
    other = batch_of(many(stage, [{"n": 1, "text": "x" * 200_000}], delay="1h")[0])
    body = stage.object("JobBatch", other)
    metadata = {"name": "bad", "namespace": "default", "annotations": {names.ENTRIES: "1"}}
    stage.await_(stage.store.create({**body, "metadata": metadata}))
    report = stage.backstay.wait("bad")
    assert (*ending(report), "not the batch's own" in report.message) == ("Failed", "Invalid", True)


def test_the_fixture_shows_each_entry_as_a_job(backstay):
    stage = Stage(backstay, POOL)
    jobs = many(stage, N[:3])
    assert [each.args for each in backstay.enqueued(handler="a")] == N[:3]
    assert backstay.wait_all(jobs) == ["A"] * 3


def test_an_entrys_job_starts_only_once_its_batch_would_not_create_it_again(stage, monkeypatch):
    """Or one that completed and was deleted before the batch's next write would run twice."""
    calls, write = [], WritePace.write

    async def only_the_first(self, batch, status):
        if "ledger" in batch.get("status", ()):
            raise Unavailable("no answer")
        return await write(self, batch, status)

    stage.script("a", lambda job: calls.append(job.args["n"]))
    monkeypatch.setattr(batch_jobs, "can_be_carried", lambda task: False)
    with monkeypatch.context() as patch:
        patch.setattr(WritePace, "write", only_the_first)
        jobs = many(stage)
        stage.backstay.advance("30s")
        assert calls == []

    assert stage.backstay.wait_all(jobs) == [None] * len(N)
    assert sorted(calls) == [*range(len(N))]
