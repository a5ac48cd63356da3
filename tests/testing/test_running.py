"""`drain`, `advance` and waiting for results."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta

import pytest

from backstay import JobFailed
from backstay.testing import Runaway, Sandbox, Stuck
from backstay_worker import Snooze


@pytest.fixture(params=[{}, {"pool": {}}], ids=["process", "pool"])
def enqueue(request, backstay):
    def enqueue(function, args=None, **task):
        name = function.__name__.strip("<>")
        backstay.worker(name, handlers={name: function}, **request.param)
        return backstay.enqueue(name, name, args, **task)

    return enqueue


def fail(job):
    raise RuntimeError(f"attempt {job.attempt}")


def test_nothing_runs_until_asked_and_then_on_the_tests_thread(backstay, enqueue):
    threads = threading.active_count()
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table seen (n)")
        job = enqueue(lambda job: database.execute("insert into seen values (1)").rowcount)
        backstay.assert_enqueued(name=job.name)
        assert (job.get().phase, database.total_changes) == ("Available", 0)
        assert backstay.drain() == 1
    assert job.result() == 1
    assert threading.active_count() == threads


def test_priority_decides_the_order(backstay, enqueue):
    order = []
    for number, priority in enumerate([3, 3, 0, 5, 3]):
        enqueue(lambda job: order.append(job.args["n"]), {"n": number}, priority=priority)
    assert backstay.drain(attempts=2) == 2
    assert order == [2, 0]
    backstay.drain()
    assert order == [2, 0, 1, 4, 3]


def test_an_async_handler_can_count_and_return_bytes(enqueue):
    async def count(job):
        await asyncio.sleep(0)
        return bytes([job.count({"a": "b"})])

    enqueue(fail, labels={"a": "b"}, delay="1d")
    assert enqueue(count).result() == b"\1"


def test_an_async_test_can_use_it(enqueue):
    async def echo(job):
        return job.args

    async def test():
        return enqueue(echo, {"a": 1}).result()

    assert asyncio.run(test()) == {"a": 1}


def test_drain_leaves_the_clock_unless_told_to_skip(backstay, enqueue):
    start = backstay.now
    job = enqueue(fail, retry={"max_attempts": 25, "backoff": "1h", "factor": 1, "jitter": 0})
    assert (backstay.drain(), backstay.now) == (1, start)
    assert backstay.advance("150m") == 2
    assert backstay.now == start + timedelta(minutes=150)
    assert (backstay.drain(skip_time=True), backstay.now) == (22, start + timedelta(days=1))
    with pytest.raises(JobFailed, match="attempt 25"):
        job.result()


def test_a_result_skips_only_the_time_it_needs(backstay, enqueue):
    start = backstay.now
    enqueue(fail, delay="2d")
    assert enqueue(lambda job: "done", delay="1d").result(timeout=1) == "done"
    assert backstay.now == start + timedelta(days=1)


def test_errors_can_be_let_out(backstay, enqueue):
    enqueue(fail)
    with pytest.raises(RuntimeError, match="attempt 1"):
        backstay.drain(raise_errors=True)
    backstay.assert_enqueued(phase="Retryable", attempts=1)


def test_a_job_that_is_cancelled_before_its_turn_never_runs(backstay, enqueue):
    enqueue(lambda job: None)
    job = enqueue(fail)
    backstay.drain(attempts=1)
    job.cancel()
    assert backstay.drain() == 0
    assert job.get().phase == "Cancelled"


def again(job):
    job.enqueue("again")


def snooze(job):
    raise Snooze(60)


@pytest.mark.parametrize("endless", [again, snooze])
def test_endless_work_meets_the_limit(backstay, enqueue, endless):
    backstay.limit = 20
    enqueue(endless)
    with pytest.raises(Runaway, match="20 attempts have run"):
        backstay.drain(skip_time=True)


def test_a_gate_is_reported_and_can_then_be_opened(backstay):
    start = backstay.now
    gate = backstay.enqueue(None, external=True, name="approval")
    with pytest.raises(Stuck, match=r"approval is Awaiting.*complete\(\)"):
        gate.result()
    assert backstay.now == start
    gate.complete({"by": "me"})
    assert gate.result() == {"by": "me"}


def test_a_gate_with_a_timeout_is_waited_out(backstay):
    with pytest.raises(JobFailed, match="AwaitTimeout"):
        backstay.enqueue(None, external=True, await_timeout="3d").result()


def test_a_missing_worker_is_reported(backstay):
    with pytest.raises((Stuck, JobFailed), match="nobody"):
        backstay.enqueue("nobody", "anything").result()


def test_a_schedule_fires_as_time_passes(backstay):
    ticks = []
    backstay.worker("w", handlers={"tick": lambda job: ticks.append(backstay.now.hour)})
    backstay.apply("""
        apiVersion: backstay.dev/v1alpha1
        kind: Schedule
        metadata: {name: hourly}
        spec: {cron: "0 * * * *", job: {worker: w, handler: tick}}
    """)
    assert backstay.drain(skip_time=True) == 0
    backstay.advance("3h")
    assert ticks == [1, 2, 3]


def test_a_handler_sees_its_variables_only_while_it_runs(backstay, enqueue):
    backstay.apply("{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {SHOP_KEY: k}}")
    job = enqueue(lambda job: os.environ["SHOP_KEY"], env_from=[{"secretRef": {"name": "keys"}}])
    assert job.result() == "k"
    assert "SHOP_KEY" not in os.environ


def test_two_runs_are_the_same():
    def history():
        seen = []
        with Sandbox() as sandbox:
            sandbox.worker("w", handlers={"h": lambda job: (seen.append((job.key, sandbox.now)), fail(job))})
            sandbox.enqueue("w", "h", name="flaky")
            sandbox.drain(skip_time=True)
        return seen

    first = history()
    assert len(first) == 3
    assert history() == first
