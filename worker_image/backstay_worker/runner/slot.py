"""A slot's process, which runs one attempt after another until one of them fails.

Each message on its channel is a length and a marshalled tuple: a Request in, an Answer out. An empty message
tells the process to exit because it is being replaced. The channel's end says that the runner is ending.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import io
import marshal
import os
import signal
import socket
import struct
import sys
import termios
import time
from collections.abc import Awaitable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from backstay_worker import codec, wire
from backstay_worker.handlers import Handler
from backstay_worker.runner import linux
from backstay_worker.runner.batch_progress import BatchProgress
from backstay_worker.runner.execution import execute, result_of
from backstay_worker.runner.item_failures import ItemFailures
from backstay_worker.runner.latest_progress import LatestProgress
from backstay_worker.runner.log_tail import ITEM_FAILED, NEXT_ITEM, failure_notes

if TYPE_CHECKING:
    from backstay_worker.runner.connection import Gateway
    from backstay_worker.runner.event_loop import HandlerLoop

LENGTH = struct.Struct("!I")
_NO_BYTES = bytes(4)


class Request(NamedTuple):
    assignment: wire.Assignment
    scratch: str | None
    familiar_errors: list[str]


class Answer(NamedTuple):
    body: bytes
    """The encoded Result."""
    reusable: bool
    """Every call of the handler returned, and left no task of the app's on the event loop."""
    paused_by: str | None
    """The kind of error for which the rest of the batch needs a new process."""


def serve(
    handlers: Handler | Mapping[str, Handler],
    environ: Mapping[str, str],
    channel_fd: int,
    log_fd: int,
    batch_fd: int,
) -> None:
    """Returns when the supervisor closes the channel, so that all the app's `atexit` hooks run."""
    linux.signal_when_parent_dies(signal.SIGKILL)
    os.dup2(log_fd, 1)
    os.dup2(log_fd, 2)
    os.set_inheritable(log_fd, False)
    slot = _Slot(handlers, environ, BatchProgress(batch_fd), LatestProgress(batch_fd), log_fd)
    os.close(batch_fd)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # Python reseeds its own `random` after a fork; NumPy does not.
    # `atexit` runs the latest hook first, so this one exits before the hooks that the app's import added.
    # Those may remove what other slots still use.
    atexit.register(_exit_now)
    pid = os.getpid()
    with socket.socket(fileno=channel_fd) as channel, channel.makefile("rb") as messages:
        channel.set_inheritable(False)
        channel.setblocking(True)  # Whatever default timeout the app has set.
        while (header := messages.read(LENGTH.size)) and (message := messages.read(*LENGTH.unpack(header))):
            answer = marshal.dumps(tuple(slot.run(Request(*marshal.loads(message)))))
            if os.getpid() != pid:  # A process that the handler forked must not report a result.
                os._exit(0)
            channel.sendall(LENGTH.pack(len(answer)) + answer)
    slot.cancel_tasks()
    if header:
        atexit._run_exitfuncs()  # Python's own exit would first wait for threads, and run queued work.
        _exit_now()
    atexit.unregister(_exit_now)


def _exit_now() -> NoReturn:
    flush()
    os._exit(0)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # The app may have closed or replaced it.
            stream.flush()


