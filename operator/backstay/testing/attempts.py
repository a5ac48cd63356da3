"""Runs one attempt in a test: a handler, a command, or a stub in place of either."""

import asyncio
import functools
import math
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

from backstay.api.resources.job import Job
from backstay.api.stored import values
from backstay.engine.process import Launch
from backstay.engine.task import artifact_rules, inheritance, retry
from backstay.local import program
from backstay.local.artifacts import LocalTransfer
from backstay.runtime.operator import Operator
from backstay.testing import artifacts
from backstay.testing.apps import Apps
from backstay.testing.backlog import REGISTERED, Enqueued
from backstay.testing.launcher import Turn, TurnLauncher
from backstay.testing.loop import SteppedLoop, outside_any_loop
from backstay.testing.printed import Printed
from backstay.testing.servers import Servers
from backstay.testing.stubs import Stub, Stubs
from backstay_worker import Job as Attempt
from backstay_worker import codec, wire
from backstay_worker.handlers import Handler
from backstay_worker.job import Services
from backstay_worker.outcomes import Verdict
from backstay_worker.runner.event_loop import HandlerLoop
from backstay_worker.runner.execution import execute

Run = Callable[[Coroutine[Any, Any, Any]], Any]


class Progress(NamedTuple):
    """One call of `job.progress`."""

    job: str
    done: float
    total: float | None
    message: str | None


@dataclass(frozen=True, slots=True)
class _Gateway:
    operator: Operator
    run: Run
    attempt: tuple[str, str, str]
    progress: Callable[[wire.Progress], None]

    def output(self, step: str, /) -> Any:
        return codec.decode(self.run(self.operator.dispatch.output(*self.attempt, step)))

    def count(self, labels: dict[str, str], completed: int, /) -> int:
        return self.operator.dispatch.count(*self.attempt, labels, completed)


@dataclass(frozen=True, slots=True)
class WithoutGateway:
    """The Services of a call that is no handler's attempt, and so has only the outputs in its input."""

    progress: Callable[[wire.Progress], None]
    enqueued: Callable[..., list[Enqueued]] | None = None

    def output(self, step: str, /) -> Any:
        raise KeyError(step)

    def count(self, labels: dict[str, str], completed: int, /) -> int:
        if self.enqueued is None:
            raise RuntimeError("a command cannot count Jobs, so neither can its stub")
        return sum(job.phase != REGISTERED for job in self.enqueued(labels=labels))


def time_allowed(launch: Launch) -> timedelta | None:
    """How long a command may run, or a daemon may take to be ready."""
    return launch.task.timeout or (retry.start_timeout(launch.task) if launch.daemon else None)


