import pytest

from backstay import WrongState
from backstay_worker import Cancel, Discard, Retry, Snooze
from tests.scenarios.stage import ONCE, call, ending, gate, step

batched = pytest.mark.parametrize("size", [1, 3])


def doubles(**bad):
    """`bad` gives, for an item written as `_7`, what its calls raise, in turn."""

    def handler(job):
        if errors := bad.get(f"_{job.args['item']}"):
            raise errors.pop(0)
        return job.args["item"] * 2

    return handler


def fan(stage, each, *others, undo=None, fields=None, **spec):
    fanned = step("each", forEach=each, undo=undo, **fields or {})
    return stage.submit(fanned, *others, result="${steps.each.output}", **spec)


@batched
@pytest.mark.parametrize(
    ("each", "result"),
    [
        ({"items": [3, "a", [1]]}, [6, "aa", [1, 1]]),
        ({"items": []}, []),
        ({"items": "${args.some}"}, [2, 4]),
        ({"range": 4}, [0, 2, 4, 6]),
        ({"range": 0}, []),
        ({"range": [9, 0, -4]}, [18, 10, 2]),
        ({"range": "${size(args.some)}"}, [0, 2]),
    ],
)
def test_the_output_is_a_list_in_input_order(stage, each, result, size):
    stage.script("each", doubles())
    assert fan(stage, {**each, "batchSize": size}, args={"some": [1, 2]}).result() == result


@pytest.mark.parametrize("each", [{"items": "${3}"}, {"range": [0, 5, 0]}, {"range": 10**8}, {"range": 1.5}])
def test_bad_items_fail_the_step_and_name_the_field(stage, each):
    report = fan(stage, each, undo=True).wait()
    assert (report.phase, stage.order) == ("Failed", [])
    assert "forEach" in report.message


@batched
def test_items_come_from_an_output_and_feed_expressions(stage, size):
    stage.script("a", [{"id": 1}, {"id": 2}])
    stage.script("each", lambda job: job.args["id"])
    stage.script("b", lambda job: job.outputs["each"])
    each = step("each", "a", forEach={"items": "${steps.a.output}", "batchSize": size})
    report = stage.run(step("a"), each | {"args": {"id": "n${item.id}"}}, step("b", "each"))
    assert report.steps["b"].output == ["n1", "n2"]
    assert stage.items("each") == [{"id": 1}, {"id": 2}]


@batched
def test_a_bad_item_is_retried_alone_under_its_own_key(stage, size):
    stage.script("each", doubles(_1=[ValueError(), Snooze(5), Retry()]))
    assert fan(stage, {"range": 4, "batchSize": size}).result() == [0, 2, 4, 6]
    assert sorted(stage.items("each")) == [0, 1, 1, 1, 1, 2, 3]
    assert [job.attempt for job in stage.jobs("each") if job.args["item"] == 1] == [1, 2, 2, 3]
    assert len({(job.key, job.args["item"]) for job in stage.jobs("each")}) == 4
    assert len({job.key for job in stage.jobs("each")}) == 4


@batched
@pytest.mark.parametrize("error", [Discard("bad row"), Cancel("bad row"), ValueError("bad row")])
def test_max_failures_leaves_nulls_and_lists_the_failed(stage, backstay, size, error):
    stage.script("each", doubles(_1=[error] * 3))
    run = fan(stage, {"range": 4, "batchSize": size, "maxFailures": 1})
    assert run.result() == [0, None, 4, 6]
    [item] = backstay.items(run, "each", failed=True)
    assert (item.index, item.item) == (1, 1)
    assert "bad row" in item.message


@batched
@pytest.mark.parametrize(("most", "fields"), [(2, {}), (0, {"allowFailure": True})])
def test_a_completed_run_retries_its_failed_items_and_no_other_step(stage, backstay, size, most, fields):
    stage.script("each", doubles(_1=[Discard()], _3=[Discard(), Discard()]))
    run = fan(stage, {"range": 4, "batchSize": size, "maxFailures": most}, step("a", "each"), fields=fields)
    for failed in ([1, 3], [3]):
        assert run.wait().phase == "Completed"
        assert [item.index for item in backstay.items(run, failed=True)] == failed
        run.retry()
    assert run.result() == [0, 2, 4, 6]
    assert (sorted(stage.items("each")), len(stage.jobs("a"))) == ([0, 1, 1, 2, 3, 3, 3], 1)
    assert len({job.key for job in stage.jobs("each")}) == 4
    with pytest.raises(WrongState, match="it is Completed"):
        run.retry()


