"""The JobBatch: one task, and the args of many Jobs."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from backstay.api import limits
from backstay.api.base import Duration, Model, Object, Resource, Stored, Time
from backstay.api.resources.job import JobSpec
from backstay.api.resources.status import WorkStatus
from backstay.api.resources.task import Args, check_args_size
from backstay.api.stored import values

OWN_JOB_FIELDS = ("unique", "serialKey", "deps", "cache", "external", "artifacts", "http", "resource")
"""With any of these in its task, an entry is a Job from the start."""


def count_entries(text: str) -> int:
    """Raises ValueError unless it is the JSON text of a batch's args."""
    if len(text) > limits.ENTRIES_JSON:
        raise ValueError(f"it is larger than {limits.ENTRIES_JSON} characters: split it over several batches")
    if not isinstance(entries := values.loads(text), list) or not 0 < len(entries) <= limits.ENTRIES:
        raise ValueError(f"must be the text of a JSON list with 1 to {limits.ENTRIES} entries")
    for position, entry in enumerate(entries):
        if not isinstance(entry, dict):
            raise ValueError(f"the entry at position {position} is not a JSON object")
        if 4 * len(text) > limits.VALUE:
            check_args_size(values.dumps(entry))
    return len(entries)


def _check_entries_json(stored: str) -> str:
    if not values.is_reference(stored):
        count_entries(values.unpack(stored))
    return stored


class JobBatchSpec(Model):
    """One task, and the args of each Job that runs it."""

    task: JobSpec
    """What every entry runs. An entry's args are laid over the task's."""
    args: list[Args] | None = Field(None, min_length=1, max_length=limits.ENTRIES)
    """The args of each entry. The entry at position 3 is the Job `NAME-3`."""
    args_json: Annotated[Stored, AfterValidator(_check_entries_json)] | None = None
    """In place of `args`: that list as JSON text, which arrives exactly.

    In a batch that the client made, a long text is kept in a ConfigMap, which this then names.
    """
    cancel: bool | None = None
    """Set to true to stop every entry that has not finished."""
    stop: dict[str, Literal["Cancel", "Delete"]] | None = Field(None, max_length=limits.ENTRIES)
    """Single entries to cancel or delete, by position, as in `{"3": Cancel}`.

    A cancel makes a Job of an entry that was cancelled or discarded in the batch.
    """
    ttl: Duration | None = None
    """Delete the batch this long after it finishes. The entries that have become Jobs stay."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.args is None) == (self.args_json is None):
            raise ValueError("set exactly one of args and argsJson")
        if self.task.link or self.task.cancel:
            raise ValueError("task.link and task.cancel do not apply: to stop the batch, set spec.cancel")
        return self


class JobBatchStatus(WorkStatus):
    """How far its entries are."""

    phase: Literal["Pending", "Running", "Completed", "Cancelled", "Failed"] | None = None
    """Completed once every entry has ended. Failed if any was Discarded, or its spec cannot be read."""
    started_at: Time | None = None
    """When its first entries were given to a pool, or became Jobs."""
    finished_at: Time | None = None
    """When it became final."""
    due_at: Time | None = None
    """The earliest start of its entries."""
    queue: str | None = None
    """Its queue, once its worker's defaults are applied."""
    items: str | None = None
    """Entries that have ended, of all."""
    failed_items: int | None = None
    """Entries that were Discarded."""
    ledger: Stored | None = None
    """What has become of each entry."""
    carriers: dict[str, list[int]] | None = None
    """By number, the Jobs that now carry entries to a pool, each with its first and last position."""
    journalled: bool | None = None
    """Whether its carriers are in the namespace's Journal, and are not API objects."""


class JobBatch(Resource):
    """One task, and the args of many Jobs."""

    kind: Literal["JobBatch"] = "JobBatch"
    spec: JobBatchSpec
    """One task, and the args of each Job that runs it."""
    status: JobBatchStatus | None = None
    """How far its entries are."""

    @model_validator(mode="after")
    def _leaves_room_for_positions(self) -> Self:
        if len(self.metadata.name) > limits.BATCH_NAME:
            raise ValueError(f"its name begins each entry's, so it may have {limits.BATCH_NAME} characters")
        return self


def entry_args(spec: Object) -> list[Object]:
    """Each entry's own args, from a stored spec."""
    return list(spec["args"] if "args" in spec else values.loads(values.unpack(spec["argsJson"])))
