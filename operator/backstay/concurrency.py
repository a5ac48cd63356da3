"""Running calls together, and for a limited time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

A = TypeVar("A")
T = TypeVar("T")

WIDTH = 16
"""How many requests one call makes at once."""


async def stop(tasks: Iterable[asyncio.Future[Any]]) -> None:
    tasks = [*tasks]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class Tasks:
    """Background tasks that are stopped together. `on_error` is given whatever one of them raises."""

    def __init__(self, on_error: Callable[[BaseException], object]) -> None:
        self._on_error = on_error
        self._running: dict[asyncio.Task[Any], None] = {}

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._running[task := asyncio.create_task(work)] = None
        task.add_done_callback(self._ended)
        return task

    async def close(self) -> None:
        await stop(self._running)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        del self._running[task]
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)


async def gather(calls: Iterable[Awaitable[T]]) -> list[T]:
    """The results in order. The first error stops the rest, and is raised as itself."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await stop(tasks)
        raise


async def gather_some(call: Callable[[A], Awaitable[T]], arguments: Iterable[A]) -> list[T]:
    """Like `gather`, with at most WIDTH calls under way."""
    numbered = [*enumerate(arguments)]
    waiting, results = iter(numbered), dict[int, T]()

    async def work() -> None:
        for position, argument in waiting:
            results[position] = await call(argument)

    await gather(work() for _ in numbered[:WIDTH])
    return [results[position] for position, _ in numbered]


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather_some`, but an error stops nothing: all have ended before the first is raised."""
    calls, errors = [*calls], dict[int, Exception]()
    if len(calls) == 1:
        return [await calls[0]]

    async def attempt(position: int) -> Any:
        try:
            return await calls[position]
        except Exception as error:
            errors[position] = error

    try:
        results = await gather_some(attempt, range(len(calls)))
    finally:
        for call in filter(asyncio.iscoroutine, calls):
            call.close()  # After a cancellation, some were never begun.
    if errors:
        raise errors[min(errors)]
    return results


@asynccontextmanager
async def within(seconds: float | None, state: Callable[[], str]) -> AsyncIterator[None]:
    """A timeout whose error says what was being waited for."""
    try:
        async with asyncio.timeout(seconds) as limit:
            yield
    except TimeoutError:
        if not limit.expired():
            raise
        raise TimeoutError(f"after {seconds:g}s, {state()}") from None