def test_a_completed_run_retries_its_fan_outs_in_the_order_of_the_graph(stage):
    stage.script("a", Discard(), Retry(after=60), "A")
    stage.script("c", Discard(), "C")
    each = {"range": 1, "maxFailures": 1}
    run = stage.submit(step("a", forEach=each), step("b", "a"), step("c", "b", forEach=each))
    run.wait()
    run.retry()
    assert (run.wait().phase, stage.order) == ("Completed", [*"abcaac"])


def test_a_completed_run_does_not_retry_a_fan_out_whose_items_a_retry_changed(stage):
    stage.script("each", doubles(_0=[Discard()]))
    stage.script("a", Discard())
    later = {"items": "${steps.each.output.filter(n, n != null)}", "maxFailures": 1}
    run = fan(stage, {"range": 2, "maxFailures": 1}, step("a", "each", forEach=later))
    run.wait()
    run.retry()
    assert (run.result(), stage.items("a")) == ([0, 2], [2])
    with pytest.raises(WrongState):
        run.retry()


def test_a_completed_run_resumes_the_subflows_of_its_failed_items(stage):
    stage.template("two", step("a"), step("b", "a"), result="${steps.b.output}")
    stage.script("b", Discard(), "B")
    each = call("each", "two", forEach={"range": 2, "maxFailures": 1, "parallelism": 1})
    run = stage.submit(each, result="${steps.each.output}")
    assert run.result() == [None, "B"]
    run.retry()
    assert (run.result(), stage.order) == (["B", "B"], [*"ababb"])


@batched
def test_a_retry_runs_only_the_failed_items(stage, size):
    stage.script("each", doubles(_1=[Discard(), Discard()]))
    run = fan(stage, {"range": 6, "batchSize": size}, step("a", "each"), onFailure="Continue")
    for _ in range(2):
        assert ending(run.wait()) == ("Failed", "StepFailed")
        run.retry()
    assert run.result() == [0, 2, 4, 6, 8, 10]
    assert sorted(stage.items("each")) == [0, 1, 1, 1, 2, 3, 4, 5]
    assert len({job.key for job in stage.jobs("each")}) == 6
    assert stage.order.count("a") == 1


@batched
def test_the_undo_covers_exactly_the_items_that_started(stage, size):
    stage.script("each", doubles(_4=[Discard("bad row")]))
    run = fan(stage, {"range": 30, "batchSize": size, "parallelism": 1}, undo={"args": {"n": "${item}"}})
    assert run.wait().phase == "Compensated"
    assert max(stage.items("each")) < 6
    done = {job.args["item"]: job for job in stage.jobs("each")}
    assert sorted(stage.items("undo-each")) == sorted(done)
    for undo in stage.jobs("undo-each"):
        item = undo.args["n"]
        expected = (None, "bad row") if item == 4 else (item * 2, None)
        assert undo.forward == (done[item].args, *expected, done[item].key)
    assert len({job.key for job in stage.jobs("each") + stage.jobs("undo-each")}) == 2 * len(done)


@batched
def test_include_failed_false_spares_the_failed_item(stage, size):
    stage.script("each", doubles(_1=[Discard()]))
    fan(stage, {"range": 3, "batchSize": size}, undo={"includeFailed": False}).wait()
    assert sorted(stage.items("undo-each")) == [0, 2]


@batched
def test_a_failed_undo_of_an_item_is_resumed_alone_and_the_run_then_redone(stage, size):
    stage.script("a", Discard(), "A")
    stage.script("each", doubles())
    stage.script("undo-each", doubles(_2=[Discard()]))
    run = fan(stage, {"range": 4, "batchSize": size}, step("a", "each"), undo=True)
    assert run.wait().phase == "CompensationFailed"
    run.retry()
    assert run.wait().phase == "Compensated"
    assert sorted(stage.items("undo-each")) == [0, 1, 2, 2, 3]
    run.retry()
    assert run.result() == [0, 2, 4, 6]
    assert len({job.key for job in stage.jobs("each")}) == 8


