"""What the engine asks a launcher to run, and what it is told of it: a pod, or a local process."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from backstay.api.base import Owner
from backstay.api.resources.daemon import Daemon
from backstay.api.resources.status import Reason
from backstay.api.resources.task import Task


@dataclass(frozen=True, slots=True)
class Tag:
    """What a process is for. A launcher keeps it with the process, and reports it after a restart."""

    job: str | None = None
    """The UID of the Job, for the process of one attempt."""
    queue: str | None = None
    pool: str | None = None
    """The pool's id, for a pool's runner."""
    slots: int = 1
    idle: timedelta = timedelta()
    restarts: tuple[str, ...] = ()
    """For a pool's runner: the restarts of its Workers that had been asked for when it was launched."""
    tenant: str | None = None
    """Whose share of `queue` the attempt uses."""
    ttl: timedelta | None = None
    """How long an attempt's process is kept once it has ended, if its task says."""
    failed_ttl: timedelta | None = None


@dataclass(frozen=True, slots=True)
class Launch:
    """One process to start.

    With `tag.pool` it is a pool's runner, with `task.handler` a runner for one attempt, and otherwise
    `task.command` (or the image's own entrypoint). Runners get their work from the gateway.
    """

    namespace: str
    name: str
    tag: Tag
    task: Task
    """Resolved: it names no worker."""
    owner: Owner | None = None
    labels: dict[str, str] = field(default_factory=dict)
    input: str | None = None
    """For a command: the contents of $BACKSTAY_INPUT."""
    variables: dict[str, str] = field(default_factory=dict)
    """For a command: the `ARG_*` variables, which must arrive byte for byte."""
    secret_input: bool = False
    """`input` and `variables` may be kept in a Secret and nowhere else."""
    large_output: bool = False
    """The output may be large or secret, so it must not travel in the pod's status."""
    workspace: str | None = None
    """The name of the claim to mount at $BACKSTAY_WORKSPACE."""
    daemon: Daemon | None = None
    """The command is a server. Once it has been ready, it is started again whenever it exits."""


@dataclass(frozen=True, slots=True)
class Process:
    """The state of a process. For a pod, that of its container `main`."""

    namespace: str
    name: str
    tag: Tag
    state: Literal["Pending", "Running", "Ended"]
    """Ended: `main` has exited, or will never run."""
    created_at: datetime
    started_at: datetime | None = None
    """When `main` started, never earlier than the truth. None if it has not."""
    unconfirmed: bool = False
    """A node has it, and has not said how it ended. A node can die before it reports a start."""
    exit_code: int | None = None
    """None if it ended without one, as when its node refused it."""
    reason: Reason | None = None
    """Why it is still Pending, if something is wrong; or why it Ended, if not by its own choice:
    OOM_KILLED, EVICTED, POD_LOST or POD_MISCONFIGURED."""
    message: str = ""
    moving_artifacts: bool = False
    """A command's artifacts are being downloaded; or, for a local process, uploaded."""
    artifacts_came_at: datetime | None = None
    deleted_by: datetime | None = None
    """Once it is marked for deletion: when its grace period ends."""
    node_lost: bool = False
    """Its node has stopped reporting, so it may or may not still be running."""
    gone: bool = False
    """It no longer exists. The other fields are the last that were seen."""
    lingering: bool = False
    """`main` has ended, and another container still runs or a daemon would be started again."""
    host: str | None = None
    """For a daemon that has been ready: its address."""
    output: bytes = b""
    """What a command wrote to $BACKSTAY_OUTPUT."""
    output_cut_at: int | None = None
    """Set when the output reached this many bytes, so that `output` may not be all of it."""
    collecting: bool = False
    """The output is not in `output`: a helper container, still alive, will bring it to the gateway."""
    output_lost: bool = False
    """That helper container has ended, so an output that it has not brought will never come."""

    @property
    def alive(self) -> bool:
        return self.state != "Ended" and not self.gone
