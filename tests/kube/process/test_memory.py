import asyncio
from types import SimpleNamespace

import pytest
import uvloop
from aiohttp import web

from backstay.http_server import serve
from backstay.kube.apiserver.credentials import Credentials
from backstay.kube.apiserver.http import reach
from backstay.kube.process import certificates, memory, serving
from backstay_worker import wire
from backstay_worker.runner.connection import Gateway
from tests.kube.scripted import listening


def test_memory_is_released_a_few_times_after_each_busy_time(monkeypatch):
    work, spent, released = [0, 1, 1, 0, 0, 1, *[0] * 100], [], []

    async def look(seconds):
        if seconds >= 1:
            spent.append(work.pop(0) * seconds)

    monkeypatch.setattr(memory, "asyncio", SimpleNamespace(sleep=look))
    monkeypatch.setattr(memory, "time", SimpleNamespace(process_time=lambda: sum(spent)))
    monkeypatch.setattr(memory, "gc", SimpleNamespace(collect=lambda: 0))
    value_store, closed = SimpleNamespace(forget_all=lambda: released.append(len(spent))), []
    with pytest.raises(IndexError):
        asyncio.run(memory.return_when_idle(value_store, lambda: closed.append(len(spent))))
    assert released == closed == [4, 7, 11, 16]


@pytest.mark.parametrize(("at_once", "is_reused"), [(2, True), (8, False)])
def test_many_idle_connections_to_the_api_server_are_closed_and_a_busy_one_is_not(at_once, is_reused):
    async def scenario():
        connections, together, held = [], asyncio.Barrier(at_once + 1), asyncio.Event()

        async def handler(request):
            connections.append(request.transport)
            if request.path != "/later":
                await together.wait()
            if request.path == "/held":
                await held.wait()
            return web.json_response({})

        async with listening(handler) as url, reach(lambda: Credentials(url)) as server:
            busy = asyncio.create_task(server.call("PUT", "/held", {}))
            await asyncio.gather(*(server.call("GET", "/") for _ in range(at_once)))
            server.close_idle_connections()
            await server.call("PUT", "/later", {})
            held.set()
            assert await busy == {}
            return connections.pop() in connections

    assert asyncio.run(scenario()) == is_reused


@pytest.mark.parametrize(
    ("sent", "answered", "is_reused"), [(10, 10, True), (100_000, 10, False), (10, 100_000, False)]
)
def test_a_runners_idle_connection_is_closed_if_it_has_had_a_large_call(tmp_path, sent, answered, is_reused):
    large_calls, keys, connections = serving.LargeCalls(), certificates.generate(), []

    async def handler(request):
        connections.append(request.transport)
        await request.read()
        large_calls.close_idle_connections()  # This one is not idle.
        return web.Response(text="x" * int(request.match_info["size"]))

    async def scenario():
        application = web.Application(middlewares=[large_calls.note])
        application.router.add_post("/{size}", handler)
        (token := tmp_path / "token").write_text("t")
        async with serve(application, 0, keys.server_context(), local=True) as port:
            url, authority = f"https://127.0.0.1:{port}", keys.authority.decode()
            gateway = Gateway(
                {wire.GATEWAY_ENV: url, wire.TOKEN_FILE_ENV: str(token), wire.GATEWAY_CA_ENV: authority}
            )
            await asyncio.to_thread(gateway.call, f"/{answered}", b"x" * sent)
            await asyncio.to_thread(gateway.call, "/1", b"")
            large_calls.close_idle_connections()
            assert await asyncio.to_thread(gateway.call, "/1", b"") == (200, b"x")
            gateway._idle.pop()._http.close()

    uvloop.run(scenario())
    first, second, third = connections
    assert first is second and (third is first) == is_reused