@batched
@pytest.mark.parametrize("stop", ["cancel", "delete"])
def test_stopping_in_mid_run_undoes_what_ran(stage, backstay, size, stop):
    run = fan(stage, {"range": 60, "batchSize": size, "parallelism": 4}, undo=True)
    backstay.drain(attempts=2)
    getattr(run, stop)()
    backstay.drain()
    assert sorted(stage.items("undo-each")) == sorted(stage.items("each")) == [*range(2 * size)]
    assert stage.leftovers() == [] if stop == "delete" else run.get().phase == "Compensated"


@batched
def test_a_cancelled_fan_out_is_retried_from_where_it_was(stage, backstay, size):
    stage.script("each", doubles())
    run = fan(stage, {"range": 9, "batchSize": size, "parallelism": 2})
    backstay.drain(attempts=1)
    run.cancel()
    assert run.wait().phase == "Cancelled"
    run.retry()
    assert run.result() == [*range(0, 18, 2)]
    assert sorted(stage.items("each")) == [*range(9)]


@batched
def test_a_held_fan_out_is_retried(stage, backstay, size):
    stage.script("each", doubles(_1=[Discard()]))
    run = fan(stage, {"range": 9, "batchSize": size, "parallelism": 1}, onFailure="Hold")
    backstay.drain()
    assert run.get().phase == "Held"
    run.retry()
    assert run.result() == [*range(0, 18, 2)]


def test_a_fan_out_goes_on_after_a_hold_for_another_step(stage, backstay):
    stage.script("a", Discard(), "A")
    run = fan(stage, {"range": 6, "parallelism": 1}, step("a"), onFailure="Hold")
    backstay.drain()
    run.retry()
    assert run.result() == ["EACH"] * 6
    assert stage.items("each") == [*range(6)]


def test_only_a_window_of_jobs_exists_and_none_is_left(stage, backstay):
    run = fan(stage, {"range": 1000, "batchSize": 100, "parallelism": 2})
    backstay.drain(attempts=3)
    assert len(backstay.list("Job", steps=True, phase=["Available", "Executing"])) == 2
    assert stage.object("Workflow", run.name)["status"]["items"] == "300/1000"
    run.wait()
    backstay.drain()
    assert stage.names("Job") == []


def test_a_subflow_is_fanned_out_and_undone(stage):
    stage.template("inner", step("a", args={"item": "${args.item}"}, undo=True), result="${args.item + 1}")
    stage.script("b", Discard())
    subs = call("subs", "inner", forEach={"items": [1, 2, 3]})
    report = stage.run(subs, step("b", "subs", args={"all": "${steps.subs.output}"}))
    assert stage.jobs("b")[0].args == {"all": [2, 3, 4]}
    assert (report.phase, sorted(stage.items("undo-a"))) == ("Compensated", [1, 2, 3])


def test_a_retry_of_a_fanned_out_subflow_does_not_repeat_its_completed_steps(stage):
    item = {"item": "${args.item}"}
    stage.template("inner", step("a", args=item), step("b", "a", args=item))
    stage.script("b", doubles(_2=[Discard()]))
    run = stage.submit(call("subs", "inner", forEach={"items": [1, 2]}), onFailure="Continue")
    run.wait()
    run.retry()
    assert run.wait().phase == "Completed"
    assert sorted(stage.items("b")) == [1, 2, 2]
    assert len({job.key for job in stage.jobs("b")}) == 2
    assert sorted(stage.items("a")) == [1, 2]


def test_a_command_is_fanned_out(stage):
    command = ["sh", "-c", 'echo "[$ARG_ITEM]" > "$BACKSTAY_OUTPUT"']
    report = stage.run({"name": "each", "command": command, "forEach": {"range": 2}})
    assert report.steps["each"].output == [[0], [1]]


def test_each_item_is_rescued_on_its_own(stage):
    stage.script("each", doubles(_1=[Discard()]))
    assert fan(stage, {"range": 3}, fields={"rescue": {"handler": "rescue"}}).result() == [0, "RESCUE", 4]


def test_an_items_children_are_undone(stage):
    stage.script("each", lambda job: job.register("a", job.args, compensate="undo-a"))
    stage.script("b", Discard())
    assert fan(stage, {"range": 2}, step("b", "each")).wait().phase == "Compensated"
    assert sorted(stage.items("undo-a")) == [0, 1]


