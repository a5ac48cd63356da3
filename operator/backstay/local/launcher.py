"""The Launcher and the Logs on one machine, where a process stands in for a pod."""

import asyncio
import logging
import secrets
import signal
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, aclosing
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.resources.daemon import Daemon
from backstay.api.resources.status import Reason
from backstay.engine.process import Launch, Process
from backstay.engine.task import artifact_rules
from backstay.local import environment, program, readiness
from backstay.local.artifacts import Answer, LocalTransfer
from backstay.local.environment import Misconfigured, Missing
from backstay.local.host import Group, Host
from backstay.local.log import Log
from backstay.local.store import MemoryStore
from backstay.ports import Clock, NotFound, Unavailable
from backstay_worker import wire
from backstay_worker.artifacts.selection import Made, to_store

# Seconds between SIGTERM and SIGKILL for what still runs when the launcher closes.
_CLOSING_GRACE = 2.0
# Seconds before a daemon that has exited is started again.
_RESTART_PAUSE = 0.5

logger = logging.getLogger(__name__)

Key = tuple[str, str]


@dataclass(eq=False, slots=True)
class Pod:
    """A launch, from its start until it is removed."""

    launch: Launch
    process: Process
    log: Log
    task: asyncio.Task[None] = field(init=False)
    group: Group | None = None
    killer: asyncio.TimerHandle | None = None
    served_or_ended: asyncio.Event = field(default_factory=asyncio.Event)


