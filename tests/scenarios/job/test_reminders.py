"""`remind` runs while an external task waits, and ends with it."""

import json

import pytest

from backstay.testing import Stuck
from backstay_worker import Cancel, Discard
from tests.scenarios.stage import ending, gate, only_pooled, step

REMIND = {"remind": {"every": "1h", "handler": "b"}}


@pytest.mark.parametrize(
    ("end", "outcome"),
    [("complete", "Completed"), ("fail", "Compensated"), ("cancel", "Compensated"), (None, "Compensated")],
)
def test_reminders_come_at_intervals_until_the_wait_ends(stage, backstay, end, outcome):
    run = stage.submit(step("a", external=True, awaitTimeout="210m", args={"n": 1}, undo=True, **REMIND))
    backstay.advance("200m")
    if end:
        getattr(backstay, end)(run if end == "cancel" else f"{run.name}/a")
    assert run.wait().phase == outcome
    backstay.advance("5h")
    reminders = stage.jobs("b")
    assert (stage.seconds("b"), len({job.key for job in reminders})) == ([3600, 7200, 10800], 3)
    assert (reminders[0].args, reminders[0].forward.output) == ({"n": 1}, "A")
    assert all("finishedAt" in job["status"] for job in stage.objects("Job"))


def test_a_reminder_that_fails_comes_again_and_one_that_cancels_does_not(stage, backstay):
    stage.script("b", Discard(), lambda job: job.enqueue("c"), lambda job: job.enqueue("c"), Cancel())
    job = stage.enqueue(None, external=True, remind={"every": 3600, "handler": "b"})
    backstay.advance("9h")
    assert (stage.order, ending(job.get())) == ([*"bbcbcb"], ("Awaiting", "AwaitingExternal"))
    job.complete(1)
    assert job.result() == 1


@only_pooled
def test_a_retried_gate_is_reminded_of_again_and_waiting_for_it_is_stuck(stage, backstay):
    run = stage.submit(gate("approve", worker="w", **REMIND))
    with pytest.raises(Stuck, match="complete"):
        run.wait()
    run.fail(step="approve")
    run.wait()
    run.retry()
    backstay.advance("90m")
    run.delete()
    backstay.drain()
    assert (stage.order, stage.leftovers()) == (["b"], [])


@only_pooled
@pytest.mark.parametrize(
    ("bad", "why"), [(step("a", **REMIND), "set external: true"), (gate("g", **REMIND), "name a worker")]
)
def test_a_reminder_that_could_not_run_is_refused(stage, bad, why):
    assert why in stage.run(bad).message


@only_pooled
@pytest.mark.parametrize(
    "request_",
    [
        {"action": "retry"},
        {"action": "complete"},
        {"action": "complete", "step": "a"},
        {"action": "complete", "step": "approve", "outputFrom": "secret/run-a"},
        {"action": "complete", "step": "approve", "id": "round-1"},
        {"action": "complete", "external_only": False},
        {"action": "complete", "step": "approve"},
    ],
    ids=str,
)
def test_an_answerers_request_can_only_answer_an_external_task(stage, backstay, request_):
    stage.script("a", Discard())
    run = stage.submit(step("a"), gate("approve", "a"), onFailure="Hold", name="run")
    backstay.drain()
    text = json.dumps({"id": "1", **request_, "externalOnly": True})
    stage.patch("Workflow", "run", {"metadata": {"annotations": {"backstay.dev/request": text}}})
    accepted = stage.object("Workflow", "run")["status"]["request"]["accepted"]
    assert (accepted, run.get().phase) == (request_ == {"action": "complete", "step": "approve"}, "Held")


@only_pooled
def test_a_reminder_that_fails_shows_in_its_tasks_report(stage, backstay):
    stage.script("b", Discard("no such channel"))
    run = stage.submit(gate("approve", worker="w", **REMIND))
    backstay.advance("90m")
    waiting = run.get().steps["approve"]
    assert (waiting.reason, "no such channel" in waiting.message) == ("AwaitingExternal", True)


@only_pooled
def test_a_reminder_is_listed_only_as_a_part_of_its_task(stage, backstay):
    job = stage.enqueue(None, external=True, remind={"every": 3600, "handler": "b"})
    backstay.advance("90m")
    assert [row.name for row in backstay.list()] == [job.name]
    assert len(backstay.list(steps=True)) == 2
