"""No run is beyond repair: new settings, standing in for an undo, undoing what finished, a second cancel."""

import json
import os
import sys

import pytest

from backstay import WrongState
from backstay.api import kinds, limits
from backstay.api.stored import values
from backstay.client.control import requests
from backstay.client.namespace import Namespace
from backstay_worker import Discard
from tests.scenarios.stage import ONCE, call, ending, gate, only_pooled, readable, step


def provider(name):
    return {"env": [{"name": "PROVIDER", "value": name}]}


def needs_new_provider(job):
    if os.environ.get("PROVIDER") != "new":
        raise Discard("the provider has moved")


def registers_a(job):
    job.register("a", compensate="undo-a")


SHAPES = {
    "step": step("a", undo=True),
    "items": step("a", undo=True, forEach={"range": 2}),
    "batch": step("a", undo=True, forEach={"range": 2, "batchSize": 2}),
    "sub-flow": call("c", "inner"),
    "sub-flows": call("c", "inner", forEach={"range": 1}),
    "child": step("parent"),
    "children of items": step("parent", forEach={"range": 1}),
    "child of a rescue": step("d", rescue={"handler": "parent"}),
}


@pytest.fixture(params=SHAPES)
def shape(request, stage):
    """A step under which the handler `a` runs, and is undone by `undo-a`."""
    stage.worker("w", **provider("old"))
    stage.template("inner", step("a", undo=True))
    stage.script("parent", registers_a)
    stage.script("d", Discard())
    return SHAPES[request.param]


@pytest.mark.parametrize("on_failure", ["Continue", "Compensate"])
@only_pooled
def test_a_retry_takes_up_a_mended_worker(stage, shape, on_failure):
    stage.script("a", needs_new_provider)
    run = stage.submit(shape, onFailure=on_failure)
    assert run.wait().phase != "Completed"
    stage.worker("w", **provider("new"))
    run.retry()
    assert run.wait().phase == "Completed"


@only_pooled
def test_a_resumed_undo_takes_up_a_mended_worker(stage, shape):
    stage.script("undo-a", needs_new_provider)
    stage.script("b", Discard())
    run = stage.submit(shape, step("b", shape["name"]))
    assert run.wait().phase == "CompensationFailed"
    stage.worker("w", **provider("new"))
    run.retry()
    assert run.wait().phase == "Compensated"


def test_a_retry_takes_up_how_a_template_runs_and_not_what_it_does(stage):
    stage.script("a", ValueError(), ValueError(), ValueError(), "A")
    limits = {"resources": {"limits": {"memory": "1Gi", "cpu": "1"}}, "timeout": "1s"}
    stage.template("flow", step("a", args={"n": 1}, retry=ONCE, **limits), onFailure="Continue")
    run = stage.apply("Workflow", "run", template="flow")
    run.wait()
    mended = {"resources": {"limits": {"memory": "2Gi"}}, "retry": {"maxAttempts": 3}}
    stage.template("flow", step("a", args={"n": 2}, **mended), step("b"))
    run.retry()
    assert (run.wait().phase, [job.args for job in stage.jobs("a")]) == ("Completed", [{"n": 1}] * 4)
    [job] = stage.objects("Job")
    assert (job["spec"]["resources"], job["spec"].get("timeout")) == (mended["resources"], None)


def test_settings_that_were_taken_up_are_stored_and_outlast_their_worker(stage, backstay):
    stage.script("a", Discard(), Discard(), needs_new_provider)
    run = stage.submit(step("a"), onFailure="Continue")
    run.wait()
    stage.worker("w", **provider("new"))
    run.retry()
    run.wait()
    stage.delete("Worker", "w")
    run.retry()
    assert run.wait().phase == "Completed"


@only_pooled
def test_a_retry_is_refused_while_the_new_settings_cannot_be_used(stage):
    stage.script("a", Discard())
    run = stage.submit(step("a"))
    run.wait()
    stage.patch("Worker", "w", {"spec": {"app": None}})
    with pytest.raises(WrongState, match="a handler needs app"):
        run.retry()


