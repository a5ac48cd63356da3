"""One seed for JobBatches: the same faults, runners and referee, and a client that waits for each entry."""

import random
from contextlib import suppress
from dataclasses import dataclass, field

from backstay import AsyncClient, Deleted, JobFailed, NotFound, WrongState
from backstay.api import kinds
from backstay.client.connection import Connection
from tests.simulation import leftovers, loop, sizes
from tests.simulation.faults import RATES
from tests.simulation.referee import Referee
from tests.simulation.rig import running_rig
from tests.simulation.scenario import a_bad_moment
from tests.simulation.units import NAMESPACE, Unit, manifest
from tests.simulation.workloads import WORKERS

SCRIPTS = (
    ["retry", "complete"],
    ["retry"],
    ["discard"],
    ["snooze", "complete"],
    ["crashed"],
    ["cancel"],
    ["hang"],
)
_COMMANDS = ("cancel one", "delete one", "cancel the batch", "delete a carrier", "cancel a carrier")
_FAILURES = ("retry", "discard", "crashed", "timeout")


@dataclass(eq=False)
class Batch(Unit):
    by_entry: dict = field(default_factory=dict)
    """The scripts of the entries that do not simply complete."""
    jobs: list = field(default_factory=list)
    stopped: set = field(default_factory=set)
    """The entries that a user has cancelled or deleted."""

    def planned(self, role, item, calls):
        script = self.by_entry.get(item, ["complete"])
        return script[min(calls, len(script) - 1)]


def _starts_rightly(record, new):
    earlier = record.of(new.unit, new.item)
    if new.key != new.unit.jobs[new.item].uid:
        yield f"key: {new} has {new.key}"
    if any(each.stored for each in earlier):
        yield f"repeat: {new} started after its completion was stored"
    if any(each.outcome is None for each in earlier):
        yield f"overlap: {new} started while it ran"


class BatchReferee(Referee):
    def __init__(self, rig):
        super().__init__(rig)
        self.checks = [_starts_rightly]
        self._deleted = set()

    def _has_lost_its_batch(self, id_):
        """Its family is closed at once, so no commit need hold the attempt. It still must not start."""
        return id_.partition("/")[0].partition("-")[2] in self._deleted

    def ordered(self, id_, *, to_stop):
        return (to_stop and self._has_lost_its_batch(id_)) or super().ordered(id_, to_stop=to_stop)

    def acknowledged(self, id_, *, wanted):
        if not self._has_lost_its_batch(id_):
            super().acknowledged(id_, wanted=wanted)

    def committed(self, before, body, deleted):
        if body["kind"] == "JobBatch" and deleted:
            self._deleted.add(body["metadata"]["uid"])
        if body["kind"] == "Job":
            self._follow_attempts(body, (before or {}).get("status", {}), body.get("status", {}), deleted)


def simulate(seed):
    with sizes.shrunk(random.Random(f"sizes {seed}")):
        return loop.run(_play(seed))


async def _play(seed):
    dice = random.Random(seed)
    async with running_rig(seed) as rig:
        rig.referee = BatchReferee(rig)
        await set_up(rig, dice)
        async with AsyncClient(Connection(rig.store, None, NAMESPACE, rig.clock)) as client:
            batches = [await _submit(rig, client, dice, f"b{number}") for number in range(dice.randint(1, 3))]
            if await storm(rig, dice, lambda: _command(rig, client, dice, dice.choice(batches))):
                for batch in batches:
                    rig.referee.object([each async for each in _judge(rig, client, batch)])
        if not rig.referee.violations:
            await clear(rig)
    return rig


async def set_up(rig, dice):
    rig.referee.limits = {"default": dice.choice((1, 3, 50))}
    await rig.store.create(manifest("Queue", "default", {"concurrency": rig.referee.limits["default"]}))
    for name, spec in WORKERS.items():
        await rig.store.create(manifest("Worker", name, spec))
    await rig.operator.ready.wait()
    share = dice.choice((0.25, 0.5, 0.8))
    rig.faults.rates = {fault: most * dice.random() for fault, most in RATES.items() if dice.random() < share}


