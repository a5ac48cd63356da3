"""What running pods know the gateway by: the keys in its Secret, and the address of its Service."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from yarl import URL

from backstay.api import kinds
from backstay.kube.apiserver.http import Server, path
from backstay.kube.apiserver.store import KubeStore
from backstay.kube.pods.build import Site
from backstay.kube.process import certificates, serving
from backstay.kube.process.certificates import Certificates
from backstay.kube.process.settings import Environment
from backstay.ports import StoreError

_CHECK_SECONDS = 2.0

log = logging.getLogger(__name__)


@dataclass(slots=True)
class GatewayIdentity:
    env: Environment
    keys: Certificates
    site: Site

    @classmethod
    async def load(
        cls, server: Server, env: Environment, known: Certificates | None = None
    ) -> "GatewayIdentity":
        """If there is no Secret, it is made from the `known` keys, or else from new ones."""
        keys = await certificates.obtain(KubeStore(server), env.pod_namespace, _secret(env), known)
        name = f"{env.instance}.{env.pod_namespace}.svc"
        url, authority = await _url(server, env), keys.authority.decode()
        return cls(env, keys, Site(env.worker_image, url, authority, name, env.operator_image))

    async def keep(self, server: Server, moved: Callable[[Site], None]) -> None:
        """For the leader: restore the Secret if it is deleted, and follow a Service that is recreated."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await self.restore_secret(server)
            try:
                url = await _url(server, self.env)
            except StoreError as error:
                log.warning("cannot read the gateway's Service: %s", error)
                continue
            if url != self.site.gateway:
                log.info("the gateway's Service has moved to %s", url)
                self.site = replace(self.site, gateway=url)
                moved(self.site)

    async def restore_secret(self, server: Server) -> None:
        name = _secret(self.env)
        try:
            if await certificates.restore(KubeStore(server), self.env.pod_namespace, name, self.keys):
                log.warning("restored the Secret %s, since running pods depend on its keys", name)
        except StoreError as error:
            log.warning("cannot check the Secret %s: %s", name, error)


def _secret(env: Environment) -> str:
    return f"{env.instance}-gateway"


async def _url(server: Server, env: Environment) -> str:
    """By cluster IP, so that pods need no cluster DNS while the Service stays."""
    service = await server.call("GET", path(kinds.SERVICE, env.pod_namespace, env.instance))
    return str(URL.build(scheme="https", host=service["spec"]["clusterIP"], port=serving.GATEWAY_PORT))
