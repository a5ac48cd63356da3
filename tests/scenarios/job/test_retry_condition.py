"""`retry.when`."""

import pytest

from backstay.api.problems import Invalid
from backstay_worker import Discard
from tests.scenarios.stage import only_pooled, step

BUSY = {"maxAttempts": 9, "when": "failure.message.contains('busy') && args.safe && failure.seconds < 60"}


@pytest.mark.parametrize(("safe", "attempts"), [(True, 3), (False, 1)])
def test_attempts_go_on_while_it_holds_and_then_the_rescue_runs(stage, safe, attempts):
    stage.script("a", OSError("busy"), OSError("busy"), OSError("broken"))
    first = step("a", retry=BUSY, args={"safe": "${args.safe}"}, rescue={"handler": "rescue"})
    report = stage.run(first, args={"safe": safe})
    assert stage.order == ["a"] * attempts + ["rescue"]
    assert report.steps["a"].errors[-1].message.endswith("; retry.when is false")


def test_one_that_cannot_be_evaluated_allows_no_retry(stage):
    stage.script("a", OSError("busy"))
    report = stage.enqueue("a", retry=BUSY).wait()
    assert (report.phase, report.attempts) == ("Discarded", 1)
    assert "retry.when failed" in report.message and "safe" in report.message


def test_an_undo_does_not_inherit_it(stage):
    stage.script("a", Discard())
    stage.script("undo-a", OSError(), None)
    assert stage.run(step("a", undo=True), retry={"when": "false"}).phase == "Compensated"


@only_pooled
def test_it_is_judged_for_each_item_of_a_fan_out_that_would_be_batched(stage):
    stage.script("each", lambda job: 1 // (job.args["item"] < 58))
    retry = {"when": "args.item == 59"}
    assert stage.run(step("each", forEach={"range": 60, "maxFailures": 2}, retry=retry)).completed
    assert [stage.items("each").count(item) for item in (58, 59)] == [1, 3]
    assert "batchSize" in stage.run(step("each", forEach={"range": 4, "batchSize": 2}, retry=retry)).message


@pytest.mark.parametrize(
    ("when", "said"), [("failure.exitcode == 1", "exitCode"), ("${true}", "with no"), ("steps.a", "steps")]
)
def test_a_mistake_is_refused_before_anything_runs(stage, when, said):
    with pytest.raises(Invalid, match=said):
        stage.enqueue("a", retry={"when": when})
