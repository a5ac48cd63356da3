"""Serves a namespace's objects to clients, which reach this through the API server's proxy.

The proxy does not say who calls. So a caller shows the key in the namespace's ConfigMap `names.READER`, and
may thus read the store exactly if it may read that namespace's ConfigMaps, where outputs are.
"""

import asyncio
import hmac
import secrets
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from datetime import datetime, timedelta

from aiohttp import web

from backstay.api import kinds, names
from backstay.api.base import Object, format_time
from backstay.api.stored.bucket_keys import is_key
from backstay.api.stored.fields import parent_of
from backstay.kube.object_store.protocol import KEY_HEADER, LIST_PATH, PAGE, READ_PATH
from backstay.ports import Files, NotFound, Refused, Store, StoreError
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import Urgency, continue_in

_KEY_LIFE = timedelta(hours=1)
_CHECK_AT_MOST_EVERY = timedelta(seconds=30)
_CHECKS_AT_ONCE = 4
"""Any user of the cluster can cause a check, and those must not crowd out the operator's work."""

_Call = Callable[[web.Request, str], Awaitable[web.StreamResponse]]


def application(store: Store, files: Files) -> web.Application:
    checks = asyncio.Semaphore(_CHECKS_AT_ONCE)

    async def is_reader(request: web.Request, key: str) -> bool:
        if not (is_key(key) and (shown := request.headers.get(KEY_HEADER))):
            return False
        with suppress(Refused):
            async with checks:
                holder = await store.get(kinds.CONFIG_MAP, key.partition("/")[0], names.READER)
            expected = (holder or {}).get("data", {}).get("key", "")
            return hmac.compare_digest(shown.encode(errors="replace"), expected.encode())
        return False

    def route(path: str, call: _Call) -> web.RouteDef:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                if not await is_reader(request, key := request.query.get("key", "")):
                    return _status(403, f"the key is not the one in the ConfigMap {names.READER}")
                return await call(request, key)
            except NotFound as error:
                return _status(404, str(error))
            except StoreError as error:
                return _status(503, str(error))
            except ValueError:
                return _status(400, "the request does not follow the protocol")

        return web.get(path, handle, allow_head=False)

    async def listing(request: web.Request, folder: str) -> web.StreamResponse:
        limit = min(max(int(request.query.get("limit", PAGE)), 1), PAGE)
        return web.json_response(await files.list(folder, request.query.get("after", ""), limit))

    async def read(request: web.Request, key: str) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})
        async with aclosing(files.read(key)) as chunks:
            first = await anext(chunks, b"")
            try:
                await response.prepare(request)
                await response.write(first)
                async for chunk in chunks:
                    await response.write(chunk)
            except (StoreError, ConnectionError):
                # The status has been sent. Only a broken connection tells the reader that more was to come.
                if request.transport:
                    request.transport.abort()
        return response

    app = web.Application()
    app.add_routes([route(LIST_PATH, listing), route(READ_PATH, read)])
    return app


def _status(code: int, message: str) -> web.Response:
    """In the API server's form, which the client already reads."""
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}
    return web.json_response({**status, "details": {"name": "object"}}, status=code)


class ReaderKeys:
    """Keeps the ConfigMap in each namespace that has, or had, a run. Its key changes every hour."""

    def __init__(self, context: Context, service_namespace: str, service: str) -> None:
        self._context = context
        self._address = {"serviceNamespace": service_namespace, "service": service}
        self._checked: dict[str, datetime] = {}
        context.cache.listen(kinds.RUNS, self._changed, journalled=False)

    def needed_in(self, namespace: str) -> None:
        now = self._context.clock.now()
        due = self._checked[namespace] + _CHECK_AT_MOST_EVERY if namespace in self._checked else now
        self._context.queue.add_at(self.publish, namespace, due)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if new and not old and not parent_of(new):
            self.needed_in(new["metadata"]["namespace"])

    async def publish(self, namespace: str) -> datetime | None:
        continue_in(Urgency.TIDYING)
        store, now = self._context.store, self._context.clock.now()
        self._checked[namespace] = now
        data = {**self._address, "key": secrets.token_urlsafe(32), "until": format_time(now + _KEY_LIFE)}
        try:
            if (found := await store.get(kinds.CONFIG_MAP, namespace, names.READER)) is None:
                labels = {names.MANAGED_BY: names.MANAGER}
                metadata = {"name": names.READER, "namespace": namespace, "labels": labels}
                await store.create(
                    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
                )
            elif (until := self._valid_until(found.get("data", {}))) and now < until <= now + _KEY_LIFE:
                return until
            else:
                await store.patch(kinds.CONFIG_MAP, namespace, names.READER, {"data": data})
        except Refused as refusal:
            if refusal.cause != "Terminating":
                raise
            del self._checked[namespace]
            return None
        return now + _KEY_LIFE

    def _valid_until(self, data: Object) -> datetime | None:
        with suppress(KeyError, ValueError):
            if self._address.items() <= data.items() and data["key"]:
                return datetime.fromisoformat(data["until"]).astimezone()
        return None
