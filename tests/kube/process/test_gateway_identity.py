"""The gateway's keys and address outlast their Secret and Service."""

import asyncio

import pytest

from backstay.kube.process import gateway_identity
from backstay.kube.process.gateway_identity import GatewayIdentity
from backstay.kube.process.settings import Environment
from backstay.ports import NotFound

ENV = Environment.model_construct(instance="backstay", pod_namespace="ops", worker_image="worker:1")


class Api:
    def __init__(self):
        self.secret, self.address = None, "10.0.0.1"

    async def call(self, method, path, body=None, query=None, more_headers=None):
        if "/services/" in path:
            return {"spec": {"clusterIP": self.address}}
        if body:
            self.secret = (self.secret or {}) | body
        if self.secret is None:
            raise NotFound(path)
        return self.secret


@pytest.mark.parametrize("replaced", [False, True])
def test_the_leader_restores_its_keys_and_follows_its_service(monkeypatch, replaced):
    monkeypatch.setattr(gateway_identity, "_CHECK_SECONDS", 0)

    async def scenario():
        api, moves = Api(), asyncio.Queue()
        leader = await GatewayIdentity.load(api, ENV)
        api.secret, api.address = None, "10.0.0.2"
        if replaced:
            assert (await GatewayIdentity.load(api, ENV)).keys != leader.keys
        keeping = asyncio.create_task(leader.keep(api, moves.put_nowait))
        site = await moves.get()
        keeping.cancel()
        assert (site.gateway, site.service) == ("https://10.0.0.2:8443", "backstay.ops.svc")
        assert (await GatewayIdentity.load(api, ENV)).keys == leader.keys

    asyncio.run(scenario())


def test_a_standby_that_takes_over_makes_the_secret_from_the_keys_it_read():
    async def scenario():
        api = Api()
        standby = await GatewayIdentity.load(api, ENV)
        api.secret = None
        assert (await GatewayIdentity.load(api, ENV, standby.keys)).keys == standby.keys

    asyncio.run(scenario())
