"""A step's `onStart` and `finally`, and a run's `onStart`."""

import re

import pytest

from backstay_worker import Discard
from tests.scenarios.stage import gate, only_pooled, phases, step

SEEN = {
    "phase": "${steps.a.phase}",
    "id": "${steps.a.output.id}",
    "why": "${steps.a.error.?message.orValue('')}",
}


def hook(handler="last", **fields):
    return {"worker": "w", "handler": handler, **fields}


def then(hooked, **fields):
    return hooked | {"finally": hook(**fields)}


def test_the_dependants_of_a_step_wait_for_its_hooks(stage):
    stage.script("a", {"id": 7})
    first = then(step("a", onStart=hook("c")), args=SEEN)
    report = stage.run(first, step("b"), sequential=True, onStart=hook("d"), parallelism=1)
    assert (report.phase, stage.order) == ("Completed", ["d", "c", "a", "last", "b"])
    assert [*report.steps] == ["onStart", "a-onStart", "a", "a-finally", "b"]
    assert stage.jobs("last")[0].args == {"phase": "Completed", "id": 7, "why": ""}


def test_finally_sees_the_failure_and_runs_before_the_undo(stage):
    stage.script("a", Discard("no stock"))
    report = stage.run(then(step("a", undo=True), args=SEEN), then(step("b", "a"), handler="c"))
    assert (report.phase, stage.order) == ("Compensated", ["a", "last", "undo-a"])
    assert stage.jobs("last")[0].args == {"phase": "Discarded", "id": None, "why": "no stock"}


@pytest.mark.parametrize("suspended", [False, True])
def test_finally_runs_for_a_step_that_is_cancelled(stage, backstay, suspended):
    run = stage.submit(then(gate("a"), args=SEEN))
    backstay.drain()
    if suspended:
        backstay.suspend(run)
    run.cancel()
    assert run.wait().phase == "Cancelled"
    assert [job.args["phase"] for job in stage.jobs("last")] == ["Cancelled"]


@only_pooled
def test_a_second_cancel_ends_a_finally_that_waits(stage, backstay):
    run = stage.submit(step("a") | {"finally": {"external": True}})
    backstay.drain()
    run.cancel()
    backstay.drain()
    assert run.get().steps["a-finally"].phase == "Awaiting"
    run.cancel()
    assert run.wait().phase == "Cancelled"


@only_pooled
def test_hooks_are_skipped_with_their_step_or_by_their_own_when(stage):
    skipped = then(
        step("a", when="${args.go}", onStart=hook("c"), args={"n": "${args.n}"}), args={"n": "${args.n}"}
    )
    on_failure = then(step("b", "a"), when="${steps.b.error != null}")
    report = stage.run(skipped, on_failure, args={"go": False})
    assert (report.phase, stage.order) == ("Completed", ["b"])
    assert [*phases(report).values()] == ["Skipped"] * 3 + ["Completed", "Skipped"]


@only_pooled
@pytest.mark.parametrize(("allowed", "phase"), [(False, "Compensated"), (True, "Completed")])
def test_a_hook_that_fails_counts_as_a_step_that_fails(stage, allowed, phase):
    stage.script("last", Discard("down"))
    report = stage.run(then(step("a", undo=True), allowFailure=allowed), step("b", "a"))
    assert (report.phase, stage.order) == (phase, ["a", "last", "b" if allowed else "undo-a"])


@pytest.mark.parametrize("on_failure", ["Compensate", "Continue", "Hold"])
def test_a_retried_step_has_its_hooks_run_again_under_new_keys(stage, backstay, on_failure):
    stage.script("a", Discard("no"), {"id": 1})
    first = then(step("a", onStart=hook("c")), args=SEEN)
    run = stage.submit(first, step("b", "a"), onFailure=on_failure)
    backstay.drain()
    run.retry()
    assert (run.wait().phase, stage.order[-1]) == ("Completed", "b")
    assert [job.args["phase"] for job in stage.jobs("last")] == ["Discarded", "Completed"]
    assert [len({job.key for job in stage.jobs(name)}) for name in ("c", "a", "last")] == [2, 1, 2]


