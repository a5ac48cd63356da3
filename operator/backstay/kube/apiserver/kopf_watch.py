"""The operator's Store, which follows the quiet kinds through kopf's event handlers.

kopf says neither when its first listing is complete, nor what was deleted while it was disconnected. So a
watch begins with a listing of the Store's own, and has another whenever kopf lists.
"""

import asyncio
import itertools
import json
from collections.abc import AsyncGenerator
from typing import Any, Literal, cast

import aiohttp
import kopf
from aiohttp.connector import Connection

from backstay.api import kinds, names
from backstay.api.kinds import Kind
from backstay.api.stored.fields import version_of
from backstay.kube.apiserver import replies, store
from backstay.kube.apiserver.http import CALL_SECONDS, CONNECT_SECONDS, Connector, Server, lines_of, path
from backstay.ports import Change, Listing, Refused, Unavailable

QUIET_KINDS = (kinds.WORKER, kinds.TEMPLATE, kinds.QUEUE, kinds.SCHEDULE)
"""Few objects that seldom change. Jobs, Workflows and pods have the Store's own watch."""

_Events = asyncio.Queue[Change | Literal["list"]]


class KopfStore(store.KubeStore):
    """Registers its handlers in `registry`. kopf must serve every namespace that is watched."""

    def __init__(self, server: Server, registry: kopf.OperatorRegistry) -> None:
        super().__init__(server)
        self._watchers: dict[str, _Events] = {}
        kopf.on.login(registry=registry)(self._log_in)
        for kind in QUIET_KINDS:
            kopf.on.event(names.GROUP, names.VERSION, kind.plural, param=kind, registry=registry)(
                self._on_event
            )

    def watch(
        self, kind: Kind, namespace: str | None, selector: str = "", name: str | None = None
    ) -> AsyncGenerator[Listing | Change]:
        if kind in QUIET_KINDS and not selector and name is None:
            return self._from_kopf(kind, namespace)
        return super().watch(kind, namespace, selector, name)

    async def _from_kopf(self, kind: Kind, namespace: str | None) -> AsyncGenerator[Listing | Change]:
        collection, outage, listed = path(kind, namespace), store.Outage(kind), 0
        events = self._watchers[collection] = asyncio.Queue()
        events.put_nowait("list")
        try:
            with self.heartbeats.expecting(collection):
                while True:
                    event = await events.get()
                    if event == "list":
                        listing = await self._list_patiently(kind, namespace, outage)
                        listed = listing.version
                        yield listing
                    elif version_of(event.object) > listed:
                        yield event
        finally:
            del self._watchers[collection]

    async def _list_patiently(self, kind: Kind, namespace: str | None, outage: store.Outage) -> Listing:
        while True:
            try:
                listing = await self.list(kind, namespace)
            except (Unavailable, Refused) as error:
                await outage.back_off(error)
            else:
                outage.end()
                return listing

    async def _on_event(self, event: Any, param: Any = None, **_: Any) -> None:
        """Returns nothing, since kopf would write a handler's result to the object."""
        change = Change(replies.tidy(event["object"], param), deleted=event["type"] == "DELETED")
        for namespace in (None, change.object["metadata"]["namespace"]):
            if events := self._watchers.get(path(param, namespace)):
                events.put_nowait(change)

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        credentials = await self._server.credentials()
        session = aiohttp.ClientSession(
            connector=Connector(ssl=credentials.tls, limit=0),
            proxy=credentials.proxy,
            response_class=_ShallowResponse,
            middlewares=(self._authorize, self._observe),
        )
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)

    async def _authorize(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Tokens are rotated, so each request takes the current one."""
        credentials = await self._server.credentials()
        request.server_hostname = credentials.server_name
        request.headers.update(credentials.headers())
        response = await send(request)
        if response.status == 401:
            response.close()
            await self._server.credentials(refused=credentials)
            # kopf waits before it repeats a request that failed this way. After a 401 it would not.
            raise aiohttp.ClientConnectionError("the credentials were refused")
        return response

    async def _observe(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """kopf has no hook for its listings, or for the end of a watch request."""
        response = await send(request)
        for collection, events in self._watchers.items() if response.ok else ():
            if request.url.path.endswith(collection) and "watch" not in request.url.query:
                events.put_nowait("list")
        if response.ok and "watch" in request.url.query:
            response.content.on_eof(lambda: self.heartbeats.note(request.url.path))
        return response


class _ShallowResponse(aiohttp.ClientResponse):
    """Gives kopf what `replies.decode` makes of a reply. Its own parser fails on one very deep object."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        await super().start(connection)
        self.content = cast(aiohttp.StreamReader, _ShallowLines(self.content))
        return self

    async def json(self, **_: Any) -> Any:
        return replies.decode(await self.read())


class _ShallowLines:
    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content = content

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, _size: int) -> AsyncGenerator[bytes]:
        async for line in lines_of(self._content.iter_any()):
            yield json.dumps(replies.decode(line)).encode() + b"\n"


async def require_discoverable(server: Server) -> None:
    """Raises Refused until kopf would find its kinds. A new kind is served before discovery lists it."""
    groups = (await server.call("GET", "/apis"))["groups"]
    is_listed = any(group["name"] == names.GROUP for group in groups)
    found = (await server.call("GET", f"/apis/{names.API_VERSION}"))["resources"] if is_listed else []
    if missing := {kind.plural for kind in QUIET_KINDS} - {each["name"] for each in found}:
        raise Refused("NoSuchKind", f"the API server's discovery does not list {', '.join(sorted(missing))}")


def configure(settings: kopf.OperatorSettings) -> None:
    """kopf only lists and watches, so it needs no other rights."""
    settings.posting.enabled = False
    settings.scanning.disabled = True
    # kopf removes the finalizer of this name from whatever it sees.
    settings.persistence.finalizer = f"{names.GROUP}/unused"
    settings.networking.connect_timeout = CONNECT_SECONDS
    settings.networking.request_timeout = CALL_SECONDS
    # kopf retries for ever: the leader election decides when an outage ends this process.
    settings.networking.error_backoffs = itertools.repeat(1.0)
    settings.watching.server_timeout = store.WATCH_SECONDS
    settings.watching.client_timeout = store.SILENT_SECONDS