class LocalLauncher:
    """Use it with `async with`. Set `gateway` to the gateway's URL before any handler is launched.

    `folders` are where apps are imported from, and `env` is added to every process's environment.
    """

    artifacts: Answer
    """Set it before any command with artifacts is launched."""

    def __init__(
        self,
        store: MemoryStore,
        clock: Clock,
        *,
        folders: Sequence[Path] = (),
        env: Mapping[str, str] | None = None,
        on_log: Callable[[str, str], None] | None = None,
        copies_logs: bool = False,
    ) -> None:
        self.gateway, self._copies_logs = "", copies_logs
        self._store, self._clock = store, clock
        self._folders, self._env, self._on_log = folders, dict(env or {}), on_log
        self._host = Host()
        self._pods: dict[Key, Pod] = {}
        self._by_owner: dict[str, set[Key]] = {}
        self._tokens: dict[str, Key] = {}
        self._workspaces: dict[Key, TemporaryDirectory[str]] = {}
        self._watchers: list[asyncio.Queue[Process]] = []
        self._closed = False

    async def __aenter__(self) -> Self:
        self._store.on_removal(self._removed)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        running = [pod for pod in self._pods.values() if not pod.task.done()]
        try:
            for pod in running:
                self._terminate(pod, _CLOSING_GRACE)
            await asyncio.gather(*(pod.task for pod in running), return_exceptions=True)
        finally:
            while self._workspaces:
                self._workspaces.popitem()[1].cleanup()
            self._host.close()

    async def watch(self) -> AsyncGenerator[Sequence[Process], None]:
        changes: asyncio.Queue[Process] = asyncio.Queue()
        self._watchers.append(changes)
        try:
            yield [pod.process for pod in self._pods.values()]
            while True:
                yield [await changes.get(), *(changes.get_nowait() for _ in range(changes.qsize()))]
        finally:
            self._watchers.remove(changes)

    async def start(self, launch: Launch) -> Process:
        key = launch.namespace, launch.name
        if self._closed:
            raise Unavailable("the local run is ending")
        if pod := self._pods.get(key):
            if pod.launch.tag != launch.tag:
                raise Unavailable(f"the name {launch.name} is taken by another process")
            return pod.process
        process = Process(*key, launch.tag, "Pending", self._clock.now())
        log = Log(self._on_log and partial(self._on_log, launch.name), is_copied=self._copies_logs)
        pod = self._pods[key] = Pod(launch, process, log)
        if launch.owner:
            self._by_owner.setdefault(launch.owner.uid, set()).add(key)
        pod.task = asyncio.create_task(self._run(pod), name=f"process {launch.name}")
        pod.task.add_done_callback(lambda _: self._ended(pod))
        self._update(pod)
        return process

    async def stop(self, namespace: str, name: str) -> None:
        if pod := self._pods.get((namespace, name)):
            self._delete(pod)

    async def find(self, namespace: str, name: str) -> Process | None:
        pod = self._pods.get((namespace, name))
        return pod.process if pod else None

    async def log_tail(self, namespace: str, name: str) -> str:
        pod = self._pods.get((namespace, name))
        return pod.log.tail() if pod else ""

    async def read_log(
        self, namespace: str, name: str, *, follow: bool, last: int | None = None
    ) -> AsyncGenerator[str]:
        """A local log is short already, so `last` is not applied."""
        async for _, line in self._existing(namespace, name).log.read(follow=follow):
            yield line

    async def follow_log(self, namespace: str, name: str, since: int) -> AsyncGenerator[tuple[int, str]]:
        """A local line has no time, so it is given that of the process's creation, plus its number."""
        pod = self._existing(namespace, name)
        created = int(pod.process.created_at.timestamp()) * 10**9
        async for number, line in pod.log.copy():
            yield created + number, line

    async def logs_copied(self) -> None:
        """Return once `follow_log` has given all that the processes have printed so far."""
        await asyncio.gather(*(pod.log.copied() for pod in self._pods.values()))

    async def identify(self, token: str) -> Key | None:
        return self._tokens.get(token)

    def _existing(self, namespace: str, name: str) -> Pod:
        if (pod := self._pods.get((namespace, name))) is None:
            raise NotFound(f'the process "{name}" is gone, and its log with it')
        return pod

    async def _run(self, pod: Pod) -> None:
        """Run it to its end, and record its exit code. Raises Misconfigured."""
        launch = pod.launch
        with ExitStack() as stack:
            files = program.Program(launch, Path(stack.enter_context(self._host.folder())))
            if program.is_runner(launch):
                self._tokens[token := secrets.token_urlsafe(32)] = launch.namespace, launch.name
                stack.callback(self._tokens.pop, token)
                variables = await self._variables(pod, files.prepare_runner(self.gateway, token))
            else:
                variables = await self._variables(pod, files.prepare_command())
                if artifact_rules.reads(launch.task) and not await self._move(pod, files, put=False):
                    return
            command = files.command(variables)
            env = files.environment({**environment.inherited(), **self._env, **variables}, self._folders)
            spawn = partial(self._host.spawn, command, env, files.working_directory(self._folders), pod.log)
            if launch.daemon:
                await self._require_free_port(launch.daemon.port)
            try:
                pod.group = stack.enter_context(spawn())
            except FileNotFoundError:
                raise Misconfigured(
                    f"the program {command[0]!r} was not found: without a cluster the image is ignored, "
                    "so install it on this machine, and name it by an absolute path or put it on PATH"
                ) from None
            except (OSError, ValueError) as error:
                raise Misconfigured(f"the program {command[0]!r} cannot be started: {error}") from None
            self._started(pod)
            code = await (
                self._keep_serving(pod, launch.daemon, spawn) if launch.daemon else pod.group.wait()
            )
            if code == 0 and not program.is_runner(launch) and artifact_rules.puts(launch.task):
                pod.group = None  # So that a stop cancels the upload.
                if not await self._move(pod, files, put=True):
                    return
            elif code and not (program.is_runner(launch) or pod.process.deleted_by):
                await self._put_after_failure(pod, files)
            self._exited(pod, code, *files.output())

    async def _require_free_port(self, port: int) -> None:
        """Another program on that port would be taken for the daemon."""
        leaving = [pod.task for pod in self._pods.values() if pod.launch.daemon and pod.process.deleted_by]
        if leaving:
            await asyncio.wait(leaving)
        is_answered = await readiness.is_listening(port)
        starting = (pod.launch.daemon for pod in self._pods.values() if pod.group)
        if is_answered or any(daemon and daemon.port == port for daemon in starting):
            raise Misconfigured(f"daemon.port: {port} is in use on this machine: free it, or choose another")

    async def _keep_serving(
        self, pod: Pod, daemon: Daemon, spawn: Callable[[], AbstractContextManager[Group]]
    ) -> int:
        """Returns the exit code of a server that exits before it is ready, or is told to stop."""
        assert pod.group is not None
        probe = asyncio.create_task(self._probe(pod, daemon))
        try:
            code = await pod.group.wait()
        finally:
            probe.cancel()
        while pod.process.host and not pod.killer:
            pod.group = None  # So that a stop cancels the pause.
            await asyncio.sleep(_RESTART_PAUSE)
            with spawn() as pod.group:
                code = await pod.group.wait()
        return code

    async def _probe(self, pod: Pod, daemon: Daemon) -> None:
        await readiness.wait(daemon)
        self._update(pod, host=readiness.HOST)
        pod.served_or_ended.set()

    async def _move(self, pod: Pod, files: program.Program, *, put: bool) -> bool:
        """Get or put a command's artifacts, as a pod's helper containers do. False if the attempt is over."""
        transfer = LocalTransfer(self.artifacts, pod.launch)
        self._update(pod, moving_artifacts=True)
        if ending := await (transfer.put(self._made(pod, files)) if put else transfer.get(files.artifacts)):
            await transfer.give_up(ending)
        elif not put:
            self._update(pod, moving_artifacts=False, artifacts_came_at=self._clock.now())
        return ending is None

    async def _put_after_failure(self, pod: Pod, files: program.Program) -> None:
        """The command's own failure stands, however the transfer ends."""
        if made := self._made(pod, files, failed=True):
            pod.group = None
            self._update(pod, moving_artifacts=True)
            await LocalTransfer(self.artifacts, pod.launch).put(made)

    def _made(self, pod: Pod, files: program.Program, *, failed: bool = False) -> list[Made]:
        wanted = artifact_rules.to_move(pod.launch.task.dump())
        return to_store(wanted, files.artifacts, failed=failed, variables=self._workspace(pod.launch))

    def _workspace(self, launch: Launch) -> dict[str, str]:
        """The variable that names its folder, if it has one."""
        if not launch.workspace:
            return {}
        claim = launch.namespace, launch.workspace
        if claim not in self._workspaces:
            self._workspaces[claim] = self._host.folder()
        return {wire.WORKSPACE_ENV: self._workspaces[claim].name}

    async def _variables(self, pod: Pod, own: Mapping[str, str]) -> dict[str, str]:
        """The container's variables. As a pod does, it stays Pending until they can all be read."""
        launch = pod.launch
        own = {**own, **self._workspace(launch)}
        while True:
            try:
                return await environment.resolve(self._store, launch, own)
            except Missing as missing:
                self._update(pod, reason=Reason.POD_MISCONFIGURED, message=str(missing))
                async with aclosing(
                    self._store.watch(missing.kind, launch.namespace, "", missing.name)
                ) as seen:
                    await anext(seen)
                    await anext(seen)

    def _started(self, pod: Pod) -> None:
        self._update(pod, state="Running", started_at=self._clock.now(), reason=None, message="")

    def _exited(self, pod: Pod, code: int, output: bytes = b"", cut_at: int | None = None) -> None:
        pod.log.close()
        self._update(pod, state="Ended", exit_code=code, output=output, output_cut_at=cut_at)

    def _ended(self, pod: Pod) -> None:
        pod.served_or_ended.set()
        pod.group = None
        if pod.killer:
            pod.killer.cancel()
        error = None if pod.task.cancelled() else pod.task.exception()
        if error and not isinstance(error, Misconfigured | OSError):
            logger.error("cannot run %s", pod.launch.name, exc_info=error)
        if pod.process.alive:
            pod.log.close()
            reason = Reason.POD_MISCONFIGURED if error else None
            self._update(pod, state="Ended", reason=reason, message=str(error or ""))
        if pod.process.deleted_by:
            self._remove(pod)

    def _delete(self, pod: Pod) -> None:
        if pod.process.deleted_by:
            return
        seconds = program.grace(pod.launch)
        self._update(pod, deleted_by=self._clock.now() + timedelta(seconds=seconds))
        if pod.task.done() and not pod.process.alive:
            self._remove(pod)
        else:
            self._terminate(pod, seconds)

    def _terminate(self, pod: Pod, grace: float) -> None:
        if pod.group is None:
            pod.task.cancel()
            return
        if pod.killer:
            pod.killer.cancel()
        pod.group.signal(signal.SIGTERM)
        pod.killer = asyncio.get_running_loop().call_later(grace, pod.group.signal, signal.SIGKILL)

    def _remove(self, pod: Pod) -> None:
        key, owner = (pod.launch.namespace, pod.launch.name), pod.launch.owner
        if pod.process.gone:
            return
        del self._pods[key]
        if owner:
            self._by_owner[owner.uid].remove(key)
            if not self._by_owner[owner.uid]:
                del self._by_owner[owner.uid]
        self._update(pod, gone=True)

    def _update(self, pod: Pod, **changes: Any) -> None:
        pod.process = replace(pod.process, **changes)
        for watcher in self._watchers:
            watcher.put_nowait(pod.process)

    def _removed(self, body: Object) -> None:
        """A process goes with its owner, and a workspace with its claim."""
        metadata = body["metadata"]
        for key in sorted(self._by_owner.get(metadata["uid"], ())):
            self._delete(self._pods[key])
        claim = metadata["namespace"], metadata["name"]
        if body["kind"] == kinds.CLAIM.name and claim in self._workspaces:
            self._workspaces.pop(claim).cleanup()
