"""Lines of a listing. They are read straight from objects, so a bad spec hides nothing and costs nothing."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from backstay.api import names
from backstay.api.base import Object
from backstay.api.resources.job import Failure
from backstay.api.resources.queue import DEFAULT_CONCURRENCY
from backstay.api.resources.status import DeadSpan
from backstay.api.stored import entries, values
from backstay.api.stored.fields import FINAL_PHASES, moment, task_of
from backstay.client.read.report import View

_LONGEST_TITLE, _LONGEST_DESCRIPTION = 200, 2000
_USER_OR_QUERY = re.compile(r"(?<=//)[^/]*@|\?(?![^{]*\}).*")


def title(body: Object) -> str:
    return values.clip(" ".join(_annotation(body, names.TITLE).split()), _LONGEST_TITLE)


def description(body: Object) -> str:
    return values.clip(_annotation(body, names.DESCRIPTION).strip(), _LONGEST_DESCRIPTION)


def _annotation(body: Object, key: str) -> str:
    return str(body["metadata"].get("annotations", {}).get(key, ""))


def dead_spans(status: Object) -> list[DeadSpan]:
    return [DeadSpan.model_validate(span) for span in status.get("deadSpans", ())]


def progress(status: Object) -> str:
    """Such as `3/10`: a Workflow's finished steps, or what a Job's executing attempt has reported."""
    if told := status.get("attempt", {}).get("progress"):
        amounts = (told[key] for key in ("done", "total") if key in told)
        return "/".join(f"{float(amount):.3f}".rstrip("0").rstrip(".") for amount in amounts)
    return str(status.get("progress", ""))


def program(spec: Object) -> str:
    """A few words for what a task or a run does. A URL loses the parts that may hold credentials."""
    if http := spec.get("http"):
        method = http.get("method") or ("GET" if http.get("body") is None else "POST")
        return f"{method} {_USER_OR_QUERY.sub('', http.get('url', ''))}"
    if resource := spec.get("resource"):
        if target := resource.get("target"):
            verb = "delete" if resource.get("delete") else "patch" if "patch" in resource else "get"
            return f"{verb} {target.get('kind')} {target.get('name', 'by its labels')}"
        manifest = resource.get("manifest") or {}
        meta = manifest.get("metadata")
        name = meta.get("name", "") if isinstance(meta, dict) else ""
        return f"apply {manifest.get('kind')} {name}".rstrip() if manifest else "delete its object"
    template = spec.get("template") or spec.get("workflow") or spec.get("link", {}).get("template")
    named = template or spec.get("handler") or (spec.get("command") or [spec.get("image", "")])[0]
    only_waits = spec.keys() & {"delay", "runAt"} and not spec.keys() & {"worker", "external"}
    return str(named or ("pause" if only_waits else ""))


@dataclass(slots=True)
class Row(View):
    """A Job, a Workflow or a JobBatch."""

    kind: str
    namespace: str
    name: str
    uid: str
    phase: str
    reason: str | None
    message: str
    program: str
    worker: str | None
    queue: str | None
    """None where it is left to the Worker or the default."""
    priority: int | None
    attempts: int
    progress: str
    """Steps finished, of all."""
    items: str
    """Items finished, of all."""
    failed_items: int
    workflow: str | None
    labels: dict[str, str]
    title: str
    created_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    dead_spans: list[DeadSpan]
    errors: list[Failure]
    """Filled only in the dead set."""
    held_subflow: str | None = None
    """A sub-flow under it that is Held, and so waits for a person."""

    @classmethod
    def of(cls, body: Object, *, errors: bool = False) -> Self:
        meta, spec, status = body["metadata"], task_of(body), body.get("status", {})
        labels = meta.get("labels", {})
        return cls(
            kind=body["kind"],
            namespace=meta["namespace"],
            name=meta["name"],
            uid=meta["uid"],
            phase=status.get("phase", "Pending"),
            reason=status.get("reason"),
            message=status.get("message", ""),
            program=program(spec),
            worker=spec.get("worker") or labels.get(names.WORKER),
            queue=spec.get("queue"),
            priority=spec.get("priority"),
            attempts=status.get("attempts", 0),
            progress=progress(status),
            items=status.get("items", ""),
            failed_items=status.get("failedItems", 0),
            workflow=labels.get(names.WORKFLOW),
            labels=labels,
            title=title(body),
            created_at=moment(meta.get("creationTimestamp")),
            started_at=moment(status.get("startedAt")),
            finished_at=moment(status.get("finishedAt")),
            dead_spans=dead_spans(status),
            errors=[Failure.model_validate(error) for error in status.get("errors", ())] if errors else [],
        )

    @property
    def final(self) -> bool:
        return self.phase in FINAL_PHASES


@dataclass(slots=True)
class TenantRow(View):
    executing: int = 0
    available: int = 0


def _rate(limits: Object) -> str | None:
    rate = limits.get("rateLimit")
    return f"{rate['count']}/{rate['per']}" if rate else None


@dataclass(slots=True)
class QueueRow(View):
    """A queue that has a Queue object, or Jobs."""

    name: str
    declared: bool = False
    concurrency: int = DEFAULT_CONCURRENCY
    rate_limit: str | None = None
    """Such as `100/1m`."""
    suspended: bool = False
    message: str = ""
    scheduled: int = 0
    available: int = 0
    executing: int = 0
    retryable: int = 0
    awaiting: int = 0
    completed: int = 0
    discarded: int = 0
    cancelled: int = 0
    oldest_available_at: datetime | None = None
    partition_label: str | None = None
    tenant_concurrency: int | None = None
    tenant_rate_limit: str | None = None
    tenants: dict[str, TenantRow] = field(default_factory=dict)
    """Those that hold a slot or wait for one. The Jobs without the label are under the empty name."""

    @classmethod
    def of(cls, body: Object) -> Self:
        spec = body.get("spec", {})
        partition = spec.get("partition", {})
        return cls(
            name=body["metadata"]["name"],
            declared=True,
            concurrency=spec.get("concurrency", DEFAULT_CONCURRENCY),
            rate_limit=_rate(spec),
            partition_label=partition.get("label"),
            tenant_concurrency=partition.get("concurrency"),
            tenant_rate_limit=_rate(partition),
            suspended=spec.get("suspend", False),
            message=body.get("status", {}).get("message", ""),
        )

    def count(self, job: Object) -> None:
        status = job.get("status", {})
        phase = status.get("phase", "Scheduled").lower()
        self._add(phase, status.get("tenant"), 1)
        if phase == "available" and (
            due := moment(status.get("dueAt") or job["metadata"]["creationTimestamp"])
        ):
            self.oldest_available_at = min(due, self.oldest_available_at or due)

    def count_entries(self, batch: Object) -> None:
        tenant = entries.labels_of(batch).get(self.partition_label or "", "")
        for phase, count in entries.tally(batch).items():
            self._add(phase.lower(), tenant, count)

    def _add(self, phase: str, tenant: str | None, count: int) -> None:
        setattr(self, phase, getattr(self, phase) + count)
        if count and self.partition_label and tenant is not None and phase in ("executing", "available"):
            row = self.tenants.setdefault(tenant, TenantRow())
            setattr(row, phase, getattr(row, phase) + count)


@dataclass(slots=True)
class ScheduleRow(View):
    name: str
    cron: str
    time_zone: str
    overlap: str
    suspended: bool
    runs: str
    """Job or Workflow."""
    message: str
    active: int
    triggers: int
    """How many triggers and backfills have runs left to create."""
    last_run: str | None
    last_run_at: datetime | None
    """When the last run was created. This and `last_phase` are None once that run is deleted."""
    last_phase: str | None
    last_at: datetime | None
    """The last tick, even if it was skipped."""
    next_at: datetime | None

    @classmethod
    def of(cls, body: Object, last_run: Row | None) -> Self:
        spec, status = body["spec"], body.get("status", {})
        return cls(
            name=body["metadata"]["name"],
            cron=spec["cron"],
            time_zone=spec.get("timeZone", "UTC"),
            overlap=spec.get("overlap", "Skip"),
            suspended=spec.get("suspend", False),
            runs="Job" if "job" in spec else "Workflow",
            message=status.get("message", ""),
            active=status.get("active", 0),
            triggers=len(status.get("backfills", ())),
            last_run=status.get("lastRun"),
            last_run_at=last_run.created_at if last_run else None,
            last_phase=last_run.phase if last_run else None,
            last_at=moment(status.get("lastTickAt")),
            next_at=moment(status.get("nextTickAt")),
        )
