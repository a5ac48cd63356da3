"""What a client needs of the place where Backstay runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from backstay.api.kinds import Kind
from backstay.clock import SystemClock
from backstay.ports import Clock, Files, Logs, Store


async def _allows_all(verb: str, kind: Kind, namespace: str) -> bool:
    return True


@dataclass(frozen=True, slots=True)
class Connection:
    store: Store
    logs: Logs
    namespace: str
    clock: Clock = field(default_factory=SystemClock)
    files: Files | None = None
    """The object store."""
    allows: Callable[[str, Kind, str], Awaitable[bool]] = _allows_all
    """Whether this user is known to have a verb on a kind, in a namespace."""
