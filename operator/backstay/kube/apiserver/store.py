"""The Store on the Kubernetes API."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress

from backstay.api import kinds
from backstay.api.base import Object, without
from backstay.api.kinds import Kind
from backstay.api.stored.fields import version_of
from backstay.kube.apiserver import protobuf, replies
from backstay.kube.apiserver.http import Server, lines_of, path
from backstay.ports import Change, Conflict, Listing, NotFound, Refused, StoreError, Unavailable

WATCH_SECONDS = 45
"""The server is asked to end a watch after this long. One that it does not end has gone silent."""
SILENT_SECONDS = WATCH_SECONDS + 10
DEAD_SECONDS = 3 * SILENT_SECONDS
_PAGE = 250
_STRICT = {"fieldValidation": "Strict"}
_WITHOUT_ECHO = {
    "Content-Type": protobuf.CONTENT_TYPE,
    "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
}
# What is large in one object is packed already, and gzip would double what the read costs the API server.
_UNCOMPRESSED = {"Accept-Encoding": "identity"}

log = logging.getLogger(__name__)


class Outage:
    """Paces the tries of a watch that is failing, and says when to give up."""

    # An API server that has just started refuses everyone until it has read its RBAC rules.
    _REFUSED_SECONDS = 15

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._may_have_restarted = False
        self._pause = 0.0
        self._refused_since: float | None = None

    def end(self) -> None:
        self._may_have_restarted, self._pause, self._refused_since = True, 0.0, None

    async def back_off(self, error: StoreError) -> None:
        if isinstance(error, Refused):
            self._refused_since = self._refused_since or time.monotonic()
            if not self._may_have_restarted or time.monotonic() - self._refused_since > self._REFUSED_SECONDS:
                raise error
        else:
            self._may_have_restarted = True
        log.info("watching %s again after: %s", self._kind.plural, error)
        self._pause = min(self._pause * 2 or 0.05, 1.0)
        await asyncio.sleep(self._pause)


class Heartbeats:
    """When each watched collection last showed that its watch works: by an event, or by ending on time."""

    def __init__(self) -> None:
        self._last: dict[str, float] = {}

    @contextmanager
    def expecting(self, collection: str) -> Iterator[None]:
        self._last[collection] = time.monotonic()
        try:
            yield
        finally:
            self._last.pop(collection, None)

    def note(self, request_path: str) -> None:
        """The path may have a prefix, where the API server is behind a proxy."""
        for collection in filter(request_path.endswith, self._last):
            self._last[collection] = time.monotonic()

    def dead(self) -> list[str]:
        limit = time.monotonic() - DEAD_SECONDS
        return sorted(collection for collection, last in self._last.items() if last < limit)


class KubeStore:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.heartbeats = Heartbeats()

    async def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        try:
            found = await self._server.call("GET", path(kind, namespace, name), more_headers=_UNCOMPRESSED)
        except NotFound:
            return None
        return replies.tidy(found, kind)

    async def list(
        self, kind: Kind, namespace: str | None, selector: str = "", name: str | None = None
    ) -> Listing:
        objects, query = [], {**_selection(selector, name), "limit": str(_PAGE)}
        while True:
            page = await self._server.call("GET", path(kind, namespace), query=query)
            objects += [replies.tidy(item, kind) for item in page["items"] or ()]
            if not page["metadata"].get("continue"):
                return Listing(objects, version_of(page), namespace)
            query["continue"] = page["metadata"]["continue"]

    async def create(self, body: Object) -> Object:
        kind = kinds.BY_NAME[body["kind"]]
        collection = path(kind, body["metadata"].get("namespace", ""))
        body = without(body, "status")
        if protobuf.suits(body):
            reply = await self._server.call(
                "POST", collection, protobuf.encode(body), more_headers=_WITHOUT_ECHO
            )
            return replies.tidy({**body, "metadata": reply["metadata"]}, kind)
        return replies.tidy(await self._server.call("POST", collection, body, _STRICT), kind)

    async def patch(self, kind: Kind, namespace: str, name: str, patch: Object) -> Object:
        return replies.tidy(
            await self._server.call("PATCH", path(kind, namespace, name), patch, _STRICT), kind
        )

    async def replace(self, body: Object) -> Object:
        kind, metadata = kinds.BY_NAME[body["kind"]], {**body["metadata"], "managedFields": [{}]}
        target = path(kind, metadata["namespace"], metadata["name"])
        return replies.tidy(await self._server.call("PUT", target, {**body, "metadata": metadata}), kind)

    async def write_status(self, current: Object, status: Object) -> Object:
        kind, metadata = kinds.BY_NAME[current["kind"]], current["metadata"]
        # The spec can be left out, but not the metadata: the server would keep the labels and annotations
        # yet forget who manages them, and server-side apply could never remove one again.
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "status": status}
        target = f"{path(kind, metadata['namespace'], metadata['name'])}/status"
        return replies.tidy(await self._server.call("PUT", target, body), kind)

    async def delete(self, kind: Kind, namespace: str, name: str, uid: str | None = None) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
        with suppress(NotFound, Conflict):
            await self._server.call("DELETE", path(kind, namespace, name), options)

    async def watch(
        self, kind: Kind, namespace: str | None, selector: str = "", name: str | None = None
    ) -> AsyncGenerator[Listing | Change]:
        collection, selection, outage = path(kind, namespace), _selection(selector, name), Outage(kind)
        since: int | None = None

        def alive() -> None:
            outage.end()
            self.heartbeats.note(collection)

        with self.heartbeats.expecting(collection):
            while True:
                try:
                    if since is None:
                        listing = await self.list(kind, namespace, selector, name)
                        since = listing.version
                        yield listing
                        del listing
                    async with aclosing(self._events(kind, namespace, selection, since)) as events:
                        async for event, body in events:
                            since = version_of(body)
                            alive()
                            if event != "BOOKMARK":
                                yield Change(replies.tidy(body, kind), deleted=event == "DELETED")
                    alive()
                    await asyncio.sleep(0.05)  # A server that is shutting down ends each watch at once.
                except (Unavailable, Refused) as error:
                    if isinstance(error, replies.Expired):
                        since = None
                    await outage.back_off(error)

    async def _events(
        self, kind: Kind, namespace: str | None, selection: dict[str, str], since: int
    ) -> AsyncGenerator[tuple[str, Object]]:
        query = selection | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(since),
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        async with aclosing(self._server.chunks(path(kind, namespace), query, SILENT_SECONDS)) as chunks:
            async for line in lines_of(chunks):
                try:
                    event = replies.decode(line)
                except ValueError as error:
                    raise Unavailable("the watch was cut off") from error
                if event["type"] == "ERROR":
                    # Whatever the cause, a new listing is a place to go on from.
                    raise replies.Expired(event["object"].get("message", ""))
                yield event["type"], event["object"]


def _selection(selector: str, name: str | None) -> dict[str, str]:
    selection = {"labelSelector": selector} if selector else {}
    if name is not None:
        escaped = "".join(f"\\{character}" if character in "\\,=" else character for character in name)
        selection["fieldSelector"] = f"metadata.name={escaped}"
    return selection