@pytest.mark.parametrize("on_failure", ["Continue", "Hold"])
@pytest.mark.parametrize("moment", ["onStart", "finally"])
def test_the_sub_flow_of_a_hook_is_undone_for_each_time_that_it_ran(stage, backstay, moment, on_failure):
    stage.template("inner", step("b", undo=True))
    stage.script("a", Discard("no"), None)
    run = stage.submit(step("a") | {moment: {"workflow": "inner"}}, onFailure=on_failure)
    backstay.drain()
    run.retry()
    assert run.wait().phase == "Completed"
    backstay.undo(run)
    assert (run.wait().phase, len(stage.jobs("b"))) == ("Compensated", 2)
    assert [job.forward.key for job in stage.jobs("undo-b")] == [job.key for job in stage.jobs("b")][::-1]


@only_pooled
def test_a_bad_when_fails_its_step_and_not_the_hook(stage):
    hooked = step("b", "a", when="${steps.a.output.absent}", onStart=hook("c"), allowFailure=True)
    report = stage.run(step("a"), hooked)
    assert (report.phase, [*phases(report).values()]) == ("Completed", ["Completed", "Skipped", "Discarded"])


@only_pooled
def test_a_retry_of_a_failed_hook_leaves_its_step(stage):
    stage.script("last", Discard("down"), None)
    run = stage.submit(then(step("a")), step("b", "a"))
    assert run.wait().phase == "Failed"
    run.retry()
    assert (run.wait().phase, stage.order) == ("Completed", ["a", "last", "last", "b"])


@only_pooled
def test_a_run_is_held_only_once_the_hook_of_its_failed_step_has_ended(stage, backstay):
    stage.script("a", Discard("no"))
    run = stage.submit(step("a") | {"finally": {"external": True}}, onFailure="Hold")
    backstay.drain()
    assert run.get().phase == "Running"
    backstay.complete(run, step="a-finally")
    backstay.drain()
    assert run.get().phase == "Held"


@only_pooled
def test_finally_runs_once_for_a_fan_out_and_may_call_a_template(stage):
    stage.template("tell", step("last", args={"all": "${args.all}"}))
    fan_out = step("each", forEach={"range": 2})
    stage.run(fan_out | {"finally": {"workflow": "tell", "args": {"all": "${steps.each.output}"}}})
    assert [job.args for job in stage.jobs("last")] == [{"all": ["EACH", "EACH"]}]


@only_pooled
def test_a_finally_step_has_hooks_too_and_no_hook_accumulates(stage):
    stage.script("a", {"kept": 1})
    stage.script("last", {"dropped": 1})
    run = stage.submit(then(step("a")), step("b", "a"), last=[then(step("c"), handler="d")], accumulate=True)
    assert run.result() == {"kept": 1}
    assert stage.order == ["a", "last", "b", "c", "d"]


@only_pooled
@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([then(step("a")), step("b", "a-finally")], r"steps\[1\].deps\[0\].*name 'a' instead"),
        ([then(step("a")), step("b") | {"name": "a-finally"}], "two steps are named 'a-finally'"),
        ([then(step("a") | {"name": "a" * 60})], r"steps\[0\].finally.*shorten the step's"),
        ([step("a") | {"finally": {"args": {"n": 1}}}], r"steps\[0\].finally: there is nothing to run"),
        ([step("a", onStart=hook(args={"n": "${steps.a.output}"}))], r"steps\[0\].onStart.args"),
    ],
)
def test_mistakes_name_the_hook(stage, steps, message):
    report = stage.run(*steps)
    assert (report.reason, stage.order) == ("Invalid", [])
    assert re.search(message, report.message)
