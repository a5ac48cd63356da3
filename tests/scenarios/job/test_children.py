import random
from datetime import timedelta

import pytest

from backstay.api import limits
from backstay.engine.workflow import planner
from backstay_worker import Discard, Retry
from tests.scenarios.stage import ending, gate, step


def registers(*children, output="PARENT"):
    """Each child is a handler's name, or that and its options."""

    def handler(job):
        for child in children:
            name, options = (child, {}) if isinstance(child, str) else child
            job.register(name, **options)
        return output

    return handler


UNDONE = {name: (name, {"compensate": f"undo-{name}"}) for name in "abc"}


def test_blocking_children_run_in_order_each_with_its_own_children(stage):
    stage.script("parent", registers("a", "b"))
    stage.script("a", registers(("c", {"at": 60})))
    assert stage.enqueue("parent").result() == "PARENT"
    assert stage.order == ["parent", "a", "c", "b"]


@pytest.mark.parametrize(
    ("mode", "sibling_waits", "parent_waits"),
    [("blocking", True, True), ("non_blocking", False, True), ("fire_and_forget", False, False)],
)
def test_who_waits_for_a_child(stage, backstay, mode, sibling_waits, parent_waits):
    stage.script("parent", registers(("a", {"mode": mode, "at": timedelta(days=1)}), "b"))
    parent = stage.enqueue("parent")
    backstay.drain()
    assert ("b" not in stage.order, not parent.get().final) == (sibling_waits, parent_waits)
    backstay.advance("2d")
    assert (parent.get().phase, stage.seconds("a")) == ("Completed", [86400])


@pytest.mark.parametrize("mode", ["non_blocking", "fire_and_forget"])
def test_every_child_waits_for_earlier_blocking_siblings(stage, backstay, mode):
    stage.script("parent", registers(("a", {"at": 60}), ("b", {"mode": mode, "args": {"n": 1}})))
    stage.enqueue("parent")
    backstay.advance("2m")
    assert (stage.seconds("b"), stage.jobs("b")[0].args) == ([60], {"n": 1})


def test_children_of_a_failed_attempt_are_dropped(stage):
    def fails(job):
        job.register("a")
        job.enqueue("b")
        raise Retry

    stage.script("parent", fails, registers("c"))
    stage.enqueue("parent").result()
    assert stage.order == ["parent", "parent", "c"]


@pytest.mark.parametrize("mode", ["blocking", "fire_and_forget"])
def test_a_child_inherits_queue_and_priority_and_may_override_them(stage, backstay, mode):
    own = {"mode": mode, "priority": 1, "labels": {"team": "x"}}
    stage.script("parent", registers(("a", {"mode": "non_blocking"}), ("b", own)))
    stage.enqueue("parent", queue="mail", priority=4)
    backstay.drain(attempts=1)
    backstay.assert_enqueued(handler="a", queue="mail", priority=4)
    backstay.assert_enqueued(handler="b", queue="mail", priority=1, labels={"team": "x"})


def test_a_child_holds_no_slot_of_its_parents(stage, backstay):
    backstay.queues.scale("default", 1)
    stage.script("parent", registers("a"))
    assert stage.enqueue("parent").result() == "PARENT"


def test_a_failed_child_undoes_its_siblings_and_fails_its_parent(stage, backstay):
    stage.script("parent", registers(UNDONE["a"], "b", "c"))
    stage.script("b", Discard("no"))
    parent = stage.enqueue("parent")
    assert ending(parent.wait()) == ("Discarded", "ChildFailed")
    assert stage.order == ["parent", "a", "b", "undo-a"]
    assert [row.name for row in backstay.dead.list()] == [parent.name]


def test_a_replay_reruns_only_the_failed_child(stage, backstay):
    stage.script("parent", registers("a", "b", "c"))
    stage.script("b", Discard(), "B")
    parent = stage.enqueue("parent")
    parent.wait()
    backstay.dead.replay(parent)
    assert parent.result() == "PARENT"
    assert stage.order == ["parent", "a", "b", "b", "c"]


def test_completed_children_are_undone_before_their_parent_and_detached_ones_never(stage):
    stage.script("parent", registers(UNDONE["a"], ("d", {"mode": "fire_and_forget"}), UNDONE["b"]))
    stage.script("a", registers(UNDONE["c"]))
    stage.script("e", Discard())
    assert stage.run(step("parent", undo=True), step("e", "parent")).phase == "Compensated"
    assert stage.undone == ["b", "c", "a", "parent"]


def test_children_are_undone_though_their_parent_has_no_undo(stage):
    stage.script("parent", registers(UNDONE["a"]))
    stage.script("e", Discard(), "E")
    run = stage.submit(step("parent"), step("e", "parent"))
    assert run.wait().phase == "Compensated"
    run.retry()
    assert run.wait().phase == "Completed"
    assert stage.order == ["parent", "a", "e", "undo-a", "parent", "a", "e"]


