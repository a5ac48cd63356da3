"""Scenarios for real processes, which hold on one machine and on a cluster alike.

A subclass supplies the fixtures `client` (shared by the tests, as is its warm pool), `images`, `pods` (a
function that gives the names of the pods that exist) and `public_text` (a function that gives all that can
be read without the right to read Secrets).
"""

import base64
import itertools
import secrets
import time
from dataclasses import dataclass
from datetime import timedelta

import pytest

from backstay.client.errors import JobFailed
from tests.scenarios.stage import ONCE, call, ending, gate, phases, resource

PATIENCE = 120
AWKWARD = {"big": 2**80, "bytes": b"\0\xff", "text": "pa$$word $(HOME) ${args}", "long": "x" * 140 * 1024}
UNDO = {"compensate": {"handler": "undo"}}


@dataclass(frozen=True)
class Images:
    handlers: str
    shell: str


def eventually(probe):
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def unique(stem):
    return f"{stem}-{secrets.token_hex(3)}"


def declare(client, images, name, **spec):
    client.apply([resource("Worker", name, **{"image": images.handlers, "app": "scenarios", **spec})])
    return name


def own_pool(client, images, name=None, **pool):
    """A Worker that shares its pool with no other."""
    env = [{"name": "MARK", "value": unique("mark")}]
    return declare(client, images, name or unique("own"), env=env, pool=pool)


def task(name, handler, *deps, worker="warm", **fields):
    return {"name": name, "worker": worker, "handler": handler, "deps": [*deps], **fields}


def shell(images, script, **fields):
    return {"image": images.shell, "command": ["sh", "-c", script], **fields}


def submit(client, *steps, **spec):
    return client.submit(resource("Workflow", unique("run"), steps=[*steps], **spec))


def latch(client):
    name = unique("latch")
    return client.enqueue(None, external=True, name=name, labels={"latch": name})


def lines(handle):
    return [line.text for line in handle.logs()]


def reaches(handle, phase, step=None):
    def probe():
        report = handle.get(outputs=False)
        assert not report.final or report.phase == phase, report.message
        return report.steps.get(step, report).phase == phase

    eventually(probe)


def in_turn(*reports):
    return all(before.finished_at <= after.started_at for before, after in itertools.pairwise(reports))


