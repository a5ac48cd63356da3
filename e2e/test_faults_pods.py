"""Pods that do not start, do not stop, or are stopped by something else."""

import pytest

from e2e.harness.stage import ONCE, act, container, ending, errors, shell, step
from e2e.harness.waiting import PATIENCE

TOO_MUCH = {"requests": {"cpu": "4000"}}


@pytest.fixture
def stage(module_stage):
    return module_stage


def of_job(name):
    return {"labelSelector": f"backstay.dev/job={name}"}


def test_a_run_that_no_node_can_take_ends_at_its_deadline_and_says_why(stage):
    run = stage.run("greedy", step("greedy", "a", "shell") | {"resources": TOO_MUCH}, deadline="20s")
    status = stage.finished(run)
    assert ending(status) == ("Failed", "DeadlineExceeded")
    assert "Insufficient cpu" in status["message"]
    stage.until_none("pods", labelSelector="backstay.dev/workflow=greedy")
    assert stage.recorder.story("greedy/") == []


def slow_to_exit(who):
    """Once told to stop, it goes on until its latch opens. A later attempt ends at once."""
    script = f"""
        trap 'note stopping; hold; note end; exit 0' TERM
        wget -qO- "$RECORDER/ask?latch=$ARG_HOLD" | grep true && note begin && note end && exit
        note begin; sleep {10 * PATIENCE} & wait
    """
    grace = {"spec": {"terminationGracePeriodSeconds": 2 * PATIENCE}}
    return shell(script) | {"args": {"who": who, "hold": who}, "podTemplate": grace}


def test_a_retry_waits_for_a_deleted_pod_to_end(stage):
    job = stage.job("slow", slow_to_exit("slow/a"))
    stage.api.delete(stage.path("pods", stage.recorder.wait_for("slow/a")["pod"]))
    stage.recorder.wait_for("slow/a", "stopping")
    stage.catch_up("shell")
    stage.recorder.open("slow/a")
    assert errors(stage.finished(job)) == ["PodLost"]
    assert stage.recorder.story("slow/") == ["begin a", "stopping a", "end a", "begin a", "end a"]


def test_an_undo_waits_for_its_step_to_end(stage):
    run = stage.run("lazy", step("lazy", "a", "shell") | slow_to_exit("lazy/a"))
    stage.recorder.wait_for("lazy/a")
    stage.cancel(run)
    stage.recorder.wait_for("lazy/a", "stopping")
    stage.catch_up("shell")
    stage.recorder.open("lazy/a")
    assert ending(stage.finished(run)) == ("Compensated", "Cancelled")
    assert stage.recorder.story("lazy/") == ["begin a", "stopping a", "end a", "begin undo-a", "end undo-a"]


def test_an_eviction_is_no_success_and_has_a_budget_of_its_own(stage):
    script = "trap 'exit 0' TERM; note begin; sleep 600 & wait"
    task = shell(script) | {
        "args": {"who": "evicted"},
        "podTemplate": {"spec": {"terminationGracePeriodSeconds": 30}},
    }
    job = stage.job("evicted", task, retry=ONCE | {"maxInterruptions": 1})
    for times in (1, 2):
        stage.evict(stage.recorder.wait_for("evicted", times=times)["pod"])
    status = stage.finished(job)
    assert (*ending(status), errors(status)) == ("Discarded", "Evicted", ["Evicted", "Evicted"])
    assert "maxInterruptions" in status["message"]


def test_a_pod_that_the_kubelet_rejects_is_no_success(stage):
    """It is Failed, and none of its containers ever had a state."""
    node = stage.api.list("/api/v1/nodes")[0]["metadata"]["name"]
    fields = {"resources": TOO_MUCH, "podTemplate": {"spec": {"nodeName": node}}}
    status = stage.finished(stage.job("rejected", shell("true"), **fields, retry={"maxInterruptions": 1}))
    assert (*ending(status), status["launches"]) == ("Discarded", "PodLost", 2)
    assert "cpu" in status["message"]