async def storm(rig, dice, command):
    """Crashes and commands, and then a calm. Returns whether all the work has ended."""
    for _ in range(dice.randint(2, 7)):
        await a_bad_moment(rig, dice)
        if rig.is_up and rig.faults.strikes("crash", "between writes"):
            rig.crash()
        if dice.random() < 0.4:
            with suppress(NotFound, WrongState):
                await command()
    await rig.until(lambda: not unfinished(rig, "Job", "JobBatch"), 40)
    rig.faults.rates = {}

    def is_busy():
        """A pass may still be creating the Job of an entry whose batch has been deleted."""
        return rig.faults.in_flight or unfinished(rig, "Job", "JobBatch") or len(rig.operator.context.queue)

    has_ended = await rig.until(lambda: not is_busy())
    if not (has_ended or rig.referee.violations):
        rig.referee.object([f"stuck: {unfinished(rig, 'Job', 'JobBatch')}"])
    return has_ended


async def _submit(rig, client, dice, name):
    count = dice.choice((1, 5, 12, 30))
    batch = Batch(name, seconds=dice.choice((0.001, 0.03, 0.03, 1)))
    batch.by_entry = {at: dice.choice(SCRIPTS) for at in range(count) if dice.random() < 0.12}
    retry = {"maxAttempts": dice.randint(1, 2), "backoff": "1s", "maxInterruptions": 100}
    task = {
        "worker": "pod" if count < 12 and dice.random() < 0.2 else "pool",
        "handler": "do",
        "retry": retry,
    }
    batch.spec = {**task, "timeout": "3s", **dice.choice(({}, {}, {"delay": "2s"}))}
    rig.record.learn(batch)
    rig.trace("given", f"{name}: {count} entries of {batch.seconds} s, {batch.spec}, {batch.by_entry}")
    args = [{"unit": name, "item": at} for at in range(count)]
    await rig.store.create(manifest("JobBatch", name, {"task": batch.spec, "args": args}))
    batch.jobs = [await client.handle(f"{name}-{at}") for at in range(count)]
    return batch


async def _command(rig, client, dice, batch):
    command, position = dice.choice(_COMMANDS), dice.randrange(len(batch.jobs))
    rig.trace("user", f"{command}: {batch.name}, {position}")
    if command.endswith("one"):
        batch.stopped.add(position)
        await (client.cancel if "cancel" in command else client.delete)(batch.jobs[position])
    elif command.endswith("batch"):
        batch.stopped.update(range(len(batch.jobs)))
        await client.cancel(batch.name)
    elif carriers := [job for job in rig.store.everything("Job") if job["spec"]["link"]["role"] == "entries"]:
        await (client.cancel if "cancel" in command else client.delete)(
            dice.choice(carriers)["metadata"]["name"]
        )


def unfinished(rig, *of):
    bodies = rig.store.everything(*of)
    return [body["metadata"]["name"] for body in bodies if "finishedAt" not in body.get("status", {})]


async def _judge(rig, client, batch):
    """What each entry's handle gives must be what its program last did."""
    dead = {row.name: row for row in await client.dead.list()}
    for position, job in enumerate(batch.jobs):
        calls, is_stopped = rig.record.of(batch, position), position in batch.stopped
        try:
            output = await job.result(60)
        except Deleted:
            ending, is_true = "is gone", is_stopped
        except JobFailed as failure:
            report, last = failure.report, calls[-1].outcome if calls else None
            ending, is_true = f"is {report.phase} after {last}", is_stopped or last == "cancel"
            if report.phase == "Discarded":
                spent = last == "discard" or report.attempts == batch.spec["retry"]["maxAttempts"]
                is_true = (
                    spent
                    and (job.name in dead or is_stopped)
                    and (last in _FAILURES or report.reason != "Error")
                )
        else:
            ending, is_true = (
                f"gave {output}",
                bool(calls) and calls[-1].stored and output == calls[-1].output,
            )
        if not is_true:
            yield f"lost: {job.name} {ending}, after {[each.outcome for each in calls]}"


async def clear(rig):
    def left():
        bodies = rig.store.everything("Job", "JobBatch", "ConfigMap")
        named = (body["metadata"]["name"] for body in bodies)
        return [*named, *rig.cluster.pods, *leftovers.in_journal(rig.store)]

    for body in rig.store.everything("JobBatch", "Job"):
        meta = body["metadata"]
        await rig.store.delete(kinds.BY_NAME[body["kind"]], NAMESPACE, meta["name"], meta["uid"])
    if not await rig.until(lambda: not (rig.faults.in_flight or left())) and not rig.referee.violations:
        rig.referee.object([f"left behind: {', '.join(left())}"])
