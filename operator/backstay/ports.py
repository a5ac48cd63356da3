"""What Backstay needs of the world. `kube` provides it on a cluster, and `local` on one machine."""

import builtins
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, Protocol, runtime_checkable

from backstay.api.base import Object
from backstay.api.kinds import Kind
from backstay.engine.process import Launch, Process

LONGEST_REQUEST = timedelta(seconds=60)
"""The API server gives up on a request after this long, so an unanswered write lands no later."""


class StoreError(Exception):
    pass


class NotFound(StoreError):
    pass


class AlreadyExists(StoreError):
    pass


class Conflict(StoreError):
    """The resourceVersion or UID that was given is no longer the object's."""


class Unavailable(StoreError):
    """A passing fault: 429, 5xx, a timeout or a lost connection. A write may have been applied."""


class TurnedAway(Unavailable):
    """A passing fault that came before anything was written, such as 429 or a refused connection."""


class Refused(StoreError):
    """The server said no, and nothing was written."""

    def __init__(
        self,
        cause: Literal["Quota", "Terminating", "Invalid", "Forbidden", "NoSuchKind", "Bucket"],
        message: str,
    ) -> None:
        super().__init__(message)
        self.cause = cause


class BucketUnavailable(Refused):
    """The object store does not answer, or refuses. Whatever needs it waits, and says so."""

    def __init__(self, detail: str) -> None:
        super().__init__("Bucket", f"the object store is unavailable: {detail}")
        self.detail = detail


class NoObjectStore(NotFound):
    """The installation has none, or this user may not read it."""


@dataclass(frozen=True, slots=True)
class Listing:
    """Every object in `namespace` (None for all) as of `version`. What it lacks was deleted by then."""

    objects: Sequence[Object]
    version: int
    namespace: str | None


@dataclass(frozen=True, slots=True)
class Change:
    object: Object
    deleted: bool = False


class Store(Protocol):
    """Versioned objects. What is returned has `kind` and `apiVersion`, and must not be modified.

    A resourceVersion is the text of an integer that grows with every write of a kind. Each call is one
    try: callers decide what to repeat. `selector` is a label selector as kubectl's `-l` takes it.
    """

    async def get(self, kind: Kind, namespace: str, name: str) -> Object | None: ...

    async def list(self, kind: Kind, namespace: str | None, selector: str = "") -> Listing: ...

    async def create(self, body: Object) -> Object:
        """Honours `generateName`, and drops `status`. Raises AlreadyExists."""

    async def patch(self, kind: Kind, namespace: str, name: str, patch: Object) -> Object:
        """A JSON merge patch of all but the status. `metadata.resourceVersion` makes it conditional."""

    async def write_status(self, current: Object, status: Object) -> Object:
        """Replace the whole status, if `current` is still the newest version. Raises Conflict, NotFound."""

    async def delete(self, kind: Kind, namespace: str, name: str, uid: str | None = None) -> None:
        """Delete it, and then what it owns. Does nothing if it is gone, or its UID is another."""

    def watch(
        self, kind: Kind, namespace: str | None, selector: str = "", name: str | None = None
    ) -> AsyncGenerator[Listing | Change]:
        """A Listing, then changes, for ever; after a gap, another Listing.

        It rides out passing faults, and raises Refused. Changes may repeat or come late.
        """


class OperatorStore(Store, Protocol):
    async def replace(self, body: Object) -> Object:
        """Store it whole, if its resourceVersion is the newest. Raises Conflict, NotFound.

        It costs the API server less than a patch, but forgets who manages each field. So it is only for
        objects that nobody applies, of a kind with no status.
        """


class Logs(Protocol):
    def read_log(
        self, namespace: str, name: str, *, follow: bool, last: int | None = None
    ) -> AsyncGenerator[str]:
        """What a process has printed, or its `last` lines, without their ends. Raises NotFound."""


class Launcher(Logs, Protocol):
    """Runs processes: pods on a cluster."""

    def watch(self) -> AsyncIterator[Sequence[Process]]:
        """First every process that exists, even if none; then those that change, for ever.

        A process never goes back to an earlier state, and its last report has `gone` set.
        """

    async def start(self, launch: Launch) -> Process:
        """A process of that name and tag is adopted. Raises Refused, Unavailable.

        After Unavailable, unless it is TurnedAway, the process may appear for LONGEST_REQUEST.
        """

    async def stop(self, namespace: str, name: str) -> None:
        """Ask it to end, and then remove it. Never by force while it may still be running."""

    async def find(self, namespace: str, name: str) -> Process | None:
        """Its state now, not from a cache."""

    async def log_tail(self, namespace: str, name: str) -> str:
        """The last few KiB that it printed, or nothing if they cannot be read."""

    def follow_log(self, namespace: str, name: str, since: int) -> AsyncGenerator[tuple[int, str]]:
        """Its lines until it ends, each with its time in nanoseconds. Some may be earlier than `since`."""

    async def identify(self, token: str) -> tuple[str, str] | None:
        """The namespace and name of the process that this token was issued to, if we started it."""


class Files(Protocol):
    """An object store, to read. See `api.stored.bucket_keys`. A client's may raise NoObjectStore."""

    async def list(self, folder: str, after: str = "", limit: int | None = None) -> builtins.list[str]:
        """The keys under a folder, at any depth, in order."""

    def read(self, key: str) -> AsyncGenerator[bytes, None]:
        """Raises NotFound."""


@runtime_checkable
class Bucket(Files, Protocol):
    """The operator's object store. Every fault is BucketUnavailable."""

    url: str

    async def folders(self, folder: str) -> builtins.list[str]:
        """Those directly under a folder; with "", those at the top."""

    async def size(self, key: str) -> int | None: ...

    async def write(self, key: str, data: bytes) -> None:
        """The object appears whole or not at all."""

    async def copy(self, key: str, to: str) -> None:
        """Within the store. The copy appears whole or not at all."""

    async def delete(self, keys: Sequence[str]) -> None: ...

    async def sign(self, method: Literal["GET", "PUT"], keys: Sequence[str]) -> builtins.list[str]:
        """For each key, a URL that allows this on that object alone, for a short time."""


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def now(self) -> datetime:
        """In UTC."""

    def call_at(self, when: datetime, callback: Callable[[], None]) -> Timer:
        """Call back on the event loop, once `now()` is no earlier than `when`."""