class Scenarios:
    @pytest.fixture(autouse=True, scope="class")
    @classmethod
    def workers(cls, client, images):
        declare(client, images, "warm", pool={"max": 1})
        declare(client, images, "cold")

    # Pools.

    def test_results_come_in_the_order_asked(self, client):
        sizes = [16, 32, 64, 128, 256]
        jobs = client.enqueue_many("warm", "random_bytes", [{"size": size} for size in sizes])
        assert [len(each) for each in client.wait_all(jobs, PATIENCE)] == sizes

    def test_a_pool_grows_to_its_max_and_shrinks_to_its_min(self, client, images, pods):
        worker = own_pool(client, images, min=1, max=2, concurrency=1, idle="1s")
        shut = latch(client)
        jobs = client.enqueue_many(worker, "block", [{"latch": shut.name}] * 3)
        eventually(lambda: sorted(job.get().phase for job in jobs) == ["Available", "Executing", "Executing"])
        shut.complete()
        assert client.wait_all(jobs, PATIENCE) == [1, 1, 1]
        used = {job.get().pod for job in jobs}
        assert len(used) == 2
        [kept] = eventually(lambda: len(left := used & pods()) == 1 and left)
        assert client.enqueue(worker, "echo").wait(PATIENCE).pod == kept

    def test_a_changed_worker_drains_its_old_pods_and_gets_new_ones(self, client, images, pods):
        worker, shut = own_pool(client, images, max=1), latch(client)
        old_mark = client.enqueue(worker, "setting", {"name": "MARK"}).result(PATIENCE)
        running = client.enqueue(worker, "block", {"latch": shut.name})
        eventually(lambda: lines(running))
        own_pool(client, images, worker, max=1)
        eventually(lambda: client.enqueue(worker, "setting", {"name": "MARK"}).result(PATIENCE) != old_mark)
        shut.complete()
        report = running.wait(PATIENCE)
        assert (report.phase, report.errors) == ("Completed", [])
        eventually(lambda: report.pod not in pods())

    def test_equal_workers_share_a_pool_and_each_job_has_its_own_log(self, client, images):
        inline = {"image": images.handlers, "app": "scenarios", "pool": {"max": 1}}
        twin = declare(client, images, unique("twin"), **inline, priority=2)
        jobs = [client.enqueue(worker, "say", {"text": f"from {worker}"}) for worker in ("warm", twin)]
        run = submit(client, task("a", "say", worker="own", args={"text": "a"}), workers={"own": inline})
        client.wait_all([*jobs, run], PATIENCE)
        assert len({job.get().pod for job in jobs} | {run.get().steps["a"].pod}) == 1
        assert [eventually(lambda job=job: lines(job)) for job in jobs] == [["from warm"], [f"from {twin}"]]

    @pytest.mark.parametrize("how", ["timeout", "cancel"])
    def test_a_blocked_handler_is_really_stopped(self, client, how):
        job = client.enqueue("warm", "hang", retry=ONCE, timeout="3s" if how == "timeout" else None)
        [pid] = eventually(lambda: lines(job))
        if how == "cancel":
            job.cancel()
        expected = {"timeout": ("Discarded", "TimedOut"), "cancel": ("Cancelled", "Cancelled")}
        assert ending(job.wait(PATIENCE)) == expected[how]
        check = client.enqueue("warm", "is_alive", {"pid": int(pid)}).wait(PATIENCE)
        assert (check.output, check.pod) == (False, job.get().pod)

    def test_a_crash_harms_no_neighbour(self, client):
        shut = latch(client)
        neighbour = client.enqueue("warm", "block", {"latch": shut.name})
        eventually(lambda: lines(neighbour))
        crashed = client.enqueue("warm", "crash", retry=ONCE).wait(PATIENCE)
        shut.complete()
        assert ending(crashed) == ("Discarded", "Crashed")
        assert (neighbour.result(PATIENCE), neighbour.get().pod) == (1, crashed.pod)

    def test_a_bad_app_or_handler_shows_on_the_job_and_starts_no_storm(self, client, images, pods):
        broken = declare(client, images, unique("broken"), app="absent_app", pool={"max": 1}, retry=ONCE)
        jobs = [*client.enqueue_many(broken, "echo", [{}] * 5), client.enqueue("warm", "ecko", retry=ONCE)]
        *failed, unknown = (job.wait(PATIENCE) for job in jobs)
        assert {ending(each) for each in failed} == {("Discarded", "ImportFailed")}
        assert "absent_app" in failed[0].message
        assert len({each.pod for each in failed} | {pod for pod in pods() if "absent-app" in pod}) == 1
        assert ending(unknown) == ("Discarded", "UnknownHandler")
        assert "echo" in unknown.message

    # Jobs and queues.

    @pytest.mark.parametrize("worker", ["warm", "cold"])
    def test_outcomes_and_exact_values(self, client, worker):
        exact = client.enqueue(worker, "echo", AWKWARD)
        flaky = client.enqueue(worker, "flaky", {"works_at": 2})
        cancelled = client.enqueue(worker, "end", {"how": "cancel"})
        broken = client.enqueue(worker, "end", {"how": "error", "text": "boom"}, retry=ONCE)
        assert client.wait_all([exact, flaky], PATIENCE) == [AWKWARD, 2]
        assert ending(cancelled.wait(PATIENCE)) == ("Cancelled", "Cancelled")
        with pytest.raises(JobFailed, match=r"(?s)scenarios\.py.*ValueError: boom"):
            broken.result(PATIENCE)

    def test_a_plain_container_asks_for_outcomes(self, client, images):
        def asks(outcome):
            request = f'{{"outcome": "{outcome}", "after": "1h", "message": "asked"}}'
            return client.enqueue(None, **shell(images, f"echo '{request}' > $BACKSTAY_OUTPUT; exit 1"))

        snoozed, cancelled = asks("snooze"), asks("cancel")
        discarded = client.enqueue(None, **shell(images, "echo last words; exit 3", retry={"discardOn": [3]}))
        report = discarded.wait(PATIENCE)
        assert (report.phase, report.attempts, report.errors[0].exit_code) == ("Discarded", 1, 3)
        assert "last words" in report.errors[0].detail
        assert (cancelled.wait(PATIENCE).phase, cancelled.get().message) == ("Cancelled", "asked")
        eventually(lambda: ending(snoozed.get()) == ("Scheduled", "Snoozed"))
        assert snoozed.get().attempts == 0

    def test_the_dead_set_is_listed_replayed_and_deleted(self, client):
        mine = {"batch": unique("dead")}
        jobs = client.enqueue_many(
            "warm", "flaky", [{"works_at": 3}, {"works_at": 9}], labels=mine, retry=ONCE
        )
        client.wait_all(jobs, PATIENCE, return_exceptions=True)
        assert [row.errors[0].message for row in client.dead.list(labels=mine)] == ["not yet"] * 2
        assert len(client.dead.replay(labels=mine, attempts=2)) == 2
        assert [client.wait(job.name, PATIENCE).phase for job in jobs] == ["Completed", "Discarded"]
        assert client.dead.delete(labels=mine) == [jobs[1].name]
        eventually(lambda: client.dead.list(labels=mine) == [])

    def test_deps_unique_signals_snooze_and_ttl(self, client):
        shut, subject = latch(client), unique("order")
        first, twin = (client.enqueue("warm", "echo", {"x": subject}, unique=True, deps=[shut]) for _ in "12")
        signals = [client.signal("warm", "monitor", subject, {"latch": name}) for name in (shut.name, "open")]
        client.signal("warm", "monitor", "another", {"latch": "open"}).result(PATIENCE)
        eventually(
            lambda: (signals[1].get().reason, first.get().reason) == ("SerialKeyHeld", "WaitingForDeps")
        )
        assert ending(twin.wait(PATIENCE)) == ("Cancelled", "Duplicate")
        shut.complete()
        assert twin.result(PATIENCE) == {"x": subject}
        reports = [each.wait(PATIENCE) for each in signals]
        assert in_turn(*reports)
        assert reports[0].attempts == 1
        brief = {"life": unique("brief")}
        client.enqueue("warm", "echo", labels=brief, delay="100ms", ttl="1s").result(PATIENCE)
        eventually(lambda: client.list(labels=brief) == [])

    def test_a_queue_is_suspended_ordered_and_rate_limited(self, client):
        queue, rate = unique("queue"), {"count": 1, "per": "500ms"}
        client.apply([resource("Queue", queue, concurrency=1, suspend=True, rateLimit=rate)])
        client.enqueue("warm", "echo").result(PATIENCE)
        jobs = [client.enqueue("warm", "echo", queue=queue, priority=priority) for priority in (9, 5, 0)]
        eventually(lambda: {job.get().reason for job in jobs} == {"QueueSuspended"})
        client.queues.resume(queue)
        reports = [job.wait(PATIENCE) for job in reversed(jobs)]
        assert in_turn(*reports)
        assert reports[2].started_at - reports[0].started_at >= timedelta(milliseconds=500)

    def test_a_schedule_makes_jobs(self, client):
        name = unique("tick")
        job = {"worker": "warm", "handler": "echo", "labels": {"from": name}}
        client.apply([resource("Schedule", name, cron="* * * * * *", job=job)])
        try:
            eventually(lambda: len(client.list(labels={"from": name}, phase="Completed")) >= 2)
        finally:
            client.suspend(f"schedule/{name}")

    # Workflows.

    def test_a_late_failure_rewinds_a_subflow_and_a_retry_redoes_it(self, client):
        shut, template = latch(client), unique("inner")
        inner = task("b", "echo", args={"b": "${args.a + 1}"}, **UNDO)
        client.apply([resource("WorkflowTemplate", template, steps=[inner], result="${steps.b.output}")])
        run = submit(
            client,
            task("a", "echo", worker="cold", args={"a": 1}, **UNDO),
            call("sub", template),
            task("c", "refuse_while_shut"),
            sequential=True,
            accumulate=True,
            args={"latch": shut.name},
            last=[task("last", "echo", args={"phase": "${workflow.phase}"})],
        )
        report = run.wait(PATIENCE)
        a, sub, c, last = report.steps.values()
        assert (*ending(report), last.output["phase"]) == ("Compensated", "StepFailed", "Compensated")
        assert in_turn(a, sub, c, sub.compensation, a.compensation, last)
        assert a.compensation.output == a.output
        shut.complete()
        run.retry()
        assert run.result(PATIENCE) == {"latch": shut.name, "a": 1, "b": 2}

    def test_children_a_rescue_and_help_from_a_person_are_undone_by_a_cancel(self, client):
        name = unique("family")
        run = submit(client, task("parent", "family", args={"family": name}), gate("approve", "parent"))
        eventually(lambda: [row for row in client.list("Job", steps=True) if "-help-" in row.name])
        client.complete("help")
        reaches(run, "Awaiting", "approve")
        eventually(lambda: client.list(labels={"family": name}, phase="Completed"))
        run.cancel()
        report = run.wait(PATIENCE, nested=True)
        children = report.steps["parent"].children.steps
        assert ending(report) == ("Compensated", "Cancelled")
        assert (children["first"].compensation.output, children["hard"].reason) == ({"child": 1}, "Rescued")

    def test_a_held_run_is_suspended_and_completed_by_hand(self, client):
        run = submit(
            client,
            task("skipped", "echo", when="${false}"),
            task("tolerated", "end", args={"how": "discard"}, allowFailure=True),
            gate("unanswered", awaitTimeout="100ms"),
            task("after", "echo", args={"given": "${steps.unanswered.output}"}),
            sequential=True,
            parallelism=1,
            onFailure="Hold",
            result="${steps.after.output}",
        )
        reaches(run, "Held")
        client.suspend(run)
        run.complete(b"by hand")
        eventually(lambda: run.get().reason == "Suspended")
        client.resume(run)
        assert run.result(PATIENCE) == {"given": b"by hand"}
        assert [*phases(run.get()).values()] == ["Skipped", "Discarded", "Completed", "Completed"]

    def test_a_workspace_is_shared_by_steps_and_kept_for_the_undo(self, client, images):
        undo = {"command": ["sh", "-c", "cp $BACKSTAY_WORKSPACE/note $BACKSTAY_OUTPUT"]}
        run = submit(
            client,
            shell(images, "printf 42 > $BACKSTAY_WORKSPACE/note", name="write", compensate=undo),
            task("read", "read_note", "write", worker="cold"),
            gate("approve", "read"),
            workspace={"size": "10Mi"},
        )
        reaches(run, "Awaiting", "approve")
        run.fail("no", step="approve")
        steps = run.wait(PATIENCE).steps
        assert (steps["read"].output, steps["write"].compensation.output) == ("42", 42)

    def test_a_secret_output_shows_nowhere(self, client, images, public_text):
        token, name = secrets.token_hex(12), unique("key")
        data = {"key": base64.b64encode(token.encode()).decode()}
        client.apply([{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}])
        env = [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": name, "key": "key"}}}]
        given = {"text": "Bearer ${steps.token.output}", "how": "error"}
        secret, as_text = {"format": "text", "store": "Secret"}, {"format": "text"}
        copy = shell(images, 'printf %s "$ARG_TEXT" > $BACKSTAY_OUTPUT', output=as_text)
        run = submit(
            client,
            shell(images, "printf %s $KEY > $BACKSTAY_OUTPUT", name="token", env=env, output=secret),
            {"name": "command", "deps": ["token"], "args": given, **copy},
            task("pooled", "echo", "token", args=given),
            task("blurts", "end", "token", worker="cold", args=given, retry=ONCE, allowFailure=True),
            result=["${steps.command.output}", "${steps.pooled.output.text}"],
        )
        assert run.result(PATIENCE) == [f"Bearer {token}"] * 2
        seen = public_text() + run.get(args=True).json()
        assert run.get().steps["command"].job in seen
        assert token not in seen

    # Fan-out.

    def test_an_item_that_crashes_its_process_fails_alone(self, client):
        options = {"args": {"crashes": 13}, "retry": {"maxAttempts": 2, "backoff": "0s"}}
        run = client.map("warm", "square", iter(range(50)), batch_size=20, max_failures=1, **options)
        assert [*run.results(PATIENCE)] == [None if item == 13 else item**2 for item in range(50)]
        assert [(each.item, each.reason, each.attempts) for each in run.failures()] == [(13, "Crashed", 2)]

    def test_a_retry_gathers_the_failed_item_and_a_late_failure_undoes_every_one(self, client, images):
        shut = latch(client)
        each = {"forEach": {"range": 6, "batchSize": 2}, "args": {"refuses": 3, "latch": shut.name}}
        double = shell(images, 'echo "[$ARG_ITEM]" > $BACKSTAY_OUTPUT')
        run = submit(
            client,
            task("squares", "square", **each, **UNDO),
            {"name": "commands", "forEach": {"items": "${steps.squares.output.filter(n, n > 9)}"}, **double},
            gate("approve"),
            sequential=True,
            onFailure="Hold",
        )
        reaches(run, "Held")
        shut.complete()
        run.retry()
        reaches(run, "Awaiting", "approve")
        run.cancel()
        report = run.wait(PATIENCE)
        assert (report.phase, report.steps["commands"].output) == ("Compensated", [[16], [25]])
        assert report.steps["squares"].compensation.items.succeeded == 6

    def test_a_priority_0_job_overtakes_a_backfill(self, client):
        queue, shut = unique("queue"), latch(client)
        client.queues.scale(queue, 1)
        holder = client.enqueue("warm", "block", {"latch": shut.name}, queue=queue)
        reaches(holder, "Executing")
        backfill = client.map("warm", "stamp", range(40), batch_size=10, priority=3, queue=queue)
        eventually(lambda: len(client.list("Job", queue=queue, phase="Available", steps=True)) == 4)
        urgent = client.enqueue("warm", "stamp", queue=queue)
        reaches(urgent, "Available")
        shut.complete()
        assert urgent.result(PATIENCE) < min(backfill.results(PATIENCE))
