"""Manifests, commands and stubs."""

import sys
from datetime import timedelta
from unittest.mock import patch

import pytest

from backstay import JobFailed
from backstay_worker import Discard, Retry

SAGA = """
apiVersion: backstay.dev/v1alpha1
kind: Workflow
metadata: {name: saga}
spec:
  args: {order: 1}
  sequential: true
  result: ${steps.receipt.output}
  workers:
    shop: {image: shop, app: sandbox_shop}
  steps:
    - name: reserve
      worker: shop
      handler: hold
      args: {order: "${args.order}"}
      compensate: {handler: free}
    - name: bill
      image: busybox
      args: {hold: "${steps.reserve.output}"}
      command: [sh, -c, 'echo $ARG_HOLD$ARG_HOLD > "$BACKSTAY_OUTPUT"']
      compensate: {command: ["true"]}
    - {name: receipt, worker: shop, handler: receipt}
"""
APP = """
from backstay_worker import handler

def stock(order):
    return order

@handler
def hold(job):
    return stock(job.args["order"])

@handler
def free(job):
    return "freed"

@handler
def receipt(job):
    return [job.outputs["reserve"], job.outputs["bill"]]
"""


def write(folder):
    folder.mkdir(exist_ok=True)
    (folder / "sandbox_shop.py").write_text(APP)
    (folder / "saga.yaml").write_text(SAGA)
    return folder / "saga.yaml"


@pytest.fixture
def run(backstay, tmp_path):
    [run] = backstay.apply(write(tmp_path), {"order": 4})
    yield run
    sys.modules.pop("sandbox_shop", None)


def test_handlers_and_real_commands_run_while_time_stands_still(backstay, run):
    start = backstay.now
    backstay.assert_enqueued(workflow="saga", step="reserve", worker="shop", args={"order": 4})
    assert run.result() == [4, 44]
    assert backstay.now == start


def test_mocks_apply(run):
    with patch("sandbox_shop.stock", return_value=9):
        assert run.result() == [9, 99]


def test_stubs_stand_for_handlers_and_commands(backstay, run):
    backstay.stub("reserve", 5)
    bill = backstay.stub("bill", lambda job: {"held": job.args["hold"]})
    assert run.result() == [5, {"held": 5}]
    assert [call.args for call in bill.calls] == [{"hold": 5}]


def test_a_stubbed_failure_is_undone(backstay, run):
    backstay.stub("bill", Discard("declined"))
    undo = backstay.stub("bill", "refunded", undo=True)
    report = run.wait()
    assert (report.phase, report.steps["bill"].attempts) == ("Compensated", 1)
    assert "declined" in report.steps["bill"].message
    assert [report.steps[step].compensation.output for step in ("bill", "reserve")] == ["refunded", "freed"]
    assert undo.calls[0].forward.output is None


def test_an_undo_can_be_made_to_fail(backstay, run):
    backstay.stub("receipt", ConnectionError)
    backstay.stub("free", ConnectionError("down"))
    assert run.wait().phase == "CompensationFailed"


def test_a_stubbed_command_can_ask_for_a_later_retry(backstay, run):
    backstay.stub("bill", Retry("busy", after=90))
    backstay.drain()
    backstay.assert_enqueued(step="bill", phase="Retryable", scheduled_in=90)


def test_a_command_is_stopped_at_its_timeout(backstay):
    start = backstay.now
    job = backstay.enqueue(
        None, image="busybox", command=["sleep", "600"], timeout="50ms", retry={"max_attempts": 1}
    )
    with pytest.raises(JobFailed, match="TimedOut"):
        job.result()
    assert backstay.now == start + timedelta(milliseconds=50)


def test_a_batched_map(backstay):
    backstay.worker("w", handlers={"double": lambda job: 2 * job.args["item"]}, pool={})
    assert backstay.map("w", "double", range(25), batch_size=10).result() == [*range(0, 50, 2)]


def test_an_app_that_cannot_be_imported_fails_the_test(backstay):
    backstay.worker("w", app="no_such_app")
    backstay.enqueue("w", "h")
    with pytest.raises(ModuleNotFoundError, match="no_such_app"):
        backstay.drain()


def test_another_folders_module_is_not_run_by_mistake(backstay, run, tmp_path):
    __import__("sandbox_shop")
    backstay.apply(write(tmp_path / "other"), {"order": 4})
    with pytest.raises(ImportError, match="already imported"):
        backstay.drain()
