from datetime import UTC, datetime

import pytest

from backstay.testing import Sandbox
from backstay_worker import Snooze
from tests.scenarios.stage import gate, resource, step

JOB = {"worker": "w", "handler": "a"}


@pytest.fixture
def backstay():
    with Sandbox(now=datetime(2030, 1, 1, 0, 30, tzinfo=UTC)) as sandbox:
        yield sandbox


def test_a_job_is_made_at_each_tick_in_the_schedules_zone(stage, backstay):
    stage.apply("Schedule", "daily", cron="0 9 * * *", timeZone="Asia/Tokyo", job=JOB)
    backstay.advance("2d")
    assert [f"{each.at:%d %H:%M}" for each in stage.calls] == ["02 00:00", "03 00:00"]


def test_a_workflow_sees_its_tick(stage, backstay):
    stage.template("report", step("a", args={"for": "${workflow.scheduledAt}"}, delay="5m"))
    stage.apply("Schedule", "hourly", cron="@hourly", workflow={"template": "report"})
    backstay.advance("1h")
    assert datetime.fromisoformat(stage.jobs("a")[0].args["for"]) == datetime(2030, 1, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("overlap", "starts"),
    [(None, ["01:00", "03:00"]), ("Allow", ["01:00", "02:00", "03:00"]), ("Queue", ["01:00", "02:30"])],
)
def test_overlap(stage, backstay, overlap, starts):
    run = {"steps": [step("a"), step("b", "a", delay="90m")]}
    stage.apply("Schedule", "hourly", cron="@hourly", workflow=run, **{"overlap": overlap} if overlap else {})
    backstay.advance("3h")
    assert [f"{each.at:%H:%M}" for each in stage.calls if each.handler == "a"] == starts


def test_replace_starts_the_new_run_once_the_old_is_undone(stage, backstay):
    stage.script("undo-a", Snooze(600), None)
    run = {"steps": [step("a", undo=True), gate("approve", "a")]}
    stage.apply("Schedule", "hourly", cron="@hourly", workflow=run, overlap="Replace")
    backstay.advance("2h")
    assert stage.order == ["a", "undo-a", "undo-a", "a"]
    assert f"{stage.calls[-1].at:%H:%M}" == "02:10"


def test_ticks_are_dropped_while_suspended(stage, backstay):
    stage.apply("Schedule", "hourly", cron="@hourly", job=JOB, suspend=True)
    backstay.advance("5h")
    backstay.resume("schedule/hourly")
    backstay.advance("1h")
    assert [f"{each.at:%H:%M}" for each in stage.calls] == ["06:00"]


def test_deleting_a_schedule_leaves_its_live_run_alone(stage, backstay):
    stage.apply("Schedule", "hourly", cron="@hourly", job={**JOB, "delay": "10m"})
    backstay.advance("35m")
    stage.delete("Schedule", "hourly")
    backstay.advance("5h")
    assert stage.order == ["a"]


def test_a_bad_schedule_says_so_and_runs_once_mended(stage, backstay):
    body = resource("Schedule", "hourly", cron="61 * * * *", job=JOB)
    body["metadata"]["namespace"] = backstay.namespace
    stage.await_(stage.store.create(body))
    status = stage.object("Schedule", "hourly")["status"]
    assert status["reason"] == "Invalid"
    assert "cron" in status["message"]
    stage.patch("Schedule", "hourly", {"spec": {"cron": "@hourly"}})
    backstay.advance("1h")
    assert stage.order == ["a"]


@pytest.mark.parametrize(
    ("when", "hours"),
    [
        ("tick.previous == null || timestamp(tick.at) - timestamp(tick.previous) > duration('2h')", [1, 4]),
        ("tick.date == '2029-12-31'", [1, 2]),
    ],
)
def test_when_drops_ticks(stage, backstay, when, hours):
    stage.apply("Schedule", "some", cron="@hourly", timeZone="America/Sao_Paulo", when=when, job=JOB)
    backstay.advance("5h")
    assert [each.at.hour for each in stage.calls] == hours
    status = stage.object("Schedule", "some")["status"]
    assert (status["reason"], status["message"].endswith("when is false")) == ("Skipped", True)


def test_a_tick_whose_when_fails_says_so_and_replaces_nothing(stage, backstay):
    when = "tick.previous == null || tick.at > 1"
    stage.apply("Schedule", "odd", cron="@hourly", overlap="Replace", when=when, job={"external": True})
    backstay.advance("2h")
    assert [job["status"]["phase"] for job in stage.objects("Job")] == ["Awaiting"]
    assert "when failed" in stage.object("Schedule", "odd")["status"]["message"]
