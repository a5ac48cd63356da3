"""A client's connection to a cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from backstay.api.kinds import Kind
from backstay.client.connection import Connection
from backstay.clock import SystemClock
from backstay.kube.apiserver import credentials
from backstay.kube.apiserver.credentials import NoCluster
from backstay.kube.apiserver.http import Server, reach
from backstay.kube.apiserver.store import KubeStore
from backstay.kube.object_store.proxy_files import ProxyFiles
from backstay.kube.pods.logs import KubeLogs
from backstay.ports import Refused, StoreError, Unavailable

__all__ = ["NoCluster", "connect"]

_ANSWER_SECONDS = 10
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


@asynccontextmanager
async def connect(context: str | None = None, namespace: str | None = None) -> AsyncIterator[Connection]:
    """Connect as kubectl would, to the context's namespace unless one is given. Raises NoCluster."""
    async with reach(partial(credentials.load, context)) as server:
        # A watch rides out any outage, so a wrong address must be found out here.
        try:
            await server.call("GET", "/version", seconds=_ANSWER_SECONDS)
        except (Unavailable, Refused) as error:
            raise NoCluster(str(error)) from error
        yield Connection(
            store=(store := KubeStore(server)),
            logs=KubeLogs(server),
            namespace=namespace or (await server.credentials()).namespace,
            clock=SystemClock(),
            files=ProxyFiles(server, store),
            allows=partial(_allows, server),
        )


async def _allows(server: Server, verb: str, kind: Kind, namespace: str) -> bool:
    group = kind.api_version.rpartition("/")[0]
    asked = {"verb": verb, "group": group, "resource": kind.plural, "namespace": namespace}
    try:
        review = await server.call(
            "POST", _REVIEWS, {"spec": {"resourceAttributes": asked}}, seconds=_ANSWER_SECONDS
        )
    except StoreError:
        return False
    return bool(review["status"]["allowed"])
