"""Expressions in a step's `delay`, `timeout`, `queue`, `env`, `image` and other settings."""

from datetime import timedelta

import pytest

from backstay.api.base import format_time
from backstay.api.stored.ledger import SpecSnapshot
from backstay.engine.workflow.planner import plan
from backstay_worker import Discard
from tests.scenarios.stage import ONCE, call, ending, gate, only_pods, only_pooled, readable, step

ARGS = {"tag": "1.4", "size": "2Gi", "cpu": 2, "team": "red", "rank": 3, "wait": "90s"}
WRITTEN = {
    "image": "shop:${args.tag}",
    "env": [{"name": "TEAM", "value": "${args.team} in ${HOME}"}, {"name": "AFTER", "value": "$(TEAM)"}],
    "resources": {"limits": {"memory": "${args.size}", "cpu": "${args.cpu}"}, "requests": {"cpu": "1"}},
    "labels": {"team": "${args.team}", "fixed": "yes"},
    "podTemplate": {"spec": {"nodeSelector": {"example.com/team": "${args.team}", "disk": "ssd"}}},
    "queue": "q-${args.team}",
    "priority": "${args.rank + 1}",
}
COMPUTED = {
    "image": "shop:1.4",
    "env": [{"name": "TEAM", "value": "red in ${HOME}"}, {"name": "AFTER", "value": "$(TEAM)"}],
    "resources": {"limits": {"memory": "2Gi", "cpu": "2"}, "requests": {"cpu": "1"}},
    "labels": {"team": "red", "fixed": "yes"},
    "podTemplate": {"spec": {"nodeSelector": {"example.com/team": "red", "disk": "ssd"}}},
    "queue": "q-red",
    "priority": 4,
}


def spec_of(stage, handler, *fields):
    spec = stage.object("Job", stage.jobs(handler)[-1].name)["spec"]
    return {name: spec.get(name) for name in fields or COMPUTED}


def test_a_step_its_rescue_and_its_undo_get_the_computed_values(stage):
    stage.script("a", Discard())
    stage.script("b", Discard())
    first = step("a", **WRITTEN, undo=True, rescue={"handler": "rescue"})
    assert stage.run(first, step("b", "a"), args=ARGS).phase == "Compensated"
    assert [spec_of(stage, each) for each in ("a", "rescue", "undo-a")] == [COMPUTED] * 3


@only_pods
def test_an_undos_own_settings_and_worker_come_first(stage):
    stage.worker("other", image="other")
    stage.script("c", Discard())
    own = {"queue": "mine", "image": "undo:${steps.a.output}", "timeout": "${args.wait}"}
    steps = (
        step("a", **WRITTEN, undo=own),
        step("b", "a", **WRITTEN, undo={"worker": "other"}),
        step("c", "b"),
    )
    stage.run(*steps, args=ARGS)
    assert spec_of(stage, "undo-a", *own) == {"queue": "mine", "image": "undo:A", "timeout": "90s"}
    assert spec_of(stage, "undo-b", "image", "env", "queue") == {
        "image": "other",
        "env": None,
        "queue": "q-red",
    }


@only_pooled
def test_times_are_computed(stage):
    stage.script("a", {"at": format_time(stage.backstay.now + timedelta(hours=1))})
    report = stage.run(
        step("a", delay="${args.wait}"),
        {"name": "pause", "runAt": "${timestamp(steps.a.output.at) + duration('1h')}"},
        step("b"),
        gate("g", awaitTimeout="${args.rank}m"),
        sequential=True,
        args=ARGS,
    )
    assert [*stage.seconds("a"), *stage.seconds("b")] == pytest.approx([90, 7200], abs=5)
    assert "awaitTimeout of 3m" in report.message


@only_pooled
def test_a_subflows_timeout_is_computed_and_null_leaves_the_workers(stage):
    stage.worker("w", timeout="7s")
    stage.template("slow", gate("g"))
    report = stage.run(
        step("a", timeout="${args.?limit.orValue(null)}"),
        call("b", "slow", "a", timeout="${args.wait}"),
        args=ARGS,
    )
    assert spec_of(stage, "a", "timeout") == {"timeout": "7s"}
    assert "deadline of 1m30s" in report.message


@only_pods
def test_each_item_has_its_own_settings_and_so_has_its_undo(stage):
    stage.script("b", Discard())
    each = step("each", forEach={"items": [5, 1]}, delay="${item}m", queue="q${item}", undo=True)
    stage.apply("Queue", "q5", suspend=False)
    run = stage.submit(each, gate("g", "each"), step("b", "g"))
    stage.backstay.advance("10m")
    assert (stage.items("each"), stage.seconds("each")) == ([1, 5], pytest.approx([60, 300], abs=5))
    stage.patch("Queue", "q5", {"spec": {"suspend": True}})
    stage.backstay.complete(f"{run.name}/g")
    stage.backstay.drain()
    assert stage.items("undo-each") == [1]


