"""The `spec.link` of a Job or Workflow that the operator made: its parent, and what it takes from it."""

from typing import Literal

from pydantic import Field

from backstay.api import limits
from backstay.api.base import Model, Object, Owner, PositiveDuration, Stored
from backstay.api.resources.daemon import Daemon

Role = Literal["step", "undo", "finally", "rescue", "remind", "children", "subflow", "detached", "entries"]


class Link(Model):
    """Set by the operator. Do not write it."""

    role: Role
    """Its role under its parent."""
    parent: Owner | None = None
    """The Workflow or Job that waits for it."""
    workflow: str | None = None
    """The name of the outermost run."""
    step: str | None = None
    """The step that it runs or undoes."""
    batch: int | None = None
    """The number of its batch in a fan-out."""
    span: list[int] | None = Field(None, min_length=2, max_length=2)
    """The indexes of its first and last item, if it carries only part of its batch."""
    batched: bool | None = None
    """Whether its data holds many items."""
    automatic: bool | None = None
    """Whether its fan-out sizes its own batches, from how long its Jobs take."""
    handed_on: bool | None = None
    """Whether its item had a first attempt in a batch, whose result is in its data."""
    round: int | None = None
    """How often its run had been retried when it was made."""
    key: str | None = None
    """The idempotency key. For a Workflow, that of the Job that made it."""
    data: Stored | None = None
    """For a Job, its resolved args and other input. For a Workflow, its spec."""
    secret: bool | None = None
    """Whether it can read an output that is stored as a Secret."""
    anchor: Owner | None = None
    """The owner of the Workflows that this Job starts, so that they outlive it."""
    output_owner: Owner | None = Field(default=None, alias="keeper")
    """The owner of its stored output. By default the Job itself."""
    template: str | None = None
    """The sub-flow that it calls."""
    daemon: Daemon | None = None
    """Its step's, if its command is a server."""
    undo: list[str] | None = None
    """The Workflows to undo before its own program runs."""
    cache_entry: str | None = None
    """For an undo: the id of its step's entry in the step cache, which it drops."""
    every: PositiveDuration | None = None
    """For a reminder: how long after each run it is due again."""
    keep_failed: bool | None = None
    """Whether its children are not undone when one fails, because its run may go on or be retried."""
    defaults: Object | None = None
    """Its worker's defaults, for its children."""
    step_jobs: bool | None = None
    """Whether a run above it has `stepJobs`."""
    workspace: str | None = None
    """The claim of the run's shared volume."""
    nested_in: str | None = None
    """The steps and items above it, joined by dots. It outlasts their Jobs, which a fan-out deletes."""
    depth: int = Field(0, ge=0, le=limits.DEPTH + 1)
    """How deeply it is nested."""
    held_keys: list[str] | None = None
    """Digests of the serial keys that the Jobs and Workflows above it hold."""
