"""The helper containers that move a plain image's artifacts, and a large input or output."""

from __future__ import annotations

import base64
import os
import queue
import stat
import threading
from functools import partial
from pathlib import Path

from backstay_worker import codec, wire
from backstay_worker.runner.connection import Gateway
from backstay_worker.runner.gateway_session import GatewaySession


def fetch(gateway: Gateway, path: Path) -> None:
    reply = gateway.call(wire.INPUT_PATH, b"{}")
    if reply.status != 200:
        raise SystemExit(f"cannot fetch the input: {reply.message}")
    path.write_bytes(reply.body)
    path.chmod(0o644)  # The main container may run as any user.


def get_artifacts(gateway: Gateway, folder: Path) -> None:
    """Exits with an error unless all have come, so that the command does not start."""
    from backstay_worker.artifacts import transfer

    moving = transfer.Transfer(transfer.over_http(gateway))
    if ending := transfer.in_background(
        partial(moving.get, folder, for_any_user=True), started=False
    ).result():
        moving.give_up(ending)
        raise SystemExit(ending.get("message", "the attempt is over"))


def collect(gateway: Gateway, path: Path, artifacts: Path | None = None) -> None:
    """When the gateway asks, store the artifacts and send the file. Returns once that is acknowledged."""
    asked, acknowledged = queue.SimpleQueue[wire.Assignment](), threading.Event()
    session = GatewaySession(gateway, asked.put, stop=lambda _: None, changed=acknowledged.set)
    session.open()
    assignment = asked.get()
    ending = _put_artifacts(gateway, assignment, artifacts) if artifacts else None
    result = {"id": assignment["id"], **ending} if ending else _read(assignment["id"], path)
    session.deliver(assignment["id"], codec.encode(result).encode())
    acknowledged.wait()


def _put_artifacts(gateway: Gateway, assignment: wire.Assignment, folder: Path) -> wire.Ending | None:
    """A command's own failure stands, even if what it has to store cannot be stored."""
    from backstay_worker.artifacts import selection, transfer

    if not (wanted := assignment.get("artifacts")):
        return None
    failed = wanted.get("failed", False)
    moving = transfer.Transfer(transfer.over_http(gateway), assignment["id"])
    made = selection.to_store(wanted, folder, failed=failed)
    ending = transfer.in_background(partial(moving.put, made), started=True).result()
    return None if failed else ending


def _read(attempt_id: str, path: Path) -> wire.Result:
    result: wire.Result = {"id": attempt_id, "outcome": "file", "started": True, "size": 0}
    try:
        # The program chose what is here. A link could name this container's token, and a pipe would block.
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise OSError("not a regular file")
            content = file.read(wire.MAX_FILE + 1)
    except FileNotFoundError:
        return result
    except OSError as error:
        message = f"cannot read the output ({error}): write a regular file that any user can read"
        return {**result, "outcome": "discard", "reason": wire.BAD_OUTPUT, "message": message}
    result["size"] = max(status.st_size, len(content))
    if result["size"] <= wire.MAX_FILE:
        result["output"] = base64.b64encode(content).decode()
    return result
