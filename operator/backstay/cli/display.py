"""Work in progress: redrawn in place on a terminal, and told as a line for each change in a pipe."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from backstay.cli.terminal import Line, Stream, printable
from backstay.cli.views import phases, tree
from backstay.client.read.report import Report, StepReport
from backstay.concurrency import stop

if TYPE_CHECKING:
    from rich.live import Live

_FRAME = 0.1
_PROGRESS_SECONDS = 5
# Reports of a large run come seconds apart. Its clock stands still meanwhile, or quick steps would look slow.
_LARGE = 500
_LAG = timedelta(seconds=5)


class Display:
    """Losing the reader of a pipe does not stop the work that is being shown."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.footer: list[Line] = []

    def update(self, report: Report) -> None:
        raise NotImplementedError

    def print(self, lines: Iterable[Line]) -> None:
        """Add lines that stay."""
        with suppress(BrokenPipeError):
            self._stream.write(lines)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the terminal to a question."""
        yield


class Transcript(Display):
    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._told: dict[tuple[str, str], tuple[object, float]] = {}

    def update(self, report: Report) -> None:
        """The end is told in one line, since a tree or a report follows."""
        now = datetime.now(UTC)
        changed = [(report.name, report)] if report.final else self._changed(report)
        # In the order in which they happened, which in an undo is not that of the tree.
        ordered = sorted(changed, key=lambda each: each[1].finished_at or each[1].started_at or now)
        self.print([_change(path, step, now) for path, step in ordered])

    def _changed(self, report: Report) -> Iterator[tuple[str, StepReport]]:
        for path, step in tree.walk(report, report.name):
            if step.phase == "Pending" and step is not report:
                continue
            state: tuple[object, ...]
            state = step.phase, None if step.phase == "Running" else step.reason, step.attempts
            if step.phase == "Executing":
                state = (*state, step.progress, step.progress_message)
            before, at = self._told.get((report.kind, path), (None, 0))
            overdue = step.items and not step.final and time.monotonic() - at > _PROGRESS_SECONDS
            if state != before or (overdue and step is not report):
                self._told[report.kind, path] = state, time.monotonic()
                if step.reason or step.phase not in ("Pending", "Scheduled", "Available"):
                    yield path, step


def _change(path: str, step: StepReport, now: datetime) -> Line:
    took, why = phases.took(step, now), phases.why(step, now)
    line = [(f"{path}: {step.phase}", ""), (f" in {took}" if took and step.final else "", "")]
    if step.items and not isinstance(step, Report):
        line += [(" ", ""), *phases.bar(step.items, None if step.final else now)]
    return [*line, (f" ({why})" if why else "", "")]


class Screen(Display):
    def __init__(self, stream: Stream) -> None:
        from rich.console import Console

        super().__init__(stream)
        self._console = Console(file=stream.file, color_system="standard" if stream.colour else None)
        self._live: Live | None = None
        self._reports: dict[str, tuple[Report, datetime]] = {}
        self._unprinted: list[Line] = []

    def update(self, report: Report) -> None:
        self._reports[report.uid] = report, datetime.now(UTC)

    def print(self, lines: Iterable[Line]) -> None:
        self._unprinted += lines

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.clear()
        self._stream.write(self._picture(), crop=True)
        try:
            yield
        finally:
            self.begin()

    def begin(self) -> None:
        """A Live that is started again erases as many lines as it last drew, so each is used once."""
        from rich.live import Live

        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def clear(self) -> None:
        self._flush()
        if self._live:
            self._live.stop()
        self._live = None

    async def animate(self) -> None:
        while True:
            began = time.process_time()
            if self._live:
                self._flush()
                self._draw(self._live)
            await asyncio.sleep(max(_FRAME, 10 * (time.process_time() - began)))

    def _flush(self) -> None:
        from rich.segment import Segment, Segments

        if lines := self._unprinted:
            self._unprinted = []
            text = "".join([f"{self._stream.render(line)}\n" for line in lines])
            self._console.print(Segments([Segment(text)]), crop=False)

    def _draw(self, live: "Live") -> None:
        from rich.text import Text

        lines = [
            Text.assemble(*((printable(text), style) for text, style in line)) for line in self._picture()
        ]
        live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)

    def _picture(self) -> list[Line]:
        """What is unfinished has first call on the room."""
        now, room = datetime.now(UTC), max(3, self._stream.size.lines - 2 - len(self.footer))
        reports = sorted(self._reports.values(), key=lambda each: each[0].final)[:room]
        lines: list[Line] = []
        for place, (report, heard) in enumerate(reports):
            lines += tree.draw(
                report,
                heard if len(report.steps) > _LARGE and now - heard < _LAG else now,
                (room - len(lines)) // (len(reports) - place),
            )
        return [*lines[:room], *self.footer]


@asynccontextmanager
async def showing(stream: Stream) -> AsyncIterator[Display]:
    if not stream.terminal:
        yield Transcript(stream)
        return
    screen = Screen(stream)
    screen.begin()
    animation = asyncio.create_task(screen.animate())
    try:
        yield screen
    finally:
        screen.clear()
        await stop([animation])
    if not animation.cancelled():
        animation.result()
