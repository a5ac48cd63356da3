import pytest

from backstay import Client
from backstay.client.connection import Connection
from backstay.local.clock import VirtualClock
from tests.client.stores import FaultyStore, PodLogs


@pytest.fixture
def store():
    return FaultyStore(VirtualClock())


@pytest.fixture
def logs():
    return PodLogs()


@pytest.fixture
def connection(store, logs):
    return Connection(store, logs, "default", store.clock)


@pytest.fixture
def client(connection):
    """A client with no operator: tests write the statuses themselves."""
    with Client(connection) as client:
        yield client
