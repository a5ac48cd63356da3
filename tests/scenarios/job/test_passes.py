"""A pooled Job gets no pass for its own start, and still misses nothing that happens around that write."""

import asyncio

import pytest

from backstay.api import kinds
from backstay.engine.job import decide as engine
from tests.scenarios.stage import step


@pytest.fixture
def pool():
    return {"min": 1, "max": 1}


def around_the_start(stage, monkeypatch, *, before=None, after=None):
    """Run these while the first start is being written, and let the watches report what they did."""
    write_status = stage.store.write_status

    async def happen(event, body):
        if event:
            await event(body)
        for _ in range(20):
            await asyncio.sleep(0)

    async def slow(body, status):
        if "attempt" not in status:
            return await write_status(body, status)
        monkeypatch.setattr(stage.store, "write_status", write_status)
        await happen(before, body)
        written = await write_status(body, status)
        await happen(after, body)
        return written

    monkeypatch.setattr(stage.store, "write_status", slow)


def admit_and_run_nothing(backstay):
    with backstay._simulation._admitting():
        backstay._simulation.settle()


def test_a_pooled_step_is_decided_on_once_to_start_and_once_to_end(stage, monkeypatch):
    stage.enqueue("a").result()
    decide, decided = engine.decide, []

    def counting(job, facts):
        if job.spec.link and job.spec.link.step == "b":
            decided.append(job.status and job.status.phase)
        return decide(job, facts)

    monkeypatch.setattr(engine, "decide", counting)
    assert stage.run(step("a"), step("b", "a"), step("c", "b")).phase == "Completed"
    assert decided == [None, "Executing"]


def test_a_runner_that_goes_while_the_start_is_written_does_not_strand_the_job(stage, backstay, monkeypatch):
    launcher = backstay._simulation.launcher

    async def remove_runner(_):
        for namespace, name in [*launcher._pods]:
            await launcher.stop(namespace, name)

    around_the_start(stage, monkeypatch, before=remove_runner)
    assert stage.enqueue("a").result() == "A"


def test_a_cancel_that_comes_ahead_of_the_reply_to_the_start_stops_the_job(stage, backstay, monkeypatch):
    async def cancel(body):
        await stage.store.patch(kinds.JOB, backstay.namespace, "job", {"spec": {"cancel": True}})

    around_the_start(stage, monkeypatch, after=cancel)
    stage.enqueue("a", name="job")
    admit_and_run_nothing(backstay)
    assert (stage.object("Job", "job")["status"]["phase"], stage.order) == ("Cancelled", [])


def test_a_runner_that_hangs_with_an_attempt_is_timed_out(stage, backstay):
    stage.enqueue("a", name="job", timeout="10s", retry={"maxAttempts": 1})
    admit_and_run_nothing(backstay)
    simulation = backstay._simulation
    simulation._move_to(simulation.launcher.operator.context.next_timer())
    simulation.settle()
    status = stage.object("Job", "job")["status"]
    assert (status["phase"], status["reason"]) == ("Discarded", "TimedOut")
