"""`map`: uploading items in pages, and streaming the results."""

import asyncio
import itertools
import secrets
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from backstay.api import kinds, limits, names
from backstay.api.base import Object, Owner
from backstay.api.problems import invalid
from backstay.api.stored import values
from backstay.client.errors import Deleted
from backstay.client.read import outputs
from backstay.client.ref import Ref
from backstay.client.session import Session
from backstay.client.submit import build, create
from backstay.client.submit.build import Handler
from backstay.clock import sleep_until
from backstay.concurrency import stop, within
from backstay.ports import AlreadyExists, Conflict, NotFound, StoreError
from backstay_worker import codec

STEP = build.MAP_STEP
PAGE = 800 * limits.KIB
HEARTBEAT = timedelta(seconds=15)
_EXACT = 2**53
_TOO_MANY = f"there are more than {limits.ITEMS}: split them over several calls"

Items = Iterable[Any] | AsyncIterable[Any]


@dataclass(frozen=True, slots=True)
class Page:
    text: str
    count: int


class _Pager:
    def __init__(self) -> None:
        self._texts: list[str] = []
        self._size = self._count = 0

    def add(self, item: object) -> Page | None:
        """Returns the page that this item did not fit in."""
        if self._count == limits.ITEMS:
            raise invalid(("items",), _TOO_MANY)
        text = build.encode(item, "items", self._count)
        size = 1 + (len(text) if text.isascii() else len(text.encode()))
        full = self.flush() if self._size + size > PAGE else None
        self._texts.append(text)
        self._size += size
        self._count += 1
        return full

    def flush(self) -> Page | None:
        texts, self._texts, self._size = self._texts, [], 0
        return Page(values.join(texts), len(texts)) if texts else None


def _as_range(items: Items) -> list[int] | None:
    """The `forEach.range` that says the same, if the API can hold its numbers exactly."""
    bounds = [items.start, items.stop, items.step] if isinstance(items, range) else None
    return bounds if bounds and max(map(abs, bounds)) < _EXACT else None


def pages(items: Iterable[Any]) -> Iterator[Page]:
    """What must be uploaded, which for a range is nothing."""
    pager = _Pager()
    for item in () if _as_range(items) else items:
        if page := pager.add(item):
            yield page
    if page := pager.flush():
        yield page


async def read_pages(items: Items) -> AsyncGenerator[Page, None]:
    if isinstance(items, AsyncIterable):
        pager = _Pager()
        async for item in items:
            if page := pager.add(item):
                yield page
        if page := pager.flush():
            yield page
    else:
        source = pages(items)
        while page := await asyncio.to_thread(next, source, None):
            yield page


class Upload:
    """`begin`, `add` each page, then `finish`; or else `abandon`. Nothing runs before `finish`."""

    def __init__(
        self,
        session: Session,
        worker: str | None,
        handler: Handler | None,
        items: Items,
        options: Mapping[str, Any],
        progress: Callable[[int], None] | None,
    ) -> None:
        if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable | AsyncIterable):
            raise invalid(("items",), f"is a {type(items).__name__}: give a list, a range or a generator")
        if isinstance(items, Collection) and (
            items[limits.ITEMS :] if isinstance(items, range) else len(items) > limits.ITEMS
        ):
            raise invalid(("items",), _TOO_MANY)
        self._session, self._objects, self._progress = session, session.objects, progress
        self._range = _as_range(items)
        source = {"range": self._range} if self._range else {"uploaded": True}
        self._draft = build.fan_out(worker, handler, source, options)
        self._token = secrets.token_hex(8)
        self._counts: list[int] = []
        self._run = Ref("Workflow", self._draft.body["metadata"]["name"])
        self._heartbeat: asyncio.Task[None] | None = None

    @property
    def total(self) -> int:
        return len(range(*self._range)) if self._range else sum(self._counts)

    async def begin(self) -> None:
        if self._range:
            self._run = await create.start(self._session, self._draft)
            return
        self._draft.body["metadata"].setdefault("annotations", {})[names.UPLOADING] = self._token
        run = await create.start(self._session, self._draft)
        if not self._is_ours(await self._objects.find(run)):
            raise AlreadyExists(f"Workflow {run.name} exists: choose another name")
        self._run, self._heartbeat = run, asyncio.create_task(self._send_heartbeats())

    async def add(self, page: Page) -> None:
        if self._heartbeat and self._heartbeat.done():
            self._heartbeat.result()
        run, objects = self._run, self._objects
        reference = values.reference(names.item_page(run.name, run.uid, len(self._counts)), secret=False)
        owner = Owner(api_version=names.API_VERSION, kind=run.kind, name=run.name, uid=run.uid)
        await objects.value_store.write(
            objects.namespace, reference, page.text, owner, {names.WORKFLOW: run.name}
        )
        self._counts.append(page.count)
        if self._progress:
            self._progress(self.total)

    async def finish(self) -> Ref:
        if self._heartbeat:
            await stop([self._heartbeat])
            annotations = {names.PAGES: values.dumps(self._counts), names.UPLOADING: None}
            await self._objects.patch(
                await self._objects.find(self._run), {"metadata": {"annotations": annotations}}
            )
        return self._run

    async def abandon(self) -> None:
        """If this fails too, the operator deletes the run once its heartbeat has stopped."""
        if self._heartbeat:
            await stop([self._heartbeat])
        with suppress(StoreError):
            body = await self._objects.find(self._run)
            if self._heartbeat or self._is_ours(body):
                await self._objects.delete(body)

    def _is_ours(self, body: Object) -> bool:
        return bool(body["metadata"].get("annotations", {}).get(names.UPLOADING, "").startswith(self._token))

    async def _send_heartbeats(self) -> None:
        clock = self._objects.connection.clock
        for beats in itertools.count(1):
            await sleep_until(clock, clock.now() + HEARTBEAT)
            try:
                await self._mark(f"{self._token}-{beats}")
            except NotFound:
                raise Deleted(
                    f"Workflow {self._run.name} was deleted while its items were uploaded"
                ) from None
            except StoreError:
                continue

    async def _mark(self, beat: str) -> None:
        # Conditional, so that a beat which arrives late cannot mark a finished upload as unfinished.
        patch = {"metadata": {"annotations": {names.UPLOADING: beat}}}
        while self._is_ours(body := await self._objects.find(self._run, kinds.WORKFLOW)):
            with suppress(Conflict):
                await self._objects.patch(body, patch, if_unchanged=True)
                return


async def results(session: Session, run: Ref, timeout: float | None) -> AsyncGenerator[Any, None]:
    waiter = session.waiter
    async with within(timeout, lambda: waiter.describe([run])):
        await waiter.result(await waiter.find(run))
    workflow = await session.objects.find(run, kinds.WORKFLOW)
    async with aclosing(outputs.chunks(session.objects, workflow, STEP)) as chunks:
        async for chunk in chunks:
            for output in codec.decode(values.dumps(chunk.outputs)):
                yield output