@only_pooled
def test_only_an_edit_that_no_retry_takes_up_is_flagged(stage, backstay):
    def flagged(**fields):
        stage.patch("Workflow", "run", {"spec": {"steps": [step("a", delay="1h", **fields)]}})
        backstay.advance("5s")
        return "EditRefused" in json.dumps(stage.object("Workflow", "run")["status"])

    stage.submit(step("a", delay="1h"), name="run")
    assert [flagged(timeout="60s", **provider("new")), flagged(args={"env": 1}), flagged()] == [0, 1, 0]


@only_pooled
def test_a_person_stands_in_for_an_undo_that_failed_and_the_rest_go_on(stage, shape):
    stage.script("undo-a", Discard())
    stage.script("b", Discard())
    steps = step("e", undo=True), shape | {"deps": ["e"]}, step("b", shape["name"])
    run = stage.submit(*steps, last=[step("last", args={"phase": "${workflow.phase}"})])
    assert run.wait().phase == "CompensationFailed"
    tried = len(stage.undone)
    if shape["name"] != "a":
        with pytest.raises(WrongState, match="an undo failed under"):
            run.complete(step=shape["name"], undo=True)
    if "rescue" in shape or shape["name"] == "parent":
        run.complete(step="a-0", undo=True)
    else:
        run.complete(step="a", undo=True)
    assert (run.wait().phase, stage.undone[tried:]) == ("Compensated", ["e"])
    assert run.get().steps[shape["name"]].compensation.phase == "Completed"
    assert [job.args["phase"] for job in stage.jobs("last")] == ["CompensationFailed", "Compensated"]


@only_pooled
def test_standing_in_for_one_undo_leaves_another_failed_and_may_come_during_the_undo(stage, backstay):
    for name in ("undo-a", "undo-b", "d"):
        stage.script(name, Discard())
    steps = [step(name, undo=True) for name in "ab"]
    run = stage.submit(*steps, step("c", undo={"delay": "1h"}), step("d", "a", "b", "c"))
    backstay.drain()
    run.complete(step="a", undo=True)
    with pytest.raises(WrongState, match="has not started"):
        run.complete(step="d", undo=True)
    assert "not undone: b;" in run.wait().message
    run.complete(undo=True)
    assert (run.wait().phase, sorted(stage.undone)) == ("Compensated", ["a", "b", "c"])


@only_pooled
def test_a_completed_run_is_undone_on_request(stage, shape):
    last = [step("last", args={"phase": "${workflow.phase}"})]
    run = stage.submit(shape, step("b", shape["name"], undo=True), last=last, deadline="1m", result=1)
    run.result()
    stage.backstay.advance("1h")
    with pytest.raises(WrongState, match="nothing to cancel: undo it"):
        run.cancel()
    run.undo()
    assert (*ending(run.wait()), run.get().message) == (
        "Compensated",
        "Cancelled",
        "it was undone on request",
    )
    assert stage.undone == ["b", *["a"] * len(stage.jobs("a"))]
    assert [job.args["phase"] for job in stage.jobs("last")] == ["Completed", "Compensated"]
    with pytest.raises(WrongState, match="already Compensated"):
        run.undo()
    run.retry()
    assert run.result() == 1


@only_pooled
def test_a_failed_run_that_was_left_as_it_is_can_be_undone_in_its_keys_turn(stage, backstay):
    stage.script("b", Discard())
    run = stage.submit(step("a", undo=True), step("b", "a"), onFailure="Continue", serialKey="k")
    assert run.wait().phase == "Failed"
    holder = stage.submit(gate("hold"), serialKey="k")
    backstay.undo(run.name)
    backstay.drain()
    assert stage.undone == []
    holder.complete(step="hold")
    assert (run.wait().phase, stage.undone) == ("Compensated", ["a"])


@only_pooled
def test_what_cannot_be_undone_says_why(stage):
    stage.template("inner", step("a", undo=True))
    plain, going = (
        stage.submit(step("a"), name="plain"),
        stage.submit(gate("g"), call("c", "inner"), name="go"),
    )
    plain.wait()
    [inner] = set(stage.names("Workflow")) - {"plain", "go"}
    stage.backstay.drain()
    for target, why in [(plain, "nothing to undo"), (going, "cancel it"), (inner, "part of go")]:
        with pytest.raises(WrongState, match=why):
            stage.backstay.undo(target)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("deleted", [False, True])
