"""One seed for chains: Jobs that each enqueue the next, under the same faults, runners and referee."""

import json
import random
from contextlib import suppress
from dataclasses import dataclass
from unittest import mock

from backstay import AsyncClient, NotFound, WrongState
from backstay.api import limits, names
from backstay.api.stored import entries
from backstay.client.connection import Connection
from tests.simulation import loop, sizes
from tests.simulation.batches import SCRIPTS, Batch, BatchReferee, clear, set_up, storm, unfinished
from tests.simulation.rig import running_rig
from tests.simulation.units import NAMESPACE, manifest

_COMMANDS = ("cancel a link", "cancel a batch", "delete a batch")


@dataclass(eq=False)
class Chain(Batch):
    length: int = 0
    is_deleted: bool = False
    cancelled_at: int | None = None
    """How many of its links had begun when a cancel was accepted."""

    def enqueued_by(self, execution):
        args = {"unit": self.name, "item": execution.item + 1, "parent": execution.number}
        link = {"handler": "do", "mode": "fire_and_forget", "args": json.dumps(args), "task": self.spec}
        return [link] if args["item"] < self.length else []


def _starts_rightly(record, new):
    earlier, parent = record.of(new.unit, new.item), new.given["args"].get("parent")
    if {each.item for each in record.executions if each.key == new.key} - {new.item}:
        yield f"key: {new} has that of another link"
    if any((each.key, each.given["args"]) != (new.key, new.given["args"]) for each in earlier):
        yield f"repeat: {new} was enqueued twice"
    if record.of(new.unit, new.item + 1):
        yield f"repeat: {new} started after the next link"
    if any(each.outcome is None for each in earlier):
        yield f"overlap: {new} started while it ran"
    if new.item and record.of(new.unit, new.item - 1)[-1] is not record.executions[parent]:
        yield f"early: {new} follows an attempt that did not count"


class ChainReferee(BatchReferee):
    def __init__(self, rig):
        super().__init__(rig)
        self.checks = [_starts_rightly]

    def _follow_handover(self, name, key):
        """The checks above need no record of what is stored."""


def simulate(seed):
    dice = random.Random(f"sizes {seed}")
    with sizes.shrunk(dice), mock.patch.object(limits, "CHAIN_LEDGER", dice.choice((0, 1500, 16_000))):
        return loop.run(_play(seed))


async def _play(seed):
    dice = random.Random(seed)
    async with running_rig(seed) as rig:
        rig.referee = ChainReferee(rig)
        await set_up(rig, dice)
        async with AsyncClient(Connection(rig.store, None, NAMESPACE, rig.clock)) as client:
            chains = [await submit(rig, _random_chain(dice, f"c{n}")) for n in range(dice.randint(1, 3))]
            if await storm(rig, dice, lambda: _command(rig, client, dice, dice.choice(chains))):
                for chain in chains:
                    rig.referee.object([each async for each in _judge(rig, client, chain)])
        if not rig.referee.violations:
            await clear(rig)
    return rig


def _random_chain(dice, name):
    chain = Chain(name, seconds=dice.choice((0.001, 0.03, 0.03, 1)), length=dice.choice((2, 8, 25)))
    chain.by_entry = {at: dice.choice(SCRIPTS) for at in range(chain.length) if dice.random() < 0.06}
    retry = {"maxAttempts": dice.randint(1, 2), "backoff": "1s", "maxInterruptions": 100}
    chain.spec = {"retry": retry, "timeout": "3s", "labels": {"chain": name}}
    return chain


async def submit(rig, chain):
    rig.record.learn(chain)
    rig.trace("given", f"{chain.name}: {chain.length} links of {chain.seconds} s, {chain.by_entry}")
    first = {**chain.spec, "worker": "pool", "handler": "do", "args": {"unit": chain.name, "item": 0}}
    await rig.store.create(manifest("Job", chain.name, first))
    return chain


async def _command(rig, client, dice, chain):
    command, labels = dice.choice(_COMMANDS), {"chain": chain.name}
    # A batch whose creation got no answer can come back once it is deleted, as docs/guarantees.md says.
    if "delete" in command and (rig.faults.in_flight or unfinished(rig, "Job")):
        return
    if rows := await client.list("job" if "link" in command else "jobbatch", labels=labels):
        rig.trace("user", f"{command}: {rows[-1].name}")
        chain.is_deleted |= "delete" in command
        # The first Job is in no batch, and nor is any while the journal is off or the runner is old.
        is_in_chain = "batch" in command or entries.split_name(rows[-1].name)
        with suppress(NotFound, WrongState):
            await (client.cancel if "cancel" in command else client.delete)(rows[-1].name)
            if "cancel" in command and is_in_chain and chain.cancelled_at is None:
                chain.cancelled_at = len({each.item for each in rig.record.under(chain)})


def _ends_cancelled(rig, rows):
    """Whether the last of these batches has taken a cancel."""
    batches = {body["metadata"]["name"]: body for body in rig.store.everything("JobBatch")}
    followed = {body["metadata"]["labels"].get(names.FOLLOWS) for body in batches.values()}
    return all(batches[row.name]["spec"].get("cancel") for row in rows if row.name not in followed)


async def _judge(rig, client, chain):
    """Every link has one row. Only the last can have failed, and if none has, the chain is whole."""
    if chain.is_deleted:
        return
    rows = await client.list("job", labels={"chain": chain.name})
    reports = [await client.get(row.name, args=True) for row in rows]
    reports.sort(key=lambda report: report.args["item"])
    if [report.args["item"] for report in reports] != [*range(len(reports))]:
        yield f"lost: {chain.name} has the links {[report.args['item'] for report in reports]}"
    for position, report in enumerate(reports):
        calls = rig.record.of(chain, position)
        if report.phase == "Completed" and not (calls and report.output == calls[-1].output):
            yield f"lost: {report.name} gave {report.output}, after {[each.outcome for each in calls]}"
        if report.phase != "Completed" and report is not reports[-1]:
            yield f"early: {report.name} is {report.phase}, and has a successor"
    batches = await client.list("jobbatch", labels={"chain": chain.name})
    if chain.cancelled_at is not None and not _ends_cancelled(rig, batches):
        yield f"cancel: {chain.name} went on from {chain.cancelled_at} links to {len(reports)}"
    if reports[-1].phase == "Completed" and len(reports) != chain.length:
        yield f"lost: {chain.name} ended after {len(reports)} of {chain.length} links"
