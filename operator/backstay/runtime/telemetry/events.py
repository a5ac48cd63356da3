"""Events and log lines for failures and undos. A step that goes well leaves neither."""

import asyncio
import logging
import time
from collections import Counter, deque
from contextlib import suppress
from datetime import datetime, timedelta

from backstay.api import kinds, names
from backstay.api.base import Object, format_time
from backstay.api.resources.workflow import WorkflowPhase
from backstay.api.stored import entries, values
from backstay.api.stored.fields import is_dead
from backstay.ports import StoreError
from backstay.runtime.operator import Operator
from backstay.runtime.telemetry import transitions
from backstay.runtime.telemetry.transitions import Transition

# In a storm of failures Events are dropped, so that they never compete with work for the API server.
_BACKLOG, _LONGEST_WAIT = 100, timedelta(seconds=10)
# After each, the sender rests this many times as long as its write took, within these bounds.
_REST, _PAUSE_SECONDS, _LONGEST_PAUSE = 5, 0.1, 1.0
_NOTE = 1000
_QUIET_PHASES = (None, WorkflowPhase.PENDING, WorkflowPhase.RUNNING, WorkflowPhase.COMPLETED)
_NORMAL_PHASES = (WorkflowPhase.COMPENSATED, WorkflowPhase.CANCELLED)

_log = logging.getLogger(__name__)


class Backlog:
    """Each reason in each namespace has a line. They take turns, so a storm crowds out only its own kind."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, str], deque[tuple[datetime, Object]]] = {}

    def add(self, event: Object, now: datetime) -> None:
        key = event["metadata"]["namespace"], event["reason"]
        self._lines.setdefault(key, deque(maxlen=_BACKLOG)).append((now + _LONGEST_WAIT, event))

    def take(self, now: datetime) -> Object | None:
        if not self._lines:
            return None
        line = self._lines.pop(key := next(iter(self._lines)))
        # The newest Event of a line is sent however late.
        while len(line) > 1 and line[0][0] < now:
            line.popleft()
        _, event = line.popleft()
        if line:
            self._lines[key] = line
        return event


class Events:
    def __init__(self, operator: Operator) -> None:
        self._context, self._ready = operator.context, operator.ready
        self._unsent, self._added = Backlog(), asyncio.Event()
        self._dead: Counter[str] = Counter()
        operator.cache.listen((kinds.JOB, kinds.JOB_BATCH), self._count_dead, journalled=False)
        transitions.follow(operator, self._tell)

    async def run(self) -> None:
        while True:
            while (event := self._unsent.take(self._context.clock.now())) is None:
                self._added.clear()
                await self._added.wait()
            began = time.monotonic()
            with suppress(StoreError):
                await self._context.store.create(event)
            await asyncio.sleep(min(max(_PAUSE_SECONDS, _REST * (time.monotonic() - began)), _LONGEST_PAUSE))

    def _count_dead(self, old: Object | None, new: Object | None) -> None:
        if not (change := entries.dead_count(new or {}) - entries.dead_count(old or {})):
            return
        self._dead[namespace := (new or old or {})["metadata"]["namespace"]] += change
        if old and new and change > 0 and new["kind"] == kinds.JOB_BATCH.name and self._ready.is_set():
            message = (
                f"the dead set has grown to {self._dead[namespace]}: {change} more entries were discarded"
            )
            self._emit(new, "Discarded", message)

    def _tell(self, change: Transition) -> None:
        body, message = change.body, change.after.get("message", "")
        if body["kind"] == kinds.WORKFLOW.name:
            if change.phase not in _QUIET_PHASES:
                self._emit(body, change.phase or "", message, warning=change.phase not in _NORMAL_PHASES)
        elif change.phase and is_dead(body):
            size = self._dead[body["metadata"]["namespace"]]
            self._emit(body, "Discarded", f"the dead set has grown to {size}: {message}")
        elif change.phase == "Discarded":
            self._emit(body, "UndoFailed" if change.is_undo else "Discarded", message)
        # The failure of a JobBatch's entry is told of the Job that it becomes.
        elif (failure := change.failure) and not (change.phase == "Completed" and entries.is_carrier(body)):
            self._emit(body, failure["reason"], f"attempt {failure['attempt']}: {failure['message']}")

    def _emit(self, body: Object, reason: str, message: str, *, warning: bool = True) -> None:
        meta, now = body["metadata"], format_time(self._context.clock.now())
        about = {"kind": body["kind"], "namespace": meta["namespace"], "name": meta["name"]}
        # The log is all that is left of a run whose namespace is deleted.
        _log.log(
            logging.WARNING if warning else logging.INFO, message, extra={"object": about, "reason": reason}
        )
        event = {
            "apiVersion": "v1",
            "kind": kinds.EVENT.name,
            "metadata": {"generateName": f"{meta['name']}-", "namespace": meta["namespace"]},
            "involvedObject": {**about, "apiVersion": body["apiVersion"], "uid": meta["uid"]},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": values.clip(message, _NOTE),
            "source": {"component": names.MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        self._unsent.add(event, self._context.clock.now())
        self._added.set()
