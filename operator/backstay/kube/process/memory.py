"""Keeps the operator's process small, and gives memory back to the system once it has gone idle."""

import asyncio
import ctypes
import gc
import importlib
import sys
import time
from collections.abc import Callable

from backstay.api import names
from backstay.outputs import entry_args
from backstay.outputs.value_store import ValueStore

_LOOK_SECONDS, _CLOSING_SECONDS = 3, 0.1
_BUSY = 0.05
"""The share of a core above which it counts as working."""
_RELEASE_AT = (1, 5, 10)
"""Idle looks in a row. A finished run's steps leave memory only after 10 or 20 s."""


def import_kopf_alone() -> None:
    """kopf imports the `kubernetes` package if it can. That takes 9 MB, for helpers that go unused here."""
    if "kubernetes" not in sys.modules:
        sys.modules["kubernetes"] = None  # type: ignore[assignment]
        importlib.import_module("kopf")
        del sys.modules["kubernetes"]


async def return_when_idle(value_store: ValueStore, close_idle_connections: Callable[[], None]) -> None:
    idle_looks = max(_RELEASE_AT)
    while True:
        spent = time.process_time()
        await asyncio.sleep(_LOOK_SECONDS)
        is_busy = time.process_time() - spent > _BUSY * _LOOK_SECONDS
        idle_looks = 0 if is_busy else idle_looks + 1
        if idle_looks in _RELEASE_AT:
            close_idle_connections()
            await asyncio.sleep(_CLOSING_SECONDS)
            _release(value_store)


def _release(value_store: ValueStore) -> None:
    """Each small object that a cache keeps from a busy time holds on to a page of memory."""
    value_store.forget_all()
    entry_args.forget_all()
    names.step_job.cache_clear()
    gc.collect()
    # The operator's image has glibc, but `backstay operator` also runs where there is none.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
