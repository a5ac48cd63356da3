"""A chain: Jobs of which each enqueues its own handler, due at once, and nothing else.

Its links are the entries of a JobBatch that grows by one as each completes. Its status goes to the
journal with its carriers, so a link costs one commit. A link that does anything else becomes a Job, as any
entry does, and so does the last that the batch has room for. What that Job enqueues begins a new batch,
even once the journal is off, since a cancel follows a chain from batch to batch.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from backstay.api import limits, names
from backstay.api.base import Object
from backstay.api.stored import entries, values
from backstay.api.stored.fields import label
from backstay_worker import wire

FOLLOWED_BY = "followed_by"
"""The key in a carrier's `batch` for the digest of what its entry may enqueue."""


def digest_of(children: Sequence[wire.Child]) -> str | None:
    """The same for all the links of one chain. None if these children cannot be a link."""
    if len(children) != 1 or len((child := children[0])["args"]) > limits.CHAIN_ARGS:
        return None
    is_enqueued = child["mode"] == "fire_and_forget"
    return names.digest(child["handler"], values.canonical(child["task"]), length=16) if is_enqueued else None


def digest_in(batch: Object) -> str | None:
    """That of its links, if it holds a chain: one entry to begin with, and those that were added."""
    ledger = entries.ledger_of(batch)
    digest: str | None = batch["metadata"].get("annotations", {}).get(names.CHAIN)
    return digest if len(ledger.states) == len(ledger.added) + 1 else None


def batch_of(job: Object) -> tuple[str, str] | None:
    """If the Job was an entry of a chain's batch, the name and UID of that."""
    annotations, place = job["metadata"].get("annotations", {}), entries.split_name(job["metadata"]["name"])
    if place and names.CHAIN in annotations and names.CREATOR in annotations:
        return place[0], annotations[names.CREATOR]
    return None


def next_args(carried: Object, children: Sequence[wire.Child]) -> str | None:
    """The args of the next link, if that is what a carrier's entry has registered."""
    if FOLLOWED_BY in carried and carried[FOLLOWED_BY] == digest_of(children):
        with suppress(ValueError):
            if isinstance(args := values.loads(children[0]["args"]), dict):
                return values.dumps(args)
    return None


def last_of(batch: Object, batches: Iterable[Object]) -> Object:
    """The batch that its chain has got to, which may be this one."""
    by_earlier = {label(each, names.FOLLOWS): each for each in batches}
    while digest_in(batch) and batch["metadata"]["name"] in by_earlier:
        batch = by_earlier.pop(batch["metadata"]["name"])
    return batch


def is_journalled(batch: Object) -> bool:
    return bool(digest_in(batch) and batch.get("status", {}).get("journalled"))


def can_grow(batch: Object) -> bool:
    return bool(digest_in(batch)) and len(batch["status"]["ledger"]) < limits.CHAIN_LEDGER
