"""A run's durable state: the steps that it started with, and its ledger."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from backstay.api import kinds, names
from backstay.api.base import Metadata, Object
from backstay.api.problems import Invalid, suggest
from backstay.api.resources.task import Task
from backstay.api.resources.workflow import Step
from backstay.api.stored import values
from backstay.api.stored.fields import anchor_of, args_of, is_final, uid_of
from backstay.api.stored.ledger import BatchResult, ItemCounts, Ledger, SpecSnapshot, StepRecord
from backstay.client.namespace import Namespace
from backstay.client.ref import Ref
from backstay.engine.task.inheritance import is_pause
from backstay.engine.workflow.computed_settings import Setting
from backstay.engine.workflow.planner import plan
from backstay.outputs.result_pages import Pages
from backstay.outputs.value_store import ValueLost
from backstay.outputs.versions import check_version
from backstay.ports import NotFound, Refused

_LEDGER_READS = 5
COMPUTED = "$computed"
"""The key, in a `Declared` task, of the text of its computed settings by their address."""


@dataclass(frozen=True, slots=True)
class Declared:
    """A step, as far as is known before it runs."""

    name: str
    deps: list[str] = field(default_factory=list)
    is_finally: bool = False
    task: Object = field(default_factory=dict)
    undo: Object | None = None
    fans_out: bool = False
    secret: bool | None = None
    """Whether its output is stored as a Secret. None if the run has no plan that can be read."""
    follows: str | None = None
    """For a step's `finally` hook: that step."""


async def declared(objects: Namespace, workflow: Object) -> dict[str, Declared]:
    """In graph order; or as the spec has them, for a run that has no plan."""
    if anchor := anchor_of(workflow):
        with suppress(ValueLost, Invalid, Refused, ValidationError):
            return _planned(
                await objects.value_store.read(objects.namespace, anchor), values.is_secret(anchor)
            )
    spec = workflow.get("spec", {})
    if (name := spec.get("template")) and (template := await objects.get(kinds.TEMPLATE, name)):
        spec = template.get("spec", {}) | spec
    return {
        step["name"]: Declared(
            step["name"], step.get("deps") or [], last, step, step.get("compensate"), "forEach" in step
        )
        for key, last in (("steps", False), ("finally", True))
        for step in spec.get(key) or ()
    }


def _planned(source: str, secret: bool) -> dict[str, Declared]:
    steps, shown = {}, {"worker", "handler", "command", "image", "workflow", "queue", "priority", "external"}
    planned = plan(SpecSnapshot.model_validate(values.loads(source)), secret=secret)

    def describe(task: Task, as_written: Task | None, settings: Sequence[Setting]) -> Object:
        """The plan has turned `http` and `resource` into handlers, so those are read as written."""
        request = as_written.model_dump(include={"http", "resource"}, exclude_none=True) if as_written else {}
        own = {each.address: each.text for each in settings if not each.of_rescue}
        waits = {"delay": None} if isinstance(task, Step) and is_pause(task) else {}
        return task.model_dump(include=shown, exclude_none=True) | request | waits | {COMPUTED: own}

    for name, node in planned.nodes.items():
        task = describe(node.step, node.written.step, node.settings)
        undo = describe(node.undo, node.written.step.compensate, node.undo_settings) if node.undo else None
        steps[name] = Declared(
            name,
            [*node.waits_for],
            node.is_finally,
            task,
            undo,
            bool(node.step.for_each),
            node.secret,
            node.follows,
        )
    return steps


def run_args(source: Object) -> Object:
    """The args in a run's stored SpecSnapshot, over its template's and the defaults of its parameters."""
    spec = source["spec"]
    template = source.get("templates", {}).get(spec.get("template"), {})
    parameters = template.get("parameters", {}) | spec.get("parameters", {})
    defaults = {name: each["default"] for name, each in parameters.items() if "default" in each}
    return {**defaults, **args_of(template), **args_of(spec)}


async def declared_step(objects: Namespace, workflow: Object, step: str) -> Declared:
    steps = await declared(objects, workflow)
    if step not in steps:
        raise NotFound(f"Workflow {workflow['metadata']['name']} has no step {step!r}{suggest(step, steps)}")
    return steps[step]


async def ledger(objects: Namespace, workflow: Object) -> tuple[Object, dict[str, Object]]:
    """The Workflow, and its records by step, unparsed. Raises ValueLost, NewerVersion.

    A large ledger is replaced as the run goes on, so the Workflow may be newer than the one given.
    """
    for left in reversed(range(_LEDGER_READS)):
        stored = workflow.get("status", {}).get("ledger")
        try:
            text = await objects.value_store.read(objects.namespace, stored)
            break
        except ValueLost:
            with suppress(NotFound):
                workflow = await objects.find(Ref.of(workflow))
            if not left or workflow["status"].get("ledger") == stored:
                raise
    check_version(stored := values.loads(text) or {}, Ledger, "its ledger")
    return workflow, stored.get("steps", {})


def job_names(workflow: Object, records: dict[str, Object]) -> list[str]:
    """The names of all its Jobs, or none if the ledger cannot tell: it is unfinished, or it fans out."""
    if not is_final(workflow) or any("items" in record for record in records.values()):
        return []
    run, uid = workflow["metadata"]["name"], uid_of(workflow)
    return [
        names.step_job(run, uid, step, record.get("epoch", 0), undo=side == "undo")
        for step, record in records.items()
        for side in ("result", "undo")
        if side in record
    ]


def _pages(objects: Namespace, workflow: Object, step: str, record: StepRecord) -> tuple[Pages, ItemCounts]:
    counts, meta = record.items or ItemCounts(), Metadata.model_validate(workflow["metadata"])
    return Pages(objects.value_store, meta, step, record.epoch, secret=counts.secret), counts


async def chunks(
    objects: Namespace, workflow: Object, step: str, record: StepRecord
) -> AsyncGenerator[BatchResult, None]:
    """The recorded results of a fan-out, in input order."""
    pages, counts = _pages(objects, workflow, step, record)
    async for _ in pages.scan(counts.pages):
        pass
    async for chunk in pages.in_order():
        yield chunk


async def gathered(
    objects: Namespace, workflow: Object, step: str, record: StepRecord, limit: int | None = None
) -> list[Any] | None:
    """A fan-out's output; or None, as soon as it proves to be larger than `limit` characters."""
    pages, counts = _pages(objects, workflow, step, record)
    outputs, sizes, size = list[Any]([None]) * counts.total, dict[tuple[int, int], int](), 0
    async for chunk in pages.scan(counts.pages):
        for index, output in zip(chunk.indexes, chunk.outputs, strict=True):
            outputs[index] = output
        if limit is not None:
            length = len(values.dumps(chunk.outputs))
            span = chunk.indexes[0], chunk.indexes[-1]
            size, sizes[span] = size + length - sizes.get(span, 0), length
            if size > limit:
                return None
    return outputs
