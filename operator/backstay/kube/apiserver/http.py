"""Calls to the API server: raw JSON over pooled connections."""

import asyncio
import io
import json
import math
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from backstay.api.base import Object
from backstay.api.kinds import Kind
from backstay.kube.apiserver import replies
from backstay.kube.apiserver.credentials import Credentials, NoCluster
from backstay.ports import NotFound, Refused, StoreError, TurnedAway, Unavailable

APPLY = "APPLY"
"""In place of a method: a PATCH that is a server-side apply."""
JSON_PATCH = "JSON_PATCH"
"""Likewise: a PATCH that is a list of operations."""
CALL_SECONDS = 30.0
CONNECT_SECONDS = 5.0
_LONGEST_RETRY_AFTER = 10
_CALLS_AT_ONCE = 64
_FEW_CONNECTIONS = 4
_CONTENT_TYPES = {
    "PATCH": "application/merge-patch+json",
    APPLY: "application/apply-patch+yaml",
    JSON_PATCH: "application/json-patch+json",
}
_ONE_WRITE = 2**20
"""aiohttp wants a larger body as a stream, so that it does not hold up the event loop."""

Query = Mapping[str, str | int]
_Send = Callable[[Credentials], Awaitable[aiohttp.ClientResponse]]
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def path(kind: Kind, namespace: str | None, name: str | None = None) -> str:
    """The path of a collection or an object. No name can make it the path of something else."""
    parts = ["/apis" if "/" in kind.api_version else "/api", kind.api_version]
    if namespace is not None:
        if not _is_segment(namespace):
            raise Refused("Invalid", f"{namespace!r:.80} is not the name of a namespace")
        parts += ["namespaces", quote(namespace)]
    parts.append(kind.plural)
    if name is not None:
        if not _is_segment(name):
            raise NotFound(f"{kind.plural} {name!r:.80} not found")
        parts.append(quote(name))
    return "/".join(parts)