@only_pooled
def test_of_steps_that_are_ready_together_the_more_urgent_starts_first(stage):
    stage.apply("Queue", "default", concurrency=1)
    stage.run(step("a", priority="${args.rank}"), step("b", priority=2), args=ARGS)
    assert stage.order == ["b", "a"]


@only_pods
def test_a_retry_keeps_computed_values_and_takes_up_a_mended_expression(stage):
    stage.script("a", Discard(), "ok")
    stage.template("t", step("a", **WRITTEN), onFailure="Hold")
    run = stage.backstay.submit("t", ARGS)
    stage.backstay.drain()
    more = {"limits": {"memory": "${args.rank * 2}Gi"}}
    stage.template("t", step("a", **WRITTEN | {"resources": more}), onFailure="Hold")
    stage.backstay.retry(run)
    assert run.wait().completed
    assert spec_of(stage, "a") == COMPUTED | {"resources": {"limits": {"memory": "6Gi"}}}


@only_pods
def test_children_inherit_computed_values_and_keep_them_when_their_undo_is_retried(stage):
    stage.script("parent", lambda job: job.register("c", compensate="undo-c"))
    stage.script("b", Discard())
    stage.script("undo-c", Discard(), "ok")
    run = stage.submit(step("parent", **WRITTEN), step("b", "parent"), args=ARGS)
    assert run.wait().phase == "CompensationFailed"
    stage.backstay.retry(run)
    assert run.wait().phase == "Compensated"
    assert spec_of(stage, "undo-c") == COMPUTED | {"labels": None}


@only_pods
@pytest.mark.parametrize(
    ("fields", "value", "words"),
    [
        ({"timeout": "${args.x}"}, 5, "timeout: 5 is not a duration"),
        ({"runAt": "${args.x}"}, "tomorrow", "runAt: 'tomorrow' is not a time"),
        ({"queue": "${args.x}"}, "Big", "queue: 'Big' is not valid"),
        ({"priority": "${args.x}"}, 10, "priority: must be at most 9"),
        ({"labels": {"team": "${args.x}"}}, "a b", "labels.team: 'a b' is not a value"),
        ({"image": "${args.x}"}, "a b", "image: 'a b' is not an image"),
        ({"image": "shop:${args.x}"}, "5000/other", "image: 'shop:5000/other' has a '/' in its tag"),
        ({"image": "shop:${args.x}"}, "", "image: 'shop:' is not an image"),
        ({"image": "${args.x}"}, None, "image: it gives null"),
        ({"resources": {"limits": {"cpu": "${args.x}"}}}, {"a": 1}, "resources.limits.cpu: '{"),
        ({"env": [{"name": "X", "value": "${args.x}"}]}, "a\0", "env[0].value: a variable cannot hold"),
        ({"rescue": {"handler": "rescue", "delay": "${args.x}"}}, "soon", "rescue.delay: 'soon' is not"),
    ],
)
def test_a_bad_value_fails_its_step_with_the_fields_name(stage, fields, value, words):
    report = stage.run(step("a", undo=True), step("b", "a", **fields, undo=True), args={"x": value})
    assert (report.phase, stage.order) == ("Compensated", ["a", "undo-a"])
    assert f"b failed: {words}" in report.message


@only_pooled
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"timeout": "${args.absent}"}, "spec.steps[1].timeout: the step 'b' reads args.absent"),
        ({"queue": "${steps.c.output}"}, "there is no step 'c'"),
        ({"image": "${args.x +}"}, "spec.steps[1].image: ${args.x +}"),
        ({"delay": "${item}"}, "item exists only in a step with forEach"),
        ({"queue": "${item}", "forEach": {"range": 2, "batchSize": 2}}, "share their settings"),
        ({"image": "${item}", "forEach": {"items": ["x"]}}, "a pool of its own"),
        ({"env": [{"name": "X", "value": "${steps.a.output}"}]}, "env[0].value: this reads a Secret"),
        ({"labels": {"x": "${size(steps.a.output)}"}}, "labels.x: this reads a Secret"),
        ({"queue": "${item}", "forEach": {"items": "${steps.a.output}"}}, "queue: this reads a Secret"),
        ({"undo": {"queue": "${steps.b.output}"}}, "compensate.queue: this reads a Secret"),
    ],
)
def test_a_mistake_refuses_the_run(stage, fields, words):
    report = stage.run(step("a", output={"store": "Secret"}), step("b", "a", **fields))
    assert (ending(report), stage.order) == (("Failed", "Invalid"), [])
    assert words in report.message


@only_pooled
@pytest.mark.parametrize("template", ["inner", "outer"])
def test_a_secret_does_not_reach_a_setting_through_a_subflows_args(stage, template):
    stage.script("a", "hunter2")
    stage.template("inner", step("c", labels={"x": "${args.x}"}))
    stage.template("outer", call("b", "inner", args={"x": "${args.x}"}))
    report = stage.run(
        step("a", output={"store": "Secret"}), call("b", template, "a", args={"x": "${steps.a.output}"})
    )
    assert (report.phase, "c" in stage.order) == ("Failed", False)
    assert not any(
        "hunter2" in readable(each) for kind in ("Job", "Workflow") for each in stage.objects(kind)
    )


