"""The blocking client: AsyncClient's methods, run by a Driver."""

from __future__ import annotations

import builtins
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from backstay.client.async_client import AsyncClient
from backstay.client.connection import Connection
from backstay.client.control.cache import CacheEntries
from backstay.client.control.dead import Dead
from backstay.client.control.queues import Queues
from backstay.client.errors import PartlyEnqueued
from backstay.client.handles import AsyncHandle, AsyncMapHandle
from backstay.client.read.report import Item, Items
from backstay.client.ref import Ref
from backstay.client.session import Source
from backstay.client.submit import mapping
from backstay.client.submit.build import Handler, MapOptions
from backstay.client.sync_driver import BackgroundLoop, Driver

A = TypeVar("A")
T = TypeVar("T")
P = ParamSpec("P")
A_co = TypeVar("A_co", covariant=True)


class _Blocking(Generic[A_co]):
    """Holds an asynchronous object, and the Driver that runs its calls."""

    def __init__(self, inner: A_co, driver: Driver) -> None:
        self._inner, self._driver = inner, driver


def _runs(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]], *, waits: bool = False
) -> Callable[Concatenate[_Blocking[A], P], T]:
    @wraps(method)
    def call(self: _Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return (self._driver.wait if waits else self._driver.run)(method(self._inner, *args, **kwargs))

    return call


def _starts(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, AsyncHandle]],
) -> Callable[Concatenate[_Blocking[A], P], Handle]:
    @wraps(method)
    def call(self: _Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> Handle:
        return Handle(self._driver.run(method(self._inner, *args, **kwargs)), self._driver)

    return call


def _starts_many(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, list[AsyncHandle]]],
) -> Callable[Concatenate[_Blocking[A], P], list[Handle]]:
    @wraps(method)
    def call(self: _Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> list[Handle]:
        # A generator is read here, since it may be tied to this thread, as an SQLite cursor is.
        given: Any = [_gathered(each) for each in args]
        named: Any = {key: _gathered(each) for key, each in kwargs.items()}
        try:
            started = self._driver.run(method(self._inner, *given, **named))
        except PartlyEnqueued as error:
            stored: Any = error.stored
            error.stored = {position: Handle(each, self._driver) for position, each in stored.items()}
            raise
        return [Handle(each, self._driver) for each in started]

    return call


def _gathered(argument: object) -> object:
    return [*argument] if isinstance(argument, Iterable) and hasattr(argument, "__next__") else argument


def _streams(
    method: Callable[Concatenate[A, P], AsyncGenerator[T, None]], *, by: int = 1
) -> Callable[Concatenate[_Blocking[A], P], Generator[T, None, None]]:
    """`by` is how many items to fetch in one trip to the loop. Above 1 it is for streams that never idle."""

    @wraps(method)
    def call(self: _Blocking[A], /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        stream = method(self._inner, *args, **kwargs)
        try:
            while taken := self._driver.wait(_take(stream, by)):
                yield from taken
        finally:
            # A generator that is dropped may be closed after its client, whose loop has then closed it.
            with suppress(RuntimeError):
                self._driver.run(_close(stream))

    return call


async def _take(stream: AsyncGenerator[T, None], most: int) -> list[T]:
    taken = []
    async for each in stream:
        taken.append(each)
        if len(taken) == most:
            break
    return taken


async def _close(stream: AsyncGenerator[Any, None]) -> None:
    await stream.aclose()


class Handle(Ref, _Blocking[AsyncHandle]):
    """Has `kind`, `name` and `uid`. While it lives, its result is kept, even if the object is pruned."""

    def __init__(self, inner: AsyncHandle, driver: Driver) -> None:
        Ref.__init__(self, inner.kind, inner.name, inner.uid, inner)
        _Blocking.__init__(self, inner, driver)

    result = _runs(AsyncHandle.result, waits=True)
    wait = _runs(AsyncHandle.wait, waits=True)
    get = _runs(AsyncHandle.get)
    watch = _streams(AsyncHandle.watch)
    logs = _streams(AsyncHandle.logs)
    cancel = _runs(AsyncHandle.cancel)
    retry = _runs(AsyncHandle.retry)
    undo = _runs(AsyncHandle.undo)
    complete = _runs(AsyncHandle.complete)
    fail = _runs(AsyncHandle.fail)
    delete = _runs(AsyncHandle.delete)


class MapHandle(Handle):
    """The run that `map` made. Its `result` is the list of all outputs; `results` needs no such memory."""

    def __init__(self, inner: AsyncMapHandle, driver: Driver) -> None:
        super().__init__(inner, driver)
        self._map = _Blocking(inner, driver)

    def results(self, timeout: float | None = None) -> Generator[Any, None, None]:
        """Wait for the run to complete, then give each output in input order: None for a failed item."""
        return _streams(AsyncMapHandle.results, by=1000)(self._map, timeout)

    def failures(self) -> list[Item]:
        """The items that have failed so far, with their errors."""
        return _runs(AsyncMapHandle.failures)(self._map)

    def progress(self) -> Items:
        return _runs(AsyncMapHandle.progress)(self._map)


class BlockingCache(_Blocking[CacheEntries]):
    list = _runs(CacheEntries.list)
    clear = _runs(CacheEntries.clear)


class BlockingDead(_Blocking[Dead]):
    list = _runs(Dead.list)
    replay = _runs(Dead.replay)
    delete = _runs(Dead.delete)


class BlockingQueues(_Blocking[Queues]):
    list = _runs(Queues.list)
    scale = _runs(Queues.scale)
    suspend = _runs(Queues.suspend)
    resume = _runs(Queues.resume)


class Client(_Blocking[AsyncClient]):
    """AsyncClient's methods, blocking. It connects at once, and any thread may use it."""

    def __init__(
        self,
        connection: Source,
        *,
        patience: float = 30,
        batching: bool = False,
        driver: Driver | None = None,
    ) -> None:
        super().__init__(
            AsyncClient(connection, patience=patience, batching=batching), driver or BackgroundLoop()
        )
        self.cache = BlockingCache(self._inner.cache, self._driver)
        self.dead = BlockingDead(self._inner.dead, self._driver)
        self.queues = BlockingQueues(self._inner.queues, self._driver)
        self._closed = False
        try:
            self._driver.run(self._inner.open())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stop watching. What was enqueued on a cluster goes on."""
        if not self._closed:
            self._closed = True
            try:
                self._driver.run(self._inner.close())
            finally:
                self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def connection(self) -> Connection:
        return self._inner.connection

    @property
    def namespace(self) -> str:
        return self._inner.namespace

    def map(
        self,
        worker: str | None,
        handler: Handler | None,
        items: Iterable[Any],
        *,
        progress: Callable[[int], None] | None = None,
        **options: Unpack[MapOptions],
    ) -> MapHandle:
        """Run a task for each item, as one Workflow. `progress` hears how many items have been uploaded.

        The items are read on the calling thread.
        """
        run = self._driver.run
        upload = mapping.Upload(self._inner._session, worker, handler, items, options, progress)
        try:
            run(upload.begin())
            for page in mapping.pages(items):
                run(upload.add(page))
            return MapHandle(AsyncMapHandle(self._inner, run(upload.finish()), upload.total), self._driver)
        except BaseException:
            run(upload.abandon())
            raise

    enqueue = _starts(AsyncClient.enqueue)
    enqueue_many = _starts_many(AsyncClient.enqueue_many)
    signal = _starts(AsyncClient.signal)
    submit = _starts(AsyncClient.submit)
    apply = _starts_many(AsyncClient.apply)
    handle = _starts(AsyncClient.handle)
    result = _runs(AsyncClient.result, waits=True)
    wait = _runs(AsyncClient.wait, waits=True)
    get = _runs(AsyncClient.get)
    watch = _streams(AsyncClient.watch)
    list = _runs(AsyncClient.list)
    history = _runs(AsyncClient.history)
    schedules = _runs(AsyncClient.schedules)
    logs = _streams(AsyncClient.logs)
    output = _runs(AsyncClient.output)
    output_json = _runs(AsyncClient.output_json)
    items = _streams(AsyncClient.items, by=1000)
    artifacts = _runs(AsyncClient.artifacts)
    read_artifact = _streams(AsyncClient.read_artifact)
    download = _runs(AsyncClient.download)
    cancel = _runs(AsyncClient.cancel)
    trigger = _runs(AsyncClient.trigger)
    cancel_triggers = _runs(AsyncClient.cancel_triggers)
    suspend = _runs(AsyncClient.suspend)
    resume = _runs(AsyncClient.resume)
    restart = _runs(AsyncClient.restart)
    retry = _starts(AsyncClient.retry)
    undo = _starts(AsyncClient.undo)
    complete = _runs(AsyncClient.complete)
    fail = _runs(AsyncClient.fail)
    delete = _runs(AsyncClient.delete)

    def wait_all(
        self, targets: Iterable[str | Ref], timeout: float | None = None, *, return_exceptions: bool = False
    ) -> builtins.list[Any]:
        """Each one's result, in the order given. Raises the first failure, or returns failures too."""
        # Read here, since `targets` may be a generator that itself calls this client.
        given = [*targets]
        return self._driver.wait(self._inner.wait_all(given, timeout, return_exceptions=return_exceptions))