def test_a_list_too_large_to_gather_is_refused_with_a_cure_and_still_streams(stage, backstay):
    stage.script("each", "x" * 800_000)
    each = step("each", forEach={"range": 3})
    run = stage.submit(each, step("a", "each", args={"all": "${steps.each.output}"}, retry=ONCE))
    report = run.wait()
    assert (report.phase, report.failed_step) == ("Failed", "a")
    assert "backstay output" in report.message
    assert [len(item.output) for item in backstay.items(run, "each")] == [800_000] * 3


def test_a_priority_0_job_overtakes_a_backfill(stage, backstay):
    backstay.queues.scale("default", 1)
    backfill = backstay.map("w", "each", range(20), batch_size=2, priority=3)
    backstay.drain(attempts=1)
    stage.enqueue("a")
    backfill.wait()
    assert stage.order.index("a") <= 4


@batched
def test_map_takes_any_iterable(stage, backstay, size):
    stage.script("each", doubles(_c=[Discard("no")]))
    run = backstay.map("w", "each", iter("abcd"), batch_size=size, max_failures=1)
    assert [*run.results()] == ["aa", "bb", None, "dd"]
    assert [(each.index, each.item, each.message) for each in run.failures()] == [(2, "c", "no")]


def test_an_upload_cut_short_starts_nothing_and_leaves_nothing(stage, backstay):
    def items():
        yield from ["x" * 100_000] * 30
        raise OSError("the file is gone")

    with pytest.raises(OSError, match="the file is gone"):
        backstay.map("w", "each", items())
    backstay.drain()
    assert (stage.order, stage.leftovers()) == ([], [])


def test_an_upload_that_falls_silent_is_deleted(stage, backstay):
    body = {"metadata": {"name": "cut", "annotations": {"backstay.dev/uploading": "1"}}}
    body |= {"apiVersion": "backstay.dev/v1alpha1", "kind": "Workflow"}
    body["metadata"]["namespace"] = backstay.namespace
    stage.await_(stage.store.create(body | {"spec": {"steps": [step("each", forEach={"uploaded": True})]}}))
    assert ending(backstay.get("cut")) == ("Pending", "Uploading")
    backstay.advance("10m")
    assert (stage.order, stage.leftovers()) == ([], [])


def test_a_suspended_run_starts_no_more_items(stage, backstay):
    run = fan(stage, {"range": 6, "parallelism": 1}, gate("approve", "each"))
    backstay.drain(attempts=1)
    backstay.suspend(run)
    backstay.drain()
    assert len(stage.calls) <= 2
    backstay.resume(run)
    backstay.drain()
    assert stage.items("each") == [*range(6)]


@batched
def test_an_item_whose_args_cannot_be_computed_fails_alone(stage, size):
    stage.script("each", lambda job: job.args["id"])
    each = {"items": [{"id": 1}, {}, {"id": 3}], "batchSize": size, "maxFailures": 1}
    assert fan(stage, each, fields={"args": {"id": "${item.id}"}}).result() == [1, None, 3]


@batched
def test_an_item_that_returns_what_cannot_be_stored_fails_alone(stage, size):
    stage.script("each", lambda job: object() if job.args["item"] == 1 else "fine")
    assert fan(stage, {"range": 3, "batchSize": size, "maxFailures": 1}).result() == ["fine", None, "fine"]


@batched
def test_an_item_can_enqueue_or_is_told_why_not(stage, backstay, size):
    stage.script("each", lambda job: job.enqueue("a", job.args))
    report = fan(stage, {"range": 3, "batchSize": size}).wait()
    backstay.drain()
    assert sorted(stage.items("a")) == [0, 1, 2] or "batchSize" in report.message


@batched
def test_a_tolerated_or_skipped_fan_out_gives_null(stage, size):
    stage.script("each", doubles(_1=[Discard()]))
    each = {"range": 3, "batchSize": size}
    assert fan(stage, each, fields={"allowFailure": True}).result() is None
    assert fan(stage, each, fields={"when": "${false}"}).result() is None


def test_many_pages_of_results_are_retried_and_undone(stage):
    stage.script("each", doubles(_3=[Discard()], _209=[Discard(), Discard()]))
    run = fan(stage, {"range": 210, "batchSize": 2}, gate("approve", "each"), undo=True, onFailure="Hold")
    for _ in range(3):
        stage.backstay.drain()
        run.retry()
    stage.backstay.drain()
    run.cancel()
    assert run.wait().steps["each"].output == [*range(0, 420, 2)]
    assert sorted((job.args["item"], job.forward.output) for job in stage.jobs("undo-each")) == [
        (item, item * 2) for item in range(210)
    ]


