"""Serial keys through undos and deadlocks, and what the default unique key takes for the same work."""

import pytest

from backstay_worker import Retry
from tests.scenarios.stage import call, ending, gate, step


def hold(stage, backstay, key):
    holder = stage.enqueue("h", serial_key=key, external=True)
    backstay.drain()
    return holder


@pytest.mark.parametrize(
    ("first", "templates"),
    [
        (step("a", undo=True, serialKey="${args.key}"), {}),
        (step("a", undo=True, serialKey="${item}", forEach={"items": ["db"]}), {}),
        (call("a", "sub", serialKey="db"), {"sub": {}}),
        (call("a", "sub", serialKey="${item}", forEach={"items": ["db"]}), {"sub": {}}),
        (call("a", "sub"), {"sub": {"serialKey": "db"}}),
    ],
    ids=["step", "item", "sub-flow step", "sub-flow item", "template"],
)
def test_an_undo_waits_for_its_steps_key(stage, backstay, first, templates):
    for name, spec in templates.items():
        stage.template(name, step("a", undo=True), **spec)
    run = stage.submit(first, gate("approve", "a"), args={"key": "db"})
    backstay.drain()
    holder = hold(stage, backstay, "db")
    run.fail(step="approve")
    backstay.advance("1h")
    assert (run.get().phase, stage.undone) == ("Compensating", [])
    holder.complete()
    assert (run.wait().phase, stage.undone) == ("Compensated", ["a"])


def test_an_undo_holds_the_key_and_goes_ahead_of_those_that_wait(stage, backstay):
    stage.script("undo-a", Retry(after=60), None)
    run = stage.submit(step("a", undo=True, serialKey="db"), gate("approve", "a"))
    backstay.drain()
    holder = hold(stage, backstay, "db")
    waiting = stage.enqueue("b", serial_key="db")
    stage.enqueue("c", serial_key="db", delay="30d")
    run.fail(step="approve")
    assert holder.name in run.get().steps["a"].compensation.message
    holder.complete()
    waiting.wait()
    assert stage.order == ["a", "h", "undo-a", "undo-a", "b"]


@pytest.mark.parametrize("size", [2, 3])
def test_of_runs_that_take_keys_in_a_circle_one_is_undone_and_the_rest_complete(stage, size):
    runs = [
        stage.submit(step("a", undo=True), step("b", "a", serialKey=f"k{(n + 1) % size}"), serialKey=f"k{n}")
        for n in range(size)
    ]
    reports = [run.wait() for run in runs]
    assert sorted(report.phase for report in reports) == ["Compensated", *["Completed"] * (size - 1)]
    failed = next(report for report in reports if report.phase == "Compensated")
    assert failed.steps["b"].reason == "Deadlock"
    assert all(run.name in failed.message for run in runs)
    stage.backstay.retry(failed.name)
    assert stage.backstay.wait(failed.name).phase == "Completed"


def test_a_sub_flow_gives_way_in_a_deadlock(stage):
    stage.template("sub", step("c"), serialKey="one")
    first = stage.submit(step("a", serialKey="two"), serialKey="one", name="first", suspend=True)
    second = stage.submit(gate("approve"), call("b", "sub", "approve"), serialKey="two")
    stage.backstay.resume("first")
    second.complete(step="approve")
    assert (first.wait().phase, second.wait().phase) == ("Completed", "Failed")
    assert "each wait for a serialKey" in second.get().message


def test_forward_work_gives_way_to_an_undo(stage, backstay):
    undone = stage.submit(step("a", undo=True, serialKey="one"), gate("approve", "a"), serialKey="two")
    backstay.drain()
    forward = stage.submit(step("b", serialKey="two"), serialKey="one")
    undone.fail(step="approve")
    assert (undone.wait().phase, stage.undone) == ("Compensated", ["a"])
    assert ending(forward.wait().steps["b"]) == ("Discarded", "Deadlock")


@pytest.mark.parametrize("is_hook", [False, True])
def test_a_finally_step_gives_way_to_another_and_borrows_no_key(stage, backstay, is_hook):
    def submit(held, needed):
        last = step("last", serialKey=needed)
        if is_hook:
            stage.template(needed, last)
            hooked = step("a", "approve") | {"finally": {"workflow": needed}}
            return stage.submit(gate("approve"), hooked, serialKey=held)
        return stage.submit(gate("approve"), last=[last], serialKey=held)

    runs = [submit("one", "two"), submit("two", "one")]
    backstay.drain()
    for run in runs:
        run.complete(step="approve")
        backstay.drain()
    assert [run.wait().phase for run in runs] == ["Completed", "Failed"]
    assert "each wait for a serialKey" in runs[1].get().message
    assert stage.order.count("last") == 1


