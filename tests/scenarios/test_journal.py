"""What is kept in the journal is read and steered like an API object: live, at rest and in between."""

import asyncio
import json
from contextlib import aclosing
from datetime import timedelta

import pytest

from backstay import AsyncClient
from backstay.api import kinds, names
from backstay.api.stored.journal import HEAD, is_journalled
from backstay.client.errors import Deleted, WrongState
from backstay.client.read import members
from backstay.ports import NotFound, Refused
from backstay_worker import Discard, Snooze
from tests.scenarios.stage import POOL, call, gate, phases, step


@pytest.fixture
def pool():
    return POOL


@pytest.fixture
def journal():
    return {"journal": True, "rest_after": timedelta(seconds=10)}


@pytest.fixture
def reads(stage, monkeypatch):
    """Each request of a client for a Journal. A test may set `refusal`."""

    class Reads(list):
        refusal = None

    reads, patient = Reads(), stage.backstay._inner._objects.store

    def spy(verb):
        real = getattr(patient, verb)

        def request(kind, namespace, *rest):
            if kind is kinds.JOURNAL:
                reads.append((verb, *rest))
                if reads.refusal:
                    return refused_watch() if verb == "watch" else refused()
            return real(kind, namespace, *rest)

        monkeypatch.setattr(patient, verb, request)

    async def refused():
        raise reads.refusal

    async def refused_watch():
        yield await refused()

    for verb in ("get", "list", "watch"):
        spy(verb)
    return reads


def failed_run(stage):
    stage.script("b", Discard("no stock"), "B")
    stage.template("inner", step("a", args={"n": 1}), step("b", "a"), onFailure="Continue")
    run = stage.submit(call("c", "inner"), onFailure="Continue", name="run")
    run.wait()
    return run


def sleeping_sub_flow(stage):
    """Returns the run, and the report of its sub-flow, whose step `b` waits for an hour."""
    stage.template("inner", step("a", undo=True), step("b", "a", delay="1h"))
    run = stage.submit(call("c", "inner"), name="run")
    stage.backstay.drain()
    return run, run.get(nested=True).steps["c"].children


def has_record(stage):
    return any(name.startswith("record-") for name in stage.names("Journal"))


def put(stage, name, **request):
    """Returns the receipt."""
    text = json.dumps({"id": "by-hand", **request})
    stage.patch("Workflow", name, {"metadata": {"annotations": {names.REQUEST: text}}})
    return stage.object("Workflow", name)["status"]["request"]


def test_a_run_reads_the_same_live_and_at_rest(stage, backstay):
    run = failed_run(stage)

    def seen():
        report = backstay.get(run, args=True, nested=True)
        inner = report.steps["c"].children
        by_name = backstay.get(inner.steps["b"].job, nested=True)
        return report, by_name, backstay.list(steps=True), backstay.queues.list()

    report, job, rows, queues = live = seen()
    assert not has_record(stage) and is_journalled(job.uid)
    assert report.steps["c"].children.steps["a"].args == {"n": 1}
    assert [each.message for each in job.errors] == ["no stock"]
    assert [place.title for place in job.trail] == ["run", "c", "b"]
    assert (len(rows), queues[0].completed) == (5, 1)
    backstay.advance("11s")
    assert has_record(stage) and seen() == live
    assert len(backstay.list(steps=True, labels={names.WORKFLOW: "run"})) == 4
    assert backstay.list(steps=True, labels={names.WORKFLOW: "other"}) == []


def test_a_watcher_follows_a_member_to_its_record_and_back_and_sees_it_deleted(stage, backstay):
    run = failed_run(stage)
    name, seen = run.get(nested=True).steps["c"].children.steps["b"].job, []

    async def follow():
        async with AsyncClient(backstay.connection) as client:
            with pytest.raises(Deleted):
                async with aclosing(client.watch(name, until_final=False)) as reports:
                    async for report in reports:
                        seen.append(report.phase)

    async def start():
        return asyncio.create_task(follow())

    def catch_up():
        stage.await_(asyncio.sleep(0.5))

    watcher, handle = stage.await_(start()), backstay.handle(name)
    backstay.advance("11s")
    catch_up()
    assert has_record(stage) and not watcher.done()
    assert (seen, handle.wait().phase) == (["Discarded"], "Discarded")
    run.retry()
    assert handle.result() == "B"
    backstay.advance("11s")
    catch_up()
    assert seen[-1] == "Completed" and not watcher.done()
    run.delete()
    catch_up()
    watcher.result()


