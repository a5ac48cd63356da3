"""A server that stops leaves nothing open."""

import asyncio
import gc
import socket
import warnings
from contextlib import ExitStack, suppress

import pytest
from aiohttp import web

from backstay.http_server import serve


@pytest.mark.parametrize("turns", range(4))
def test_connections_that_come_as_it_stops_are_closed(turns):
    async def connect_in_each_turn(port, callers):
        with suppress(ConnectionError):
            for _ in range(50):
                callers.enter_context(socket.create_connection(("127.0.0.1", port)))
                await asyncio.sleep(0)

    async def stop_meanwhile(callers):
        async with serve(web.Application(), 0, local=True) as port:
            calling = asyncio.create_task(connect_in_each_turn(port, callers))
            for _ in range(turns):
                await asyncio.sleep(0)
        await calling

    with warnings.catch_warnings(record=True) as caught, ExitStack() as callers:
        warnings.simplefilter("always", ResourceWarning)
        asyncio.run(stop_meanwhile(callers))
        gc.collect()
    assert [str(each.message) for each in caught] == []
