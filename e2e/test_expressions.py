"""Parameters, computed settings and control flow, through the API server's schema and the kubelet."""

import os

import pytest

from backstay.client.errors import WrongState
from e2e.harness.api import ApiError
from e2e.harness.stage import ONCE, act, ending, shell, step

DATA = "$(RECORDER) $$(RECORDER) $$ $é ${args.text} '\"\n$"


@pytest.fixture(scope="module")
def stage(module_stage):
    return module_stage


def test_computed_settings_reach_the_pod_exactly(stage):
    repository, tag = os.environ["BACKSTAY_SHELL_IMAGE"].rsplit(":", 1)
    script = 'printf "%s|%s|%s." "$TEXT" "$PLAIN" "$MEMORY" > "$BACKSTAY_OUTPUT"'
    memory = {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}
    show = shell(script) | {
        "name": "show",
        "image": repository + ":${args.tag}",
        "env": [
            {"name": "TEXT", "value": "${args.text}"},
            {"name": "PLAIN", "value": "${HOME} $(WORKER)"},
            {"name": "MEMORY", "valueFrom": memory},
        ],
        "resources": {"limits": {"memory": "${args.size}Mi"}},
        "labels": {"size": "${args.size}"},
        "queue": "q-${args.size}",
        "priority": "${args.size / 16}",
        "timeout": "${args.size}s",
        "runAt": "${args.start}",
        "output": {"format": "text"},
    }
    parameters = {
        "tag": {"type": "string", "required": True},
        "text": {"type": "string", "default": DATA},
        "size": {"type": "integer", "enum": [48, 64], "default": 48},
        "start": {"default": "2020-01-01T00:00:00Z"},
    }
    stage.create("WorkflowTemplate", "show", steps=[show], parameters=parameters)

    run = stage.create("Workflow", "settings", template="show", args={"tag": tag})
    misspelt = stage.create("Workflow", "misspelt", template="show", args={"tag": tag, "sise": 64})

    assert stage.output(run, "show") == DATA + "|${HOME} shell|48."
    [job] = stage.list("jobs", labelSelector="size=48")
    assert (job["status"]["queue"], job["status"]["priority"], job["spec"]["timeout"]) == ("q-48", 3, "48s")
    assert ending(refused := stage.finished(misspelt)) == ("Failed", "Invalid")
    assert "did you mean 'size'" in refused["message"]


@pytest.mark.parametrize(
    "field", [{"priority": 10}, {"priority": "high"}, {"timeout": "5"}, {"runAt": "soon"}]
)
def test_the_api_server_still_refuses_a_bad_literal(stage, field):
    with pytest.raises(ApiError, match=next(iter(field))):
        stage.run("bad", {"name": "a", **act("bad"), **field})


def test_skipped_items_recursion_a_pause_and_an_exit_code_in_one_saga(stage):
    level = step("flow", "level-${args.left}") | {"name": "level"}
    again = {
        "name": "again",
        "workflow": "down",
        "when": "${args.left > 1}",
        "args": {"left": "${args.left - 1}"},
    }
    stage.create("WorkflowTemplate", "down", steps=[level, again], sequential=True)

    run = stage.run(
        "flow",
        {"name": "probe", **shell("exit 42"), "allowFailure": True, "retry": ONCE},
        {"name": "rest", "delay": "${steps.probe.error.exitCode}ms"},
        step("flow", "each") | {"name": "each", "forEach": {"range": 3}, "when": "${item == 1}"},
        {"name": "down", "workflow": "down", "args": {"left": "${steps.probe.error.exitCode - 40}"}},
        {"name": "last", **act("other", fail=True), "retry": ONCE},
        sequential=True,
    )

    assert ending(stage.finished(run)) == ("Compensated", "StepFailed")
    began = [
        note["who"].removeprefix("flow/") for note in stage.recorder.notes("flow/") if note["what"] == "begin"
    ]
    assert began == ["each[1]", "level-2", "level-1", "undo-level-1", "undo-level-2", "undo-each[1]"]


def test_a_computed_node_selector_places_a_pod_that_is_kept_only_if_it_failed(stage):
    placed = {"podTemplate": {"spec": {"nodeSelector": {"kubernetes.io/os": "${args.os}"}}}, "retry": ONCE}
    steps = [shell(f"exit {code}") | placed | {"name": f"exit-{code}"} for code in (0, 1)]
    fields = {"podTtl": "0s", "failedPodTtl": "1h", "runLabels": {"os": "${args.os}"}}
    run = stage.run("placed", *steps, args={"os": "linux"}, sequential=True, **fields)

    assert stage.finished(run)["failedStep"] == "exit-1"
    stage.until_none("pods", labelSelector="backstay.dev/step=exit-0")
    (kept,) = stage.list("pods", labelSelector="backstay.dev/step=exit-1")
    assert kept["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert stage.api.get(run)["metadata"]["labels"]["os"] == "linux"


def test_targets_a_retry_condition_and_a_declared_answer_pass_through_the_schema(stage):
    sign = {"name": "sign", "external": True, "answer": {"go": {"enum": [1, "no"], "default": "no"}}}
    retry = {"when": "fromJson(args.json).again"}
    flaky = shell("exit 3") | {"name": "flaky", "retry": retry, "args": {"json": '{"again": false}'}}
    steps = sign, flaky | {"allowFailure": True}, shell("exit 1") | {"name": "unwanted"}
    result = ["${steps.sign.output}", "${steps.flaky.error.message}"]
    run = stage.run("declared", *steps, targets=["sign", "flaky"], result=result)

    with pytest.raises(WrongState, match="must be one of"):
        stage.client.complete("workflow/declared", {"go": 2}, step="sign")
    stage.client.complete("workflow/declared", step="sign")

    assert stage.output(run) == [{"go": "no"}, "exit code 3; retry.when is false"]
