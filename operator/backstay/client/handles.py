"""Handles on Jobs and Workflows. While a handle lives, its result is kept, even if the object is pruned."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator
from typing import TYPE_CHECKING, Any

from backstay.client.read.report import Item, Items, LogLine, Report
from backstay.client.ref import Ref
from backstay.client.submit import mapping

if TYPE_CHECKING:
    from backstay.client.async_client import AsyncClient


class AsyncHandle(Ref):
    """Has `kind`, `name` and `uid`. Awaiting it gives its result."""

    def __init__(self, client: AsyncClient, ref: Ref) -> None:
        super().__init__(ref.kind, ref.name, ref.uid, ref)
        self._client = client

    def __await__(self) -> Generator[Any, None, Any]:
        return self.result().__await__()

    async def result(self, timeout: float | None = None) -> Any:
        return await self._client.result(self, timeout)

    async def wait(self, timeout: float | None = None, *, nested: bool = False) -> Report:
        return await self._client.wait(self, timeout, nested=nested)

    async def get(self, *, outputs: bool = True, args: bool = False, nested: bool = False) -> Report:
        return await self._client.get(self, outputs=outputs, args=args, nested=nested)

    def watch(self, *, outputs: bool = False, nested: bool = False) -> AsyncGenerator[Report, None]:
        return self._client.watch(self, outputs=outputs, nested=nested)

    def logs(self, step: str | None = None, *, follow: bool = False) -> AsyncGenerator[LogLine, None]:
        return self._client.logs(self, step, follow=follow)

    async def cancel(self) -> None:
        await self._client.cancel(self)

    async def retry(self, *, attempts: int | None = None) -> None:
        await self._client.retry(self, attempts=attempts)

    async def undo(self) -> None:
        await self._client.undo(self)

    async def complete(self, output: Any = None, *, step: str | None = None, undo: bool = False) -> None:
        await self._client.complete(self, output, step=step, undo=undo)

    async def fail(self, message: str = "", *, step: str | None = None, undo: bool = False) -> None:
        await self._client.fail(self, message, step=step, undo=undo)

    async def delete(self) -> None:
        await self._client.delete(self)


class AsyncMapHandle(AsyncHandle):
    """The run that `map` made. Its `result` is the list of all outputs; `results` needs no such memory."""

    def __init__(self, client: AsyncClient, ref: Ref, total: int) -> None:
        super().__init__(client, ref)
        self._total = total

    def results(self, timeout: float | None = None) -> AsyncGenerator[Any, None]:
        """Wait for the run to complete, then give each output in input order: None for a failed item."""
        return mapping.results(self._client._session, self, timeout)

    async def failures(self) -> list[Item]:
        """The items that have failed so far, with their errors."""
        return [item async for item in self._client.items(self, mapping.STEP, failed=True)]

    async def progress(self) -> Items:
        return (await self.get(outputs=False)).items or Items(total=self._total)
