import logging

import pytest

from tests.scenarios.stage import Stage


@pytest.fixture(autouse=True)
def no_logged_errors(caplog):
    """A reconciler that raises is tried again, which would hide the bug from a test that only waits."""
    yield
    records = [*caplog.get_records("setup"), *caplog.get_records("call"), *caplog.get_records("teardown")]
    assert [each.getMessage() for each in records if each.levelno >= logging.ERROR] == []


@pytest.fixture
def stage(backstay):
    return Stage(backstay)


@pytest.fixture(params=[None, {"max": 2}], ids=["pods", "pool"])
def either_stage(backstay, request):
    return Stage(backstay, pool=request.param)