@batched
def test_a_cancel_straight_after_a_retry_still_undoes_every_item_that_ran(stage, backstay, size):
    stage.script("each", doubles(_1=[Discard()]))
    run = fan(stage, {"range": 3, "batchSize": size}, undo=True, onFailure="Hold")
    backstay.drain()
    run.retry()
    run.cancel()
    assert (run.wait().phase, sorted(stage.items("undo-each"))) == ("Compensated", [0, 1, 2])


@batched
def test_items_that_outlast_a_hold_are_not_lost_to_the_retry(stage, backstay, size):
    stage.script("each", doubles(_0=[Discard()], _3=[Retry(after=60)]))
    run = fan(stage, {"range": 6, "batchSize": size}, onFailure="Hold")
    backstay.advance("2m")
    run.retry()
    assert run.result() == [*range(0, 12, 2)]


def test_each_item_can_be_a_gate(stage, backstay):
    run = stage.submit(gate("each", forEach={"range": 2}), result="${steps.each.output}")
    for row in backstay.list("Job", steps=True):
        backstay.complete(row.name, "yes")
    assert run.result() == ["yes", "yes"]


@batched
def test_a_fan_out_that_stores_nothing_gives_nulls(stage, size):
    assert fan(stage, {"range": 2, "batchSize": size}, output={"store": "None"}).result() == [None, None]


@batched
def test_a_fan_out_in_finally_runs_after_a_cancel(stage, size):
    run = stage.submit(gate("approve"), last=[step("each", forEach={"range": 4, "batchSize": size})])
    run.cancel()
    assert (run.wait().phase, sorted(stage.items("each"))) == ("Cancelled", [0, 1, 2, 3])


def test_a_failed_undo_inside_a_fanned_out_subflow_is_resumed(stage):
    stage.template("inner", step("a", args={"item": "${args.item}"}, undo=True))
    stage.script("b", Discard())
    stage.script("undo-a", doubles(_1=[Discard(), Discard()]))
    run = stage.submit(call("subs", "inner", forEach={"range": 2}), step("b", "subs"))
    for _ in range(2):
        assert run.wait().phase == "CompensationFailed"
        run.retry()
    assert (run.wait().phase, sorted(stage.items("undo-a"))) == ("Compensated", [0, 1, 1, 1])


def test_a_map_is_retried_and_undone(stage, backstay):
    stage.script("each", doubles(_b=[Discard()]))
    run = backstay.map("w", "each", ["a", "b", "c"], batch_size=2, compensate="undo-each")
    assert (run.wait().phase, sorted(stage.items("undo-each"))) == ("Compensated", ["a", "b", "c"])
    run.retry()
    assert backstay.result(run.name) == ["aa", "bb", "cc"]


@batched
def test_an_item_whose_undo_cannot_be_computed_does_not_keep_the_others_from_theirs(stage, size):
    stage.script("a", Discard())
    each = {"items": [{"id": 1}, {}, {"id": 3}], "batchSize": size}
    run = fan(stage, each, step("a", "each"), undo={"args": {"id": "${item.id}"}})
    assert run.wait().phase == "CompensationFailed"
    assert sorted(job.args["id"] for job in stage.jobs("undo-each")) == [1, 3]


@pytest.mark.parametrize("retries", [0, 1, 2])
def test_an_item_whose_child_failed_is_undone_once_however_often_it_was_retried(stage, backstay, retries):
    def each(job):
        job.register("a", job.args, compensate="undo-a")
        job.register("b", job.args)

    stage.script("each", each)
    stage.script("b", doubles(_1=[Discard(), Discard()]))
    run = fan(stage, {"range": 2}, gate("approve", "each"), undo=True, onFailure="Hold")
    for _ in range(retries):
        backstay.drain()
        run.retry()
    backstay.drain()
    run.delete()
    backstay.drain()
    assert [sorted(stage.items(name)) for name in ("each", "a", "undo-a", "undo-each")] == [[0, 1]] * 4
    assert (stage.items("b").count(1), stage.leftovers()) == (1 + retries, [])


@pytest.mark.parametrize("items", [range(1, 7, 2), [1, 3, 5]], ids=["range", "uploaded"])
def test_a_map_that_has_not_started_knows_its_total(stage, backstay, items):
    progress = backstay.map("not-applied-yet", "each", items).progress()
    assert (progress.total, progress.succeeded) == (3, 0)