@only_pods
def test_a_worker_a_job_and_a_child_are_not_evaluated(stage):
    env = [{"name": "X", "value": "${args.team}"}]
    stage.worker("w", env=env)
    stage.run(step("a", image="shop:${args.tag}"), args=ARGS)
    stage.enqueue("b", ARGS, env=env).wait()
    assert spec_of(stage, "a", "env") == spec_of(stage, "b", "env") == {"env": env}
    stage.script("parent", lambda job: job.register("c", queue="${workflow.name}"))
    assert "not evaluated here" in stage.enqueue("parent", retry=ONCE).wait().message


@only_pods
def test_an_expression_in_an_inline_workers_image_is_refused(stage):
    report = stage.run(step("a"), workers={"w": {"image": "shop:${args.tag}", "app": "w"}}, args=ARGS)
    assert "spec.workers.w.image: a worker is not evaluated" in report.message


def test_a_run_that_0_1_0_started_keeps_its_text():
    env = [{"name": "SCRIPT", "value": "for item in a b; do echo ${item}; done"}]
    node = plan(SpecSnapshot(spec={"steps": [{"name": "a", "image": "x", "env": env}]})).nodes["a"]
    assert (node.step.env, node.settings) == (env, [])


@only_pods
@pytest.mark.parametrize("data", ["$(OTHER)", "$$(OTHER) $$ $é $", "${args.x} $${args.x} '\"\n", "$(a $$(b"])
def test_a_variable_arrives_exactly_and_other_dollar_signs_stay(stage, data):
    env = [
        {"name": "OTHER", "value": "expanded"},
        {"name": "X", "value": "${args.x}"},
        {"name": "TEXT", "value": "${HOME} $${HOME} ${A:-$item} $${args.x} $(OTHER)"},
    ]
    script = 'printf "%s|%s" "$X" "$TEXT" > "$BACKSTAY_OUTPUT"'
    show = {"name": "a", "command": ["sh", "-c", script], "env": env, "output": {"format": "text"}}
    run = stage.submit(show, args={"x": data}, result="${steps.a.output}")
    assert run.result() == data + "|${HOME} $${HOME} ${A:-$item} ${args.x} expanded"


@only_pods
def test_the_undo_of_a_failed_step_runs_though_its_settings_read_the_missing_output(stage):
    stage.script("a", Discard())
    made = "${steps.a.output.id}"
    run = stage.run(step("a", undo={"env": [{"name": "ID", "value": made}], "labels": {"id": made}}))
    spec = stage.object("Job", run.steps["a"].compensation.job)["spec"]
    assert (run.phase, spec["env"][0]["value"], spec["labels"]["id"]) == ("Compensated", "null", "null")


@pytest.mark.parametrize(
    "fields",
    [
        {"serviceAccountName": "${args.team}"},
        {"envFrom": [{"secretRef": {"name": "${args.team}"}}]},
        {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "${args.team}", "key": "a"}}}]},
        {"podTemplate": {"spec": {"nodeSelector": {"${args.team}": "yes"}}}},
        {"podTemplate": {"spec": {"tolerations": [{"key": "${args.team}"}]}}},
    ],
)
def test_an_expression_that_would_reach_kubernetes_as_text_is_refused(stage, fields):
    report = stage.run(step("a", **fields), args=ARGS)
    assert (report.reason, "is not evaluated here" in report.message) == ("Invalid", True)


@only_pods
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"image": "x:${arg.v}"},
            "image: ${arg.v} names none of args, steps, item and workflow (did you mean",
        ),
        ({"image": "${args.v}:${TAG}"}, "image: ${TAG} names none"),
        (
            {"undo": {"resources": {"limits": {"cpu": "${Args.v}"}}}},
            "compensate.resources.limits.cpu: ${Args.v}",
        ),
        ({"env": [{"name": "A", "value": "${step.b.output}"}]}, "env[0].value: ${step.b.output} names none"),
    ],
)
def test_a_misspelt_expression_is_not_taken_for_text(stage, fields, words):
    report = stage.run(step("a", **fields), args={"v": "1"})
    assert (report.reason, stage.order) == ("Invalid", [])
    assert words in report.message


@only_pods
def test_a_step_can_read_when_its_run_was_created(stage, backstay):
    year = backstay.now.year
    stage.run(step("a", args={"year": "${timestamp(workflow.createdAt).getFullYear()}"}))
    assert stage.jobs("a")[0].args == {"year": year}


def test_a_node_selector_that_is_no_label_fails_its_step(stage):
    placed = step("a", podTemplate={"spec": {"nodeSelector": {"zone": "${args.zone}"}}})
    assert "nodeSelector.zone: 'a b' is not" in stage.run(placed, args={"zone": "a b"}).message
    assert stage.order == []
