"""`http` and `resource` steps, in pools that run the operator's image."""

import json

import pytest

from e2e.harness.stage import ending, step
from e2e.harness.waiting import PATIENCE, eventually

ACCOUNT = "deployer"


@pytest.fixture(scope="module")
def stage(module_stage):
    api, named = module_stage.api, {"metadata": {"name": ACCOUNT}}
    rule = {
        "apiGroups": [""],
        "resources": ["configmaps"],
        "verbs": ["get", "list", "create", "patch", "delete"],
    }
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": ACCOUNT}
    subjects = [{"kind": "ServiceAccount", "name": ACCOUNT}]
    api.create(module_stage.path("serviceaccounts"), named)
    api.create(module_stage.path("roles"), named | {"rules": [rule]})
    api.create(module_stage.path("rolebindings"), named | {"roleRef": role, "subjects": subjects})
    return module_stage


def applies(name, kind="ConfigMap", **fields):
    manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": {"by": "c3RlcA=="}}
    undo = {"resource": {"delete": True}}
    resource = {"manifest": manifest, **fields}
    return {"name": name, "serviceAccountName": ACCOUNT, "resource": resource, "compensate": undo}


def test_a_request_carries_a_secret_that_nothing_stores_and_is_undone(stage):
    stage.api.create(stage.path("secrets"), {"metadata": {"name": "api"}, "stringData": {"key": "s3cr3t\n"}})
    headers = {"Authorization": {"secretKeyRef": {"name": "api", "key": "key"}, "prefix": "Bearer "}}
    note = f"{stage.recorder.url}/note?what=begin&who=calls/"
    charge = {
        "name": "charge",
        "http": {"url": note + "${args.who}", "headers": headers},
        "compensate": {"http": {"url": note + "refund-${steps.charge.output.status}", "headers": headers}},
    }
    failing = step("other", "ship", fail=True) | {"deps": ["charge"]}

    run = stage.run("calls", charge, failing, args={"who": "a&what=b"})

    assert ending(stage.finished(run)) == ("Compensated", "StepFailed")
    seen = [(note["who"], note["Authorization"]) for note in stage.recorder.notes("calls/")]
    assert seen == [("calls/a&what=b", "Bearer s3cr3t"), ("calls/refund-200", "Bearer s3cr3t")]
    stored = [stage.list(plural) for plural in ("workflows", "jobs", "pods", "configmaps", "events")]
    assert "s3cr3t" not in json.dumps([*stored, stage.members()])


def test_an_undo_deletes_only_the_object_that_its_step_created(stage):
    stage.api.create(stage.path("configmaps"), {"metadata": {"name": "old"}, "data": {"kept": "yes"}})
    new = applies("new", waitFor="object.data.ready == 'yes'")
    failing = step("objects", "last", fail=True) | {"deps": ["old", "new"]}
    run = stage.run("objects", applies("old"), new, failing)

    stage.api.wait_for(stage.path("configmaps", "new"), timeout=PATIENCE)
    assert stage.recorder.story("objects/") == []
    stage.api.patch(stage.path("configmaps", "new"), {"data": {"ready": "yes"}})

    assert ending(stage.finished(run)) == ("Compensated", "StepFailed")
    assert stage.client.output("objects", "new")["data"]["ready"] == "yes"
    assert stage.api.find(stage.path("configmaps", "new")) is None
    assert stage.api.get(stage.path("configmaps", "old"))["data"] == {"kept": "yes", "by": "c3RlcA=="}


def test_a_step_leaves_the_fields_that_another_step_applied(stage):
    stage.api.create(stage.path("configmaps"), {"metadata": {"name": "shared"}})
    first, second = applies("shared"), applies("shared") | {"name": "second", "deps": ["shared"]}
    second["resource"]["manifest"]["data"] = {"more": "yes"}

    assert stage.finished(stage.run("shared", first, second))["phase"] == "Completed"
    assert stage.api.get(stage.path("configmaps", "shared"))["data"] == {"by": "c3RlcA==", "more": "yes"}


