"""The dashboard's HTTP server."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from backstay import http_server
from backstay.api import kinds, limits
from backstay.api.base import Object
from backstay.api.problems import Invalid, parse
from backstay.api.stored import values
from backstay.client.async_client import AsyncClient
from backstay.client.errors import ClientError
from backstay.concurrency import gather
from backstay.ports import Refused, Store, StoreError, Unavailable
from backstay.ui import feeds, guard, tables
from backstay.ui.actions import ACTIONS
from backstay.ui.mirrored_store import MirroredStore
from backstay.ui.tables import TABLES, Filter

STATIC = Path(__file__).parent / "static"

_EXPECTED = (Invalid, ClientError, StoreError)
_OPTIONAL_KINDS = (kinds.JOURNAL, kinds.JOB_BATCH)
_HEALTH_SECONDS = 3
_ACTION_EXPIRY = 5
_PAUSE, _LONGEST_PAUSE = 0.2, 2.0
# A feed rests this many times as long as the event loop was busy, since a local run shares that loop.
_REST = 4


@asynccontextmanager
async def serve(client: AsyncClient, port: int = 0) -> AsyncIterator[str]:
    """Serve on loopback until the block ends, and give the URL to open. Raises OSError if the port is taken.

    The URL holds this launch's token, in its fragment: whoever has it can do what `client` can.
    """
    token, mirror = secrets.token_urlsafe(32), MirroredStore(client.connection.store)
    mirrored = AsyncClient(replace(client.connection, store=cast(Store, mirror)))
    async with aclosing(mirror), mirrored:
        app = _Routes(client, mirrored, mirror).application()
        guard.protect(app, token)
        async with http_server.serve(app, port, local=True) as port:
            yield f"http://127.0.0.1:{port}/#token={token}"


@web.middleware
async def _refusing(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answer an expected error with its message."""
    try:
        return await handler(request)
    except _EXPECTED as error:
        refusal = web.HTTPBadRequest if isinstance(error, Invalid) else web.HTTPConflict
        raise refusal(text=values.clip(str(error), limits.DETAIL)) from None


def _subject(request: web.Request) -> tuple[str, str | None]:
    """The run, and the step if there is one."""
    query = request.query
    return f"{query.get('kind', '')}/{query.get('name', '')}", query.get("step") or None


class _Routes:
    def __init__(self, client: AsyncClient, mirrored: AsyncClient, mirror: MirroredStore) -> None:
        self._client, self._mirrored, self._mirror = client, mirrored, mirror

    def application(self) -> web.Application:
        app = web.Application(middlewares=[_refusing], client_max_size=4 * limits.VALUE)
        app.router.add_get("/", self._page, name="page")
        app.router.add_static("/static", STATIC, name="static")
        app.router.add_get("/api/health", self._health)
        app.router.add_get("/api/artifact", self._artifact)
        app.router.add_get("/api/dead", self._dead)
        app.router.add_get(f"/api/tables/{{table:{'|'.join(TABLES)}}}", self._table)
        app.router.add_get(f"/api/runs/{{feed:{'|'.join(feeds.OF_A_RUN)}}}", self._run)
        app.router.add_post(f"/api/actions/{{action:{'|'.join(ACTIONS)}}}", self._act)
        return app

    async def _page(self, _: web.Request) -> web.StreamResponse:
        return web.FileResponse(STATIC / "index.html")

    async def _health(self, _: web.Request) -> web.StreamResponse:
        """Watches ride out an outage in silence, so the page asks whether a read is answered.

        `forbidden` names the kinds that the client leaves out, with no error, for a user who lacks them.
        """
        fault, forbidden = None, []
        try:
            async with asyncio.timeout(_HEALTH_SECONDS):
                forbidden = [*filter(None, await gather(map(self._if_forbidden, _OPTIONAL_KINDS)))]
        except (Unavailable, TimeoutError):
            fault = "The cluster does not answer"
        return web.json_response(
            {"namespace": self._client.namespace, "fault": fault, "forbidden": forbidden, "now": time.time()}
        )

    async def _if_forbidden(self, kind: kinds.Kind) -> str | None:
        try:
            await self._client.connection.store.get(kind, self._client.namespace, "health")
        except Refused as error:
            return kind.plural if error.cause == "Forbidden" else None
        return None

    async def _dead(self, request: web.Request) -> web.StreamResponse:
        """The name and UID of every dead Job that a filter finds, newest first."""
        rows = await tables.dead_rows(self._mirrored, parse(Filter, dict(request.query)))
        return web.json_response([{"name": row.name, "uid": row.uid} for row in rows])

    async def _table(self, request: web.Request) -> web.StreamResponse:
        chosen = parse(Filter, dict(request.query))
        feed = feeds.table(self._mirrored, self._mirror, request.match_info["table"], chosen)
        return await self._stream(request, feed)

    async def _run(self, request: web.Request) -> web.StreamResponse:
        feed = feeds.OF_A_RUN[request.match_info["feed"]](self._client, *_subject(request))
        return await self._stream(request, feed)

    async def _artifact(self, request: web.Request) -> web.StreamResponse:
        """An error part of the way, such as a wrong checksum, cuts the connection, so no file is saved."""
        found = {each.path: each for each in await self._client.artifacts(*_subject(request))}
        if (artifact := found.get(request.query.get("path", ""))) is None:
            raise web.HTTPNotFound(text="it has been deleted")
        response = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})
        await response.prepare(request)
        try:
            async with aclosing(self._client.read_artifact(artifact)) as chunks:
                async for chunk in chunks:
                    await response.write(chunk)
        except (*_EXPECTED, ConnectionError):
            if request.transport:
                request.transport.abort()
        return response

    async def _act(self, request: web.Request) -> web.StreamResponse:
        """`asked` is `now` from the page's last health check.

        The socket of a suspended command still takes requests, which must not be carried out when it resumes.
        """
        try:
            body, asked = values.loads(await request.text()), float(request.query.get("asked", ""))
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"the request needs `asked` and a JSON body: {error}") from None
        if time.time() - asked > _ACTION_EXPIRY:
            raise web.HTTPConflict(text="The request came too late, so nothing was changed. Try again.")
        changed = await parse(ACTIONS[request.match_info["action"]], body).perform(self._client)
        return web.json_response(changed)

    async def _stream(self, request: web.Request, feed: feeds.Feed) -> web.StreamResponse:
        """Lines of JSON: `data` for each snapshot, then `end` or `error`."""
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})

        async def send(line: Object) -> None:
            await response.write(values.dumps(line).encode() + b"\n")

        with suppress(ConnectionError):
            await response.prepare(request)
            try:
                async with aclosing(feed):
                    began, last = time.thread_time(), None
                    async for snapshot in feed:
                        if snapshot != last:
                            await send({"data": (last := snapshot)})
                        rest = _REST * (time.thread_time() - began)
                        await asyncio.sleep(min(max(_PAUSE, rest), _LONGEST_PAUSE))
                        began = time.thread_time()
            except _EXPECTED as error:
                await send({"error": str(error)})
            else:
                await send({"end": True})
        return response
