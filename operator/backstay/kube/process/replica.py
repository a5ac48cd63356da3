"""One replica of the operator: it stands by, leads, and hands over."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import kopf
from prometheus_client import REGISTRY, Gauge

from backstay.api.stored.fields import uid_of
from backstay.clock import SystemClock
from backstay.http_server import serve
from backstay.kube.apiserver.http import Server, path
from backstay.kube.apiserver.kopf_watch import QUIET_KINDS, KopfStore, require_discoverable
from backstay.kube.apiserver.store import KubeStore
from backstay.kube.object_store import protocol, reading
from backstay.kube.object_store.cluster_bucket import ClusterBucket
from backstay.kube.pods.busy_pools import BusyPools
from backstay.kube.pods.launcher import PodLauncher
from backstay.kube.pods.placement import NAMESPACE
from backstay.kube.pods.signing import Signer
from backstay.kube.process import certificates, memory, serving, settings
from backstay.kube.process.election import Election
from backstay.kube.process.gateway_identity import GatewayIdentity
from backstay.kube.process.settings import Environment
from backstay.ports import StoreError
from backstay.runtime.gateway import http
from backstay.runtime.operator import Operator
from backstay.runtime.settings import Settings
from backstay.runtime.telemetry.events import Events
from backstay.runtime.telemetry.metrics import Metrics

T = TypeVar("T")

_STOPPING_SECONDS = 2.0

log = logging.getLogger(__name__)
_leading = Gauge("backstay_leader", "1 on the replica that holds the Lease.")


class Deposed(Exception):
    """The Lease was not renewed in time."""


class Replica:
    def __init__(self, env: Environment, server: Server, registry: kopf.OperatorRegistry) -> None:
        self._env, self._server = env, server
        self._election = Election(server, env.pod_namespace, env.instance, env.pod_name)
        self._fenced = server.fenced(self._election.remaining)
        self._store = KopfStore(self._fenced, registry)
        self._ready = False
        self._large_calls = serving.LargeCalls()
        self._bucket = settings.bucket(env)
        self._identity: GatewayIdentity | None = None

    async def run(self) -> None:
        """Until it is cancelled. Raises Deposed, or whatever stopped the Operator."""
        async with serve(serving.probes(self.faults, lambda: self._ready), serving.PROBE_PORT):
            try:
                await self._stand()
            finally:
                await self._hand_over()

    def faults(self) -> list[str]:
        return [f"the watch of {collection} is dead" for collection in self._store.heartbeats.dead()]

    async def wait_for_crds(self) -> None:
        """kopf looks for its kinds once, and would never watch one that is still being installed."""
        namespace = self._env.namespaces[0] if self._env.namespaces else None
        for kind in QUIET_KINDS:
            await _patiently(partial(self._server.call, "GET", path(kind, namespace), query={"limit": 1}))
        await _patiently(partial(require_discoverable, self._server))

    async def _stand(self) -> None:
        identity = await _patiently(partial(GatewayIdentity.load, self._server, self._env))
        if self._bucket:
            self._bucket = ClusterBucket(self._bucket, await _patiently(self._cluster_name))
        # A standby is ready too, or no rollout could finish. It refuses connections to the gateway,
        # and a worker's next try, milliseconds later, may be routed to the leader.
        async with self._serving_readers(identity.keys):
            self._ready = True
            log.info("standing by")
            await self._election.win()
            log.info("leading")
            _leading.set(1)
            await _first_of(self._election.keep(), self._lead(identity.keys))
        raise Deposed

    async def _cluster_name(self) -> str:
        """Kubernetes gives a cluster no id, but this namespace lasts exactly as long as its cluster."""
        return self._env.object_store_cluster or uid_of(
            await self._server.call("GET", path(NAMESPACE, None, "kube-system"))
        )

    def _serving_readers(self, own: certificates.Certificates) -> AbstractAsyncContextManager[object]:
        """Every replica serves the object store's readers, since the API server's proxy picks any."""
        if self._bucket is None:
            return nullcontext()
        application = reading.application(KubeStore(self._server), self._bucket)
        return serve(application, protocol.PORT, own.server_context())

    async def _lead(self, known: certificates.Certificates) -> None:
        # The Secret or the Service may have been replaced while this replica stood by.
        identity = await _patiently(partial(GatewayIdentity.load, self._server, self._env, known))
        namespaces, signer = self._env.namespaces or None, Signer(identity.keys.signing)
        launcher = PodLauncher(self._fenced, self._store, identity.site, signer, namespaces)
        tuning = Settings(**self._env.tuning())
        operator = Operator(self._store, launcher, SystemClock(), tuning, namespaces, self._bucket)
        if operator.sweeper:
            readers = reading.ReaderKeys(operator.context, self._env.pod_namespace, self._env.instance)
            operator.sweeper.listeners.append(readers.needed_in)
        self._fenced.on_call = Metrics(operator, REGISTRY).called
        self._identity = identity
        await _first_of(
            operator.run(),
            Events(operator).run(),
            memory.return_when_idle(operator.context.value_store, self._close_idle_connections),
            BusyPools(self._store, launcher.tracker, operator.attempts.in_pod).run(),
            identity.keep(self._server, launcher.move_to),
            self._serve_gateway(operator, identity.keys),
        )

    def _close_idle_connections(self) -> None:
        self._server.close_idle_connections()
        self._large_calls.close_idle_connections()

    async def _hand_over(self) -> None:
        """A Secret that was deleted together with this pod is restored before the successor reads it."""
        if self._identity and self._election.remaining() > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._identity.restore_secret(self._server), _STOPPING_SECONDS)
        await self._election.resign()

    async def _serve_gateway(self, operator: Operator, own: certificates.Certificates) -> None:
        application = http.application(operator)
        application.middlewares.insert(0, serving.fence(self._election.remaining))
        application.middlewares.append(self._large_calls.note)
        await operator.ready.wait()
        async with serve(application, serving.GATEWAY_PORT, own.server_context()):
            log.info("serving")
            await asyncio.Future()


async def _patiently(call: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await call()
        except StoreError as error:
            log.warning("cannot start yet: %s", error)
            await asyncio.sleep(1)


async def _first_of(*work: Coroutine[Any, Any, object]) -> None:
    """Run all until one ends, then stop the rest. The fence makes one that is slow to stop harmless."""
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=_STOPPING_SECONDS)
    for task in done:
        task.result()
