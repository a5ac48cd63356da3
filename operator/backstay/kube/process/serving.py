"""The operator's two ports: probes and metrics, and the gateway behind the leader's fence."""

from collections.abc import Callable

import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

GATEWAY_PORT = 8443
PROBE_PORT = 8080
LIVENESS_PORT = 8081
"""kopf serves this one, to the kubelet."""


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
