"""Watches that break in ways that a real API server will not produce on demand."""

import asyncio
import json
import socket
from contextlib import aclosing, asynccontextmanager, nullcontext

import aiohttp
import pytest
from aiohttp import web

from backstay.api import kinds, names
from backstay.api.stored.fields import version_of
from backstay.kube.apiserver import store
from backstay.kube.apiserver.credentials import Credentials
from backstay.kube.apiserver.http import reach
from backstay.kube.process import main, serving
from backstay.kube.process.replica import Deposed, Replica
from backstay.kube.process.settings import Environment
from backstay.ports import Change, Listing
from tests.kube.scripted import listening, watching_with_kopf


def resource(kind, namespaced=True):
    described = {"name": kind.plural, "singularName": kind.name.lower(), "kind": kind.name}
    return described | {"namespaced": namespaced, "verbs": ["list", "watch"]}


VERSION = {"version": names.VERSION}
DISCOVERY = {
    "/api": {"versions": ["v1"]},
    "/api/v1": {"resources": [resource(kinds.Kind("Namespace", "v1", "namespaces"), namespaced=False)]},
    "/apis": {"groups": [{"name": names.GROUP, "versions": [VERSION], "preferredVersion": VERSION}]},
    f"/apis/{names.API_VERSION}": {"resources": [resource(kind) for kind in kinds.OWN]},
}


def queue(version):
    metadata = {"name": "a", "namespace": "shop", "uid": "u", "resourceVersion": str(version)}
    return {"metadata": metadata, "spec": "DEEP"}


def deepened(reply):
    """Every Queue is nested as deeply as the API server allows, which is more than Python can parse."""
    return json.dumps(reply).replace('"DEEP"', "[" * 9990 + "]" * 9990)


@asynccontextmanager
async def scripted(streams, begin=None, discovery=DISCOVERY):
    """Each watch of Queues gets the next stream: a list of events, or None to stay open and silent.

    The one Queue is deleted, with no event, at an ERROR.
    """
    streams, version, closing = iter(streams), 10, asyncio.Event()

    async def handler(request):
        nonlocal version
        if "/leases/" in request.path:
            return web.json_response({"code": 404, "details": {"kind": "leases"}}, status=404)
        of_queues = request.path.endswith("/queues")
        if "watch" not in request.query:
            items = [queue(5)] if of_queues and version == 10 else []
            listing = {"items": items, "metadata": {"resourceVersion": str(version)}}
            return web.json_response(discovery.get(request.path, listing), dumps=deepened)
        response = web.StreamResponse()
        await response.prepare(request)
        if begin:
            await begin.wait()
        if not of_queues or (events := next(streams, None)) is None:
            await closing.wait()
            return response
        for kind, body in events:
            version += 10 * (kind == "ERROR")
            await response.write(deepened({"type": kind, "object": body}).encode() + b"\n")
        return response

    async with asyncio.timeout(60), listening(handler) as url, reach(lambda: Credentials(url)) as server:
        try:
            yield server
        finally:
            closing.set()


def own(server):
    return nullcontext(store.KubeStore(server))


@asynccontextmanager
async def watched(make_store, streams):
    """A watch of Queues, after its first listing."""
    begin = asyncio.Event()
    async with (
        scripted(streams, begin) as server,
        make_store(server) as made,
        aclosing(made.watch(kinds.QUEUE, None)) as events,
    ):
        assert len((await anext(events)).objects) == 1
        begin.set()
        yield made, events


@pytest.mark.parametrize(("make_store", "code"), [(own, 410), (own, 500), (watching_with_kopf, 410)])
def test_a_gap_is_followed_by_a_listing_that_shows_what_was_deleted(make_store, code):
    async def scenario():
        async with watched(make_store, [[("ERROR", {"code": code})], [("ADDED", queue(21))]]) as (_, events):
            seen = [await anext(events)]
            while isinstance(seen[-1], Listing):
                seen.append(await anext(events))
        return seen[-2].version, seen[-2].objects, version_of(seen[-1].object)

    assert asyncio.run(scenario()) == (20, [], 21)


@pytest.mark.parametrize("make_store", [own, watching_with_kopf])
def test_a_silent_watch_is_made_again(make_store, monkeypatch):
    monkeypatch.setattr(store, "SILENT_SECONDS", 0.3)

    async def scenario():
        async with watched(make_store, [None, [("DELETED", queue(11))]]) as (_, events):
            while not isinstance(event := await anext(events), Change):
                pass
        return event.deleted

    assert asyncio.run(scenario())


@pytest.mark.parametrize("make_store", [own, watching_with_kopf])
def test_a_watch_that_stays_silent_is_dead(make_store, monkeypatch):
    async def scenario():
        async with watched(make_store, []) as (made, _):
            before = made.heartbeats.dead()
            monkeypatch.setattr(store, "DEAD_SECONDS", 0)
            return before, made.heartbeats.dead()

    assert asyncio.run(scenario()) == ([], [f"/apis/{names.API_VERSION}/queues"])


class TestTheProcess:
    ENV = Environment(instance="backstay", pod_name="a", pod_namespace="ops", worker_image="worker")

    @pytest.fixture(autouse=True)
    def free_ports(self, monkeypatch):
        with socket.socket() as first, socket.socket() as second:
            for name, probe in (("LIVENESS_PORT", first), ("PROBE_PORT", second)):
                probe.bind(("127.0.0.1", 0))
                monkeypatch.setattr(serving, name, probe.getsockname()[1])

    @staticmethod
    async def health(port):
        async with aiohttp.ClientSession() as session:
            while True:
                try:
                    async with session.get(f"http://127.0.0.1:{port}/healthz") as response:
                        return response.status
                except aiohttp.ClientConnectionError:
                    await asyncio.sleep(0.01)

    @pytest.mark.parametrize(("dead", "expected"), [([], 200), (["/api/v1/pods"], 500)])
    def test_a_dead_watch_fails_the_health_checks(self, monkeypatch, dead, expected):
        statuses = []

        async def stand(_):
            statuses.extend([await self.health(port) for port in (serving.LIVENESS_PORT, serving.PROBE_PORT)])
            raise Deposed

        async def scenario():
            async with scripted([]) as server:
                with pytest.raises(Deposed):
                    await main.operate(self.ENV, server)

        monkeypatch.setattr(store.Heartbeats, "dead", lambda _: dead)
        monkeypatch.setattr(Replica, "_stand", stand)
        asyncio.run(scenario())
        assert statuses == [expected, expected]

    @pytest.mark.parametrize(
        "lagging",
        [{"/apis": {"groups": []}}, {f"/apis/{names.API_VERSION}": {"resources": [resource(kinds.WORKER)]}}],
    )
    def test_a_kind_that_is_served_before_discovery_lists_it_is_watched(self, monkeypatch, lagging):
        class Discovery(dict):
            """Each part that lags does so for one request."""

            def get(self, path, default):
                return self.pop(path, None) or DISCOVERY.get(path, default)

        seen = []

        async def stand(replica):
            async with aclosing(replica._store.watch(kinds.QUEUE, None)) as events:
                await anext(events)
                begin.set()
                while not isinstance(event := await anext(events), Change):
                    pass
                seen.append(version_of(event.object))
            raise Deposed

        async def scenario():
            async with scripted([[("ADDED", queue(21))]], begin, Discovery(lagging)) as server:
                with pytest.raises(Deposed):
                    await main.operate(self.ENV, server)

        begin = asyncio.Event()
        monkeypatch.setattr(Replica, "_stand", stand)
        asyncio.run(scenario())
        assert seen == [21]