def test_a_childs_failed_undo_blocks_its_parents_and_is_resumed(stage):
    stage.script("parent", registers(UNDONE["a"], "b"))
    stage.script("b", Discard())
    stage.script("undo-a", Discard(), None)
    run = stage.submit(step("parent", undo=True))
    assert (run.wait().phase, stage.undone) == ("CompensationFailed", ["a"])
    run.retry()
    assert (run.wait().phase, stage.undone) == ("Compensated", ["a", "a", "parent"])


def test_under_hold_a_failed_childs_siblings_are_kept_for_the_retry(stage, backstay):
    stage.script("parent", registers(UNDONE["a"], "b"))
    stage.script("b", Discard(), "B")
    run = stage.submit(step("parent"), onFailure="Hold")
    backstay.drain()
    run.retry()
    assert run.wait().phase == "Completed"
    assert stage.order == ["parent", "a", "b", "b"]


@pytest.mark.parametrize("stop", ["cancel", "delete"])
def test_stopping_a_parent_stops_and_undoes_its_children(stage, backstay, stop):
    stage.script("parent", registers(UNDONE["a"], ("b", {"at": 3600})))
    parent = stage.enqueue("parent")
    backstay.drain()
    getattr(parent, stop)()
    backstay.advance("2h")
    assert stage.order == ["parent", "a", "undo-a"]
    assert stage.leftovers() == [] if stop == "delete" else parent.get().phase == "Cancelled"


def test_a_chain_of_detached_jobs_never_nests(stage, backstay):
    length = limits.DEPTH * 2
    stage.script("a", lambda job: job.args["n"] < length and job.enqueue("a", {"n": job.args["n"] + 1}))
    stage.enqueue("a", {"n": 1})
    assert backstay.drain() == length
    assert stage.names("Workflow") == []


def test_children_that_nest_without_end_meet_a_limit(stage):
    stage.script("a", registers("a"))
    assert stage.enqueue("a").wait().phase == "Discarded"
    assert len(stage.calls) == limits.DEPTH + 1
    assert any(f"more than {limits.DEPTH} deep" in job["status"]["message"] for job in stage.objects("Job"))


def test_a_child_that_needs_its_parents_key_is_refused(stage):
    stage.script("parent", registers(("a", {"serial_key": "order"})))
    report = stage.enqueue("parent", serial_key="order").wait()
    assert report.phase == "Discarded"
    assert "serialKey" in report.message


def test_a_detached_child_may_take_its_parents_key(stage, backstay):
    stage.script("parent", registers(("a", {"serial_key": "order", "mode": "fire_and_forget"})))
    stage.enqueue("parent", serial_key="order")
    backstay.drain()
    assert stage.order == ["parent", "a"]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"image": "x"}, "parent's worker"), ({"priorty": 1}, "priority"), ({"priority": 12}, "priority")],
)
def test_a_bad_child_discards_its_parent_and_starts_no_sibling(stage, options, words):
    stage.script("parent", registers(("a", {"mode": "fire_and_forget"}), ("b", options)))
    report = stage.enqueue("parent").wait()
    assert ending(report) == ("Discarded", "Invalid")
    assert words in report.message
    assert (stage.order, len(stage.names("Job"))) == (["parent"], 1)


def test_a_signal_waits_for_the_last_of_its_subject_children_and_all(stage, backstay):
    stage.script("parent", lambda job: job.register("a", job.args, at=60))
    for number, subject in enumerate(["one", "one", "two"]):
        backstay.signal("w", "parent", subject, {"n": number})
    backstay.advance("5m")
    assert [job.args["n"] for job in stage.jobs("parent")] == [0, 2, 1]
    assert stage.seconds("parent") == [0, 0, 60]


def test_a_rescued_child_waits_for_help_and_the_flow_goes_on(stage, backstay):
    stage.script("parent", registers(("a", {"rescue": "rescue"}), "b"))
    stage.script("a", ValueError())
    stage.script("rescue", registers((None, {"external": True, "name": "help"})))
    parent = stage.enqueue("parent")
    backstay.advance("1d")
    assert stage.order == ["parent", "a", "a", "a", "rescue"]
    backstay.complete("help")
    assert parent.result() == "PARENT"
    assert stage.order[-1] == "b"


def test_suspending_a_run_holds_its_children_back(stage, backstay):
    stage.script("parent", registers(("a", {"at": 60})))
    run = stage.submit(step("parent"), gate("approve", "parent"))
    backstay.drain()
    backstay.suspend(run)
    backstay.advance("1h")
    assert stage.order == ["parent"]
    backstay.resume(run)
    backstay.drain()
    assert stage.order == ["parent", "a"]


def test_the_children_of_a_tolerated_step_are_undone_by_a_later_failure(stage):
    stage.script("parent", registers(UNDONE["a"], "b"))
    stage.script("b", Discard())
    stage.script("e", Discard())
    assert stage.run(step("parent", allowFailure=True), step("e", "parent")).phase == "Compensated"
    assert stage.order == ["parent", "a", "b", "e", "undo-a"]


