"""Gives a handler or a stub that is called in the test's process its artifacts, as a runner would."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from backstay.local.artifacts import LocalTransfer
from backstay.testing.loop import SteppedLoop
from backstay_worker import Job, wire
from backstay_worker.artifacts import handler_folder, transfer
from backstay_worker.artifacts.scratch import ScratchFolder
from backstay_worker.artifacts.selection import to_store
from backstay_worker.handlers import Handler
from backstay_worker.runner.execution import result_of


def around(
    execute: Callable[[], wire.Result], assignment: wire.Assignment, moving: LocalTransfer, loop: SteppedLoop
) -> wire.Result:
    if "artifacts" not in assignment:
        return execute()
    with ScratchFolder(prefix="backstay-") as folder:
        assignment["artifacts"]["folder"] = folder
        if ending := loop.wait(moving.get(Path(folder))):
            return result_of(assignment["id"], ending)
        shared, result = handler_folder.SharedFiles(assignment), execute()
        failed = handler_folder.has_failed(assignment, result)
        ending = transfer.attempt(shared.check, started=True) or loop.wait(
            moving.put(handler_folder.to_put(assignment, result))
        )
        return result_of(assignment["id"], ending) if ending and not failed else result


def filling_in(stub: Handler, assignment: wire.Assignment) -> Handler:
    """The stub, with an empty file for each artifact that it must put and has not written."""
    if "artifacts" in assignment:  # A stub has no workspace, so it writes them all in `job.artifacts`.
        assignment["artifacts"]["workspace"] = {}

    @functools.wraps(stub, assigned=(), updated=())  # Its annotation names the type of its args.
    def call(job: Job) -> Any:
        output = stub(job)
        for made in to_store(assignment["artifacts"], job.artifacts) if "artifacts" in assignment else ():
            if made.is_absent():
                made.path.touch()
        return output

    return call