def test_a_watch_of_a_run_shows_its_members_as_they_change(stage):
    stage.script("a", RuntimeError("again"), "A")
    stage.template("inner", step("a"))
    reports = stage.submit(call("c", "inner")).watch(nested=True)
    inner = [each.steps["c"].children for each in reports]
    shown = [each.steps["a"].phase for each in inner if each and each.steps]
    assert "Retryable" in shown and shown[-1] == "Completed"


def test_what_cannot_concern_a_member_reads_no_journal(stage, backstay, reads):
    run = stage.submit(step("a"))
    assert (stage.enqueue("a").result(), run.result()) == ("A", None)
    backstay.list()
    backstay.dead.list()
    with pytest.raises(NotFound):
        backstay.get("misspelt")
    assert reads == []


@pytest.fixture
def few_kept(monkeypatch):
    monkeypatch.setattr(members, "_KEPT_MEMBERS", 4)


def test_only_the_record_that_is_asked_for_is_read_and_few_are_kept(few_kept, stage, backstay, reads):
    runs = [stage.submit(step("a")) for _ in range(5)]
    backstay.advance("11s")
    assert runs[2].get().steps["a"].job
    assert reads == [("get", HEAD), ("get", f"record-{runs[2].uid}")]
    assert len(backstay.list(steps=True)) == 10
    assert len(backstay._inner._objects.members._records) == 2


@pytest.mark.parametrize("fault", ["Forbidden", "NoSuchKind", "damaged", "newer"])
def test_the_ledger_is_shown_when_the_journal_cannot_be_read(stage, backstay, reads, caplog, fault):
    run = stage.submit(step("a"))
    backstay.advance("11s")
    member = backstay.handle(run.get().steps["a"].job)
    if fault in ("damaged", "newer"):
        data = '{"tail": ["?"]}' if fault == "damaged" else '{"version": 2}'
        stage.patch("Journal", f"record-{run.uid}", {"data": data})
    else:
        reads.refusal = Refused(fault, "not here")
    report = run.get()
    assert (phases(report), report.steps["a"].output) == ({"a": "Completed"}, "A")
    assert [row.name for row in backstay.list(steps=True)] == [run.name]
    assert phases(next(backstay.watch(run, until_final=False))) == {"a": "Completed"}
    assert ["cannot be read" in each.getMessage() for each in caplog.records] == [True]
    with pytest.raises(Refused, match="cannot be read"):
        member.get()


def test_a_member_is_suspended_resumed_and_cancelled(stage, backstay):
    run, inner = sleeping_sub_flow(stage)
    backstay.suspend(inner.name)
    backstay.advance("2h")
    assert (stage.order, backstay.get(inner.steps["b"].job).reason) == (["a"], "Suspended")
    backstay.resume(inner.name)
    backstay.cancel(inner.name)
    run.wait()
    assert stage.order == ["a", "undo-a"] and "cancel" not in stage.object("Workflow", "run")["spec"]
    with pytest.raises(WrongState, match="nothing to cancel"):
        backstay.cancel(inner.name)


def test_many_members_are_cancelled_at_once_by_two_clients(stage, backstay):
    run = stage.submit(*(step(f"s{n}", handler="a", delay="1h") for n in range(20)), onFailure="Continue")
    jobs = [each.job for each in run.get().steps.values()]

    async def cancel_all():
        async with AsyncClient(backstay.connection) as one, AsyncClient(backstay.connection) as other:
            await asyncio.gather(*((one, other)[n % 2].cancel(job) for n, job in enumerate(jobs)))

    stage.await_(cancel_all())
    assert (set(phases(run.wait()).values()), stage.order) == ({"Cancelled"}, [])


def test_a_second_cancel_ends_a_finally_step(stage, backstay):
    stage.script("last", Snooze(3600))
    run = stage.submit(step("a", delay="1h"), last=[step("last")])
    run.cancel()
    backstay.drain()
    assert backstay.cancel(run) == ["last"]
    assert run.wait().steps["last"].phase == "Cancelled"


def test_a_members_refusal_is_passed_back_even_from_its_record(stage, backstay):
    job = failed_run(stage).get(nested=True).steps["c"].children.steps["b"].job
    backstay.advance("11s")
    with pytest.raises(WrongState, match=f"cannot retry Job {job}: .*run"):
        backstay.retry(job)
    with pytest.raises(WrongState, match="cancel it, or delete run"):
        backstay.delete(job)
    assert backstay.get("run").phase == "Failed"


