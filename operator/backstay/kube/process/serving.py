"""The operator's two ports: probes and metrics, and the gateway behind the leader's fence."""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

GATEWAY_PORT = 8443
PROBE_PORT = 8080
LIVENESS_PORT = 8081
"""kopf serves this one, to the kubelet."""
_LARGE_CALL = 32 * 1024


def probes(faults: Callable[[], list[str]], ready: Callable[[], bool]) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        found = faults()
        return web.Response(status=500 if found else 200, text="\n".join(found) or "ok")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ok") if ready() else web.Response(status=503, text="starting")

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=prometheus_client.generate_latest(), headers=headers)

    application = web.Application()
    application.add_routes([web.get(f"/{route.__name__}", route) for route in (healthz, readyz, metrics)])
    return application


def fence(remaining: Callable[[], float]) -> Middleware:
    """No answer leaves a replica that may have been deposed, even to a poll that came while it led."""

    @web.middleware
    async def fenced(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await handler(request) if remaining() > 0 else None
        except web.HTTPException:
            if remaining() > 0:
                raise
            response = None
        if response is None or remaining() <= 0:
            return web.json_response({"message": "this replica is no longer the leader"}, status=503)
        return response

    return fenced


class LargeCalls:
    """An idle connection keeps its last request and reply, and TLS buffers as large as its largest."""

    def __init__(self) -> None:
        self._idle = WeakKeyDictionary[asyncio.Task[None], asyncio.Transport]()
        """The connections that have had one, by the task that serves each."""

    @web.middleware
    async def note(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        had_one = self._idle.pop(request.task, None)
        response = await handler(request)
        size = (request.content_length or 0) + (response.content_length or 0)
        if (had_one or size > _LARGE_CALL) and request.transport:
            self._idle[request.task] = request.transport
        return response

    def close_idle_connections(self) -> None:
        """A runner repeats a call at once if it finds its connection closed."""
        while self._idle:
            self._idle.popitem()[1].close()
