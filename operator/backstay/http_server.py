"""Serving an aiohttp application for the length of a block."""

import asyncio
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
        try:
            # asyncio leaks a connection that it has accepted and not yet set up when its server closes.
            # A task that a timer wakes runs after those set-ups, and before the loop accepts again.
            await asyncio.sleep(1e-6)
        finally:
            await runner.cleanup()
