"""What needs no cluster. e2e/test_programs.py has the rest."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from backstay import Invalid
from backstay.api import expressions
from backstay.api.kinds import Kind
from backstay.ports import Refused, Unavailable
from backstay.programs import changes
from backstay.programs.target import Target, Writes
from backstay_worker import Discard
from tests.programs.test_http import workflow

MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
NAMED = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({}, False),
        ({"status": {"conditions": []}}, False),
        ({"status": {"conditions": [{"status": "False"}]}}, False),
        ({"status": {"conditions": [{"status": "True"}]}}, True),
    ],
)
def test_a_condition_is_false_until_its_fields_appear(body, expected):
    assert expressions.holds("object.status.conditions[0].status == 'True'", body) is expected


@pytest.mark.parametrize("condition", ["object.a", "object.a > 'x'"])
def test_a_condition_that_can_never_hold_is_an_error(condition):
    with pytest.raises(expressions.ExpressionError):
        expressions.holds(condition, {"a": 1})


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"resource": {"manifest": MAP}, "serviceAccountName": None}, "serviceAccountName: a resource step"),
        ({"resource": {"delete": True}}, "use it only in that step's compensate"),
        ({"resource": {"manifest": MAP, "waitFor": "status.ready"}}, "resource.waitFor: undeclared"),
        ({"resource": {"manifest": MAP, "waitFor": "${object.ready}"}}, "with no ${...}"),
        ({"resource": {"target": NAMED}, "compensate": {"resource": {"delete": True}}}, "a manifest created"),
        ({"resource": {"target": NAMED | {"name": "${steps.b.output}"}}}, "resource: there is no step"),
        ({"resource": {"manifest": MAP, "deleteWithRun": True}, "cache": {"key": "k"}}, "goes with its run"),
    ],
)
def test_mistakes_are_found_before_anything_runs(backstay, step, message):
    (run,) = backstay.apply(workflow({"name": "a", "serviceAccountName": "deployer", **step}))
    report = run.wait()
    assert report.reason == "Invalid"
    assert message in report.message


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"manifest": {"apiVersion": "v1"}}, "manifest.kind is required"),
        ({"manifest": MAP, "target": NAMED}, "set either manifest, or target"),
        ({"manifest": MAP, "patch": {}}, "patch changes one object"),
        ({"target": NAMED, "patch": "a: b"}, "patch must be a mapping"),
        ({"target": NAMED, "deleteWithRun": True}, "that manifest creates"),
        ({"target": {"apiVersion": "v1", "kind": "Pod"}, "delete": True}, "set either name, or"),
        ({"target": {"apiVersion": "v1", "kind": "Pod", "labels": {}}, "delete": True}, "at least one of"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(backstay, request_, message):
    with pytest.raises(Invalid, match=message):
        backstay.apply(workflow({"name": "a", "resource": request_}))


@pytest.mark.parametrize(
    ("condition", "paths"),
    [
        ("object.a.b > 0 && size(object['c-d'][1]) > 0", [("a", "b"), ("c-d", 1)]),
        ("has(object.a.b) || object.c.?d.orValue(0) > 0 || object[?'e'].hasValue()", [("c",), ()]),
        ("object.a.exists(c, c.type == object.b) // why", [("a",), ("a", 0, "type"), ("b",)]),
    ],
)
def test_the_paths_that_a_condition_needs(condition, paths):
    assert [path[1:] for path in expressions.required_paths(condition)] == paths


def test_a_stubbed_step_is_undone_with_no_cluster(backstay):
    backstay.stub("a", MAP)
    backstay.stub("b", Discard("no"))
    step = {"name": "a", "serviceAccountName": "deployer", "resource": {"manifest": MAP}}
    (run,) = backstay.apply(
        workflow(step | {"compensate": {"resource": {"delete": True}}}, step | {"name": "b"})
    )
    assert run.wait().phase == "Compensated"


def test_a_local_run_does_not_reach_for_the_current_cluster(backstay):
    step = {"name": "a", "serviceAccountName": "deployer", "resource": {"manifest": MAP}}
    (run,) = backstay.apply(workflow(step | {"compensate": {"resource": {"delete": True}}}))
    report = run.wait()
    assert (report.phase, report.steps["a"].compensation) == ("Failed", None)
    assert "name a kubeconfig context in the variable BACKSTAY_CONTEXT" in report.message


def target(call):
    return Target(SimpleNamespace(call=call), Kind("Secret", "v1", "secrets"), "shop", "a", "", Writes())


def test_a_refused_patch_does_not_quote_the_object():
    async def call(*_):
        quoted = json.dumps(json.dumps({"data": {"key": 'czNjcjN0": '}, "dta": {}}))
        cause = 'strict decoding error: unknown field "dta"'
        raise Refused("Invalid", f' "" is invalid: patch: Invalid value: {quoted}: {cause}')

    with pytest.raises(Refused, match=r'^patch: strict decoding error: unknown field "dta"$'):
        asyncio.run(changes.patch(secret := target(call), {"dta": {}}, "key", "Strict"))
    assert secret.writes.count == 0


def test_a_json_patch_whose_answer_was_lost_is_not_sent_again():
    stored = {"metadata": {"resourceVersion": "1"}}

    async def call(method, path, body=None, query=None):
        if method == "GET":
            return stored
        stored["metadata"]["annotations"] = body[1]["value"]
        raise Unavailable("the connection was lost")

    append = [{"op": "add", "path": "/metadata/finalizers/-", "value": "a/b"}]
    with pytest.raises(Unavailable):
        asyncio.run(changes.patch(secret := target(call), append, "key", "Strict"))
    assert asyncio.run(changes.patch(secret, append, "key", "Strict")) == stored
    assert secret.writes.count == 1
