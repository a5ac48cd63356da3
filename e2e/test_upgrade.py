"""Work that 0.1.0 left in every state is read whole, and finishes, after `helm upgrade` to this tree.

One installation of 0.1.0 and one upgrade serve all the tests. Every handler runs on the old runner.
"""

from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from e2e.cluster import images, previous, release
from e2e.cluster.host import CHECKOUT, committed_tree
from e2e.conftest import NAMESPACES
from e2e.harness.api import path
from e2e.harness.namespaces import Namespaces
from e2e.harness.operator import NAMESPACE, RELEASE
from e2e.harness.stage import ONCE, Stage, act, step
from e2e.harness.waiting import PATIENCE, eventually

pytestmark = [
    pytest.mark.skipif(
        not previous.is_in_history(),
        reason=f"this checkout lacks 0.1.0, commit {previous.COMMIT[:7]}: clone it with its whole history",
    ),
    # Both runs of Helm count against the first test. One that is cut off leaves the release locked.
    pytest.mark.timeout(1200),
]

POOL = {"max": 1, "concurrency": 16}
# The API server validates the objects anyway, and this saves much of Helm's time.
QUICKLY = "--disable-openapi-validation"


@dataclass
class Upgraded:
    stage: Stage
    finished: dict
    """The status that 0.1.0 wrote for each finished object, by its path."""


@pytest.fixture(scope="module")
def upgraded(api, open_stage, module_operator, request):
    with ExitStack() as stack:
        with ExitStack() as old_release:
            # The upgrade is also what puts the cluster back, so it happens whatever fails before it.
            old_release.callback(release.install, "helm", CHECKOUT, QUICKLY)
            install_previous(api, module_operator)
            namespaces = stack.enter_context(Namespaces(api, "upgrade"))
            stage = stack.enter_context(open_stage(namespaces.make()))
            stack.callback(remove_old_pods, stage)
            request.node.stash[NAMESPACES] = namespaces.made
            finished = leave_work(stage)
        assert image_of(module_operator.wait_for_rollout()) == images.OPERATOR
        yield Upgraded(stage, finished)


@pytest.fixture
def stage(upgraded):
    return upgraded.stage


def image_of(pod):
    return pod["spec"]["containers"][0]["image"]


def install_previous(api, operator):
    with committed_tree(previous.COMMIT) as source:
        previous.load_images(source)
        operator.stop()
        # So that the gateway's certificate is one that 0.1.0 made.
        api.delete(path("secrets", NAMESPACE, f"{RELEASE}-gateway"))
        release.install("helm", source, QUICKLY, image=previous.OPERATOR, workerImage=previous.WORKER)
    assert image_of(operator.start()) == previous.OPERATOR


def remove_old_pods(stage):
    """They have no controller, so one that outlasted these tests would stop a later test's drain."""

    def is_controlled(pod):
        return any(owner.get("controller") for owner in pod["metadata"].get("ownerReferences", ()))

    stage.api.request("DELETE", stage.path("pods"), {"gracePeriodSeconds": 0})
    stage.api.wait_for_list(stage.path("pods"), lambda pods: all(map(is_controlled, pods)), PATIENCE)


def fan_out(run, count, **args):
    each = {"items": [*range(count)], "parallelism": 2}
    return {"name": "each", **act(run, "old", item="${item}", **args), "forEach": each}


def echo(name, worker, value):
    return {"name": name, "worker": worker, "handler": "echo", "args": {"got": value}}


def leave_work(stage):
    """Returns the statuses of what has finished."""
    stage.worker("old", image=previous.TESTS, pool=POOL)

    def saga(name, **b):
        steps = [step(name, "a", "old"), step(name, "b", "old", **b), step(name, "c", "old", fail=True)]
        return stage.run(name, *steps, sequential=True)

    last = echo("last", "old", "${steps.a.output}")
    done = [step("done", "a", "old"), fan_out("done/each", 3), last]
    finished = [
        stage.run("done", *done, sequential=True, result="${steps.last.output}"),
        saga("undone"),
        stage.job("dead", act("dead", "old", fail=True), retry=ONCE),
    ]
    held = [step("held", "a", "old"), step("held", "b", "old", fail=True), last]
    stage.run("held", *held, sequential=True, onFailure="Hold")
    gate = [{"name": "gate", "external": True}, echo("last", "old", "${[steps.a.output, steps.gate.output]}")]
    stage.run("gated", step("gated", "a", "old"), *gate, sequential=True)
    stage.run("fan", fan_out("fan/each", 8, hold="fan", only=[4, 5]))
    saga("saga", hold="saga")
    stage.job("pod", act("pod", "shell", hold="pod"))

    statuses = {target: stage.finished(target) for target in finished}
    stage.until(stage.path("workflows", "held"), phase="Held")
    stage.api.wait_for_list(
        stage.path("jobs"),
        lambda jobs: any(job.get("status", {}).get("phase") == "Awaiting" for job in jobs),
    )
    for who in ("fan/each[4]", "fan/each[5]", "saga/b", "pod"):
        stage.recorder.wait_for(who)
    return statuses


