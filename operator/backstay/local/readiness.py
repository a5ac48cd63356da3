"""Whether a daemon on this machine is ready, judged as the kubelet's probe does."""

import asyncio

import aiohttp

from backstay.api.resources.daemon import Daemon

HOST = "127.0.0.1"
_PATIENCE, _PAUSE = 1.0, 0.05


async def is_listening(port: int) -> bool:
    try:
        async with asyncio.timeout(_PATIENCE):
            _, writer = await asyncio.open_connection(HOST, port)
    except OSError:
        return False
    writer.close()
    return True


async def wait(daemon: Daemon) -> None:
    while not await (_answers(daemon) if daemon.path else is_listening(daemon.port)):
        await asyncio.sleep(_PAUSE)


async def _answers(daemon: Daemon) -> bool:
    url, timeout = f"http://{HOST}:{daemon.port}{daemon.path}", aiohttp.ClientTimeout(_PATIENCE)
    try:
        async with aiohttp.request("GET", url, allow_redirects=False, timeout=timeout) as response:
            return response.status < 400
    except (aiohttp.ClientError, OSError):
        return False
