"""What runs in a pod: a plain command, or a runner that speaks the gateway's protocol.

Each does what its unit's script says, and tells the referee when it starts and when it ends.
"""

import asyncio
import base64
import json
import math
from contextlib import suppress

from backstay.api.stored import values
from backstay.outputs.value_store import ValueLost
from backstay.runtime.gateway.dispatch import Superseded
from backstay_worker import wire

_DRAIN = 25


class Halt:
    """An order to stop, which takes effect some time after it is given."""

    def __init__(self):
        self.outcome = None
        self._woken = None

    def give(self, outcome):
        self.outcome = self.outcome or outcome
        self._wake()

    async def sleep(self, seconds):
        loop = asyncio.get_running_loop()
        if not self.outcome:
            self._woken = loop.create_future()
            timer = loop.call_later(seconds, self._wake)
            await self._woken
            timer.cancel()

    def _wake(self):
        if self._woken and not self._woken.done():
            self._woken.set_result(None)


async def perform(rig, attempt, role, given, halt, timeout=None):
    """One call of a program, from start to end. Returns its Execution."""
    execution = rig.referee.started(attempt, role, given)
    outcome = "killed"
    try:
        planned = execution.planned
        seconds = 1e6 if planned == "hang" else execution.unit.seconds * rig.random.uniform(0.5, 1.5)
        await halt.sleep(min(seconds, timeout or seconds))
        outcome = halt.outcome or ("timeout" if timeout and seconds > timeout else planned)
    finally:
        rig.referee.ended(execution, outcome)
    return execution


class Command:
    def __init__(self, rig, pod):
        self.log = "::progress 1/2"
        self._rig, self._pod, self._halt = rig, pod, Halt()

    def terminate(self):
        self._rig.later(self._rig.random.choice((0.1, 2, 20)), self._halt.give, "stopped")

    async def run(self):
        launch = self._pod.launch
        attempt = self._rig.record.attempt_in(launch.name)
        done = await perform(self._rig, attempt, launch.task.command[0], json.loads(launch.input), self._halt)
        self.log = done.words
        if done.outcome == "complete":
            return 0, json.dumps(done.output).encode()
        if done.outcome == "stopped":
            # Some programs trap the signal and exit 0 with their work half done.
            return self._rig.random.choice((0, 143)), b""
        if done.outcome == "crashed":
            return 139, b""
        return 1, json.dumps({"outcome": done.outcome, "after": "1s", "message": done.words}).encode()

    async def bring(self, output):
        """Be the container that collects a large or secret output."""
        gateway, pod = self._rig.gateway, self._pod.launch
        poll = {"held": [], "stopping": [], "draining": False}
        while not (start := (await gateway(lambda d: d.poll(pod.namespace, pod.name, poll)))["start"]):
            pass
        file = {"outcome": "file", "started": True, "output": base64.b64encode(output).decode()}
        result = {**file, "id": start[0]["id"], "size": len(output)}
        await gateway(lambda dispatch: dispatch.report(pod.namespace, pod.name, result))


