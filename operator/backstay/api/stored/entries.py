"""A JobBatch's record of its entries, and how an entry is named."""

import re
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Literal, NamedTuple

from pydantic import Field

from backstay.api import kinds, limits, names
from backstay.api.base import Model, Object
from backstay.api.resources.job_batch import entry_args
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.api.stored.fields import is_dead, label, uid_of
from backstay_worker import wire

name_of = wire.entry_name
_POSITION = re.compile("0|[1-9][0-9]{0,3}")
_NAME = re.compile(f"(.+)-({_POSITION.pattern})")


class State(StrEnum):
    """What has become of one entry."""

    WAITING = "."
    CARRIED = "r"
    COMPLETED = "c"
    DISCARDED = "d"
    """It is in the dead set, and has no Job."""
    CANCELLED = "x"
    DELETED = "-"
    LEAVING = "l"
    """It is to become a Job, which may exist already."""
    JOB = "j"
    JOB_COMPLETED = "C"
    JOB_DISCARDED = "D"
    """Also an entry that was deleted from the dead set."""
    JOB_CANCELLED = "X"


UNFINISHED_IN_BATCH = State.WAITING + State.CARRIED + State.LEAVING
UNFINISHED = UNFINISHED_IN_BATCH + State.JOB
AS_JOB = State.JOB + State.JOB_COMPLETED + State.JOB_DISCARDED + State.JOB_CANCELLED
FAILED = State.DISCARDED + State.JOB_DISCARDED


class Part(NamedTuple):
    """What one attempt did with the entries from `first` to `last`."""

    first: int
    last: int
    report: str
    """The stored `BatchReport`."""
    pod: str
    started_at: str
    finished_at: str


class EntryLedger(Model):
    version: Literal[1] = 1
    states: str
    """One `State` for each entry."""
    carriers_made: int = 0
    parts: list[Part] = Field(default_factory=list, strict=False)
    """Oldest first."""
    added: list[str] = Field(default_factory=list)
    """In a chain: the args of each entry after the first, as JSON text."""
    lost: list[list[int]] = Field(default_factory=list)
    """The first and last position of each carrier that was in a journal which is lost."""

    def count(self, states: str) -> int:
        return sum(map(self.states.count, states))

    def state_at(self, position: int) -> str:
        """Empty if it has no such entry."""
        return self.states[position : position + 1]

    def positions(self, states: str) -> list[int]:
        return [found.start() for found in re.finditer(f"[{re.escape(states)}]", self.states)]

    def among(self, positions: Iterable[int], states: str) -> list[int]:
        """Those of the positions whose entries are in these states, in order."""
        own = self.states
        return sorted(at for at in positions if at < len(own) and own[at] in states)

    def parts_of(self, position: int) -> list[Part]:
        """Those that may have the entry's result, newest first."""
        return [part for part in reversed(self.parts) if part.first <= position <= part.last]

    def text(self) -> str:
        return self.model_dump_json(exclude={name for name in ("added", "lost") if not getattr(self, name)})


@lru_cache(maxsize=64)
def _unpacked(packed: str) -> EntryLedger:
    return EntryLedger.model_validate_json(values.unpack(packed))


def ledger_of(batch: Object) -> EntryLedger:
    """It is shared, so it must not be modified. A batch whose args cannot be read has no entries."""
    if packed := batch.get("status", {}).get("ledger"):
        return _unpacked(packed)
    try:
        return EntryLedger(states=State.WAITING * _count(batch))
    except (ValueError, KeyError, TypeError):
        return EntryLedger(states="")


def _count(batch: Object) -> int:
    if values.is_reference(batch["spec"].get("argsJson", "")):
        return max(min(int(batch["metadata"]["annotations"][names.ENTRIES]), limits.ENTRIES), 0)
    return len(entry_args(batch["spec"]))


def key_of(batch: Object, position: int) -> str:
    """The entry's idempotency key. Until the entry becomes a Job, it also serves as its UID."""
    return f"{uid_of(batch)}-{position}"


def split_name(name: str) -> tuple[str, int] | None:
    """The batch and the position that a name would mean, were it an entry's."""
    found = _NAME.fullmatch(name)
    return (found[1], int(found[2])) if found else None


def carrier_name(batch: Object, number: int | str) -> str:
    return names.derive(f"{batch['metadata']['name'][:40]}-part-{number}", uid_of(batch), str(number))


def is_carrier(job: Object) -> bool:
    """Whether the Job carries entries of a JobBatch to a pool."""
    return label(job, names.ROLE) == "entries"


def was_entry(job: Object, batch: Object, position: int) -> bool:
    return bool(job["spec"].get("link", {}).get("key") == key_of(batch, position))


def stop_asked(batch: Object, position: int) -> str | None:
    """Cancel or Delete, if that has been asked for this entry."""
    asked: str | None = batch["spec"].get("stop", {}).get(str(position))
    return asked or ("Cancel" if batch["spec"].get("cancel") else None)


def stopped(batch: Object, ledger: EntryLedger, states: str, how: str) -> list[int]:
    """The positions of the entries in those states for which `spec.stop` asks that."""
    asked = batch["spec"].get("stop") or {}
    # Either can be thousands, so it goes through the fewer.
    if len(asked) < ledger.count(states):
        named = (int(key) for key, each in asked.items() if each == how and _POSITION.fullmatch(key))
        return ledger.among(named, states)
    return [at for at in ledger.positions(states) if asked.get(str(at)) == how]


def labels_of(batch: Object) -> dict[str, str]:
    """The labels that each of its entries has."""
    meta = batch["metadata"]
    return {**batch["spec"]["task"].get("labels", {}), **meta.get("labels", {}), names.BATCH: meta["name"]}


def waiting_phase(batch: Object) -> str:
    """The phase of an entry that is in no carrier yet."""
    status = batch.get("status", {})
    is_held = "phase" not in status or status.get("reason") in (Reason.NOT_DUE, Reason.WORKER_MISSING)
    return "Scheduled" if is_held else "Available"


def tally(batch: Object) -> dict[str, int]:
    """By phase, the entries for which no Job stands. A carrier stands for one of its own."""
    ledger, carriers = ledger_of(batch), batch.get("status", {}).get("carriers", ())
    return {
        waiting_phase(batch): max(ledger.count(UNFINISHED_IN_BATCH) - len(carriers), 0),
        "Completed": ledger.count(State.COMPLETED),
        "Discarded": ledger.count(State.DISCARDED),
        "Cancelled": ledger.count(State.CANCELLED),
    }


def dead_count(body: Object) -> int:
    """What a Job or a JobBatch adds to the dead set."""
    if body.get("kind") != kinds.JOB_BATCH.name:
        return is_dead(body)
    return ledger_of(body).count(State.DISCARDED) if "failedItems" in body.get("status", ()) else 0


def is_pending(batch: Object | None, position: int) -> bool:
    """Whether the batch has that entry, and will make a Job of it once that is needed."""
    state = ledger_of(batch).state_at(position) if batch else ""
    return state != "" and state not in AS_JOB + State.DELETED


def due_at(batch: Object) -> datetime:
    return datetime.fromisoformat(
        batch.get("status", {}).get("dueAt") or batch["metadata"]["creationTimestamp"]
    )
