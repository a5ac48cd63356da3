"""What a handler registers. Waited-for children become the steps of a Workflow of their own."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from backstay.api import limits
from backstay.api.base import Object, format_time, parse_duration
from backstay.api.problems import Invalid, Path, Problem, invalid, parse, suggest
from backstay.api.resources.job import JobSpec
from backstay.api.resources.link import Link
from backstay.api.resources.scope import closed_to_enqueuers
from backstay.api.resources.task import Task, WorkerSpec
from backstay.api.stored import values
from backstay.api.stored.ledger import SpecSnapshot
from backstay.engine import new_objects
from backstay.engine.batch import chains
from backstay.engine.batch.jobs import can_be_carried
from backstay.engine.job import tenants
from backstay.engine.job.decision import Decision
from backstay.engine.scheduling.serial_keys import hashed_key
from backstay.engine.task import inheritance
from backstay.engine.task.definitions import Definitions
from backstay.engine.task.resolve import resolve
from backstay_worker import wire

PARENT = "parent"
"""The worker of a group of children."""

# A child runs on its parent's worker, and its args come as JSON text.
_TASK = frozenset(map(to_camel, WorkerSpec.model_fields)) - {*closed_to_enqueuers(WorkerSpec), "args"}
_WAITED = _TASK | {"name", "rescue", "compensate", "serialKey", "allowFailure"}
_DETACHED = _TASK | {"name", "rescue", "serialKey", "unique", "ttl", "failedTtl"}


@dataclass(frozen=True, slots=True)
class _Family:
    """What every child inherits."""

    decision: Decision
    run_defaults: dict[str, Any]

    def detached(self, fields: Object, path: Path) -> Object:
        decision, written = self.decision, self.decision.job.spec
        name = fields.pop("name", None)
        own = parse(JobSpec, fields, path)
        # A named Worker is looked up afresh, so that an endless chain picks up its new image.
        settings = inheritance.pod_settings(written, "worker") if own.handler else {}
        inherited = inheritance.fields(decision.task, ("queue", "priority"))
        spec = inheritance.inherit(own, settings, inherited, {} if written.worker else self.run_defaults)
        if tenant := tenants.labels_to_pass_on(decision):
            spec = inheritance.inherit(spec, {"labels": tenant})
        if decision.hides_errors:
            spec = _concealing(inheritance.secret_by_default(spec, own.output))
        if not own.handler and not own.external:
            raise invalid(path, "there is nothing to run: give a handler, or external=True")
        data = {
            "args": inheritance.literal_args(own),
            "rescueArgs": spec.rescue and inheritance.literal_args(spec.rescue),
        }
        rescue = spec.rescue and spec.rescue.model_copy(update={"args_json": None})
        defaults = None if written.worker else Task.model_construct(**self.run_defaults).dump() or None
        link = Link(
            role="detached",
            step=name and _step_name(name),
            secret=decision.hides_errors or None,
            defaults=defaults,
        )
        return {
            "spec": spec.model_copy(update={"args_json": None, "rescue": rescue}).dump(),
            "link": link.dump(),
            "data": data,
            "worker": new_objects.worker_name(written, decision.job.metadata),
        }


def run_defaults(written: JobSpec, definitions: Definitions) -> dict[str, Any]:
    """What a Job's children take from its worker, and not from the Job. Raises Invalid."""
    worker = definitions.worker(written.worker, ("spec", "worker")) if written.worker else None
    copied = parse(Task, (written.link and written.link.defaults) or {})
    return inheritance.fields(worker or copied, inheritance.RUN_DEFAULT_FIELDS)


def group_worker(parent: Task, defaults: dict[str, Any]) -> Object:
    """The worker that a task's waited-for children run on."""
    settings = inheritance.pod_settings(parent, "queue", "priority")
    return WorkerSpec.model_construct(**settings, **defaults).dump()


def build(decision: Decision, children: list[wire.Child]) -> Object:
    """Check the children, and return `detached` (Jobs to create) and `source` (of their group, or None).

    Raises Invalid.
    """
    family = _Family(decision, run_defaults(decision.job.spec, decision.facts.definitions))
    at_once, steps, later = [], [], {}
    blocker: list[str] = []
    for number, child in enumerate(children):
        path = ("children", number)
        forgotten = child["mode"] == "fire_and_forget"
        fields = _fields(decision, child, _DETACHED if forgotten else _WAITED, path)
        name = fields.get("name") or f"{_step_name(child['handler'] or 'wait')[:55].rstrip('-_')}-{number}"
        if not forgotten:
            steps.append({**_as_step(fields), "name": name, "deps": blocker})
            blocker = [name] if child["mode"] == "blocking" else blocker
        elif blocker:
            steps.append({"name": name, "deps": blocker})
            later[name] = family.detached(fields, path)
        else:
            at_once.append(family.detached(fields, path))
    if at_once and (digest := chains.digest_of(children)) and _begins_chain(decision, at_once[0]):
        at_once[0]["chain"] = digest
    return {"detached": at_once, "source": _group(family, steps, later).model_dump() if steps else None}


