"""Conditions, derived from a phase: for `kubectl wait`, and for tools that follow kstatus."""

from datetime import datetime

from backstay.api import limits
from backstay.api.base import Metadata
from backstay.api.resources.job import JobStatus
from backstay.api.resources.job_batch import JobBatchStatus
from backstay.api.resources.status import Condition
from backstay.api.resources.workflow import WorkflowStatus
from backstay.api.stored import values
from backstay.api.stored.journal import is_journalled

_SHORT = 256


def stamp(status: JobStatus | WorkflowStatus | JobBatchStatus, metadata: Metadata, now: datetime) -> None:
    """Finish a status before it is written."""
    status.message = values.clip(status.message, limits.MESSAGE) if status.message else None
    status.observed_generation = metadata.generation
    if is_journalled(metadata.uid):
        return  # The tools that read conditions see only API objects.
    phase = status.phase or ""
    completed = phase == "Completed"
    if status.finished_at:
        wanted = {"Complete": completed, "Failed": not completed, "Finished": True}
        wanted |= {} if completed else {"Stalled": True}
    else:
        wanted = {"Stalled" if phase == "Held" else "Reconciling": True}
    before = {(old.type, old.status == "True"): old for old in status.conditions or ()}
    status.conditions = [
        before.get((kind, holds))
        or Condition(
            type=kind,
            status="True" if holds else "False",
            reason="InProgress" if kind == "Reconciling" else status.reason or phase,
            message=values.clip(status.message or "", _SHORT) if kind in ("Failed", "Stalled") else "",
            last_transition_time=now,
        )
        for kind, holds in wanted.items()
    ]