@only_pooled
def test_a_second_cancel_ends_a_finally_step_that_waits(stage, backstay, nested, deleted):
    stage.template("inner", step("a", undo=True), gate("hold", "a"), last=[gate("sign")])
    run = stage.submit(call("c", "inner")) if nested else stage.apply("Workflow", "run", template="inner")
    backstay.drain()
    if deleted:
        run.delete()
    assert backstay.cancel(run) == []
    backstay.advance("1h")
    assert (run.get().final, stage.undone) == (False, ["a"])
    assert backstay.cancel(run) == ["sign"]
    backstay.drain()
    assert stage.leftovers() == [] if deleted else run.get().phase == "Compensated"


@only_pooled
def test_a_second_cancel_does_not_stop_the_undo_or_skip_finally(stage, backstay):
    run = stage.submit(step("a", undo={"delay": "1m"}), gate("hold", "a"), last=[step("last")])
    backstay.drain()
    run.cancel()
    run.cancel()
    assert (run.wait().phase, stage.order) == ("Compensated", ["a", "undo-a", "last"])


@only_pooled
def test_cancelling_a_finished_job_is_refused(stage):
    job = stage.enqueue("a")
    job.result()
    with pytest.raises(WrongState, match=r"is Completed, so there is nothing to cancel$"):
        job.cancel()


@only_pooled
def test_the_images_that_a_retry_took_up_in_0_1_0_still_hold(stage, backstay):
    run = stage.submit(step("a", undo=True))
    run.wait()
    body = stage.object("Workflow", run.name)
    ledger = json.loads(values.unpack(body["status"]["ledger"])) | {"images": {"a": ["new:1", "new:2", None]}}
    stage.await_(stage.store.write_status(body, body["status"] | {"ledger": json.dumps(ledger)}))
    run.undo()
    assert stage.object("Job", run.wait().steps["a"].compensation.job)["spec"]["image"] == "new:2"


@pytest.mark.parametrize("nested", [False, True])
@only_pooled
def test_a_retry_resumes_an_undo_that_failed_under_a_completed_run(stage, backstay, nested):
    stage.script("b", Discard())
    stage.script("undo-a", Discard(), None)
    stage.template("inner", step("a", undo=True), step("b", "a"))
    stage.template("middle", call("c", "inner", allowFailure=True))
    tolerant = call("c", "middle") if nested else call("c", "inner", allowFailure=True)
    run = stage.submit(tolerant, step("d", "c"), ttl="1m")
    backstay.advance("1h")
    assert run.get().phase == "Completed"
    run.retry()
    backstay.advance("1s")
    assert (stage.order, stage.leftovers()) == (["a", "b", "undo-a", "d", "undo-a"], [])


@only_pooled
def test_a_run_is_undone_when_its_unfinished_subflow_is_deleted(stage, backstay):
    stage.template("inner", step("b", undo=True), gate("hold", "b"))
    run = stage.submit(step("a", undo=True), call("c", "inner", "a"))
    backstay.drain()
    [inner] = set(stage.names("Workflow")) - {run.name}
    stage.delete("Workflow", inner)
    assert (run.wait().phase, stage.undone) == ("Compensated", ["b", "a"])


@only_pooled
def test_a_cancelled_job_says_that_the_undo_of_a_child_failed(stage, backstay):
    def parent(job):
        registers_a(job)
        job.register(None, external=True)

    stage.script("parent", parent)
    stage.script("undo-a", Discard("the bank is down"))
    job = stage.enqueue("parent")
    backstay.drain()
    job.cancel()
    assert job.wait().message.endswith("the undo of a-0 failed: the bank is down")


@only_pooled
def test_a_cancel_that_comes_too_late_to_undo_says_so(stage, backstay):
    run = stage.submit(step("a", undo=True), last=[gate("sign")])
    backstay.drain()
    with pytest.raises(WrongState, match="a cancel undoes nothing"):
        run.cancel()
    assert backstay.cancel(run) == ["sign"]
    assert (run.wait().phase, stage.undone) == ("Failed", [])


