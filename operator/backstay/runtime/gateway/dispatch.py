"""Hands attempts to runners and takes their results. A pod reaches only its own attempts."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from backstay.api import kinds, limits
from backstay.api.base import Object
from backstay.api.resources.status import Reason
from backstay.api.stored import entries, values
from backstay.api.stored.fields import is_final
from backstay.api.stored.journal import is_journalled
from backstay.engine.task.artifact_rules import to_move
from backstay.outputs.value_store import ValueLost
from backstay.ports import BucketUnavailable, TurnedAway
from backstay.runtime.batch.counting import EntryCounter
from backstay.runtime.core.context import Context
from backstay.runtime.job.inputs import Inputs
from backstay.runtime.job.running_attempts import Executing, RunningAttempts
from backstay.runtime.object_store.artifacts import ArtifactCalls
from backstay.runtime.pods.cache import PodKey
from backstay.runtime.pods.pools import Pools
from backstay.runtime.workflow.daemons import reason_for
from backstay_worker import wire

_OLD_RUNNER = "the backstay_worker in its image has no artifacts: rebuild it on this version's worker image"


class Superseded(LookupError):
    """The attempt is over, or is another pod's."""


class Dispatch:
    def __init__(
        self,
        context: Context,
        attempts: RunningAttempts,
        inputs: Inputs,
        pools: Pools,
        artifacts: ArtifactCalls,
    ) -> None:
        self._artifacts = artifacts
        self._context, self._attempts, self._inputs, self._pools = context, attempts, inputs, pools
        self._entries = EntryCounter(context)
        self._news: dict[PodKey, asyncio.Event] = {}
        attempts.listeners.append(self._announce)

    async def poll(self, namespace: str, pod: str, poll: wire.Poll, wait: bool = True) -> wire.PollReply:
        """The difference between what the runner has and what it should have, once there is any."""
        place = (namespace, pod)
        self._pools.heard_from(namespace, pod, draining=poll["draining"])
        for id_ in poll["held"]:
            if attempt := self._attempts.in_pod(namespace, pod).get(id_):
                self._attempts.started(attempt)
        # No Job waits for these, as when one was deleted while the operator was down.
        unknown = set(poll["held"]) - self._attempts.in_pod(namespace, pod).keys()
        orphans = {id_ for id_ in unknown if not self._is_unreadable(namespace, id_)}
        news = self._news[place] = asyncio.Event()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wire.POLL_SECONDS if wait else None):
                    while not any((orders := await self._orders(place, poll, orphans)).values()) and wait:
                        await news.wait()
                        news.clear()
                    return orders
            return {"start": [], "stop": []}
        finally:
            if self._news.get(place) is news:
                del self._news[place]

    def silent(self, namespace: str, pod: str) -> None:
        """The runner has stopped polling. That does not mean that its handlers have stopped."""
        self._pools.lost_touch(namespace, pod)

    async def report(self, namespace: str, pod: str, result: wire.Result) -> bool:
        """Returns once the result is stored, or is known for good not to be wanted: then with False.

        The runner forgets the result either way, and an attempt may be over in memory alone.
        """
        attempt = self._attempt(namespace, pod, result["id"])
        if attempt and result.get("running"):
            attempt.interim = result
            self._context.wake_job(attempt.job)
            await attempt.settled.wait()
        elif attempt:
            self._take(attempt, result)
            await attempt.over.wait()
        await self._context.journals.stored(namespace)
        return attempt is not None

    async def output(self, namespace: str, pod: str, id_: str, step: str) -> str:
        """Raises KeyError for a step that is no ancestor, and ArgsError for an output too large."""
        attempt, job = self._require(namespace, pod, id_)
        with self._saying_why(attempt):
            return await self._inputs.output(job, step)

    async def artifacts(self, namespace: str, pod: str, call: wire.ArtifactCall) -> wire.ArtifactReply:
        attempt, job = self._require(namespace, pod, id_ := call["id"] or self._command(namespace, pod))
        if attempt.report or attempt.stop:
            raise Superseded("this attempt is over")
        attempt.moves_artifacts = True
        if call["do"] == "wait":
            self._waits(attempt, str(BucketUnavailable(call["message"])) if "message" in call else None)
        elif call["do"] == "fail":
            self._take(attempt, cast(wire.Result, {**call["ending"], "id": id_, "reason": wire.BAD_ARTIFACT}))
        else:
            return await self._artifacts.answer(job, call)
        return {}

    def count(self, namespace: str, pod: str, id_: str, labels: dict[str, str], completed: int) -> int:
        _, asker = self._require(namespace, pod, id_)
        return self._entries.unfinished(asker, labels, completed) + sum(
            not (is_final(job) or entries.is_carrier(job))
            and labels.items()
            <= {**job["spec"].get("labels", {}), **job["metadata"].get("labels", {})}.items()
            for job in self._context.cache.named(kinds.JOB, namespace).values()
        )

    def progress(self, namespace: str, pod: str, id_: str, progress: wire.Progress) -> None:
        self._attempts.progressed(self._require(namespace, pod, id_)[0], progress)

    async def input(self, namespace: str, pod: str) -> str:
        """The input file of the one command that runs in this pod."""
        attempt, job = self._require(namespace, pod, self._command(namespace, pod))
        with self._saying_why(attempt):
            return values.dumps(await self._inputs.for_command(job))

    def _command(self, namespace: str, pod: str) -> str:
        return "".join(id_ for id_, each in self._attempts.in_pod(namespace, pod).items() if not each.handler)

    @contextmanager
    def _saying_why(self, attempt: Executing) -> Iterator[None]:
        """The pod repeats a read that finds the object store away. Meanwhile its Job says so."""
        try:
            yield
        except BucketUnavailable as error:
            self._attempts.restart_deadlines(attempt)
            self._waits(attempt, str(error))
            raise
        self._waits(attempt, None)

    def _waits(self, attempt: Executing, why: str | None) -> None:
        if (why := why and values.clip(why, limits.MESSAGE)) != attempt.bucket_wait:
            attempt.bucket_wait = why
            self._context.wake_job(attempt.job)

    def _is_unreadable(self, namespace: str, id_: str) -> bool:
        return is_journalled(id_) and self._context.journals.is_too_new(namespace)

    def _attempt(self, namespace: str, pod: str, id_: str) -> Executing | None:
        """None if it is over. Raises TurnedAway if that cannot be known, and the runner calls again."""
        if self._is_unreadable(namespace, id_):
            raise TurnedAway("a later Backstay wrote the journal that has this attempt")
        return self._attempts.in_pod(namespace, pod).get(id_)

    def _require(self, namespace: str, pod: str, id_: str) -> tuple[Executing, Object]:
        """The attempt and its Job."""
        attempt = self._attempt(namespace, pod, id_)
        if attempt is None or (job := self._context.cache.by_uid(attempt.job)) is None:
            raise Superseded("this attempt is over, or is not this pod's")
        return attempt, job

    def _take(self, attempt: Executing, result: wire.Result) -> None:
        attempt.report = attempt.report or result
        if attempt.pooled and not attempt.over.is_set():
            self._context.admission(attempt.namespace).unseat(attempt.job)
            self._context.admit(attempt.namespace)
        self._context.wake_job(attempt.job)

    async def _orders(self, place: PodKey, poll: wire.Poll, orphans: set[str]) -> wire.PollReply:
        """An attempt is sent as soon as its own start is committed, since under load a later entry is
        always waiting. Any other order waits for all entries.
        """
        held, stopping, journals = set(poll["held"]), set(poll["stopping"]), self._context.journals
        earliest = min((each.position for each in self._unsent(place, held)), default=0)
        committed = await journals.stored(place[0], earliest)
        attempts = self._attempts.in_pod(*place)
        owed = [each for each in attempts.values() if each.handler and not each.report]
        stop = [each.id for each in owed if each.stop and each.id not in stopping]
        stop += [id_ for id_ in held - stopping if id_ in orphans]
        start: list[wire.Assignment] = [
            self._collection(each)
            for each in attempts.values()
            if each.collect and not each.report and each.id not in held
        ]
        waits_for_all = bool(stop or start)
        for attempt in self._unsent(place, held):
            job = self._context.cache.by_uid(attempt.job)
            if job and attempt.position <= committed and not attempt.stop:
                waits_for_all |= self._inputs.can_change(job)
                if assignment := await self._assign(attempt, job, poll):
                    start.append(assignment)
        if waits_for_all:
            await journals.stored(place[0])
        return {"start": start, "stop": stop}

    def _unsent(self, place: PodKey, held: set[str]) -> list[Executing]:
        attempts = self._attempts.in_pod(*place).values()
        return [
            each for each in attempts if each.handler and not (each.report or each.stop or each.id in held)
        ]

    def _collection(self, attempt: Executing) -> wire.Assignment:
        job = self._context.cache.by_uid(attempt.job)
        process = self._context.processes.get(attempt.namespace, attempt.pod)
        if job and "artifacts" in job["spec"] and process and process.exit_code is not None:
            wanted, failed = to_move(job["spec"]), process.exit_code != 0
            if wanted["always"] or not failed:
                return {"id": attempt.id, "artifacts": {**wanted, "failed": failed}}
        return {"id": attempt.id}

    async def _assign(self, attempt: Executing, job: Object, poll: wire.Poll) -> wire.Assignment | None:
        if "artifacts" in job["spec"] and not poll.get("moves_artifacts"):
            self._discard(attempt, Reason.INVALID, _OLD_RUNNER)
            return None
        attempt.runs_entries = poll.get("runs_entries", False)
        if entries.is_carrier(job) and not attempt.runs_entries:
            self._discard(attempt, Reason.INVALID, "its runner is of 0.1.0, so each entry runs as a Job")
            return None
        try:
            return cast(wire.Assignment, {"id": attempt.id, **await self._inputs.for_handler(job)})
        except ValueLost as error:
            self._discard(attempt, reason_for(error, Reason.STATE_LOST), str(error))
            return None

    def _discard(self, attempt: Executing, reason: Reason, message: str) -> None:
        self._take(
            attempt,
            {"id": attempt.id, "outcome": "discard", "started": False, "reason": reason, "message": message},
        )

    def _announce(self, place: PodKey) -> None:
        if news := self._news.get(place):
            news.set()