class Runner:
    """It keeps a result until that is acknowledged, and obeys each order once."""

    def __init__(self, rig, pod):
        self.log = ""
        self._rig, self._pod = rig, pod
        self._place = (pod.launch.namespace, pod.name)
        self._held, self._stopping, self._acknowledged = {}, set(), set()
        self._draining = False
        self._tasks = []
        self._over = asyncio.Event()

    def terminate(self):
        self._draining = True
        if self._tasks:
            self._tasks[0].cancel()
            self._tasks.append(self._rig.spawn(self._poll()))
        for halt in self._held.values():
            self._rig.later(self._rig.random.choice((0.1, _DRAIN)), halt.give, "interrupted")
        self._rig.later(0.5, self._exit_if_done)

    async def run(self):
        self._tasks.append(self._rig.spawn(self._poll()))
        try:
            await self._over.wait()
        finally:
            for task in self._tasks:
                task.cancel()
        return 0, b""

    def _exit_if_done(self):
        if not self._held and (self._draining or (self._acknowledged and not self._pod.launch.tag.pool)):
            self._over.set()

    def _ask(self, dispatch):
        stopping = [id_ for id_ in self._held if id_ in self._stopping]
        return dispatch.poll(
            *self._place,
            {"held": [*self._held], "stopping": stopping, "draining": self._draining, "runs_entries": True},
        )

    async def _poll(self):
        while True:
            orders = json.loads(values.dumps(await self._rig.gateway(self._ask)))
            for id_ in orders["stop"]:
                if id_ in self._held:
                    self._stopping.add(id_)
                    self._rig.later(self._rig.random.choice((0.05, 3)), self._held[id_].give, "stopped")
                else:
                    self._take({"id": id_}, "stopped")
            for assignment in orders["start"]:
                self._take(assignment, "interrupted" if self._draining else None)

    def _take(self, assignment, declined):
        if not self._rig.referee.ordered(assignment["id"], to_stop=declined == "stopped"):
            return
        if assignment["id"] not in self._held and assignment["id"] not in self._acknowledged:
            self._held[assignment["id"]] = Halt()
            self._tasks.append(self._rig.spawn(self._serve(assignment, declined)))

    async def _serve(self, assignment, declined):
        id_ = assignment["id"]
        result = {"outcome": declined, "started": False} if declined else await self._work(assignment)
        self._stopping.add(id_)
        wanted = await self._rig.gateway(lambda d: d.report(*self._place, {**result, "id": id_}))
        self._rig.referee.acknowledged(id_, wanted=wanted)
        self._acknowledged.add(id_)
        del self._held[id_]
        self._exit_if_done()

    async def _work(self, assignment):
        given = assignment["input"]
        for dep in assignment["deps"]:
            if dep not in given["outputs"]:
                with suppress(Superseded, ValueLost):
                    given["outputs"][dep] = await self._fetch(assignment["id"], dep)
        if stopped := self._held[assignment["id"]].outcome:
            return {"outcome": stopped, "started": False}
        if assignment.get("batch"):
            return await self._work_batch(assignment, assignment["batch"])
        began = _now()
        done = await self._call(assignment, given)
        if done.outcome != "complete":
            return _ending(done)
        result = {"outcome": "complete", "started": True, "output": json.dumps(done.output)}
        timing = {"seconds": _now() - began} if assignment.get("timed") else {}
        return {**result, "children": done.children(), **timing}

    async def _fetch(self, id_, step):
        return json.loads(await self._rig.gateway(lambda dispatch: dispatch.output(*self._place, id_, step)))

    async def _work_batch(self, assignment, batch):
        given, done, began = assignment["input"], [], _now()

        def so_far():
            return _batch_result(batch, done) | ({"seconds": _now() - began} if "seconds" in batch else {})

        def send_interim():
            if not over and self._pod.process.alive:
                self._rig.trace("batch", f"{given['name']} meets a slow item after {len(done)} others")
                interim = {**so_far(), "id": assignment["id"], "running": True}
                sending = self._rig.gateway(lambda dispatch: dispatch.report(*self._place, interim))
                self._tasks.append(self._rig.spawn(sending))

        over = False
        if "seconds" in batch:
            self._rig.later(batch["seconds"] + wire.GRACE_SECONDS, send_interim)
        for at, index in enumerate(batch["indexes"]):
            if self._held[assignment["id"]].outcome or _is_full(batch, done, _now() - began):
                break
            args = {
                **given["args"],
                **(batch["args"][at] if batch["args"] else {}),
                **(batch["items"][at] if "entries_of" in batch else {"item": batch["items"][at]}),
            }
            forward = batch["forwards"][at] if batch["forwards"] else None
            own = {**given, "args": args, "key": f"{given['key']}-{index}", "forward": forward}
            done.append(await self._call(assignment, own))
        over = True
        return so_far()

    def _report_progress(self, id_, done):
        async def tell(dispatch):
            with suppress(Superseded):
                dispatch.progress(*self._place, id_, {"done": done, "total": 3, "message": None})

        if id_ in self._held and self._pod.process.alive:
            self._tasks.append(self._rig.spawn(self._rig.gateway(tell)))

    def _call(self, assignment, given):
        attempt, halt = self._rig.record.attempts[assignment["id"]], self._held[assignment["id"]]
        for done in range(self._rig.random.choice((0, 3))):
            self._rig.later(done + 0.5, self._report_progress, assignment["id"], done)
        return perform(self._rig, attempt, assignment["handler"], given, halt, assignment["timeout"])


def _now():
    return asyncio.get_running_loop().time()


def _children(done):
    return done[-1].children() if done and done[-1].outcome == "complete" else []


def _is_full(batch, done, seconds):
    return (
        sum(len(json.dumps(each.output)) for each in done) >= batch["result_limit"]
        or sum(each.outcome != "complete" for each in done) >= batch.get("failure_limit", math.inf)
        or seconds >= batch.get("seconds", math.inf)
        or _children(done)
    )


def _batch_result(batch, done):
    outputs = [each.output if each.outcome == "complete" else None for each in done]
    return {
        "outcome": "batch",
        "started": bool(done),
        "output": json.dumps(outputs + [None] * (len(batch["indexes"]) - len(done))),
        "failures": [
            {**_ending(each), "position": at} for at, each in enumerate(done) if each.outcome != "complete"
        ],
        "children": _children(done),
        "reached": len(done),
    }


def _ending(execution):
    ending = {"outcome": execution.outcome, "started": True}
    if execution.reported_failure:
        ending |= {"message": execution.words, "detail": execution.words}
    return {**ending, "after": 1.0} if execution.outcome == "snooze" else ending
