"""The Jobs of a JobBatch: its carriers, and the entries that become Jobs."""

from datetime import datetime

from backstay.api import limits, names
from backstay.api.base import Metadata, Object, format_time, without
from backstay.api.resources.job import JobSpec
from backstay.api.resources.job_batch import OWN_JOB_FIELDS
from backstay.api.resources.link import Link
from backstay.api.resources.status import Reason
from backstay.api.stored import entries, values
from backstay.api.stored.entries import Part
from backstay.api.stored.fields import args_of, is_final, owner_of
from backstay.api.stored.ledger import BatchReport, Handover
from backstay.engine import new_objects
from backstay.engine.actions import Directive, Spawn
from backstay.engine.batch import chains
from backstay.engine.fanout.automatic_batch import FAILURE_LIMIT
from backstay.engine.job import attempt_result
from backstay.engine.task import inheritance, programs
from backstay.engine.task.retry import Policy

# What a carrier leaves to the Job that an entry becomes.
_NOT_CARRIED = ("rescue", "delay", "ttl", "failedTtl")


def can_be_carried(task: JobSpec) -> bool:
    """`task` is resolved."""
    return (
        inheritance.suits_automatic_batches(task)
        and not (inheritance.is_served(task) or programs.is_provided(task.app))
        and task.dump().keys().isdisjoint(OWN_JOB_FIELDS)
        and inheritance.store(task) != "Secret"
    )


def can_stay_discarded(task: JobSpec, first: Handover | None) -> bool:
    """Whether a Job that took over this attempt would only record it, and then lie in the dead set."""
    if first is None or task.rescue or task.failed_ttl is not None:
        return False
    kind = attempt_result.from_handover(first).kind
    return kind == "discard" or (kind == "retry" and Policy(task).max_attempts == 1)


def carrier(batch: Object, number: str) -> Spawn:
    """It holds no args. Its entries' are read from the batch when a runner is given them."""
    task, (first, last) = batch["spec"]["task"], batch["status"]["carriers"][number]
    spec = {**without(task, *_NOT_CARRIED), "retry": {**task.get("retry", {}), "maxAttempts": 1}}
    if not chains.digest_in(batch):
        # It takes the batch's place in its queue. Each link of a chain goes to the back, as a new Job does.
        spec["runAt"] = format_time(entries.due_at(batch))
    owner = owner_of(batch)
    link = Link(
        role="entries",
        parent=owner,
        output_owner=owner,
        batch=int(number),
        batched=True,
        automatic=True,
        key=owner.uid,
    )
    carried: Object = {"indexes": list(range(first, last + 1)), FAILURE_LIMIT: limits.ENTRIES}
    if chains.can_grow(batch):
        carried[chains.FOLLOWED_BY] = chains.digest_in(batch)
    data = {"args": {}, "batch": carried}
    spawn = new_objects.spawn(
        "Job", entries.carrier_name(batch, number), _metadata(batch), spec, link, data, owner=owner
    )
    spawn.body["metadata"]["labels"][names.BATCH] = owner.name
    return spawn


def job_of(batch: Object, position: int, args: Object, first: Handover | None, passed_on: list[str]) -> Spawn:
    """The Job that an entry becomes, after its `first` attempt if it has had one.

    It gets those of the batch's own labels whose keys are `passed_on`.
    """
    meta, task = _metadata(batch), batch["spec"]["task"]
    spec = without(task, "args", "argsJson")
    if due := batch["status"].get("dueAt"):
        spec["runAt"] = due
        spec.pop("delay", None)
    if first is None and entries.stop_asked(batch, position):
        spec["cancel"] = True
    link = Link(role="detached", key=entries.key_of(batch, position), handed_on=first is not None or None)
    data = {"args": {**args_of(task), **args}} | ({"handover": first.model_dump()} if first else {})
    spawn = new_objects.spawn("Job", entries.name_of(meta.name, position), meta, spec, link, data)
    kept = {key: meta.labels[key] for key in (*passed_on, names.CLIENT) if key in meta.labels}
    spawn.body["metadata"]["labels"] |= {**kept, names.BATCH: meta.name}
    if digest := chains.digest_in(batch):
        spawn.body["metadata"]["annotations"][names.CHAIN] = digest
    return spawn


def first_attempt(report: BatchReport, part: Part, position: int) -> Handover | None:
    """How the entry's attempt ended, if the report has that."""
    if fault := report.faults.get(position):
        return fault.handover
    if position not in report.indexes:
        return None
    output = values.dumps(report.outputs[report.indexes.index(position)])
    ended_at = datetime.fromisoformat(part.finished_at).timestamp()
    return Handover(
        result={"outcome": "complete", "started": True, "output": output}, at=ended_at, pod=part.pod
    )


def lost_attempt(why: str, now: datetime) -> Handover:
    message = f"{why}, so this Job may have run already"
    result = {"outcome": "discard", "started": True, "reason": Reason.STATE_LOST, "message": message}
    return Handover(result=result, at=now.timestamp())


def _metadata(batch: Object) -> Metadata:
    return Metadata.model_validate(batch["metadata"])


def span_of(batch: Object, carrier: Object) -> list[int] | None:
    """None for a carrier whose results the batch has stored, or that it never asked for."""
    number = str(carrier["spec"]["link"].get("batch"))
    span: list[int] | None = batch.get("status", {}).get("carriers", {}).get(number)
    return span if carrier["metadata"]["name"] == entries.carrier_name(batch, number) else None


def directive(batch: Object, carrier: Object) -> Directive:
    """To stop one entry, its carrier starts no attempt, and gives the others back."""
    span, spec = span_of(batch, carrier), batch["spec"]
    if span is None or spec.get("cancel") or is_final(batch) or "deletionTimestamp" in batch["metadata"]:
        return Directive.STOP
    stopped = [str(at) in spec["stop"] for at in range(span[0], span[1] + 1)] if "stop" in spec else []
    return Directive.GO if not any(stopped) else Directive.STOP if all(stopped) else Directive.DRAIN
