"""One seed: a storm of faults and commands, a calm in which all must finish, and then deletion."""

import asyncio
import json
import random

from backstay.outputs.step_cache import INDEXES, StepCache
from backstay.outputs.value_store import ValueStore
from tests.simulation import leftovers, loop, promises, sizes
from tests.simulation.faults import RATES
from tests.simulation.hooks import HookedWorkload
from tests.simulation.rig import running_rig
from tests.simulation.units import NAMESPACE, manifest_of
from tests.simulation.users import COMMANDS, REOPENING, User, is_final, phase_of

_ROUNDS_OF_CALM = 60


def simulate(seed):
    """Returns the rig, whose referee has the violations."""
    with sizes.shrunk(random.Random(f"sizes {seed}")) as shrunk:
        return loop.run(_play(seed, shrunk))


async def _play(seed, shrunk):
    dice = random.Random(seed)
    workload = HookedWorkload(dice, random.Random(f"hooks {seed}"))
    async with running_rig(seed) as rig:
        rig.referee.limits, rig.referee.tenant_limits = workload.limits, workload.tenant_limits
        rig.referee.bulks = sizes.paddings(workload) if shrunk else [""]
        rig.trace("given", f"size limits {shrunk}")
        for body in [*workload.definitions, *map(manifest_of, workload.roots)]:
            rig.trace("given", f"{body['kind']} {body['metadata']['name']} {json.dumps(body['spec'])}")
        for unit in (unit for root in workload.roots for unit in root.walk() if unit.mode):
            rig.trace("given", f"{unit.mode} child of {unit.parent.name} {json.dumps(unit.spec)}")
        for body in workload.definitions:
            await rig.store.create(body)
        await rig.operator.ready.wait()
        user = User(rig, dice)
        await _storm(rig, user, workload, dice)
        if not rig.referee.violations:
            await _calm(rig, user)
        if not rig.referee.violations:
            await _servers_end(rig)
        if not (rig.referee.violations or rig.referee.has_loss):
            rig.referee.object(promises.nothing_is_forgotten(rig.record, rig.referee.jobs.values()))
        if not rig.referee.violations:
            await _clear(rig, user)
    return rig


async def _storm(rig, user, workload, dice):
    share = dice.choice((0.25, 0.5, 0.8))
    rig.faults.rates = {fault: most * dice.random() for fault, most in RATES.items() if dice.random() < share}
    commands = [command for command in COMMANDS if dice.random() < 0.3]
    rig.trace("given", f"faults {sorted(rig.faults.rates)}; commands {commands}")
    for root in workload.roots:
        await rig.submit(root)
        await asyncio.sleep(dice.choice((0, 0, 1)))
    for _ in range(dice.randint(2, 7)):
        await a_bad_moment(rig, dice)
        if rig.is_serving and rig.faults.strikes("deleted head"):
            await rig.delete_journals("head")
        if rig.is_serving and rig.faults.strikes("deleted segments"):
            await rig.delete_journals(*dice.choice((["segment"], ["head", "segment"])))
        if rig.is_up and rig.faults.strikes("crash", "between writes"):
            rig.crash()
        if commands and dice.random() < 0.7:
            await user.command(dice.choice(commands))
    if reopening := [command for command in commands if command in REOPENING]:
        await rig.until(lambda: all(is_final(body) or phase_of(body) == "Held" for body in user.roots()), 60)
        if rig.journal.live and dice.random() < 0.6:
            # The run's family is closed just after its record is written.
            await rig.after(1, "record", 12)
            await asyncio.sleep(dice.choice((0, 0.002, 0.005, 1)))
        await user.command(dice.choice(reopening))
        await a_bad_moment(rig, dice)
        await user.command(dice.choice(commands))
    await rig.until(lambda: not (_unfinished(rig) or rig.journal.live), 40)
    rig.faults.rates = {}
    rig.trace("calm", "faults stop")


async def a_bad_moment(rig, dice):
    """Commands come mostly while the operator is busy, since that is when they can surprise it."""
    source, most = dice.choice(
        (("store", 15), ("store", 15), ("fault", 3), ("fault", 3), ("run", 3), (None, 1))
    )
    await rig.after(dice.randint(1, most), source, dice.uniform(0, 12))
    await asyncio.sleep(dice.choice((0, 0, 0.002, 0.01)))


def _unfinished(rig):
    return [body for body in rig.everything("Job", "Workflow") if not is_final(body)]


async def _calm(rig, user):
    for _ in range(_ROUNDS_OF_CALM):
        await user.unblock()
        if await rig.until(lambda: not _unfinished(rig), 15):
            # A request may be on its way.
            await asyncio.sleep(12)
        if not _unfinished(rig) or rig.referee.violations:
            return
    states = [
        f"{body['metadata']['name']} {phase_of(body)} {body.get('status', {}).get('reason')}"
        for body in _unfinished(rig)
    ]
    rig.referee.object([f"stuck: {'; '.join(states)}"])


async def _servers_end(rig):
    def serving():
        return [name for name, pod in rig.cluster.pods.items() if pod.launch.daemon and pod.process.alive]

    if not await rig.until(lambda: not serving()):
        rig.referee.object([f"daemon: {', '.join(serving())} outlasted its run"])


async def _clear(rig, user):
    def left():
        bodies = rig.everything("Job", "Workflow", "ConfigMap", "Secret")
        named = [f"{body['kind']} {body['metadata']['name']}" for body in bodies]
        stored = [*named, *rig.cluster.pods, *leftovers.in_journal(rig.store)]
        return stored or leftovers.in_memory(rig.operator, rig.referee.uids)

    # A fire-and-forget child that a user deletes can be brought back by a create that lands late.
    if any(unit.detached for unit in rig.record.units.values()):
        await rig.until(lambda: not rig.faults.in_flight)
    ran = len(rig.record.executions)
    for body in rig.store.everything("Job", "Workflow"):
        if "parent" not in body["spec"].get("link", ()):
            await user.do("delete", body)
    if any("cache" in unit.spec for unit in rig.record.units.values()):
        await rig.until(lambda: not (rig.faults.in_flight or rig.store.everything("Job", "Workflow")))
        for index in INDEXES:
            await StepCache(rig.store, ValueStore(rig.store), NAMESPACE).delete(index)
    if not await rig.until(lambda: not (rig.faults.in_flight or left())) and not rig.referee.violations:
        rig.referee.object([f"left behind: {', '.join(left())}"])
    rig.referee.object(
        f"repeat: deleting a finished run started {each}" for each in rig.record.executions[ran:]
    )
