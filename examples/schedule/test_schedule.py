import time
from datetime import UTC, datetime
from pathlib import Path

import yaml

from backstay import Client
from backstay.testing import Sandbox

MANIFEST = Path(__file__).with_name("nightly.yaml")


def test_it_keeps_to_paris_time_when_the_clocks_go_back():
    with Sandbox(now=datetime(2030, 10, 25, 12, tzinfo=UTC)) as backstay:
        backstay.apply(MANIFEST)

        backstay.advance("3d")

        ticks = [backstay.result(run.name).removeprefix("sales until ") for run in backstay.list("Workflow")]
    assert [datetime.fromisoformat(tick) for tick in ticks] == [
        datetime(2030, 10, 26, 0, 30, tzinfo=UTC),
        datetime(2030, 10, 27, 0, 30, tzinfo=UTC),
        datetime(2030, 10, 28, 1, 30, tzinfo=UTC),
    ]


def test_nothing_runs_while_it_is_suspended(backstay):
    backstay.apply(MANIFEST)
    backstay.suspend("schedule/nightly")
    assert backstay.advance("3d") == 0

    backstay.resume("schedule/nightly")
    assert backstay.advance("1d") == 1


def test_a_local_client_runs_it_on_the_real_clock():
    schedule = yaml.safe_load(MANIFEST.read_text())
    schedule["spec"]["cron"] = "* * * * * *"

    with Client.local(schedule) as client:
        while not (runs := client.list("Workflow")):
            time.sleep(0.1)

        assert client.result(runs[0].name).startswith("sales until 20")