class _Slot:
    """Runs attempts, and is their Services. The loop and the gateway are made on first use."""

    def __init__(
        self,
        handlers: Handler | Mapping[str, Handler],
        environ: Mapping[str, str],
        batch: BatchProgress,
        latest: LatestProgress,
        log_fd: int,
    ) -> None:
        self._handlers, self._log_fd = handlers, log_fd
        self._environ = environ
        self._batch, self._latest = batch, latest
        self._attempt_id = ""
        self._loop: HandlerLoop | None = None

    def run(self, request: Request) -> Answer:
        assignment, scratch, batch = request.assignment, request.scratch, self._batch
        self._attempt_id = assignment["id"]
        batch.load()
        failures, failed_before = ItemFailures(request.familiar_errors), batch.failures
        secret, began = assignment.get("secret", False), time.monotonic()
        try:
            with _inside(scratch) if scratch else contextlib.nullcontext():
                result = execute(
                    assignment,
                    self._handlers,
                    self,
                    wait=self._wait,
                    batch_progress=batch,
                    failures=failures,
                    on_item_failure=_mark_log,
                    next_item=partial(self._next_item, scratch),
                )
        except BaseException as error:
            # Python's own exit would print the exception, secret or not, and run the app's `atexit` hooks.
            flush()
            if isinstance(error, SystemExit) and isinstance(error.code, int | None):
                os._exit(error.code or 0)
            _print(f"{type(error).__name__} ended the process")
            os._exit(1)
        if assignment.get("timed"):
            result.setdefault("seconds", time.monotonic() - began)
        flush()
        if "entries_of" in (assignment.get("batch") or ()):
            for failure in result.get("failures", [])[failed_before:]:
                for note in failure_notes(result_of(self._attempt_id, failure), secret=secret):
                    _print(f"{NEXT_ITEM.format(failure['position'])}\n{note}")
        else:
            for note in failure_notes(result, secret=secret, failures_before=failed_before):
                _print(note)
        failed = failures.first_kind or (result["started"] and result["outcome"] not in ("complete", "batch"))
        reusable = not (failed or (self._loop and self._loop.app_tasks()))
        return Answer(
            codec.encode(result).encode(), reusable, failures.first_kind if failures.move_on else None
        )

    def _next_item(self, scratch: str | None, position: int) -> bool:
        """An item of an automatic batch starts as an attempt does: with no leftovers, and its own log."""
        if (scratch and any(Path(scratch).iterdir())) or (self._loop and self._loop.app_tasks()):
            return False
        # In this order, since the supervisor sets the flag before it empties the pipe.
        if fcntl.ioctl(self._log_fd, termios.FIONREAD, _NO_BYTES) != _NO_BYTES or self._batch.has_printed():
            os.write(self._log_fd, f"{NEXT_ITEM.format(position)}\n".encode())
        self._batch.note_current(position)
        self._latest.clear()
        return True

    def cancel_tasks(self) -> None:
        if self._loop:
            self._loop.cancel_all()

    def output(self, step: str) -> Any:
        request: wire.OutputRequest = {"id": self._attempt_id, "step": step}
        with self._batch.paused():  # It waits for as long as the object store is away.
            return self._ask(wire.OUTPUT_PATH, request, missing=KeyError)

    def count(self, labels: dict[str, str], completed: int) -> int:
        request: wire.CountRequest = {"id": self._attempt_id, "labels": labels, "completed": completed}
        return int(self._ask(wire.COUNT_PATH, request, missing=RuntimeError))

    def progress(self, progress: wire.Progress) -> None:
        self._latest.write(progress)

    def _ask(self, path: str, request: object, missing: type[Exception]) -> Any:
        reply = self._gateway.call(path, codec.encode(request).encode())
        if reply.status != 200:
            raise (missing if reply.status == 404 else RuntimeError)(reply.message)
        return codec.decode(reply.body)

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        if self._loop is None:
            import asyncio

            from backstay_worker.runner.event_loop import HandlerLoop

            self._loop = HandlerLoop()
            asyncio.set_event_loop(self._loop.loop)
        return self._loop.run(awaitable)

    @cached_property
    def _gateway(self) -> Gateway:
        from backstay_worker.runner.connection import Gateway

        return Gateway(self._environ)


@contextlib.contextmanager
def _inside(folder: str) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(folder)
    os.environ["HOME"] = os.environ["PWD"] = folder
    try:
        yield
    finally:
        os.chdir(before)


def _mark_log(position: int) -> None:
    flush()
    _print(ITEM_FAILED.format(position))


def _print(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, text.rstrip("\n").encode() + b"\n")
