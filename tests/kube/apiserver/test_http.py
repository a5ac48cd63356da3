"""Faults that a real API server will not produce on demand, from a scripted one on loopback."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient as HttpClient
from aiohttp.test_utils import TestServer as HttpServer

from backstay.kube.apiserver import replies
from backstay.kube.apiserver.credentials import Credentials
from backstay.kube.apiserver.http import reach
from backstay.kube.process import serving, settings
from backstay.ports import Conflict, Refused, TurnedAway, Unavailable
from tests.kube.scripted import listening


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({"code": 409, "reason": "Conflict", "details": {"kind": "jobs"}}, Conflict),
        ({"code": 409, "reason": "Conflict", "details": {"kind": "resourcequotas"}}, TurnedAway),
        ({"code": 403, "message": 'shop/default: serviceaccount "default" not found'}, TurnedAway),
        ({"code": 403, "message": 'shop/mine: serviceaccount "mine" not found'}, "Forbidden"),
        ({"code": 403, "message": "is forbidden: failed quota: q: must specify limits.cpu"}, "Forbidden"),
        ({"code": 404, "details": {"kind": "namespaces", "name": "shop"}}, "Terminating"),
        ({"code": 429}, TurnedAway),
        ({"code": 500, "message": 'Internal error occurred: failed calling webhook "a.b"'}, TurnedAway),
        ({"code": 500, "message": "failed to create typed patch object (/a; /v1, Kind=Pod)"}, "Invalid"),
        ({"code": 500, "message": "etcdserver: request timed out"}, Unavailable),
        (replies.status_of(502, b"<html>Bad gateway"), Unavailable),
    ],
)
def test_errors(status, expected):
    error = replies.error(status)
    assert (error.cause if isinstance(error, Refused) else type(error)) == expected


def test_a_write_whose_reply_is_lost_is_not_repeated():
    methods = []

    async def handler(request):
        methods.append(request.method)
        if request.method == "PUT":
            request.transport.close()
        return web.json_response({})

    async def scenario():
        async with listening(handler) as url, reach(lambda: Credentials(url)) as server:
            await server.call("GET", "/")
            with pytest.raises(Unavailable):
                await server.call("PUT", "/", {})

    asyncio.run(scenario())
    assert methods == ["GET", "PUT"]


def test_a_poll_that_outlasts_the_lease_gets_no_work():
    lease = [10]

    async def poll(_):
        lease[0] -= 5
        return web.json_response({"start": ["work"]})

    async def scenario():
        application = web.Application(middlewares=[serving.fence(lambda: lease[0])])
        application.router.add_post("/", poll)
        async with HttpClient(HttpServer(application)) as client:
            return [(await client.post("/")).status for _ in range(3)]

    assert asyncio.run(scenario()) == [200, 503, 503]
    assert lease == [0]


def test_settings_come_from_the_environment(monkeypatch):
    given = dict.fromkeys(["INSTANCE", "POD_NAME", "POD_NAMESPACE", "WORKER_IMAGE"], "x")
    for name, value in (given | {"NAMESPACES": "b,a", "PRUNE_AFTER": "1h", "PRUNE_KEEP": "0"}).items():
        monkeypatch.setenv(f"BACKSTAY_{name}", value)
    env = settings.load()
    assert env.namespaces == ["a", "b"]
    assert {name: str(value) for name, value in env.tuning().items()} == {
        "prune_after": "1:00:00",
        "prune_keep": "0",
    }
    monkeypatch.setenv("BACKSTAY_PRUNE_AFTER", "5")
    with pytest.raises(SystemExit, match=r"BACKSTAY_PRUNE_AFTER: .* give a unit"):
        settings.load()
