"""Size limits that are small enough for a workload of a few steps to cross them."""

import random
from contextlib import ExitStack, contextmanager
from unittest import mock

from backstay.api import limits
from backstay.engine import journalling
from backstay.engine.job import after_attempt
from backstay.outputs import kubernetes_backend
from backstay.runtime.core import writer
from backstay.runtime.journal import chunks, log, records
from backstay.runtime.workflow import reconciler

# Every anchor fits in one part of this size, as the operator requires.
_PART = 2500
_SEVERAL_PARTS = random.Random(0).randbytes(_PART).hex()

# What happens past each limit, where the limit is, and the values that a seed may give it.
LIMITS = {
    "a batch is split": (limits, "BATCH_INPUT", (1, 250, 600)),
    "a batch ends early": (limits, "BATCH_RESULTS", (1, 100)),
    "a page is full of bytes": (limits, "PAGE", (1, 150)),
    "a page is full of Jobs": (limits, "PAGE_JOBS", (1, 2)),
    "an item's error is dropped": (limits, "RETRY_MESSAGES", (0,)),
    "a discarded entry stays in its batch": (limits, "FEW_ENTRY_JOBS", (0, 0, 1)),
    "batches take turns": (limits, "FEW_ENTRIES", (0, 4)),
    "the ledger is stored apart": (reconciler, "_INLINE_LEDGER", (0, 250)),
    "an input is stored apart": (writer, "_INLINE", (0, 100)),
    "children are stored apart": (after_attempt, "_INLINE_CHILDREN", (0,)),
    "a value is packed": (kubernetes_backend, "_PLAIN_UP_TO", (0, 100)),
    "a value has several parts": (kubernetes_backend, "PART", (_PART,)),
    "a member's output is stored apart": (journalling, "LARGEST_INLINE", (0,)),
    "a chunk is full": (chunks, "_FULL", (0, 400, 1000)),
    "a commit fills several chunks": (chunks, "_LARGEST", (0,)),
    "the log is rewritten": (log, "_WORTH_REWRITING", (0, 2000)),
    "a record has segments": (records, "_LARGEST_TAIL", (0,)),
}
# A tail's limits keep their order, and so are shrunk together.
_TAIL = {"_SEAL_FIRST": (0, 1500), "_NO_ROOM": (6000,), "_LARGEST_TAIL": (7000,)}
# These are always set, so that a dozen items which take a second each are batched.
AUTOMATIC = {"UNBATCHED_ITEMS": (4,), "BATCH_SECONDS": (3, 10, 30), "BATCH_SECONDS_AT_MOST": (0.1, 1.5, 5)}


def paddings(workload):
    """For outputs. A sub-flow's anchor holds its args, and so the outputs that they name."""
    return ["", "", "x" * 100, *([] if "subflows" in workload.features else [_SEVERAL_PARTS])]


@contextmanager
def shrunk(dice):
    """Shrink some of the limits, or none. Gives the new values by name."""
    share, chosen = dice.choice((0, 0.4, 0.8)), {}
    with ExitStack() as stack:
        for module, name, sizes in LIMITS.values():
            if dice.random() < share:
                chosen[name] = stack.enter_context(mock.patch.object(module, name, dice.choice(sizes)))
        for name, sizes in _TAIL.items() if dice.random() < share else ():
            chosen[f"log.{name}"] = stack.enter_context(mock.patch.object(log, name, dice.choice(sizes)))
        for name, sizes in AUTOMATIC.items():
            stack.enter_context(mock.patch.object(limits, name, dice.choice(sizes)))
        yield chosen
