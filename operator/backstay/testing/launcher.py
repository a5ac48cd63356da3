"""A launcher whose attempts wait until the test runs them, and whose runners are in the test's process."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from backstay.api import names
from backstay.api.stored import values
from backstay.local import program, readiness
from backstay.local.launcher import LocalLauncher, Pod
from backstay.runtime.operator import Operator
from backstay_worker import codec, wire


@dataclass(eq=False, slots=True)
class Turn:
    """An attempt that the operator has admitted, and that does not run until the test lets it."""

    pod: Pod
    job: str
    assignment: wire.Assignment | None = None
    """For a runner that has started. Without one, the turn is the start of the process."""
    variables: dict[str, str] = field(default_factory=dict)
    go: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(eq=False, slots=True)
class _Runner:
    variables: dict[str, str]
    held: dict[str, Turn] = field(default_factory=dict)
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    served: bool = False


class TurnLauncher(LocalLauncher):
    """Set `operator` before anything is launched."""

    operator: Operator

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.turns: dict[Turn, None] = {}
        """In order of admission."""
        self.exchanges = 0
        """Grows whenever a runner is given an order."""
        self._runners: dict[Pod, _Runner] = {}

    def wake_runners(self) -> bool:
        """Have each runner ask for orders. Returns whether there is any runner."""
        for runner in self._runners.values():
            runner.woken.set()
        return bool(self._runners)

    def stand_in(self, turn: Turn, code: int, output: bytes) -> None:
        """End a command that never ran, as if it had. A daemon that succeeds is ready instead."""
        self._started(turn.pod)
        if turn.pod.launch.daemon and code == 0:
            self._update(turn.pod, host=readiness.HOST, output=output)
            return
        self._exited(turn.pod, code, *program.limit_output(turn.pod.launch, output))
        turn.pod.task.cancel()

    def pretend_started(self, turn: Turn) -> None:
        """Start a runner whose handler is a stub, and so needs none of its Secrets."""
        self._runners[turn.pod] = _Runner({})
        turn.go.set()

    async def report(self, pod: Pod, result: wire.Result) -> None:
        runner = self._runners.get(pod)
        if runner and (turn := runner.held.get(result["id"])):
            self.turns.pop(turn, None)
            await self.operator.dispatch.report(pod.launch.namespace, pod.launch.name, result)
            del runner.held[result["id"]]
            runner.served = True
            runner.woken.set()

    async def _run(self, pod: Pod) -> None:
        launch = pod.launch
        try:
            if not launch.tag.pool:
                await self._wait_for(Turn(pod, launch.labels[names.JOB]))
            if not program.is_runner(launch):
                await super()._run(pod)
                return
            if pod not in self._runners:
                self._runners[pod] = _Runner(await self._variables(pod, {}))
            self._started(pod)
            await self._serve(pod, self._runners[pod])
            self._exited(pod, 0)
        finally:
            for turn in self._runners.pop(pod, _Runner({})).held.values():
                self.turns.pop(turn, None)

    async def _wait_for(self, turn: Turn) -> None:
        self.turns[turn] = None
        try:
            await turn.go.wait()
        finally:
            self.turns.pop(turn, None)

    async def _serve(self, pod: Pod, runner: _Runner) -> None:
        launch = pod.launch
        async with asyncio.TaskGroup() as reports:
            while launch.tag.pool or not runner.served:
                runner.woken.clear()
                begun = [each for each, turn in runner.held.items() if turn not in self.turns]
                poll: wire.Poll = {
                    "held": [*runner.held],
                    "stopping": begun,
                    "draining": False,
                    "moves_artifacts": True,
                    "runs_entries": True,
                }
                tagged = await self.operator.dispatch.poll(launch.namespace, launch.name, poll, wait=False)
                orders: wire.PollReply = codec.decode(values.dumps(tagged))
                for assignment in orders["start"]:
                    turn = Turn(pod, assignment["input"]["name"], assignment, runner.variables)
                    runner.held[assignment["id"]], self.turns[turn] = turn, None
                    self.exchanges += 1
                for each in orders["stop"]:
                    if each not in runner.held:  # It was stopped before it was sent.
                        runner.held[each] = Turn(pod, "")
                        self.turns[runner.held[each]] = None
                    if runner.held[each] in self.turns:
                        del self.turns[runner.held[each]]
                        reports.create_task(
                            self.report(pod, {"id": each, "outcome": "stopped", "started": False})
                        )
                        self.exchanges += 1
                if not orders["start"]:
                    await runner.woken.wait()