def number(stage, who, times=1):
    """What `who` returned."""
    return stage.recorder.wait_for(who, times=times)["number"]


def phases(report):
    return {name: each.phase for name, each in report.steps.items()}


def test_finished_runs_are_read_whole_and_left_alone(upgraded, stage):
    done = stage.client.get("workflow/done", args=True)
    assert phases(done) == dict.fromkeys(["a", "each", "last"], "Completed")
    assert done.output == done.steps["last"].args == {"got": number(stage, "done/a")}
    assert stage.client.output("workflow/done", "each") == [
        number(stage, f"done/each[{n}]") for n in range(3)
    ]

    undone = stage.client.get("workflow/undone")
    assert (undone.phase, undone.failed_step) == ("Compensated", "c")
    assert "it fails" in undone.steps["c"].errors[0].message
    assert undone.steps["a"].output == number(stage, "undone/a")
    assert undone.steps["a"].compensation.phase == "Completed"

    stage.catch_up("old")
    assert {target: stage.api.get(target)["status"] for target in upgraded.finished} == upgraded.finished


def test_a_dead_job_is_read_and_replayed(stage):
    dead = stage.client.get("job/dead", args=True)
    assert (dead.phase, dead.args["who"]) == ("Discarded", "dead")
    assert "it fails" in dead.errors[0].message
    stage.recorder.open("mend-dead")
    assert stage.client.retry("job/dead").result(PATIENCE) == number(stage, "dead", times=2)


def test_a_held_run_is_retried_from_its_failed_step(stage):
    held = stage.client.get("workflow/held")
    assert (held.phase, held.steps["a"].output) == ("Held", number(stage, "held/a"))
    assert "it fails" in held.steps["b"].errors[0].message
    stage.recorder.open("mend-held/b")
    stage.client.retry("workflow/held")
    assert stage.output(stage.path("workflows", "held"), "last") == {"got": number(stage, "held/a")}
    assert stage.recorder.begun("held/") == ["a", "b", "b"]


def test_a_gate_still_waits_and_is_answered(stage):
    assert phases(stage.client.get("workflow/gated")) == {
        "a": "Completed",
        "gate": "Awaiting",
        "last": "Pending",
    }
    stage.client.complete("workflow/gated", "yes", step="gate")
    assert stage.output(stage.path("workflows", "gated"), "last") == {
        "got": [number(stage, "gated/a"), "yes"]
    }


def test_a_half_done_fan_out_runs_each_item_once(stage):
    def counts():
        items = stage.client.get("workflow/fan").steps["each"].items
        return items.succeeded, items.total

    eventually(lambda: counts() == (4, 8), "the fan-out to report half of its items")
    stage.recorder.open("fan")
    outputs = stage.output(stage.path("workflows", "fan"), "each")
    assert outputs == [number(stage, f"fan/each[{n}]") for n in range(8)]
    assert sorted(stage.recorder.begun("fan/")) == [f"each[{n}]" for n in range(8)]


def test_a_running_saga_goes_on_and_is_undone(stage):
    assert phases(stage.client.get("workflow/saga")) == {"a": "Completed", "b": "Executing", "c": "Pending"}
    stage.recorder.open("saga")
    assert stage.finished(stage.path("workflows", "saga"))["phase"] == "Compensated"
    assert stage.recorder.begun("saga/") == ["a", "b", "c", "undo-c", "undo-b", "undo-a"]
    assert stage.client.get("workflow/saga").steps["b"].output == number(stage, "saga/b")


def test_a_running_pod_gives_its_output(stage):
    stage.recorder.open("pod")
    assert stage.output(stage.path("jobs", "pod")) == number(stage, "pod")
    assert stage.recorder.begun("pod") == [""]


def test_a_new_run_uses_the_journal_on_the_old_runner(stage):
    """Its steps use the pool that 0.1.0 started, and a pool and a pod that this operator starts."""
    stage.worker("later", image=previous.TESTS, pool=POOL)
    stage.worker("alone", image=previous.TESTS)
    steps = [
        step("new", "a", "old"),
        echo("b", "later", "${steps.a.output}"),
        echo("c", "alone", "${steps.b.output.got}"),
        {"name": "d", **act("new/d", "later", fail=True)},
    ]
    status = stage.finished(stage.run("new", *steps, sequential=True))
    assert (status["phase"], status["journalled"]) == ("Compensated", True)
    assert stage.recorder.begun("new/") == ["a", "d", "undo-a"]
    assert stage.client.output("workflow/new", "c") == {"got": number(stage, "new/a")}
    real = stage.list("jobs", labelSelector="backstay.dev/workflow=new")
    assert [job["metadata"]["labels"]["backstay.dev/step"] for job in real] == ["c"]
    assert stage.recorder.wait_for("new/a")["pod"] == stage.recorder.wait_for("done/a")["pod"]
