"""Reading outputs whole, Secret ones included."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.stored import entries, values
from backstay.api.stored.fields import label, uid_of
from backstay.api.stored.ledger import BatchResult, StepRecord
from backstay.client.errors import Ambiguous, Deleted, WrongState
from backstay.client.namespace import Namespace, state
from backstay.client.read import entry_jobs, stored_logs, stored_run
from backstay.client.read.descendants import Descendants
from backstay.client.read.describe import stored_output
from backstay.client.read.report import Item
from backstay.client.read.reporter import is_gathered, newest
from backstay.client.read.stored_logs import StoredLog
from backstay.client.ref import Ref, Target
from backstay.client.submit.build import MAP_STEP
from backstay.outputs.value_store import ValueLost


def is_map(body: Object) -> bool:
    """Whether it is a run that `map` made, whose result is the output of its one step."""
    steps = body["spec"].get("steps", ())
    return (
        len(steps) == 1
        and steps[0]["name"] == MAP_STEP
        and "forEach" in steps[0]
        and "result" not in body["spec"]
    )


async def text(objects: Namespace, target: Target, step: str | None) -> str:
    body = await (objects.find(target, kinds.WORKFLOW) if step else objects.find(target))
    while original := body.get("status", {}).get("duplicateOf"):
        body = await objects.find(Ref(body["kind"], original))
    try:
        return await (_of_step(objects, body, step) if step else _of_object(objects, body))
    except ValueLost as error:
        raise Deleted(f"the output is gone: {error}") from None


async def _of_object(objects: Namespace, body: Object) -> str:
    if body.get("status", {}).get("phase") != "Completed":
        raise WrongState(f"{state(body)}, so it has no output")
    if body["kind"] == kinds.JOB_BATCH.name:
        outputs = {item.index: item.output async for item in entry_jobs.items(objects, body)}
        ledger = entries.ledger_of(body)
        if gone := [at for at in ledger.positions(entries.State.JOB_COMPLETED) if at not in outputs]:
            job = entries.name_of(body["metadata"]["name"], gone[0])
            raise Deleted(f"Job {job} was deleted with its output: read the others as items")
        return values.dumps([outputs.get(at) for at in range(len(ledger.states))])
    if is_map(body):
        return await _of_step(objects, body, MAP_STEP)
    return await objects.value_store.read(objects.namespace, stored_output(body))


async def _of_step(objects: Namespace, workflow: Object, step: str) -> str:
    workflow, records = await stored_run.ledger(objects, workflow)
    record = StepRecord.model_validate(records.get(step, {}))
    if is_gathered(record):
        return values.dumps(await stored_run.gathered(objects, workflow, step, record))
    if entry := record.result:
        if entry.phase not in ("Completed", "Skipped"):
            raise WrongState(f"the step {step} is {entry.phase}, so it has no output")
        return await objects.value_store.read(objects.namespace, entry.output)
    await stored_run.declared_step(objects, workflow, step)
    jobs = [
        job
        for job in await Descendants(objects).jobs(workflow)
        if label(job, names.STEP) == step
        and label(job, names.ROLE) in ("step", "finally")
        and "batch" not in job["spec"]["link"]
    ]
    if (job := newest(jobs, record, recorded=False)) is None:
        raise WrongState(f"the step {step} has not completed, so it has no output")
    return await _of_object(objects, job)


async def chunks(objects: Namespace, workflow: Object, step: str | None) -> AsyncGenerator[BatchResult, None]:
    """The results of the named fan-out, or of a run's only one."""
    try:
        workflow, records = await stored_run.ledger(objects, workflow)
        if step is None or "items" not in records.get(step, {}):
            step = await _fan_out(objects, workflow, step)
        record = StepRecord.model_validate(records.get(step, {}))
        if record.items:
            async with aclosing(stored_run.chunks(objects, workflow, step, record)) as recorded:
                async for chunk in recorded:
                    yield chunk
    except ValueLost as error:
        raise Deleted(f"the results are gone: {error}") from None


async def _fan_out(objects: Namespace, workflow: Object, step: str | None) -> str:
    name = workflow["metadata"]["name"]
    steps = (
        [await stored_run.declared_step(objects, workflow, step)]
        if step
        else (await stored_run.declared(objects, workflow)).values()
    )
    found = [each.name for each in steps if each.fans_out]
    if len(found) > 1:
        raise Ambiguous(name, [f"{name}/{each}" for each in found])
    if not found:
        raise WrongState(
            f"{f'the step {step}' if step else f'Workflow {name}'} has no forEach, so it has no items"
        )
    return found[0]


async def items(
    objects: Namespace, target: Target, step: str | None, failed: bool
) -> AsyncGenerator[Item, None]:
    among = (kinds.WORKFLOW, kinds.JOB_BATCH) if step is None else (kinds.WORKFLOW,)
    body = await objects.find(target, *among)
    if body["kind"] == kinds.JOB_BATCH.name:
        async for item in entry_jobs.items(objects, body, failed=failed):
            yield item
        return
    logs = _ItemLogs(objects, body, step)
    async with aclosing(chunks(objects, body, step)) as recorded:
        async for chunk in recorded:
            if failed and not chunk.faults:
                continue
            for index, output in zip(chunk.indexes, chunk.outputs, strict=True):
                if (fault := chunk.faults.get(index)) is None:
                    if not failed:
                        yield Item(index, output)
                elif fault.state == "Failed":
                    error = fault.attempts, fault.reason, fault.message
                    log = fault.log or await logs.text(index)
                    yield Item(index, None, True, fault.item, *error, fault.traceback, log)


class _ItemLogs:
    """The kept logs of a fan-out's items that had a Job each. They are listed when one is first asked for."""

    def __init__(self, objects: Namespace, workflow: Object, step: str | None) -> None:
        self._objects, self._workflow, self._step = objects, workflow, step
        self._latest: dict[int | None, StoredLog] | None = None

    async def text(self, index: int) -> str | None:
        if self._latest is None:
            self._latest = {
                log.source.item: log
                for log in await stored_logs.find(self._objects, self._workflow)
                if log.source.path_from(uid_of(self._workflow)) == [self._step or log.source.step]
                and log.source.role != "undo"
                and not log.secret
            }
        log = self._latest.get(index)
        return "".join([f"{line}\n" async for line in log.lines()]) if log else None
