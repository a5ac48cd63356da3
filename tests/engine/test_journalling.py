"""A Workflow under a journalled Job is real only if people act on it with kubectl."""

import pytest

from backstay.api.stored import values
from backstay.engine import journalling
from backstay.engine.actions import Spawn

PARENT = {"metadata": {"uid": "1"}, "status": {"journalled": True}}
LOOKALIKES = {"external": True, "onFailure": "Hold", "stepJobs": True}
STEP = {"name": "a", "worker": "w", "handler": "h"}


def suits(snapshot):
    return journalling.suits(Spawn({"kind": "Workflow"}, values.dumps(snapshot), secret=False), PARENT)


@pytest.mark.parametrize(
    "spec",
    [
        {"steps": [STEP], "onFailure": "Hold"},
        {"steps": [STEP], "stepJobs": True},
        {"steps": [STEP | {"external": True}]},
        {"steps": [STEP | {"compensate": {"external": True}}]},
        {"steps": [STEP | {"rescue": {"external": True}}]},
        {"steps": [STEP], "finally": [STEP | {"external": True}]},
        {"steps": [STEP], "workers": {"w": {"external": True}}},
    ],
)
def test_a_setting_for_people_counts_at_any_depth(spec):
    assert not suits({"spec": spec})
    assert not suits({"spec": {"template": "t"}, "templates": {"t": spec}})


def test_a_worker_can_make_its_steps_external():
    assert not suits({"spec": {"steps": [STEP]}, "workers": {"w": {"external": True}}})


def test_args_that_look_like_those_settings_do_not_count():
    spec = {"steps": [STEP | {"args": LOOKALIKES, "external": False}], "args": LOOKALIKES}
    snapshot = {"spec": spec, "templates": {"t": spec}, "workers": {"w": {"args": LOOKALIKES}}}
    assert suits(snapshot)
