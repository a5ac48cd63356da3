from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from backstay.runtime.journal.pace import BYTES_A_SECOND, CommitPace


def test_a_clock_that_is_set_back_adds_nothing_to_the_wait():
    now = datetime(2030, 1, 1, tzinfo=UTC)
    pace = CommitPace(SimpleNamespace(now=lambda: now))
    wait = pace.charge(30 * BYTES_A_SECOND) - now
    now -= timedelta(hours=1)
    assert pace.charge(BYTES_A_SECOND) - now == wait + timedelta(seconds=1)