@pytest.mark.parametrize("worker", ["shell", "solo", "small-pool"])
def test_running_out_of_memory_is_named_and_retried_and_frees_the_slot(stage, worker):
    limit = {"resources": {"limits": {"memory": "96Mi"}}}
    task = {"worker": worker, "handler": "hog", **limit}
    if worker == "shell":
        task = (
            shell("""grep -q '"attempt": *2' "$BACKSTAY_INPUT" || { sleep 1; exec tail /dev/zero; }""")
            | limit
        )
    elif worker == "small-pool":
        stage.worker(worker, pool={"max": 1, "concurrency": 1})
    stage.create("Queue", worker, concurrency=1)
    status = stage.finished(stage.job(f"hog-{worker}", task, queue=worker))
    assert (status["phase"], status["attempts"], errors(status)) == ("Completed", 2, ["OOMKilled"])


NEVER_PULL = {"spec": {"containers": [{"name": "main", "imagePullPolicy": "Never"}]}}
OBSTACLES = {
    "ImageUnavailable": {"image": "absent:1", "podTemplate": NEVER_PULL},
    "PodMisconfigured": {"envFrom": [{"secretRef": {"name": "absent"}}]},
    "PodRefused": {"serviceAccountName": "absent"},
}


def test_an_obstacle_shows_at_once_and_fails_the_attempt_at_its_start_timeout(stage):
    patient, hasty = (
        {
            reason: stage.job(
                f"{reason.lower()}-{wait}", shell("true"), **fields, retry=ONCE, startTimeout=wait
            )
            for reason, fields in OBSTACLES.items()
        }
        for wait in ("1h", "5s")
    )
    for reason in OBSTACLES:
        assert "absent" in stage.until(patient[reason], reason=reason)["message"]
        assert ending(stage.finished(hasty[reason])) == ("Discarded", "StartTimeout")
        stage.until_none("pods", **of_job(f"{reason.lower()}-5s"))
    assert "service account" in stage.finished(hasty["PodRefused"])["message"]


def test_a_full_quota_is_waited_out_and_spends_no_attempt(make_stage):
    stage = make_stage()
    quota = {"metadata": {"name": "two"}, "spec": {"hard": {"pods": "2"}}}
    stage.api.create(stage.path("resourcequotas"), quota)
    stage.api.wait_for(stage.path("resourcequotas", "two"), lambda quota: quota["status"]["used"])
    steps = [{"name": f"s{number}", **act(f"s{number}", "shell", hold="all")} for number in range(10)]
    run = stage.run("crowd", *steps, retry=ONCE)
    assert "exceeded quota" in stage.until(run, reason="QuotaExceeded")["message"]
    stage.recorder.open("all")
    assert stage.finished(run)["phase"] == "Completed"
    assert [(job["status"]["attempts"], errors(job["status"])) for job in stage.list("jobs")] == [
        (1, [])
    ] * 10


def test_a_step_is_judged_by_its_own_container_and_its_sidecars_are_removed(stage):
    """One sidecar is first in the pod, and the other is first among the statuses."""
    spec = {
        "initContainers": [container("mesh", "sleep", "600", restartPolicy="Always")],
        "containers": [container("a-proxy", "sleep", "600")],
    }
    good = stage.job("meshed-good", shell('echo 7 > "$BACKSTAY_OUTPUT"'), podTemplate={"spec": spec})
    bad = stage.job("meshed-bad", shell("echo sorry; exit 4"), podTemplate={"spec": spec}, retry=ONCE)
    assert stage.output(good) == 7
    (error,) = stage.finished(bad)["errors"]
    assert (error["exitCode"], error["detail"].strip()) == (4, "sorry")
    stage.until_none("pods", labelSelector="backstay.dev/job in (meshed-good,meshed-bad)")


def test_a_pod_that_succeeded_is_removed_and_its_result_stays(stage):
    command = stage.job("done-command", shell('echo 7 > "$BACKSTAY_OUTPUT"'))
    handler = stage.job("done-handler", {"worker": "solo", "handler": "echo", "args": {"a": 1}})
    stage.finished(command), stage.finished(handler)
    stage.until_none("pods", labelSelector="backstay.dev/job in (done-command,done-handler)")
    assert (stage.output(command), stage.output(handler)) == (7, {"a": 1})