def test_a_parent_whose_child_fails_is_rescued_once_its_children_are_undone(stage):
    stage.script("parent", registers(UNDONE["a"], "b"))
    stage.script("b", Discard())
    assert stage.enqueue("parent", rescue="rescue").result() == "RESCUE"
    assert stage.order == ["parent", "a", "b", "undo-a", "rescue"]


def test_a_parent_whose_child_fails_is_undone_with_the_output_that_it_reported(stage):
    stage.script("parent", registers("b"))
    stage.script("b", Discard())
    stage.run(step("parent", undo={"includeFailed": False}))
    assert stage.jobs("undo-parent")[0].forward.output == "PARENT"


def test_a_replay_of_a_parent_whose_children_were_not_undone_resumes_their_undo(stage):
    stage.script("parent", registers(UNDONE["a"], "b"))
    stage.script("b", Discard(), "B")
    stage.script("undo-a", Discard(), None)
    parent = stage.enqueue("parent")
    for _ in range(2):
        assert parent.wait().phase == "Discarded"
        parent.retry()
    assert parent.result() == "PARENT"
    assert stage.order == ["parent", "a", "b", "undo-a", "undo-a", "a", "b"]


def replayed_behind_a_holder(stage, backstay):
    stage.script("parent", registers("a"))
    stage.script("a", Discard(), "A")
    parent = stage.enqueue("parent", serial_key="one", await_timeout="1m")
    assert parent.wait().phase == "Discarded"
    holder = backstay.enqueue(None, external=True, serial_key="one")
    parent.retry()
    backstay.advance("1h")
    assert (ending(parent.get()), stage.order) == (("Scheduled", "SerialKeyHeld"), ["parent", "a"])
    return parent, holder


def test_a_replayed_parent_waits_for_its_key_before_its_children_run_again(stage, backstay):
    parent, holder = replayed_behind_a_holder(stage, backstay)
    holder.complete()
    assert (parent.result(), stage.order) == ("PARENT", ["parent", "a", "a"])


def test_a_replayed_parent_that_waits_for_its_key_can_be_cancelled(stage, backstay):
    parent, _ = replayed_behind_a_holder(stage, backstay)
    parent.cancel()
    assert (ending(parent.wait()), stage.order) == (("Cancelled", "Cancelled"), ["parent", "a"])


def test_an_undo_waits_for_its_own_children_even_in_a_cancelled_run(stage, backstay):
    stage.script("undo-b", registers(("c", {"at": 60})))
    run = stage.submit(step("a", undo=True), step("b", undo=True), gate("approve"), sequential=True)
    backstay.drain()
    run.cancel()
    assert (run.wait().phase, stage.order) == ("Compensated", ["a", "b", "undo-b", "c", "undo-a"])


def test_a_detached_child_behind_a_blocking_one_is_made_once_across_a_retry(stage, backstay):
    stage.script("parent", registers("a", ("c", {"mode": "fire_and_forget"}), "b"))
    stage.script("b", Discard(), "B")
    parent = stage.enqueue("parent")
    parent.wait()
    parent.retry()
    parent.wait()
    backstay.drain()
    assert stage.order.count("c") == 1


def test_a_detached_child_outlives_the_run_that_made_it_however_large_its_args(stage, backstay):
    args = {"text": random.Random(0).randbytes(100_000).hex()}
    stage.script("parent", registers(("a", {"mode": "fire_and_forget", "at": 60, "args": args})))
    run = stage.submit(step("parent"))
    run.wait()
    run.delete()
    backstay.advance("2m")
    assert stage.jobs("a")[0].args == args


def test_two_children_with_one_name_are_refused(stage):
    stage.script("parent", registers(("a", {"name": "twin"}), ("b", {"name": "twin"})))
    report = stage.enqueue("parent").wait()
    assert ending(report) == ("Discarded", "Invalid")
    assert "twin" in report.message


def test_a_handler_that_registers_without_end_meets_a_limit(stage):
    def endless(job):
        while True:
            job.register("a")

    stage.script("parent", endless)
    assert (ending(stage.enqueue("parent").wait()), stage.order) == (("Discarded", "Invalid"), ["parent"])


def test_finally_waits_for_the_childrens_undo_though_the_job_that_asked_for_it_is_cancelled(stage, backstay):
    stage.script("parent", registers(UNDONE["a"]))
    stage.script("b", Discard())
    stage.script("undo-a", Retry(after=60), None)
    run = stage.submit(step("parent", undo=True), step("b", "parent"), last=[step("last")])
    backstay.drain()
    backstay.cancel(f"job/{run.get().steps['parent'].compensation.job}")
    assert run.wait().phase == "CompensationFailed"
    assert stage.order == ["parent", "a", "b", "undo-a", "undo-a", "last"]


def test_children_are_planned_once(stage, monkeypatch):
    build, plans = planner._Planner.build, []

    def keeping(self):
        plans.append(build(self))
        return plans[-1]

    monkeypatch.setattr(planner._Planner, "build", keeping)
    stage.script("parent", registers("a", "b"))
    assert stage.enqueue("parent").result() == "PARENT"
    assert [[*each.nodes] for each in plans] == [["a-0", "b-1"]]