def _is_segment(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and "%" not in name and name.isascii()


async def lines_of(chunks: AsyncIterable[bytes], longest: float = math.inf) -> AsyncGenerator[bytes]:
    """The lines of a reply as they come, without their ends. One that outgrows `longest` comes in pieces."""
    begun = bytearray()
    async for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for line in ended:
            yield bytes(begun) + line
            begun.clear()
        begun += rest
        if len(begun) > longest:
            yield bytes(begun)
            begun.clear()
    if begun:
        yield bytes(begun)


class Server:
    """One API server. Every failure is a `ports.StoreError`.

    `fence` gives the seconds for which writes are still allowed. None starts after that, or outlasts it.
    """

    def __init__(
        self,
        session: aiohttp.ClientSession,
        credentials: Credentials,
        reload: Callable[[], Credentials],
        fence: Callable[[], float] = lambda: math.inf,
    ) -> None:
        self._session, self._credentials, self._reload, self._fence = session, credentials, reload, fence
        self.on_call: Callable[[str, float, BaseException | None], None] = lambda *_: None
        """Told of each call: its method, how many seconds it took, and what it raised."""
        self._reloading = asyncio.Lock()
        self._room = asyncio.Semaphore(_CALLS_AT_ONCE)

    def fenced(self, fence: Callable[[], float]) -> "Server":
        """The same server behind a fence. Its calls never hold up this one's."""
        return Server(self._session, self._credentials, self._reload, fence)

    def close_idle_connections(self) -> None:
        """Unless they are few. Each keeps TLS buffers as large as its largest call."""
        connector = self._session.connector
        assert isinstance(connector, Connector)
        connector.close_idle()

    async def credentials(self, refused: Credentials | None = None) -> Credentials:
        """Current credentials: new ones if they have expired, or are those that were `refused`."""
        held = self._credentials
        if held is refused or held.expires <= time.time():
            async with self._reloading:
                if self._credentials is held:
                    try:
                        self._credentials = await asyncio.to_thread(self._reload)
                    except NoCluster as error:
                        raise Unavailable(str(error)) from error
        return self._credentials

    async def call(
        self,
        method: str,
        path: str,
        body: Object | list[Object] | bytes | None = None,
        query: Query | None = None,
        seconds: float = CALL_SECONDS,
        more_headers: Mapping[str, str] | None = None,
    ) -> Object:
        """With bytes for a `body`, `more_headers` gives their type."""
        data = body if isinstance(body, bytes | None) else _encode(body).encode(errors="backslashreplace")
        send = partial(self._send, method, path, data, query or {}, seconds, more_headers or {})
        began = time.perf_counter()
        try:
            async with self._room, self._reply(send) as response:
                content = await response.read()
        except StoreError as error:
            self.on_call(method, time.perf_counter() - began, error)
            raise
        self.on_call(method, time.perf_counter() - began, None)
        try:
            return replies.decode(content)
        except ValueError as error:
            raise Unavailable(f"{self._credentials.server} did not answer in JSON") from error

    async def chunks(
        self, path: str, query: Query, seconds: float | None, more_headers: Mapping[str, str] | None = None
    ) -> AsyncGenerator[bytes]:
        """The bytes of a reply as they come."""
        send = partial(self._send, "GET", path, None, query, seconds, more_headers or {})
        async with self._reply(send) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    @asynccontextmanager
    async def _reply(self, send: _Send) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials = await self.credentials()
        try:
            response = await send(credentials)
            if response.status == 401:
                response.release()
                credentials = await self.credentials(refused=credentials)
                response = await send(credentials)
            async with response:
                if response.status < 300:
                    yield response
                    return
                status = replies.status_of(response.status, await response.read())
        except (aiohttp.ClientError, OSError) as error:
            cause = str(error) or "it did not answer in time"
            unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            failure = TurnedAway if unsent else Unavailable
            raise failure(f"cannot reach the cluster at {credentials.server}: {cause}") from error
        if response.status == 429 and (wait := response.headers.get("Retry-After", "")).isdecimal():
            await asyncio.sleep(min(int(wait), _LONGEST_RETRY_AFTER))
        raise replies.error(status)

    async def _send(
        self,
        method: str,
        path: str,
        data: bytes | None,
        query: Query,
        seconds: float | None,
        more_headers: Mapping[str, str],
        credentials: Credentials,
    ) -> aiohttp.ClientResponse:
        headers = [*credentials.headers(), *more_headers.items()]
        if method != "GET":
            seconds = min(seconds or CALL_SECONDS, self._fence())
            if seconds <= 0:
                raise TurnedAway("this replica may no longer be the leader")
            # The server gives up when we do, so an abandoned write cannot land much later.
            query = {**query, "timeout": f"{math.ceil(seconds * 1000)}ms"}
            if "Content-Type" not in more_headers:
                headers.append(("Content-Type", _CONTENT_TYPES.get(method, "application/json")))
        return await self._session.request(
            "PATCH" if method in _CONTENT_TYPES else method,
            URL(f"{credentials.server}{path}?{urlencode(query, errors='replace')}", encoded=True),
            data=io.BytesIO(data) if data and len(data) > _ONE_WRITE else data,
            headers=headers,
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.proxy,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(seconds, connect=CONNECT_SECONDS, ceil_threshold=math.inf),
            middlewares=(_once,) if method == "PUT" else (),
        )


async def _once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT whose connection was lost, and one that was applied would then be a Conflict."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from error


class Connector(aiohttp.TCPConnector):
    """Drops a connection in place of closing it politely.

    A TLS farewell would first send what is left of an abandoned write, and may outlive the event loop.
    """

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **kwargs)
        if (protocol := connection.protocol) is not None:
            protocol.close = protocol.abort  # type: ignore[method-assign]
        return connection

    def close_idle(self) -> None:
        for server, idle in list(self._conns.items()):
            if len(idle) > _FEW_CONNECTIONS:
                for protocol, _ in self._conns.pop(server):
                    protocol.close()


@asynccontextmanager
async def reach(load: Callable[[], Credentials]) -> AsyncIterator[Server]:
    """The server whose credentials `load` gives. Makes no call."""
    credentials = await asyncio.to_thread(load)
    async with aiohttp.ClientSession(
        connector=Connector(limit=0, keepalive_timeout=60),
        headers={"User-Agent": "backstay"},
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield Server(session, credentials, load)
