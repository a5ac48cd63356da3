"""Deps, expressions, `when`, `allowFailure`, `parallelism`, `suspend`, and specs that cannot run."""

from contextlib import suppress

import pytest

from backstay.api.problems import Invalid
from backstay.ports import Refused
from backstay_worker import Cancel, Discard, Retry
from tests.scenarios.stage import ending, gate, phases, step


def test_a_step_becomes_a_job_only_once_its_deps_have_completed(stage, backstay):
    run = stage.submit(step("d", "b", "c"), step("c", "a"), step("b", "a"), step("a"))
    assert [job.handler for job in backstay.enqueued()] == ["a"]
    assert run.wait().progress == "4/4"
    assert (stage.order[0], sorted(stage.order[1:3]), stage.order[3]) == ("a", ["b", "c"], "d")


def test_a_handler_sees_its_direct_deps_and_can_reach_any_ancestor(stage):
    stage.script("c", lambda job: [dict(job.outputs), job.outputs["a"], "d" in job.outputs, job.workflow])
    report = stage.run(step("d"), step("a"), step("b", "a"), step("c", "b"), name="run")
    assert report.steps["c"].output == [{"b": "B"}, "A", False, "run"]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("${steps.a.output.n}", 2),
        ("${steps.a.output}", {"n": 2, "list": [1, None]}),
        ("${steps.a.output.n * args.times}", 6),
        ("n=${steps.a.output.n} of ${workflow.name}", "n=2 of run"),
        ({"deep": ["${steps.a.phase}"]}, {"deep": ["Completed"]}),
        ("$${args.times}", "${args.times}"),
    ],
)
def test_expressions_in_args(stage, written, value):
    stage.script("a", {"n": 2, "list": [1, None]})
    stage.run(step("a"), step("b", "a", args={"it": written}), args={"times": 3}, name="run")
    assert stage.jobs("b")[0].args == {"it": value}


def test_an_expression_that_fails_fails_its_step_and_undoes_the_rest(stage):
    report = stage.run(step("a", undo=True), step("b", "a", args={"it": "${args.absent + 1}"}, undo=True))
    assert (report.phase, report.failed_step, stage.order) == ("Compensated", "b", ["a", "undo-a"])
    assert "absent" in report.message


def test_a_result_that_cannot_be_computed_fails_the_run_and_undoes_it(stage):
    report = stage.run(step("a", undo=True), result="${steps.a.output.absent}")
    assert ending(report) == ("Compensated", "Invalid")
    assert "result" in report.message


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([step("b", "c"), step("c", "b")], ["wait for each other", "b", "c"]),
        ([step("b", "b")], ["b -> b"]),
        ([step("parent"), step("b", "parnet")], ["deps", "did you mean 'parent'"]),
        ([step("b", worker="ww")], ["worker", "did you mean 'w'"]),
        ([step("b", priorty=1)], ["priorty", "did you mean 'priority'"]),
        ([step("b", args={"it": "${steps.a.output}"})], ["not an ancestor", "deps"]),
        ([step("b", args={"it": "${steps.b.output}"})], ["only its undo and its finally can read it"]),
        ([step("b", args={"it": "${1 +}"})], ["args"]),
        ([step("b", args={"it": "${arg.x}"})], ["arg"]),
        ([step("b", args={"it": "${item}"})], ["forEach"]),
        ([step("b", when="args.go")], ["when", "${"]),
        ([step("b", timeout="5")], ["timeout", "duration"]),
        ([step("a")], ["'a'"]),
        ([{"name": "b"}], ["nothing to run"]),
        ([{"name": "b", "workflow": "absent"}], ["WorkflowTemplate", "absent"]),
    ],
)
def test_a_bad_graph_is_refused_before_any_step_starts(stage, steps, words):
    try:
        report = stage.run(step("a"), *steps)
    except Invalid as refusal:
        message = str(refusal)
    else:
        assert ending(report) == ("Failed", "Invalid")
        message = report.message
    assert [word for word in words if word not in message] == [], message
    assert stage.names("Job") == []


def test_dependants_of_skipped_and_tolerated_steps_run_and_see_null(stage):
    stage.script("b", Discard())
    seen = {name: [f"${{steps.{name}.phase}}", f"${{steps.{name}.output}}"] for name in "ab"}
    steps = step("a", when="${args.go}"), step("b", allowFailure=True), step("c", "a", "b", args=seen)
    report = stage.run(*steps, args={"go": False})
    assert ending(report) == ("Completed", None)
    assert phases(report) == {"a": "Skipped", "b": "Discarded", "c": "Completed"}
    assert stage.jobs("c")[0].args == {"a": ["Skipped", None], "b": ["Discarded", None]}


def test_the_args_of_a_skipped_step_are_not_computed(stage):
    assert stage.run(step("a", when="${has(args.x)}", args={"x": "${args.x}"})).phase == "Completed"


def test_a_when_that_is_not_true_or_false_fails_its_step(stage):
    report = stage.run(step("a", when="${args.go}"), args={"go": "yes"})
    assert (report.phase, stage.order) == ("Failed", [])
    assert "true or false" in report.message


