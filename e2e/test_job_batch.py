"""JobBatches under the chart's RBAC and admission policy."""

import json

import pytest

from backstay import JobFailed
from backstay.api import limits
from e2e.harness.api import ApiError, path
from e2e.harness.operator import RELEASE
from e2e.harness.stage import ONCE, resource
from e2e.harness.waiting import PATIENCE, eventually
from e2e.test_chart import POD_FIELDS, TASK, bind, with_field


def verdict(api, namespace, name="request", **spec):
    try:
        api.create(path("jobbatches", namespace), resource("JobBatch", name, **spec), dryRun="All")
    except ApiError as error:
        return str(error)
    return "accepted"


def test_entries_run_fail_are_cancelled_and_go_with_their_batch(stage, kubectl):
    client, recorder = stage.client, stage.recorder
    args = [{"n": n, "big": 2**70, "text": "é" * 30} for n in range(3000)]
    assert client.wait_all(client.enqueue_many("pool", "echo", args), PATIENCE) == args

    fates = [{"who": "held", "hold": "never"}, {"who": "bad", "fail": True}, {"who": "good"}]
    spec = {"task": {"worker": "pool", "handler": "act", "retry": ONCE}, "args": fates}
    kubectl("apply", "-n", stage.namespace, "-f", "-", input=json.dumps(resource("JobBatch", "mine", **spec)))
    assert client.result("mine-2", PATIENCE) == recorder.wait_for("good")["number"]
    with pytest.raises(JobFailed, match="it fails"):
        client.result("mine-1", PATIENCE)
    recorder.wait_for("held")
    client.cancel("mine-0")
    assert client.wait("mine-0", PATIENCE).phase == "Cancelled"
    assert stage.finished(stage.path("jobbatches", "mine"))["failedItems"] == 1
    assert kubectl("get", "bbatch", "mine", "-n", stage.namespace).stdout.split()[-7:-4] == [
        "mine",
        "Failed",
        "3/3",
    ]
    with pytest.raises(ApiError, match="entries are fixed"):
        stage.api.patch(stage.path("jobbatches", "mine"), {"spec": {"args": fates * 2}})

    for row in client.list("jobbatches"):
        client.delete(f"jobbatch/{row.name}")
    stage.until_none("configmaps", labelSelector="backstay.dev/value,!backstay.dev/log")
    assert [row.name for row in client.dead.list()] == ["mine-1"]
    assert sorted(recorder.begun()) == ["bad", "good", "held"]


def test_many_discarded_entries_are_in_the_dead_set_without_a_job_each(stage):
    client = stage.client
    args = [{"who": "many", "item": n, "fail": True} for n in range(40)]
    jobs = client.enqueue_many("pool", "act", args, retry=ONCE)
    assert all("it fails" in str(each) for each in client.wait_all(jobs, PATIENCE, return_exceptions=True))
    dead = [row.name for row in client.dead.list()]
    real = {job["metadata"]["name"] for job in stage.list("jobs")}
    assert sorted(dead) == sorted(job.name for job in jobs)
    assert len(real) <= limits.FEW_ENTRY_JOBS

    replayed, *deleted = (name for name in dead if name not in real)
    assert client.dead.replay(replayed) == [replayed]
    assert client.wait(replayed, PATIENCE).attempts == 2
    client.dead.delete(*deleted)
    assert {row.name for row in client.dead.list()} == {*real, replayed}
    assert len(stage.recorder.begun()) == 41


def test_a_chain_runs_in_batches_that_show_its_links(stage):
    client, recorder = stage.client, stage.recorder
    client.enqueue("pool", "link", {"who": "c", "item": 0, "last": 70, "hold": "go", "only": [9]})
    held = recorder.wait_for("c[9]")

    def executing():
        return [row.name for row in client.list(phase="Executing") if row.name.endswith("-8")]

    [name] = eventually(executing, "the ninth entry to show")
    assert client.get(name, args=True).args["item"] == 9
    assert len(stage.list("jobs")) == 1
    recorder.open("go")
    assert client.result(name, PATIENCE) == held["number"]
    eventually(lambda: len(client.list(phase="Completed")) == 71, "every link to complete")
    assert recorder.begun() == [f"c[{item}]" for item in range(71)]
    assert len(stage.list("jobs")) == len(stage.list("jobbatches")) > 1


def test_a_batch_gives_an_enqueuer_no_new_rights(api, namespace):
    with api.as_user(bind(api, namespace, f"{RELEASE}-enqueuer")) as enqueuer:
        assert verdict(enqueuer, namespace, task=TASK, args=[{"image": "only data"}]) == "accepted"
        for field, value in POD_FIELDS.items():
            task = with_field(field, value)
            assert f"spec.task.{field} may be set only" in verdict(enqueuer, namespace, task=task, args=[{}])
            rescued = verdict(enqueuer, namespace, task=TASK | {"rescue": task}, args=[{}])
            assert f"spec.task.rescue.{field} may be set only" in rescued
        linked = verdict(enqueuer, namespace, task=TASK | {"link": {"role": "step"}}, args=[{}])
        assert 'unknown field "spec.task.link"' in linked


def test_the_api_server_refuses_a_malformed_batch(api, namespace):
    assert "spec.args[1]" in verdict(api, namespace, task=TASK, args=[{}, 7])
    assert "exactly one of args and argsJson" in verdict(api, namespace, task=TASK)
    assert "58 characters" in verdict(api, namespace, "x" * 59, task=TASK, args=[{}])
