"""One `backstay run`: a machine, the work on it, and the signals that end it early."""

import asyncio
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from backstay.api import names
from backstay.api.base import Object
from backstay.cli import following
from backstay.cli.display import Display, showing
from backstay.cli.keyboard import attended
from backstay.cli.local.activity import Activity
from backstay.cli.local.attendant import Attendant, describe
from backstay.cli.terminal import Stream, count, one_line
from backstay.cli.views.logs import prefixed
from backstay.client.async_client import AsyncClient
from backstay.client.read.report import Report
from backstay.client.ref import Ref
from backstay.client.submit.build import Json
from backstay.concurrency import gather_some, stop
from backstay.local.machine import machine
from backstay.local.operating import SETTINGS
from backstay_worker.artifacts import packing

INTERRUPTED = 130
# A write to memory is cheap, and a progress bar should move.
_SETTINGS = replace(SETTINGS, flush_interval=timedelta(milliseconds=200))
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_NAMED = 10


@dataclass
class Session:
    documents: Sequence[Object]
    args: Json
    folders: Sequence[Path]
    env: Mapping[str, str]
    namespace: str
    form: str | None
    quiet: bool
    ui_port: int | None
    store: Path | None = None
    artifacts: Path | None = None

    def __post_init__(self) -> None:
        self._on_log: Callable[[str, str], None] = lambda process, text: None
        self._on_signal: Callable[[], object] = lambda: None

    async def run(self) -> int:
        """Returns the exit status."""
        work = asyncio.create_task(self._run())
        self._on_signal = self._quit = work.cancel
        with _handling(lambda: self._on_signal()):
            await asyncio.wait([work])
        if work.cancelled():
            Stream.err().error("stopped at once: what had started is not undone")
            return INTERRUPTED
        return work.result()

    async def _run(self) -> int:
        async with AsyncExitStack() as stack:
            connection = await stack.enter_async_context(
                machine(
                    self.folders,
                    self.env,
                    on_log=lambda *line: self._on_log(*line),
                    settings=_SETTINGS,
                    namespace=self.namespace,
                    store_folder=self.store,
                )
            )
            client = await stack.enter_async_context(AsyncClient(connection))
            if self.ui_port is not None:
                from backstay.ui.server import serve

                url = await stack.enter_async_context(serve(client, self.ui_port))
                Stream.err().say(f"The dashboard is at {url}")
            activity = Activity(connection)
            stack.push_async_callback(stop, [asyncio.create_task(activity.track())])
            async with showing(following.progress_stream(self.form)) as display:
                attendant = Attendant(client, activity, display, dashboard=self.ui_port is not None)
                if not self.quiet:
                    self._on_log = lambda *line: display.print([prefixed(activity.attribute(*line))])
                self._on_signal = lambda: self._cancel(attendant, display)
                reports, blockers = await self._run_to_end(client, attendant, display)
            status = following.present(reports, self.form, None)
            if self.artifacts:
                await _copy_artifacts(client, reports, self.artifacts)
            await _print_unreported(client, reports, blockers)
            if self.ui_port is not None and attended() and not attendant.cancelling:
                Stream.err().say(f"The dashboard stays at {url} until Ctrl-C.")
                self._on_signal = (done := asyncio.Event()).set
                await done.wait()
            return status or int(bool(blockers))

    async def _run_to_end(
        self, client: AsyncClient, attendant: Attendant, display: Display
    ) -> tuple[list[Report], list[Object]]:
        handles = await client.apply(self.documents, self.args)
        watching = asyncio.create_task(following.follow(client, handles, display))
        try:
            if blockers := await attendant.attend():
                return await gather_some(lambda each: client.get(each, nested=True), handles), blockers
            return await watching, []
        finally:
            await stop([watching])

    def _cancel(self, attendant: Attendant, display: Display) -> None:
        self._on_signal = self._quit
        display.print([[("Cancelling, and undoing what has started. Ctrl-C again quits at once.", "yellow")]])
        attendant.cancel()


@contextmanager
def _handling(handler: Callable[[], object]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    for number in _SIGNALS:
        loop.add_signal_handler(number, handler)
    try:
        yield
    finally:
        for number in _SIGNALS:
            loop.remove_signal_handler(number)


async def _copy_artifacts(client: AsyncClient, reports: Sequence[Report], folder: Path) -> None:
    """The run's own copies go with it, so those of an earlier run are replaced."""
    for report in reports:
        for artifact in await client.artifacts(Ref(report.kind, report.name, report.uid)):
            packing.remove(path := folder / report.name / artifact.path)
            Stream.err().say(f"wrote {await client.download(artifact, path)}")


async def _print_unreported(
    client: AsyncClient, reports: Sequence[Report], blockers: Sequence[Object]
) -> None:
    """Say what the reports do not: which fire-and-forget Jobs died, and what nobody was there to answer."""
    stream, given = Stream.err(), {report.uid for report in reports}
    dead = [row for row in await client.dead.list() if row.uid not in given]
    for row in dead[:_NAMED]:
        what = "entry" if names.BATCH in row.labels else "fire-and-forget"
        stream.note(f"the {what} job/{row.name} is Discarded: {one_line(row.message)}")
    if len(dead) > _NAMED:
        stream.note(f"{count(len(dead), 'such Job')} were Discarded in all")
    for body in blockers[:_NAMED]:
        stream.error(describe(body))
    if blockers:
        stream.note("the run needs a person, so it stops here and is not undone: use a terminal, or --ui")
