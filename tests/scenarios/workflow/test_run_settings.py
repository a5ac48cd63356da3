"""`targets` and `runLabels`."""

import pytest

from backstay_worker import Discard
from tests.scenarios.stage import call, gate, only_pods, phases, step

GRAPH = [step("a", undo=True), step("b", "a", undo=True), step("c", "a"), step("d", "b", "c"), step("e", "c")]
ONLY = "${args.?only.orValue(null)}"


@pytest.mark.parametrize(("only", "ran"), [("e", "ace"), (["b", "e"], "abce"), (None, "abcde")])
def test_only_the_targets_and_what_they_wait_for_run(stage, only, ran):
    report = stage.run(*GRAPH, targets=ONLY, args={"only": only} if only else {}, last=[step("last")])
    assert report.completed and sorted(stage.order) == [*ran, "last"]
    assert {name for name, phase in phases(report).items() if phase == "Skipped"} == set("abcde") - set(ran)


def test_a_step_that_no_target_needs_is_neither_undone_nor_retried_and_needs_no_args(stage, backstay):
    stage.script("e", Discard(), None)
    stage.template("build", *GRAPH, step("f", args={"it": "${args.absent}"}), targets=ONLY)
    run = stage.submit(call("sub", "build", args={"only": "e"}))
    assert run.wait().phase == "Compensated"
    backstay.retry(run)
    assert run.wait().completed
    assert stage.order == ["a", "c", "e", "undo-a", "a", "c", "e"]


def test_hooks_go_with_their_steps(stage):
    hooked = [step(name, **{"finally": {"worker": "w", "handler": hook}}) for name, hook in ("ac", "bd")]
    assert stage.run(*hooked, targets="a", onStart={"worker": "w", "handler": "e"}).completed
    assert sorted(stage.order) == ["a", "c", "e"]


@only_pods
@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"targets": ["ee"]}, "spec.targets: there is no step 'ee'"),
        ({"targets": ONLY, "args": {"only": []}}, "at least one"),
        ({"targets": "${workflow.name}"}, "only args"),
        ({"runLabels": {"who": "${args.who}"}, "args": {"who": "a b"}}, "is not a value for the label"),
        ({"runLabels": {"who": "${args.who}"}}, "spec.runLabels"),
        ({"runLabels": {"backstay.dev/prune": "true"}}, "Backstay's own label"),
    ],
)
def test_a_mistake_refuses_the_run(stage, fields, said):
    report = stage.run(*GRAPH, **fields)
    assert (report.reason, said in report.message, stage.order) == ("Invalid", True, [])


def test_a_run_is_labelled_from_its_args_even_while_it_waits(stage, backstay):
    labels = {"order": "${args.order}", "rush": "${args.?rush.orValue(null)}"}
    stage.template("ship", step("a"), gate("sign"), runLabels=labels, serialKey="dock")
    runs = [backstay.submit("ship", {"order": order}) for order in (7, 8)]
    backstay.drain()
    found = [backstay.get(run) for run in runs]
    assert [(each.phase, each.labels["order"]) for each in found] == [("Running", "7"), ("Pending", "8")]
    assert "rush" not in found[0].labels