def test_forward_work_gives_way_to_a_finally_step(stage, backstay):
    forward = stage.submit(gate("approve"), step("a", "approve", serialKey="two"), serialKey="one")
    ended = stage.submit(gate("approve"), last=[step("last", serialKey="one")], serialKey="two")
    for run in (forward, ended):
        backstay.drain()
        run.complete(step="approve")
    assert (ended.wait().phase, stage.order) == ("Completed", ["last"])
    assert ending(forward.wait().steps["a"]) == ("Discarded", "Deadlock")


def test_a_finally_step_gives_way_to_an_undo(stage, backstay):
    undone = stage.submit(step("a", undo=True, serialKey="one"), gate("approve", "a"), serialKey="two")
    backstay.drain()
    ended = stage.submit(step("b"), last=[step("last", serialKey="two")], serialKey="one")
    backstay.drain()
    undone.fail(step="approve")
    assert (undone.wait().phase, stage.undone) == ("Compensated", ["a"])
    assert ending(ended.wait().steps["last"]) == ("Discarded", "Deadlock")


def test_an_undo_borrows_the_key_when_only_undos_wait_and_its_holder_is_idle(stage, backstay):
    stage.template("one", step("a", undo=True, serialKey="two"), step("d", undo=True), serialKey="one")
    stage.template("two", step("b", undo=True, serialKey="one"), step("c", "b", undo=True), serialKey="two")
    stage.script("undo-c", Retry(after=60), None)
    stage.script("undo-d", Retry(after=300), None)
    runs = []
    for name in ("two", "one"):
        runs.append(stage.submit(call("sub", name), gate("approve", "sub")))
        backstay.drain()
    for run in runs:
        run.fail(step="approve")
        backstay.drain()
    assert [run.wait().phase for run in runs] == ["Compensated", "Compensated"]
    assert stage.undone == ["c", "d", "c", "d", "b", "a"]


@pytest.mark.parametrize("after_a_child", [False, True])
def test_a_unique_job_enqueues_its_successor_which_then_has_the_key(stage, backstay, after_a_child):
    def poll(job):
        if after_a_child:
            job.register("b")
        job.enqueue("a", at=60, unique={})

    stage.script("a", poll)
    stage.enqueue("a", unique=True)
    backstay.advance("150s")
    assert stage.seconds("a") == [0, 60, 120]
    assert stage.enqueue("a", unique=True).get().reason == "Duplicate"


def test_within_a_period_a_job_that_enqueues_itself_is_a_duplicate(stage, backstay):
    stage.script("a", lambda job: job.enqueue("a", unique={"period": "1h"}))
    stage.enqueue("a", unique={"period": "1h"})
    backstay.drain()
    assert stage.order == ["a"]


@pytest.mark.parametrize(
    ("fields", "same"),
    [
        ({"env": [{"name": "REGION", "value": "eu"}]}, False),
        ({"image": "other"}, False),
        ({"service_account_name": "other"}, False),
        ({"deps": ["other"]}, False),
        ({"serial_key": "other"}, False),
        ({"priority": 3, "timeout": "1m", "labels": {"request": "7"}}, True),
    ],
)
def test_jobs_are_duplicates_only_if_they_do_the_same_work(stage, fields, same):
    stage.enqueue("a", unique=True)
    assert (stage.enqueue("a", unique=True, **fields).get().reason == "Duplicate") == same


def test_a_change_to_the_worker_keeps_unique_keys(stage):
    stage.enqueue("a", unique=True, delay="1h").get()
    stage.patch("Worker", "w", {"spec": {"image": "v2", "env": [{"name": "VERSION", "value": "2"}]}})
    assert stage.enqueue("a", unique=True).get().reason == "Duplicate"


def test_the_keys_that_0_1_0_stored_still_match(stage):
    job = stage.apply("Job", "job", image="tool", command=["do"], args={"x": 1}, delay="1h", unique={})
    run = stage.submit(gate("approve"), args={"x": 1}, unique={})
    job.get(), run.get()
    stored = [stage.object(each.kind, each.name)["status"]["uniqueKey"] for each in (job, run)]
    assert stored == ["803e55b0004b5ed427f8ef5c34f826f6", "91a7f76a2d814d597f8da72211ef7580"]


@pytest.mark.parametrize(
    ("spec", "same"),
    [
        ({"workers": {"w": {"app": "other"}}}, False),
        ({"last": [step("last")]}, False),
        ({"result": "${args}"}, False),
        ({"priority": 3, "ttl": "1h"}, True),
    ],
)
def test_runs_are_duplicates_only_if_they_do_the_same_work(stage, spec, same):
    stage.submit(gate("approve"), unique={})
    assert (stage.submit(gate("approve"), unique={}, **spec).get().reason == "Duplicate") == same