class Attempts:
    """Handlers are called outside the engine's loop. Those that are `async def` share a loop of their own."""

    def __init__(self, loop: SteppedLoop, launcher: TurnLauncher, run: Run) -> None:
        self.apps, self.stubs = Apps(), Stubs()
        self.errors: list[Exception] = []
        """What the last attempt raised, other than Retry, Discard, Cancel and Snooze."""
        self._servers = Servers()
        self.progress: list[Progress] = []
        self._loop, self._launcher, self._run = loop, launcher, run
        self._handler_loop: HandlerLoop | None = None

    def take(self, turn: Turn, job: Job) -> bool:
        """Returns False if a command has run past its timeout, and still runs."""
        self.errors.clear()
        launch = turn.pod.launch
        stub = self.stubs.find(job, turn.assignment["handler"] if turn.assignment else launch.task.handler)
        del self._launcher.turns[turn]
        if turn.assignment:
            self._call(turn, turn.assignment, stub)
        elif program.is_runner(launch):
            self._launcher.pretend_started(turn) if stub else turn.go.set()
        elif stub:
            self._launcher.stand_in(turn, *self._stub_command(turn, stub))
        else:
            turn.go.set()
            self._loop.settle()
            if (
                turn.pod.group
                or turn.pod.process.moving_artifacts
                or (launch.daemon and not turn.pod.process.reason)
            ):
                timeout = time_allowed(launch)
                with suppress(TimeoutError):
                    seconds = timeout.total_seconds() if timeout else None
                    self._loop.wait(asyncio.wait_for(turn.pod.served_or_ended.wait(), seconds))
                return turn.pod.served_or_ended.is_set()
        return True

    def execute(
        self,
        assignment: wire.Assignment,
        handlers: Handler | Mapping[str, Handler],
        services: Services,
        **options: Any,
    ) -> wire.Result:
        """The runner's `execute`, with any of its options."""
        with outside_any_loop():
            try:
                return execute(assignment, handlers, services, wait=self._await, **options)
            finally:
                if loop := self._handler_loop:  # A runner would replace the process that holds these tasks.
                    loop.cancel(loop.app_tasks())

    def progress_of(self, job: str) -> Callable[[wire.Progress], None]:
        """What records that Job's calls of `job.progress`."""
        return lambda progress: self.progress.append(Progress(job, **progress))

    def close(self) -> None:
        self._servers.close()
        self.apps.close()
        if handler_loop := self._handler_loop:
            with outside_any_loop():
                runner = asyncio.Runner(loop_factory=lambda: handler_loop.loop)
                runner.get_loop()
                runner.close()  # As `asyncio.run` ends: tasks, generators and the executor first.

    def _call(self, turn: Turn, assignment: wire.Assignment, stub: Stub | None) -> None:
        launch, name = turn.pod.launch, assignment["handler"]
        attempt = launch.namespace, launch.name, assignment["id"]
        gateway = _Gateway(self._launcher.operator, self._run, attempt, self.progress_of(turn.job))
        # Reported if the import fails, or the handler raises a BaseException, as `pytest.fail` does.
        result: wire.Result = {"id": assignment["id"], "outcome": "crashed", "started": True}
        printed = Printed(turn.pod.log, assignment)
        try:
            with patch.dict(os.environ, turn.variables) if turn.variables else nullcontext():
                handlers = {name: stub} if stub else self._handlers(turn, name)
                function = self._recording(handlers[name]) if name in handlers else handlers
                if stub:
                    function = artifacts.filling_in(self._recording(stub), assignment)
                call = partial(self.execute, assignment, function, gateway, on_item_failure=printed.mark)
                with printed.recording():
                    result = self._with_artifacts(turn, assignment, call)
        finally:
            self._run(self._launcher.report(turn.pod, printed.added_to(result)))

    def _handlers(self, turn: Turn, name: str) -> Mapping[str, Handler]:
        launch = turn.pod.launch
        if inheritance.is_served(launch.task):
            return {name: self._servers.handler(launch, turn.variables, self.apps.folder)}
        return self.apps.handlers(launch.task.app or "", name)

    def _stub_command(self, turn: Turn, stub: Stub) -> tuple[int, bytes]:
        """The exit code and the output file by which a command would do what the stub does."""
        launch = turn.pod.launch
        assignment: wire.Assignment = {"id": launch.name, "input": codec.decode(launch.input or "{}")}
        if launch.task.artifacts:
            assignment |= {"id": "", "artifacts": artifact_rules.to_move(launch.task.dump())}
        function = artifacts.filling_in(self._recording(stub), assignment)
        call = partial(self.execute, assignment, function, WithoutGateway(self.progress_of(turn.job)))
        result = self._with_artifacts(turn, assignment, call)
        if result["outcome"] != "complete":
            request = {"outcome": result["outcome"], "message": result.get("message", "")}
            if "after" in result:
                request["after"] = f"{math.ceil(result['after'] * 1000)}ms"
            return 1, values.dumps(request).encode()
        output = codec.decode(result["output"])
        if isinstance(output, str) and launch.task.output and launch.task.output.format == "text":
            return 0, output.encode()
        return 0, b"" if output is None else result["output"].encode()

    def _with_artifacts(
        self, turn: Turn, assignment: wire.Assignment, call: Callable[[], wire.Result]
    ) -> wire.Result:
        moving = LocalTransfer(self._launcher.artifacts, turn.pod.launch, assignment["id"])
        return artifacts.around(call, assignment, moving, self._loop)

    def _recording(self, function: Handler) -> Handler:
        @functools.wraps(function, assigned=(), updated=())  # Its annotation names the type of its args.
        def call(job: Attempt) -> Any:
            try:
                value = function(job)
                return self._await(value) if hasattr(type(value), "__await__") else value
            except Exception as error:
                if not isinstance(error, Verdict):
                    self.errors.append(error)
                raise

        return call

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        self._handler_loop = self._handler_loop or HandlerLoop()
        return self._handler_loop.run(awaitable)