def _begins_chain(decision: Decision, child: Object) -> bool:
    """Whether the Job's only child is its own handler again, and can be an entry of a JobBatch."""
    task, spec = decision.task, child["spec"]
    is_last_act = not (decision.link.parent or task.external)
    is_plain = (
        child["link"].keys().isdisjoint(("step", "secret", "defaults"))
        and spec.keys().isdisjoint(("runAt", "rescue"))
        and child["worker"] == spec.get("worker")
    )
    if decision.facts.may_chain and is_last_act and is_plain and spec.get("handler") == task.handler:
        with suppress(Invalid):
            resolved = resolve(parse(JobSpec, spec), decision.facts.definitions, images=False)
            return can_be_carried(resolved) and not (resolved.delay or resolved.run_at)
    return False


def _group(family: _Family, steps: list[Object], later: dict[str, Object]) -> SpecSnapshot:
    link, facts = family.decision.link, family.decision.facts
    if link.role == "remind":
        raise invalid(("children",), "a reminder waits for no children: use job.enqueue")
    if link.depth >= limits.DEPTH:
        cure = "use job.enqueue for a chain that need not be waited for"
        raise invalid(("children",), f"children nest more than {limits.DEPTH} deep: {cure}")
    on_failure = "Continue" if link.keep_failed else "Compensate"
    worker = group_worker(family.decision.task, family.run_defaults)
    spec = {"workers": {PARENT: worker}, "steps": steps, "onFailure": on_failure}
    source = SpecSnapshot(spec=spec, detached=later)
    try:
        # The group's run starts from this plan, if it is still in the cache.
        facts.plans.plan(source, secret=family.decision.hides_errors, images=facts.images)
    except Invalid as error:
        raise Invalid(
            [Problem(("children", *each.path[2:]), each.message) for each in error.problems]
        ) from None
    return source


def _fields(decision: Decision, child: wire.Child, allowed: frozenset[str], path: Path) -> Object:
    fields = dict(child["task"])
    _refuse_others(fields, allowed, path)
    for undo_or_rescue in ("rescue", "compensate"):
        if isinstance(fields.get(undo_or_rescue), dict):
            _refuse_others(fields[undo_or_rescue], _TASK | {"includeFailed"}, (*path, undo_or_rescue))
    if "delay" in fields and "runAt" not in fields:
        # Counted from now, and not from when the siblings before it have finished.
        try:
            fields["runAt"] = format_time(decision.facts.now + parse_duration(fields.pop("delay")))
        except ValueError as error:
            raise invalid((*path, "delay"), str(error)) from None
    handler = {"handler": child["handler"]} if child["handler"] else {}
    return {**fields, **handler, "argsJson": values.pack(child["args"])}


def _refuse_others(fields: Object, allowed: frozenset[str], path: Path) -> None:
    for name in sorted(fields.keys() - allowed):
        if name in _WAITED | _DETACHED:
            message = "does not apply to a child of this mode: remove it, or change the mode"
        elif name in map(to_camel, Task.model_fields):
            message = "a child runs on its parent's worker: remove this"
        else:
            message = f"unknown field{suggest(name, allowed)}"
        raise invalid((*path, name), message)


def _concealing(spec: JobSpec) -> JobSpec:
    """The spec with its keys hashed, since they may have been made from a Secret output."""
    if spec.serial_key:
        spec = spec.model_copy(update={"serial_key": hashed_key(spec.serial_key)})
    if spec.unique and spec.unique.key:
        unique = spec.unique.model_copy(update={"key": hashed_key(spec.unique.key)})
        spec = spec.model_copy(update={"unique": unique})
    return spec


def _as_step(fields: Object) -> Object:
    step = {**fields, "worker": PARENT}
    if isinstance(key := step.get("serialKey"), str):
        step["serialKey"] = key.replace("${", "$${")
    return step


def _step_name(text: object) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", str(text))[:63].strip("-_") or "child"
