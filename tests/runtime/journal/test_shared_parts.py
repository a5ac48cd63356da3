import json

import pytest

from backstay.runtime.journal.shared_parts import SharedParts


def job(name, **task):
    owner = {"kind": "Workflow", "uid": "run"}
    metadata = {"name": name, "ownerReferences": [owner]}
    return json.loads(json.dumps({"metadata": metadata, "spec": {**task, "link": {"parent": owner}}}))


@pytest.mark.parametrize("other", [{"a": 1.0, "b": 2}, {"a": True, "b": 2}, {"b": 2, "a": 1}])
def test_parts_that_only_compare_equal_stay_apart(other):
    shared = SharedParts()
    for body in (job("a", args={"a": 1, "b": 2}), job("b", args=other)):
        assert json.dumps(shared.of(body)) == json.dumps(body)


def test_old_parts_and_large_ones_are_not_kept():
    shared = SharedParts()
    small, large = ({"text": "x" * size} for size in (10, 300_000))
    first = shared.of(job("a", args=small))["spec"]["args"]
    assert (
        shared.of(job("b", args=large))["spec"]["args"] is not shared.of(job("c", args=large))["spec"]["args"]
    )
    assert shared.of(job("d", args=small))["spec"]["args"] is first
    for number in range(2000):
        shared.of(job("e", args={"number": number}))
    assert shared.of(job("f", args=small))["spec"]["args"] is not first
