"""The client that tests use."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from types import ModuleType
from typing import Any

from backstay.api import kinds, limits
from backstay.api.base import Object, Resource
from backstay.api.manifests import load
from backstay.api.problems import parse
from backstay.api.resources.worker import Worker
from backstay.api.stored import values
from backstay.client.connection import Connection
from backstay.client.submit.build import encode, to_fields
from backstay.client.sync_client import Handle
from backstay.clients import Client
from backstay.local.bucket import FolderBucket
from backstay.local.clock import VirtualClock
from backstay.local.operating import SETTINGS
from backstay.runtime.settings import Settings
from backstay.testing import backlog
from backstay.testing.apps import handler_name
from backstay.testing.attempts import Progress, WithoutGateway
from backstay.testing.backlog import Enqueued, to_duration
from backstay.testing.driver import Simulation
from backstay.testing.stubs import Stub
from backstay_worker import codec, wire
from backstay_worker.handlers import Handler
from backstay_worker.typed_values import Record

Manifest = str | os.PathLike[str] | Resource | Object

# A run's record is always up to date, and nothing that a test may look at is pruned.
_SETTINGS = replace(
    SETTINGS,
    flush_interval=timedelta(),
    prune_after=timedelta(days=limits.DURATION_DAYS),
    prune_keep=limits.ITEMS,
    batches_automatically=False,
)


class Sandbox(Client):
    """A Client on the real engine, with a virtual clock. Use it in `with`, from one thread.

    Nothing runs until `drain` or `advance` is called, or a result is waited for.
    `store` is a folder to use as the object store, in place of a temporary one.
    """

    def __init__(
        self,
        *,
        now: datetime | None = None,
        namespace: str = "default",
        settings: Settings = _SETTINGS,
        store: str | Path | None = None,
    ) -> None:
        clock = VirtualClock(now) if now else VirtualClock()
        self._simulation = simulation = Simulation(clock, namespace, settings, FolderBucket(store))
        self._performed: builtins.list[Enqueued] = []
        connection = Connection(
            simulation.store, simulation.launcher, namespace, simulation.clock, simulation.bucket
        )
        super().__init__(connection, driver=simulation)

    @property
    def now(self) -> datetime:
        return self._simulation.clock.now()

    @property
    def limit(self) -> int:
        """How many attempts one call may run before it raises Runaway."""
        return self._simulation.limit

    @limit.setter
    def limit(self, attempts: int) -> None:
        self._simulation.limit = attempts

    # Setting up.

    def worker(
        self,
        name: str,
        app: str | ModuleType | None = None,
        *,
        handlers: Iterable[Handler] | Mapping[str, Handler] | None = None,
        **fields: Any,
    ) -> None:
        """Declare a Worker whose handlers are those of the module `app`, or the functions given."""
        if handlers is not None:
            if app is not None:
                raise TypeError("app and handlers are both given: keep one")
            app = self._simulation.attempts.apps.define(handlers)
        spec = {"app": app.__name__ if isinstance(app, ModuleType) else app, **fields}
        spec = to_fields({**spec, "args": None}) | (
            {"args": values.loads(encode(spec["args"], "args"))} if "args" in spec else {}
        )
        self.apply(parse(Worker, {"metadata": {"name": name}, "spec": spec}))

    def apply(  # type: ignore[override]
        self, documents: Manifest | Iterable[Manifest], args: Mapping[str, Any] | None = None
    ) -> builtins.list[Handle]:
        """Apply files, YAML text, models or dicts, and return the handles of the Jobs and Workflows.

        Apps are imported from a file's folder.
        """
        given = [documents] if isinstance(documents, str | os.PathLike | Resource | dict) else documents
        return super().apply([body for each in given for body in self._load(each)], args)

    def stub(self, step: str | Handler, output_or_error: Any = None, *, undo: bool = False) -> Stub:
        """Replace the program of the step, Job or handler of that name; with `undo`, of the step's undo.

        An exception is raised, a function is called as a handler, and anything else is the output.
        """
        return self._simulation.attempts.stubs.add(handler_name(step), output_or_error, undo)

    # Looking.

    @property
    def progress(self) -> builtins.list[Progress]:
        """Every call of `job.progress` so far, as `(job, done, total, message)`."""
        return [*self._simulation.attempts.progress]

    def enqueued(self, **wanted: Any) -> builtins.list[Enqueued]:
        """The unfinished work whose fields equal those given. `args` and `labels` match a subset."""
        criteria = backlog.criteria(wanted, self.now)
        found = self._simulation.run(backlog.read(self._simulation.store, self.namespace, self.now))
        return [job for job in (*found, *self._performed) if backlog.matches(job, criteria)]

    def assert_enqueued(self, **wanted: Any) -> Enqueued:
        """Returns the first match."""
        __tracebackhide__ = True
        if found := self.enqueued(**wanted):
            return found[0]
        others = self.enqueued()
        raise AssertionError(
            f"nothing is enqueued with {self._describe(wanted)}\n"
            + (f"Enqueued:\n{backlog.show(others)}" if others else "Nothing is enqueued at all.")
        )

    def refute_enqueued(self, **wanted: Any) -> None:
        __tracebackhide__ = True
        if found := self.enqueued(**wanted):
            raise AssertionError(
                f"{len(found)} enqueued with {self._describe(wanted)}:\n{backlog.show(found)}"
            )

    # Running.

    def perform(
        self,
        handler: str | Handler,
        args: Mapping[str, Any] | Record | None = None,
        *,
        worker: str | None = None,
        attempt: int = 1,
        outputs: Mapping[str, Any] | None = None,
        forward: wire.Forward | None = None,
        artifacts: str | Path | None = None,
    ) -> Any:
        """Call a handler once, with no Job, and return its output. Whatever it raises comes out.

        What it registers never runs, and shows in `enqueued` until the next `perform`, `drain` or `advance`.
        `artifacts` is the folder that it sees as `job.artifacts`.
        """
        self._performed = []
        function = self._find(handler, worker) if isinstance(handler, str) else handler
        name = handler_name(handler)
        given: Object = {"name": name, "namespace": self.namespace, "workflow": None, "key": name}
        given |= {"attempt": attempt, "args": args or {}, "outputs": outputs or {}, "forward": forward}
        assignment: wire.Assignment = {"id": name, "input": codec.decode(codec.encode(given, "job"))}
        if artifacts:
            assignment["artifacts"] = {"get": False, "put": [], "folder": str(artifacts)}
        services = WithoutGateway(self._simulation.attempts.progress_of(name), self.enqueued)
        result = self._simulation.attempts.execute(assignment, function, services, reraise=True)
        self._performed = [backlog.from_child(each, worker, self.now) for each in result.get("children", ())]
        return codec.decode(result["output"])

    def drain(
        self, *, attempts: int | None = None, skip_time: bool = False, raise_errors: bool = False
    ) -> int:
        """Run all that is due, and all that this makes due. Returns how many attempts ran.

        `attempts` stops after that many. `skip_time` moves the clock over every wait that time ends.
        `raise_errors` lets out the first exception that is not Retry, Discard, Cancel or Snooze.
        """
        self._performed = []
        return self._simulation.drain(attempts, skip_time, None, raise_errors)

    def advance(self, duration: timedelta | float | str, *, raise_errors: bool = False) -> int:
        """Let time pass, and run each attempt at the moment it is due. Returns how many ran."""
        self._performed = []
        return self._simulation.drain(None, True, self.now + to_duration(duration), raise_errors)

    def _describe(self, wanted: Mapping[str, Any]) -> str:
        return backlog.describe(backlog.criteria(wanted, self.now)) or "any fields"

    def _find(self, handler: str, worker: str | None) -> Handler:
        workers = self._simulation.run(self._simulation.store.list(kinds.WORKER, self.namespace)).objects
        apps = [each["spec"].get("app") for each in workers if worker in (None, each["metadata"]["name"])]
        return self._simulation.attempts.apps.find(handler, filter(None, apps))

    def _load(self, given: Manifest) -> builtins.list[Resource | Object]:
        if isinstance(given, Resource | dict):
            return [given]
        if isinstance(given, str) and ("\n" in given or given.startswith("{")):
            return [each.body for each in load.load(given.encode(), "<text>")]
        path = Path(given)
        documents = load.load(path.read_bytes(), str(path))
        self._simulation.attempts.apps.add_folder(path.parent)
        return [each.body for each in documents]
