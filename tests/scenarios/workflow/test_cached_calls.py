"""`cache` on a step that calls a template."""

import pytest

from backstay_worker import Discard
from tests.scenarios.stage import call, ending, gate, only_pooled, readable, step

pytestmark = only_pooled
KEY = {"key": "k"}
CACHED = call("sub", "inner", cache=KEY)


@pytest.mark.parametrize("step_jobs", [False, True])
def test_the_result_is_used_until_anything_that_it_reaches_changes(stage, step_jobs):
    def run():
        return stage.submit(CACHED, result="${steps.sub.output}", stepJobs=step_jobs)

    stage.template("leaf", step("a"), result="${steps.a.output}")
    stage.template("inner", call("leaf", "leaf"), result="${steps.leaf.output}")
    run().result()
    assert ((again := run()).result(), ending(again.get().steps["sub"])) == ("A", ("Completed", "Cached"))
    stage.worker("w", env=[{"name": "A", "value": "b"}])
    run().result()
    stage.template("leaf", step("b"), result="${steps.b.output}")
    assert (run().result(), stage.order) == ("B", ["a", "a", "b"])


@pytest.mark.parametrize("each", [False, True], ids=["step", "items"])
def test_an_undo_inside_drops_the_entry_and_a_cached_call_is_not_undone(stage, each):
    stage.template("inner", step("a", undo=True))
    sub = call("sub", "inner", cache={"key": "${item}"}, forEach={"range": 1}) if each else CACHED
    stage.script("c", Discard(), "C", Discard())
    ends = [stage.run(sub, step("c", "sub")).phase for _ in range(3)]
    assert ends == ["Compensated", "Completed", "Failed"]
    assert stage.order == ["a", "c", "undo-a", "a", "c", "c"]


def test_a_call_that_failed_is_cached_once_a_retry_completes_it(stage, backstay):
    stage.template("inner", step("a"))
    stage.script("a", Discard(), "A")
    first = stage.submit(CACHED)
    assert (first.wait().phase, backstay.cache.list()) == ("Failed", [])
    first.retry()
    first.result()
    assert (stage.run(CACHED).steps["sub"].reason, stage.order) == ("Cached", ["a", "a"])


def test_a_recursion_works_out_each_key_once(stage):
    def less(name, by, *deps):
        n = f"${{args.n - {by}}}"
        return call(name, "fib", *deps, when="${args.n > 2}", args={"n": n}, cache={"key": n})

    steps = step("c"), less("a", 1), less("b", 2, "a")
    stage.template("fib", *steps, result="${args.n > 2 ? steps.a.output + steps.b.output : 1}")
    assert stage.apply("Workflow", "top", template="fib", args={"n": 7}).result() == 13
    assert len(stage.order) == 7


def test_a_secret_result_stays_in_secrets(stage):
    stage.template("inner", step("a", output={"store": "Secret"}), result="${steps.a.output}")
    stage.script("a", "hunter2")
    for _ in range(2):
        stage.run(CACHED, step("b", "sub", args={"got": "${steps.sub.output}"}))
    assert ([job.args["got"] for job in stage.jobs("b")], len(stage.jobs("a"))) == (["hunter2"] * 2, 1)
    open_to_all = [each for kind in ("Job", "Workflow", "ConfigMap") for each in stage.objects(kind)]
    assert not any("hunter2" in readable(each) for each in open_to_all)


@pytest.mark.parametrize(
    ("deep", "fields", "why"),
    [
        (gate("a"), {}, "the step 'a' of 'leaf' waits for an answer"),
        (step("a", artifacts={"get": {"x": "store://shared/x"}}), {}, "can change under the same key"),
        (step("a", artifacts={"get": {"x": "${args.url}"}}), {}, "can change under the same key"),
        (step("a"), {"artifacts": {"get": {"x": "store://shared/x"}}}, "its version in cache.key"),
        (step("a"), {"forEach": {"range": 2}}, "use ${item} in the key"),
    ],
)
def test_what_cannot_be_reused_is_refused_at_any_depth(stage, deep, fields, why):
    stage.template("leaf", deep)
    stage.template("inner", call("leaf", "leaf"))
    stage.template("outer", CACHED | fields)
    assert why in stage.run(call("outer", "outer")).message and stage.order == []
