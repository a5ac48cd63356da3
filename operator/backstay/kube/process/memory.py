"""Gives memory back to the system once the operator has gone idle after work."""

import asyncio
import ctypes
import gc
import time

from backstay.api import names
from backstay.outputs import entry_args
from backstay.outputs.value_store import ValueStore

_LOOK_SECONDS = 3
_BUSY = 0.05
"""The share of a core above which it counts as working."""


async def return_when_idle(value_store: ValueStore) -> None:
    spent, has_worked = time.process_time(), False
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        is_busy = time.process_time() - spent > _BUSY * _LOOK_SECONDS
        if has_worked and not is_busy:
            _release(value_store)
        spent, has_worked = time.process_time(), is_busy


def _release(value_store: ValueStore) -> None:
    """Each small object that a cache keeps from a busy time holds on to a page of memory."""
    value_store.forget_all()
    entry_args.forget_all()
    names.step_job.cache_clear()
    gc.collect()
    # The operator's image has glibc, but `backstay operator` also runs where there is none.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
