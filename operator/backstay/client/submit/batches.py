"""Stores many Jobs of one task in few writes, as JobBatches."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from backstay.api import limits
from backstay.api.resources.job_batch import OWN_JOB_FIELDS
from backstay.api.stored import entries, values
from backstay.client.errors import PartlyEnqueued, Unconfirmed
from backstay.client.ref import Ref
from backstay.client.session import Session
from backstay.client.submit import args_upload, create
from backstay.client.submit.build import Draft, Enqueuing
from backstay.ports import StoreError, Unavailable

_ENTRIES = 2_500
"""In one batch. Its status grows with the attempts that its entries take, so it is kept below the limit."""
_INLINE = 128 * limits.KIB
"""A batch with more characters of args than this is worth the two further writes of an upload."""
_LINGER = 0.005
"""Seconds for the callers that a write has just released to join the next."""


def suit(work: Enqueuing) -> bool:
    """Whether its Jobs may be entries. Other tasks would only be made Jobs later, and so lose their turn."""
    return work.spec.keys().isdisjoint(OWN_JOB_FIELDS) and not work.spec.keys().isdisjoint(("worker", "pool"))


def _spans(work: Enqueuing, room: int) -> Iterator[range]:
    start, size = 0, 0
    for position, text in enumerate(work.args):
        own = 1 + (len(text) if text.isascii() else len(text.encode()))
        if position > start and (size + own > room or position - start == _ENTRIES):
            yield range(start, position)
            start, size = position, 0
        size += own
    if work.args:
        yield range(start, len(work.args))


def _is_large(args: list[str]) -> bool:
    return sum(map(len, args)) > _INLINE


async def start(session: Session, work: Enqueuing) -> list[Ref]:
    """Raises PartlyEnqueued, with the positions of entries."""
    spans = [*_spans(work, limits.VALUE - len(values.dumps(work.spec).encode()))]
    may_upload = any(_is_large(work.args[span.start : span.stop]) for span in spans)
    if may_upload := may_upload and await args_upload.is_allowed(session):
        spans = [*_spans(work, limits.ENTRIES_JSON - 1)]
    drafts, uploads = [], {}
    for args in (work.args[span.start : span.stop] for span in spans):
        is_uploaded = may_upload and _is_large(args)
        drafts.append(work.batch([] if is_uploaded else args))
        uploads[drafts[-1].body["metadata"]["name"]] = args if is_uploaded else None

    async def start_one(session: Session, draft: Draft) -> Ref:
        args = uploads[draft.body["metadata"]["name"]]
        return await (args_upload.start(session, draft, args) if args else create.start(session, draft))

    def refs(number: int, batch: Ref) -> list[Ref]:
        return session.waiter.results_of(batch).refs(len(spans[number]))

    try:
        stored = await create.start_many(session, drafts, start_one)
    except PartlyEnqueued as error:
        raise PartlyEnqueued(
            {
                position: ref
                for number, batch in error.stored.items()
                for position, ref in zip(spans[number], refs(number, batch), strict=True)
            },
            {
                position: entries.name_of(name, at)
                for number, name in error.unknown.items()
                for at, position in enumerate(spans[number])
            },
            [position for number in error.unstored for position in spans[number]],
            str(error.__cause__),
        ) from error.__cause__
    return [ref for number, batch in enumerate(stored) for ref in refs(number, batch)]


@dataclass(slots=True)
class _Line:
    """The calls for one task that wait for the next write."""

    args: list[str] = field(default_factory=list)
    callers: list[asyncio.Future[Ref]] = field(default_factory=list)


class SharedWrites:
    """Lets concurrent calls for the same task share a write. A call that is alone is written at once."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lines: dict[tuple[str, str | None], _Line] = {}

    async def enqueue(self, work: Enqueuing) -> Ref:
        """Returns once the one Job of `work` is stored."""
        key = values.dumps(work.spec), work.traceparent
        if key not in self._lines:
            self._lines[key] = _Line()
            self._session.waiter.tasks.spawn(self._serve(key, work))
        self._lines[key].args += work.args
        stored: asyncio.Future[Ref] = asyncio.get_running_loop().create_future()
        self._lines[key].callers.append(stored)
        return await stored

    async def _serve(self, key: tuple[str, str | None], work: Enqueuing) -> None:
        line = _Line()
        try:
            while self._lines[key].callers:
                line, self._lines[key] = self._lines[key], _Line()
                await self._write(replace(work, args=line.args), line.callers)
                if len(line.callers) + len(self._lines[key].callers) > 1:
                    await asyncio.sleep(_LINGER)
        finally:
            for caller in (*line.callers, *self._lines.pop(key).callers):
                _answer(caller, RuntimeError("the client was closed, so the Job may or may not be stored"))

    async def _write(self, work: Enqueuing, callers: list[asyncio.Future[Ref]]) -> None:
        outcomes: list[Ref | BaseException]
        try:
            if len(callers) == 1:
                outcomes = [await create.start(self._session, *work.jobs())]
            else:
                outcomes = [*await start(self._session, work)]
        except PartlyEnqueued as error:
            outcomes = [_outcome(error, position) for position in range(len(callers))]
        except StoreError as error:
            outcomes = [error] * len(callers)
        for caller, outcome in zip(callers, outcomes, strict=True):
            _answer(caller, outcome)


def _outcome(error: PartlyEnqueued, position: int) -> Ref | BaseException:
    cause = error.__cause__ or error
    if name := error.unknown.get(position):
        return Unconfirmed(name, f"{name} may or may not be written: {cause}")
    unsent = Unavailable(f"it was not written: {cause}") if isinstance(cause, Unconfirmed) else cause
    return error.stored.get(position) or unsent


def _answer(caller: asyncio.Future[Ref], outcome: Ref | BaseException) -> None:
    if not caller.done():
        caller.set_result(outcome) if isinstance(outcome, Ref) else caller.set_exception(outcome)
