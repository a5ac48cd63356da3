"""The Job or Workflow that a Schedule creates for a tick."""

from datetime import datetime

from backstay.api import names
from backstay.api.base import Object, format_time
from backstay.api.resources.schedule import Backfill, Schedule
from backstay.engine.requests import pending_in

_PASSED_ON = (names.TITLE, names.DESCRIPTION)


def name(schedule: Schedule, tick: datetime, backfill: Backfill | None = None) -> str:
    """A tick has one name however it comes to run, unless it was asked to run again."""
    meta = schedule.metadata
    if backfill and backfill.unscheduled:
        return names.derive(f"{meta.name[:34]}-triggered", meta.uid, backfill.id)
    repeat = (backfill.id,) if backfill and backfill.again else ()
    return names.derive(f"{meta.name[:34]}-{tick:%Y%m%d-%H%M%S}", meta.uid, format_time(tick), *repeat)


def body(schedule: Schedule, tick: datetime, backfill: Backfill | None = None) -> Object:
    """It has no owner: deleting a Schedule must neither undo a live run nor drop a dead Job."""
    meta, job = schedule.metadata, schedule.spec.job
    labels = job.labels if job and job.labels else {}
    annotations = {key: text for key, text in meta.annotations.items() if key in _PASSED_ON}
    annotations |= {names.SCHEDULED_AT: format_time(tick), names.CREATOR: meta.uid}
    return {
        "apiVersion": names.API_VERSION,
        "kind": "Job" if job else "Workflow",
        "metadata": {
            "name": name(schedule, tick, backfill),
            "namespace": meta.namespace,
            "labels": labels | {names.SCHEDULE: meta.name, names.PRUNE: "true"},
            "annotations": annotations | ({names.TRIGGER: backfill.id} if backfill else {}),
        },
        "spec": schedule.spec.run_spec(tick),
    }


def trigger_of(run: Object) -> str | None:
    trigger: str | None = run["metadata"].get("annotations", {}).get(names.TRIGGER)
    return trigger


def would_create_again(schedule: Object, run: Object) -> bool:
    """Whether the Schedule's status does not yet record that it created this run."""
    status, tick = schedule.get("status", {}), run["metadata"]["annotations"].get(names.SCHEDULED_AT)
    if trigger := trigger_of(run):
        request = pending_in(schedule)
        return (request is not None and request.id == trigger) or any(
            each["id"] == trigger and (each["next"] == tick or each.get("unscheduled"))
            for each in status.get("backfills", ())
        )
    if tick in status.get("queued", ()):
        return True
    last = status.get("lastTickAt")
    return bool(tick) and (last is None or datetime.fromisoformat(last) < datetime.fromisoformat(tick))
