import io
import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from backstay.api.resources.job import Failure
from backstay.api.stored import values
from backstay.cli import formats
from backstay.cli.terminal import Stream, duration
from backstay.cli.views import details, logs, tree
from backstay.client.read.report import Items, Report, StepReport

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


def done(name, **fields):
    times = {"started_at": ago(5), "finished_at": ago(3.5)}
    return StepReport(**{"name": name, "phase": "Completed", "attempts": 1, **times, **fields})


def run(*steps, phase="Running", **fields):
    return Report(kind="Workflow", name="run", phase=phase, steps={s.name: s for s in steps}, **fields)


def text(lines, *, colour=False):
    stream = Stream(io.StringIO())
    stream.colour = colour
    stream.write(lines)
    return stream.file.getvalue()


def test_the_undo_stands_beside_its_step_and_children_below():
    report = run(
        done("reserve", output={"id": 7}, compensation=done("reserve")),
        done("pack", children=run(done("label"), done("weigh"))),
        done("charge", phase="Discarded", attempts=3, reason="Error", message="declined"),
        StepReport(name="ship", phase="Cancelled"),
        phase="Compensated",
        reason="StepFailed",
        message="charge failed",
    )
    assert text(tree.draw(report, NOW)).splitlines() == [
        "↶ workflow/run  Compensated",
        "│ charge failed",
        '├─ ✓ reserve   Completed     1.5s  ↶ undone 1.5s  → {"id":7}',
        "├─ ✓ pack      Completed     1.5s",
        "│  ├─ ✓ label  Completed     1.5s",
        "│  └─ ✓ weigh  Completed     1.5s",
        "├─ ✗ charge    Discarded x3  1.5s                 declined",
        "└─ ⊘ ship      Cancelled                          never started",
    ]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"phase": "Available", "reason": "QueueFull", "message": "no slot"}, "QueueFull: no slot"),
        ({"phase": "Retryable", "message": "boom", "due_at": ago(-90)}, "retries in 1m30s: boom"),
        ({"phase": "Scheduled", "reason": "NotDue", "due_at": ago(-86_400)}, "due in 1d"),
        ({"phase": "Executing", "items": Items(4_000, 990, 10, ago(10))}, "10 failed, 100/s, about 30s left"),
        ({"compensation": done("a", phase="Discarded", message="no refund")}, "undo failed 1.5s  no refund"),
    ],
)
def test_a_row_says_why(fields, words):
    assert words in text(tree.draw(run(StepReport(name="a", **fields)), NOW))


def test_a_large_run_folds_to_what_matters():
    steps = [done(f"s{n}") for n in range(3_000)] + [StepReport(name=f"s{n}") for n in range(3_000, 5_000)]
    steps[17], steps[3_000] = done("broken", phase="Discarded"), StepReport(name="busy", phase="Executing")
    lines = text(tree.draw(run(*steps), NOW, 20)).splitlines()
    assert 15 <= len(lines) <= 20
    assert all(any(name in line for line in lines) for name in ("broken", "busy"))
    assert lines[-1].endswith("Completed, 1,999 Pending")
    assert len(tree.draw(run(*steps), NOW)) == 5_001


@pytest.mark.parametrize("colour", [False, True])
def test_text_of_users_stays_text(colour):
    hostile = "[bold]a\x1b]0;title\x07\x1b[2J\x9b\r\u202e"
    failure = Failure(attempt=1, at=NOW, reason="Error", message=hostile, detail=f"Traceback\n{hostile}")
    report = run(done("a", phase="Discarded", message=hostile, errors=[failure]), done("b", output=hostile))
    shown = text([*tree.draw(report, NOW), *details.errors(report, "run", NOW, overcome=True)], colour=colour)
    assert shown.count("[bold]a\\") == 4
    assert not any(each in shown for each in ("\x1b]", "\x1b[2J", "\x07", "\x9b", "\r", "\u202e"))
    assert ("\x1b[" in shown) is colour


def test_formats_keep_values_exact():
    exact = '{"n":1.10,"big":123456789012345678901,"texts":["1e3","y","no","\\u009b"]}'
    assert formats.as_json(values.loads(exact)) == exact
    written = formats.as_yaml(values.loads(exact))
    assert yaml.safe_load(written) == json.loads(exact)
    assert all(each in written for each in ("1.10", "'1e3'", "'y'"))


@pytest.mark.parametrize(
    ("seconds", "words"), [(-1, "0ms"), (0.012, "12ms"), (0.9999, "1.0s"), (59.7, "1m"), (3_725, "1h2m")]
)
def test_durations(seconds, words):
    assert duration(timedelta(seconds=seconds)) == words


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("\x1b[01;32mok\x1b[m then", "\x1b[1;32mok\x1b[0m then"),
        ("\x1b[101mbad\x1b[49m", "\x1b[41mbad\x1b[0m"),
        ("\x1b[38;5;31;8mplain\x1b[48;2;1;31;41m", "plain"),
        ("\x1b[31m\x1b[Kred\x1b(B\x1b[m \x1b[38:5:1mplain", "\x1b[31mred\x1b[0m plain"),
        ("\x1b[2J", "\\x1b[2J"),
    ],
)
def test_a_log_keeps_its_basic_colours_and_nothing_else(printed, shown):
    assert text([logs.coloured(printed)], colour=True) == f"{shown}\n"
    assert "\x1b" not in text([logs.coloured(printed)])


def test_one_item_to_go_gives_no_estimate():
    link = StepReport(name="a", phase="Executing", items=Items(21, 20, 0, ago(10)))
    assert text(tree.draw(run(link), NOW)).rstrip().endswith("20/21 items, 2/s")