@pytest.mark.parametrize(
    ("request_", "why"),
    [
        ({"action": "cancel", "externalOnly": True}, "externalOnly takes complete or fail"),
        ({"action": "suspend", "externalOnly": True}, "externalOnly takes complete or fail"),
        ({"action": "complete", "externalOnly": True}, "external"),
        ({"action": "suspend"}, "only a Workflow"),
    ],
)
def test_a_request_through_the_run_may_do_no_more_than_one_to_the_job(stage, backstay, request_, why):
    _, inner = sleeping_sub_flow(stage)
    before = backstay.get(inner.steps["b"].job)
    receipt = put(stage, "run", member=before.uid, **request_)
    assert not receipt["accepted"] and why in receipt["message"]
    assert backstay.get(before.name).phase == before.phase == "Scheduled"


def test_a_run_passes_requests_only_to_its_own_members(stage, backstay):
    run, inner = sleeping_sub_flow(stage)
    other = stage.submit(step("a", delay="1h"), name="other")
    for number, uid in enumerate((inner.uid, run.uid, other.uid)):
        assert put(stage, "other", id=str(number), action="cancel", member=uid)["reason"] == "Gone"
    assert {row.phase for row in backstay.list("workflow", steps=True)} == {"Running"}


def test_a_path_leads_through_members_to_a_gate(stage, backstay):
    stage.template("asks", gate("ask"))
    stage.template("inner", call("d", "asks"))
    run = stage.submit(call("c", "inner"), name="run")
    backstay.drain()
    backstay.complete("run/c/d/ask", "x" * 20_000)
    asks = run.wait(nested=True).steps["c"].children.steps["d"].children
    assert (asks.phase, asks.steps["ask"].output) == ("Completed", "x" * 20_000)


def test_an_answer_to_a_member_has_the_form_that_an_answerer_may_write(stage, backstay):
    _, inner = sleeping_sub_flow(stage)
    with pytest.raises(WrongState, match="external"):
        backstay.complete(inner.steps["b"].job, {"ok": True})
    text = stage.object("Workflow", "run")["metadata"]["annotations"][names.REQUEST]
    assert '"member"' in text and text.endswith(',"externalOnly":true}')


def test_deleting_a_finished_run_waits_for_a_members_retried_undo(stage, backstay):
    stage.script("b", Discard())
    stage.script("undo-a", Discard(), None)
    stage.template("inner", step("a", undo=True), step("b", "a"))
    run = stage.submit(call("c", "inner", allowFailure=True))
    assert run.wait().phase == "Completed"
    run.retry()
    run.delete()
    backstay.advance("1s")
    assert (stage.undone, stage.leftovers()) == (["a", "a"], [])


def test_a_step_stays_out_of_its_record_while_a_job_names_it_in_deps(stage, backstay):
    dep = stage.run(step("a")).steps["a"].job
    stage.script("b", lambda job: job.outputs[dep])
    later = stage.enqueue("b", deps=[dep], delay="1h")
    backstay.advance("59m")
    assert not has_record(stage)
    assert later.result() == "A"
    backstay.advance("11m")
    assert has_record(stage)


def test_a_runs_uid_selects_its_own_outputs_and_not_a_sub_flows(stage, backstay):
    stage.script("a", "outer", "inner")
    stage.template("inner", step("a"), onFailure="Hold")
    run = stage.run(step("a"), call("c", "inner", "a"))
    kept = stage.await_(stage.store.list(kinds.CONFIG_MAP, None, f"{names.RUN}={run.uid}")).objects
    assert [each["data"] for each in kept] == [{"a": '"outer"'}]


def test_a_record_is_tried_only_once_in_a_namespace_that_is_ending(stage, backstay, monkeypatch):
    create, refused = stage.store.create, []

    async def create_no_record(body):
        if body["metadata"].get("name", "").startswith("record-"):
            refused.append(body)
            raise Refused("Terminating", "the namespace is being terminated")
        return await create(body)

    run = stage.run(step("a"))
    monkeypatch.setattr(stage.store, "create", create_no_record)
    backstay.advance("1m")
    assert (len(refused), len(stage.objects("Job"))) == (1, 1)
    stage.delete("Workflow", run.name)
    backstay.drain()
    assert stage.leftovers() == []
    assert "finalizers" not in stage.object("Journal", HEAD)["metadata"]


def test_finished_steps_are_in_memory_once_and_share_what_they_have_in_common(stage):
    stage.run(step("a", args={"n": 1}), step("b", "a", handler="a"))
    context = stage.backstay._simulation.launcher.operator.context
    first, second = context.cache.all(kinds.JOB)
    assert first is context.members.get(first) and first["spec"]["pool"] is second["spec"]["pool"]
    assert first["spec"]["link"]["parent"] is second["spec"]["link"]["parent"]
    assert first["metadata"]["ownerReferences"] is second["metadata"]["ownerReferences"]
