"""Serving an aiohttp application for the length of a block."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def serve(
    application: web.Application, port: int, tls: ssl.SSLContext | None = None, *, local: bool = False
) -> AsyncIterator[int]:
    """Gives the port. A `local` server listens on loopback, and cancels a call whose caller has gone."""
    # Callers repeat a call that is cut off, so none is waited for at the end.
    runner = web.AppRunner(application, access_log=None, handler_cancellation=local, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1" if local else None, port, ssl_context=tls, backlog=1024).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
