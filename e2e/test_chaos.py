"""Sagas and JobBatches keep every promise while workers, the operator and API server die and a node drains.

For a long run: `pytest e2e/test_chaos.py --sagas 200 -s`.
"""

import itertools
from collections import Counter
from contextlib import suppress
from functools import partial

import pytest

from e2e.chaos.sagas import RETRY, SUB_FLOW, Saga, saga
from e2e.chaos.verdict import breaches
from e2e.cluster.host import ClusterError
from e2e.harness import journal
from e2e.harness.api import ApiError
from e2e.harness.operator import send_signal
from e2e.harness.stage import ending
from e2e.harness.waiting import PATIENCE, eventually

WAVE = 25
LINKS = 15
ENTRIES = 8
ENDINGS = {
    "complete": ("Completed", None),
    "fail": ("Compensated", "StepFailed"),
    "cancel": ("Compensated", "Cancelled"),
}


def kill_workers(stage):
    """Crash every pod of the pool, and evict the others."""
    for pod in stage.list("pods", fieldSelector="status.phase=Running"):
        with suppress(ClusterError, ApiError):  # It may have ended since it was listed.
            if "backstay.dev/pool" in pod["metadata"]["labels"]:
                send_signal(pod, "KILL")
            else:
                stage.evict(pod["metadata"]["name"])


def drain(worker_node):
    worker_node.drain()
    worker_node.restore()


def begun(stage):
    return set(stage.recorder.begun())


def stop_those_that_wait(stage, waiting):
    """Cancel or delete each of these sagas that has reached its last step. True once none is left."""
    reached = begun(stage)
    for each in [each for each in waiting if f"{each.name}/last" in reached]:
        (stage.cancel if each.fate == "cancel" else stage.api.delete)(stage.path("workflows", each.name))
        waiting.remove(each)
    return not waiting


def enqueue_batch(stage, wave):
    """A JobBatch of which one entry fails at first, and one for good. Gives each handle by its `who`."""
    args = [{"who": f"batch-{wave}/{at}", "pause": 0.03} for at in range(ENTRIES)]
    args[1]["stumble"], args[-1]["fail"] = 1, True
    jobs = stage.client.enqueue_many("pool", "act", args, retry=RETRY)
    return {each["who"]: job for each, job in zip(args, jobs, strict=True)}


def broken_entries(stage, entries):
    """An entry has one key, and gives the result of its last run or is in the dead set."""
    results = stage.client.wait_all(entries.values(), 2 * PATIENCE, return_exceptions=True)
    notes, dead = stage.recorder.notes("batch-"), {row.name for row in stage.client.dead.list()}
    for (who, job), result in zip(entries.items(), results, strict=True):
        runs = [note for note in notes if (note["who"], note["what"]) == (who, "begin")]
        ended_well = job.name in dead if who.endswith(f"/{ENTRIES - 1}") else result == runs[-1]["number"]
        if not ended_well or {note["key"] for note in runs} != {job.uid}:
            yield f"{who} gave {result!r} after {runs}"


def begin_chain(stage, wave):
    """Its first link is an entry, so that all of it has the label of a batch."""
    args = {"who": f"chain-{wave}", "item": 0, "last": LINKS, "pause": 0.1}
    stage.client.enqueue_many("pool", "link", [args], retry=RETRY)


def broken_chains(stage):
    """Each link has one key, and never runs once the next has begun."""
    for chain in {who.partition("[")[0] for who in begun(stage) if who.startswith("chain-")}:
        stage.recorder.wait_for(f"{chain}[{LINKS}]")
        runs = [(note["who"], note["key"]) for note in stage.recorder.notes(f"{chain}[") if "key" in note]
        if [who for (who, _), _ in itertools.groupby(runs)] != [f"{chain}[{at}]" for at in range(LINKS + 1)]:
            yield f"{chain} ran {runs}"