@only_pooled
def test_an_undo_that_reads_outputs_which_no_file_holds_fails_with_the_cure(stage, monkeypatch):
    monkeypatch.setattr(limits, "INPUT", 1000)
    stage.script("a", "x" * 1000)
    stage.script("b", Discard())
    read = "import json, os; json.load(open(os.environ['BACKSTAY_INPUT']))['outputs'].get('a')"
    undo = {"image": "python", "command": [sys.executable, "-c", read], "retry": {"maxAttempts": 1}}
    run = stage.run(step("a"), step("b", "a", compensate=undo))
    assert run.phase == "CompensationFailed"
    [error] = run.steps["b"].compensation.errors
    assert "`backstay complete --undo`: its deps' outputs come to more than 1000 bytes" in error.detail


def test_a_command_undoes_a_handler_whose_deps_are_too_large_for_a_file(stage):
    stage.script("each", "x" * 900_000)
    stage.script("b", Discard())
    undo = {"image": "busybox", "command": ["true"]}
    run = stage.run(step("each", forEach={"range": 10}), step("b", "each", compensate=undo))
    assert run.phase == "Compensated"


@only_pooled
def test_a_path_names_the_failed_undo_of_a_subflows_step_whose_name_the_run_has_too(stage, backstay):
    stage.script("b", Discard())
    stage.script("undo-a", None, Discard())
    stage.template("inner", step("a", undo=True))
    run = stage.submit(call("c", "inner"), step("a", "c", undo=True), step("b", "a"))
    assert run.wait().phase == "CompensationFailed"
    backstay.complete(f"{run.name}/c/a", undo=True)
    assert (run.wait().phase, stage.undone) == ("Compensated", ["a", "a"])


@pytest.mark.parametrize("last", [[], [step("last")]], ids=["plain", "finally"])
@pytest.mark.parametrize("stop", ["cancel", "delete"])
@only_pooled
def test_a_stop_that_lands_just_before_the_outcome_is_stored_undoes_the_run(stage, monkeypatch, stop, last):
    store = stage.backstay._simulation.launcher.operator.context.writer._store
    write_status = store.write_status

    async def stop_first(body, status):
        if body["kind"] == "Workflow" and '"outcome"' in readable({"status": status}):
            monkeypatch.setattr(store, "write_status", write_status)
            run = kinds.WORKFLOW, body["metadata"]["namespace"], body["metadata"]["name"]
            await (store.patch(*run, {"spec": {"cancel": True}}) if stop == "cancel" else store.delete(*run))
        return await write_status(body, status)

    monkeypatch.setattr(store, "write_status", stop_first)
    stage.submit(step("a", undo=True), **({"last": last} if last else {}))
    stage.backstay.drain()
    assert stage.order == ["a", "undo-a", *(each["name"] for each in last)]


@only_pooled
def test_a_cancel_just_before_the_last_write_says_that_it_undoes_nothing(stage, monkeypatch):
    store = stage.backstay._simulation.launcher.operator.context.writer._store
    write_status, objects, errors = store.write_status, Namespace(stage.backstay.connection, 5), []
    monkeypatch.setattr("backstay.runtime.workflow.reconciler._INLINE_LEDGER", 0)

    async def cancel_first(body, status):
        if body["kind"] == "Workflow" and status["phase"] == "Completed":
            monkeypatch.setattr(store, "write_status", write_status)
            try:
                await requests.cancel(objects, body["metadata"]["name"])
            except WrongState as error:
                errors.append((str(error), body))
        return await write_status(body, status)

    monkeypatch.setattr(store, "write_status", cancel_first)
    assert stage.run(step("a", undo=True), last=[step("last")]).phase == "Completed"
    [(message, earlier)] = errors
    assert "undoes nothing" in message
    # The last write deletes the ledger that a slower client has yet to read.
    stage.backstay.drain()
    assert stage.await_(requests._ends_without_undo(Namespace(objects.connection, 5), earlier))
