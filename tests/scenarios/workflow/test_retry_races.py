"""A run asks a failed step's Job to try again in the annotation that users write too."""

import json

import pytest

from backstay.api import names
from tests.scenarios.stage import ONCE, call, step


@pytest.mark.parametrize("fan_out", [{}, {"forEach": {"items": [1]}}], ids=["step", "item"])
@pytest.mark.parametrize(
    "theirs", [json.dumps({"id": "1", "action": "retry"}), None], ids=["replaced", "removed"]
)
def test_it_asks_again_if_a_user_writes_over_its_request(stage, backstay, monkeypatch, fan_out, theirs):
    stage.script("a", RuntimeError("no"), "A")
    stage.template("inner", step("a", retry=ONCE), onFailure="Continue")
    run = stage.submit(call("outer", "inner", **fan_out), stepJobs=True, onFailure="Continue")
    backstay.drain()
    patch, overwritten = stage.store.patch, []

    async def overwrite_once(kind, namespace, name, change, **options):
        annotations = change.get("metadata", {}).get("annotations", {})
        if kind.name == "Job" and names.REQUEST in annotations and not overwritten:
            overwritten.append(annotations[names.REQUEST])
            annotations[names.REQUEST] = theirs
        return await patch(kind, namespace, name, change, **options)

    monkeypatch.setattr(stage.store, "patch", overwrite_once)
    run.retry()
    assert run.wait().phase == "Completed"
    assert (len(overwritten), stage.order) == (1, ["a", "a"])