def test_a_step_that_cancels_itself_stops_the_run(stage):
    stage.script("b", Cancel("not wanted"))
    report = stage.run(step("a", undo=True), step("b", "a"), step("c", "b"))
    assert (report.phase, stage.order) == ("Compensated", ["a", "b", "undo-a"])


def test_parallelism_bounds_the_unfinished_steps(stage, backstay):
    stage.submit(*map(step, "abcde"), parallelism=2)
    unfinished = [len(backstay.enqueued())]
    while backstay.drain(attempts=1):
        unfinished.append(len(backstay.enqueued()))
    assert unfinished == [2, 2, 2, 2, 1, 0]


def test_suspend_holds_back_new_steps_and_retries(stage, backstay):
    stage.script("a", Retry(after=10), "A")
    run = stage.submit(step("a"), step("b", "a"))
    backstay.drain()
    backstay.suspend(run)
    backstay.advance("1h")
    assert (stage.order, run.get().reason) == (["a"], "Suspended")
    backstay.resume(run)
    assert run.wait().phase == "Completed"


def test_a_run_can_be_created_suspended_and_its_deadline_still_counts(stage):
    assert ending(stage.run(step("a"), suspend=True, deadline="1h")) == ("Failed", "DeadlineExceeded")
    assert stage.order == []


def test_a_step_overrides_its_workflow_which_overrides_its_worker(stage, backstay):
    stage.worker("own", queue="slow", priority=9, args={"x": "worker", "y": "${worker}"})
    stage.submit(step("a", worker="own", args={"x": "step"}), step("b", worker="own", priority=1), priority=5)
    backstay.assert_enqueued(handler="a", queue="slow", priority=5, args={"x": "step", "y": "${worker}"})
    backstay.assert_enqueued(handler="b", queue="slow", priority=1)


@pytest.mark.parametrize(("behaviour", "holds"), [("A", "Complete"), (Discard(), "Failed")])
def test_the_conditions_for_kubectl_wait(stage, behaviour, holds):
    stage.script("a", behaviour)
    stage.run(step("a"), stepJobs=True)
    for body in stage.objects("Workflow") + stage.objects("Job"):
        true = {each["type"] for each in body["status"]["conditions"] if each["status"] == "True"}
        assert true - {"Stalled"} == {holds, "Finished"}


def test_the_operator_leaves_the_spec_alone_and_passes_no_labels_down(stage, backstay):
    spec = {"steps": [step("a")]}
    labels = {"app.kubernetes.io/instance": "gitops"}
    head = {"apiVersion": "backstay.dev/v1alpha1", "kind": "Workflow"}
    [run] = backstay.apply({**head, "metadata": {"name": "run", "labels": labels}, "spec": spec})
    run.wait()
    assert stage.object("Workflow", "run")["spec"] == spec
    assert "gitops" not in str(stage.objects("Job") + stage.objects("ConfigMap"))


def test_a_run_that_reuses_a_name_shares_nothing_with_the_old(stage, backstay):
    for _ in range(2):
        run = stage.submit(step("a"), name="run")
        run.wait()
        run.delete()
    assert len({job.key for job in stage.jobs("a")}) == 2


def test_a_run_whose_state_is_deleted_harms_no_other(stage, backstay):
    damaged, sound = (stage.submit(step("a"), gate("go", "a"), result="${steps.a.output}") for _ in range(2))
    backstay.drain()
    stage.delete("ConfigMap", stage.object("Workflow", damaged.name)["status"]["anchor"]["name"])
    sound.complete(step="go")
    assert sound.result() == "A"
    assert damaged.wait().phase != "Completed"


def test_long_and_nearly_equal_names_stay_apart(stage):
    names = ["my-step", "my_step", "My-Step", "s" * 62 + "1", "s" * 62 + "2"]
    steps = [step("a", undo=True) | {"name": name} for name in names]
    stage.script("b", Discard())
    report = stage.run(*steps, step("b", *names, args={"it": "${steps['my-step'].output}"}), name="r" * 63)
    assert (report.phase, stage.jobs("b")[0].args) == ("Compensated", {"it": "A"})
    assert len({job.key for job in stage.jobs("a") + stage.jobs("undo-a")}) == 10


def test_an_edit_to_a_started_graph_changes_nothing(stage, backstay):
    run = stage.submit(gate("approve"), step("a", "approve"))
    with suppress(Refused):
        stage.patch("Workflow", run.name, {"spec": {"steps": [gate("approve"), step("b", "approve")]}})
    run.complete(step="approve")
    assert (run.wait().phase, stage.order) == ("Completed", ["a"])


def test_an_accepted_job_waits_for_a_worker_that_is_reinstalled(stage, backstay):
    job = stage.enqueue("a", delay=60)
    stage.delete("Worker", "w")
    backstay.advance("1h")
    assert ending(job.get()) == ("Scheduled", "WorkerMissing")
    stage.worker("w")
    assert job.result() == "A"