def run_in_waves(stage, count, faults):
    """Each fault strikes just after a wave is let go, while earlier waves are being stopped and undone."""
    sagas, waiting, entries = [], [], {}

    def at_the_latch(batch):
        stop_those_that_wait(stage, waiting)
        return {f"{each.name}/a" for each in batch} <= begun(stage)

    waves = max(len(faults), count // WAVE)
    for wave, fault in zip(range(waves), itertools.cycle(faults)):
        latch = f"wave-{wave}"
        batch = [saga(number, latch) for number in range(count * wave // waves, count * (wave + 1) // waves)]
        for each in batch:
            stage.run(each.name, *each.steps, retry=RETRY)
        sagas += batch
        waiting += [each for each in batch if each.fate in ("cancel", "delete")]
        eventually(partial(at_the_latch, batch), f"{latch} to begin", 2 * PATIENCE, interval=0.5)
        stage.recorder.open(latch)
        entries |= enqueue_batch(stage, wave)
        begin_chain(stage, wave)
        fault()
    eventually(lambda: stop_those_that_wait(stage, waiting), "the last steps", 2 * PATIENCE, interval=0.5)
    return sagas, entries


def judge(stage, each):
    run, outputs = stage.path("workflows", each.name), {}
    if each.fate == "delete":
        stage.api.wait_until_gone(run, PATIENCE)
    else:
        if (ended := ending(status := stage.finished(run))) != ENDINGS[each.fate]:
            return [f"it ended {ended}"]
        if not status.get("journalled"):
            return ["it did not use the journal"]
        completed = each.steps if each.fate == "complete" else each.steps[:-1]
        outputs = {
            step["name"]: stage.client.output(f"workflow/{each.name}", step["name"]) for step in completed
        }
    return [*breaches(each, stage.recorder.notes(f"{each.name}/"), outputs)]


@pytest.mark.timeout(1800)
def test_sagas_keep_every_promise_and_leave_nothing_behind(
    stage, operator, restart_apiserver, worker_node, pytestconfig
):
    count = pytestconfig.getoption("sagas")
    stage.api.patch(stage.path("workers", "pool"), {"spec": {"pool": {"max": 3, "idle": "10s"}}})
    stage.create("WorkflowTemplate", "sub-flow", **SUB_FLOW)

    faults = [
        restart_apiserver,
        partial(drain, worker_node),
        partial(kill_workers, stage),
        partial(operator.kill, wait=False),
    ]
    sagas, entries = run_in_waves(stage, count, faults)

    assert {each.name: found for each in sagas if (found := judge(stage, each))} == {}
    assert [*broken_entries(stage, entries), *broken_chains(stage)] == []
    runs = Counter(stage.recorder.begun())
    print(
        f"\n{count} sagas, {len(runs)} steps, items and undos, {runs.total() - len(runs)} repeated attempts"
    )
    for plural in ("workflows", "jobs"):
        stage.api.wait_for_list(
            stage.path(plural),
            lambda found: not any(one["metadata"].get("finalizers") for one in found),
            PATIENCE,
        )
    for each in sagas:
        if each.fate != "delete":
            stage.api.delete(stage.path("workflows", each.name))
    for plural in ("jobbatches", "jobs"):
        stage.api.request("DELETE", stage.path(plural), labelSelector="backstay.dev/batch")
    for plural in ("workflows", "jobbatches", "jobs", "pods", "secrets"):
        stage.until_none(plural)
    stage.until_none("configmaps", fieldSelector="metadata.name!=kube-root-ca.crt")
    journal.wait_until_empty(stage.api, stage.namespace)


@pytest.mark.parametrize(
    ("fate", "runs", "breach"),
    [
        ("fail", "a last undo-last undo-a", None),
        ("complete", "a", "last was lost"),
        ("complete", "a a last", "a ran again after its result was recorded"),
        ("complete", "a last undo-last", "last was undone in a run that completed"),
        ("fail", "a last undo-last", "a was not undone"),
        ("fail", "a undo-last last undo-a", "last ran after its undo began"),
        ("fail", "a last undo-a undo-last", "a was undone before its dependant last"),
    ],
)
def test_the_verdict_sees_each_breach(fate, runs, breach):
    two_steps = Saga("s", fate, [{"name": "a", "deps": []}, {"name": "last", "deps": ["a"]}])
    events = enumerate(itertools.product(runs.split(), ("begin", "end")))
    notes = [{"who": f"s/{who}", "what": what, "number": number} for number, (who, what) in events]
    assert [*breaches(two_steps, notes, {"a": 0})] == ([breach] if breach else [])