def on(name, target, **fields):
    named = {"apiVersion": "v1", "kind": "ConfigMap", **target}
    return {"name": name, "serviceAccountName": ACCOUNT, "resource": {"target": named, **fields}}


def test_steps_wait_for_patch_list_and_delete_objects_that_others_made(stage):
    one, labelled = {"name": "theirs"}, {"labels": {"team": "${args.team}"}}
    steps = (
        on("wait", one, waitFor="object.data.a == '1'"),
        on("merge", one, patch={"data": {"a": "${null}", "b": "${steps.wait.output.data.a}"}}),
        on("json", one, patch=[{"op": "move", "from": "/data/b", "path": "/data/c"}]),
        on("list", labelled, waitFor="object.items.all(each, each.data.c == '1')"),
        on("delete", labelled, delete=True),
        on("again", one, delete=True),
    )
    stage.api.create(stage.path("configmaps"), {"metadata": {"name": "spared", "labels": {"team": "b"}}})
    run = stage.run("verbs", *steps, args={"team": "a"}, sequential=True)
    theirs = {"metadata": one | {"labels": {"team": "a"}}, "data": {"a": "1"}}
    stage.api.create(stage.path("configmaps"), theirs)

    assert ending(stage.finished(run))[0] == "Completed"
    assert [each["data"] for each in stage.client.output("verbs", "list")["items"]] == [{"c": "1"}]
    assert [stage.client.output("verbs", name)["deleted"] for name in ("delete", "again")] == [True, False]
    assert stage.api.find(stage.path("configmaps", "spared"))


def test_only_an_object_that_the_run_created_is_deleted_with_it(stage):
    stage.api.create(stage.path("configmaps"), {"metadata": {"name": "found"}})
    run = stage.run("owner", applies("made", deleteWithRun=True), applies("found", deleteWithRun=True))
    assert stage.finished(run)["phase"] == "Completed"
    assert stage.api.find(stage.path("configmaps", "made"))

    stage.client.delete("owner")

    eventually(lambda: stage.api.find(stage.path("configmaps", "made")) is None, "the deletion")
    assert "ownerReferences" not in stage.api.get(stage.path("configmaps", "found"))["metadata"]


def test_a_step_is_undone_only_if_it_may_have_changed_something(stage):
    once = {"retry": {"maxAttempts": 1}, "allowFailure": True}
    steps = (
        applies("denied", "Secret") | once,
        applies("misspelt", waitFor="object.dta.by == 'x'") | once,
        applies("failing", waitFor="false", failWhen="true") | once,
        on("injected", {"labels": {"team": "a,team!=b"}}, delete=True) | once,
    )
    last = step("refusals", "last", fail=True) | {"deps": [each["name"] for each in steps]}
    assert stage.finished(stage.run("refusals", *steps, last))["phase"] == "Compensated"

    report = stage.client.get("refusals").steps
    assert f'serviceaccount:{stage.namespace}:{ACCOUNT}" cannot' in report["denied"].message
    assert "object has no field 'dta' (did you mean 'data'?)" in report["misspelt"].message
    assert "is not the value of a label" in report["injected"].message
    assert [name for name in ("denied", "misspelt", "failing") if report[name].compensation] == ["failing"]
    assert stage.api.find(stage.path("configmaps", "failing")) is None


def test_an_unknown_field_is_refused_unless_it_is_to_be_ignored(stage):
    strict, lenient = applies("strict") | {"allowFailure": True}, applies("lenient", ignoreUnknownFields=True)
    again = applies("lenient", ignoreUnknownFields=True) | {"name": "again", "allowFailure": True}
    for each in (strict, lenient, again):
        each["resource"]["manifest"]["novel"] = True
    patch = on(
        "patch", {"name": "lenient"}, patch={"novel": 1, "data": {"by": "2"}}, ignoreUnknownFields=True
    )
    result = [
        "${steps.strict.error.message}",
        "${steps.again.error.message}",
        "${steps.patch.output.data.by}",
    ]

    run = stage.run("unknown", strict, lenient, again, patch, sequential=True, result=result)

    on_creation, on_apply, patched = stage.output(run)
    assert ("novel" in on_creation, "novel" in on_apply, patched) == (True, True, "2")
