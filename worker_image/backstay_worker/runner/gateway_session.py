"""A runner's side of the protocol: the poll, which attempts it holds, and the delivery of results."""

from __future__ import annotations

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable

from backstay_worker import codec, wire
from backstay_worker.runner.connection import MAX_BACKOFF, Connection, Gateway
from backstay_worker.runner.threads import Threads

REMEMBERED = 4096
"""Acknowledged ids that are kept, so that a `start` that arrives after its result is ignored."""
REPEAT_PROGRESS_SECONDS = 20
"""Unchanged progress is sent again after this long, since a gateway may die before it has stored it."""
GATHER_SECONDS = 0.003
"""While other attempts run, a result waits this long to share a request with theirs."""
SHARED_BYTES = 8 * 1024
"""A larger result has a request of its own."""

log = logging.getLogger(__package__)


class GatewaySession:
    """Calls `start` and `stop` at most once for each attempt, and `changed` when it falls idle or drains.

    The callbacks come from other threads, and must not block. Call `deliver` once for every `start`.
    """

    def __init__(
        self,
        gateway: Gateway,
        start: Callable[[wire.Assignment], object],
        stop: Callable[[str], object],
        changed: Callable[[], object],
    ) -> None:
        self._gateway = gateway
        self._connection = Connection(gateway)
        self._threads = Threads()
        self._start, self._stop, self._changed = start, stop, changed
        self._lock = threading.RLock()
        self._held: dict[str, bool] = {}  # id -> whether it is stopping
        self._acknowledged: OrderedDict[str, None] = OrderedDict()
        self._gathered: dict[str, bytes] = {}  # id -> a result that is about to be sent
        self._progress: dict[str, tuple[wire.Progress, float]] = {}  # id -> the last sent, and when
        self._sending_progress: set[str] = set()
        self._draining = self._poll_says_draining = False
        self.drain_told_at: float | None = None
        self.heard_at: float | None = None

    @property
    def idle(self) -> bool:
        return not self._held

    @property
    def served(self) -> bool:
        """Whether any result has been acknowledged."""
        return bool(self._acknowledged)

    def open(self) -> None:
        """Start polling, which tells the gateway that the runner is ready."""
        if self.heard_at is None:
            self.heard_at = time.monotonic()
            self._threads.start(self._poll)

    def drain(self) -> None:
        with self._lock:
            if not self._draining:
                self._draining = True
                self._connection.abandon()

    def stopping(self, attempt_id: str) -> None:
        with self._lock:
            self._held[attempt_id] = True

    def deliver(self, attempt_id: str, result: bytes) -> None:
        """Send an encoded Result until it is acknowledged."""
        with self._lock:
            self.stopping(attempt_id)
            if len(result) > SHARED_BYTES or (not self._gathered and all(self._held.values())):
                self._threads.start(self._send, attempt_id, result)
                return
            if not self._gathered:
                self._threads.start(self._send_gathered)
            self._gathered[attempt_id] = result

    def interim(self, result: wire.Result) -> None:
        """Send the results so far of a batch that goes on. Its final result repeats them."""
        self._threads.start(self._gateway.call, wire.RESULT_PATH, codec.encode(result).encode())

    def progress(self, attempt_id: str, progress: wire.Progress) -> None:
        """Send it unless it is no news, or the last is still on its way. Call it again and again."""
        with self._lock:
            last, sent_at = self._progress.get(attempt_id, (None, 0))
            recent = progress == last and time.monotonic() - sent_at < REPEAT_PROGRESS_SECONDS
            if recent or attempt_id in self._sending_progress:
                return
            self._progress[attempt_id] = progress, time.monotonic()
            self._sending_progress.add(attempt_id)
        request: wire.ProgressRequest = {"id": attempt_id, **progress}
        self._threads.start(self._send_progress, request)

    def _send_progress(self, request: wire.ProgressRequest) -> None:
        self._gateway.call(wire.PROGRESS_PATH, codec.encode(request).encode())
        self._sending_progress.remove(request["id"])

    def _send_gathered(self) -> None:
        time.sleep(GATHER_SECONDS)
        with self._lock:
            results, self._gathered = self._gathered, {}
        body = b"[%b]" % b",".join(results.values())
        if len(results) > 1 and self._gateway.call(wire.RESULTS_PATH, body).status == 200:
            self._acknowledge(results)
            return
        for attempt_id, result in results.items():
            self._threads.start(self._send, attempt_id, result)

    def _send(self, attempt_id: str, result: bytes) -> None:
        while (reply := self._gateway.call(wire.RESULT_PATH, result)).status not in (200, 409):
            log.warning("the result of %s was refused: %s", attempt_id, reply.message)
            time.sleep(MAX_BACKOFF)
        self._acknowledge([attempt_id])

    def _acknowledge(self, attempt_ids: Iterable[str]) -> None:
        with self._lock:
            for attempt_id in attempt_ids:
                self._acknowledged[attempt_id] = None
                if len(self._acknowledged) > REMEMBERED:
                    self._acknowledged.popitem(last=False)
                del self._held[attempt_id]
                self._progress.pop(attempt_id, None)
        if self.idle:
            self._changed()

    def _poll(self) -> None:
        empty_polls = 0
        while True:
            asked_at = time.monotonic()
            try:
                reply = self._connection.call(wire.POLL_PATH, self._report, self._sent)
                if reply.status != 200:
                    raise ValueError(reply.message)
                self.heard_at = time.monotonic()
                empty_polls = 0 if self._obey(codec.decode(reply.body)) else empty_polls + 1
            except Exception as error:  # A runner that stopped polling could never be told to stop.
                log.warning("the poll failed: %s", error)
                time.sleep(MAX_BACKOFF)
            if empty_polls > 3:  # Never spin on a gateway that answers at once with nothing new.
                time.sleep(max(0, asked_at + 0.05 - time.monotonic()))

    def _report(self) -> bytes:
        with self._lock:
            self._poll_says_draining = self._draining
            stopping = [attempt_id for attempt_id, stopping in self._held.items() if stopping]
            poll: wire.Poll = {"held": list(self._held), "stopping": stopping, "draining": self._draining}
        return codec.encode({**poll, "moves_artifacts": True, "runs_entries": True}).encode()

    def _sent(self) -> None:
        if self._poll_says_draining and self.drain_told_at is None:
            self.drain_told_at = time.monotonic()
            self._changed()

    def _obey(self, orders: wire.PollReply) -> bool:
        """Whether any order was new. Stops come first, so an attempt in both lists never starts."""
        any_new = False
        with self._lock:
            for attempt_id in orders.get("stop", ()):
                if attempt_id in self._acknowledged or self._held.get(attempt_id):
                    continue
                any_new = True
                if attempt_id in self._held:
                    self._held[attempt_id] = True
                    self._stop(attempt_id)
                else:
                    self._decline(attempt_id, "stopped")
            for assignment in orders.get("start", ()):
                attempt_id = assignment["id"]
                if attempt_id in self._acknowledged or attempt_id in self._held:
                    continue
                any_new = True
                if self._draining:
                    self._decline(attempt_id, "interrupted")
                else:
                    self._held[attempt_id] = False
                    self._start(assignment)
        return any_new

    def _decline(self, attempt_id: str, outcome: wire.Outcome) -> None:
        result: wire.Result = {"id": attempt_id, "outcome": outcome, "started": False}
        self.deliver(attempt_id, codec.encode(result).encode())
