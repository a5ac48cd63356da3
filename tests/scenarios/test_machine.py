"""The portable scenarios, on this machine's processes."""

from contextlib import aclosing
from pathlib import Path

import pytest

from backstay import Client
from backstay.api import kinds
from tests.scenarios.portable import Images, Scenarios
from tests.scenarios.stage import readable


@pytest.fixture(scope="module")
def client():
    with Client.local(folder=Path(__file__).parents[1] / "apps") as client:
        yield client


@pytest.fixture(scope="module")
def images():
    return Images(handlers="ignored", shell="ignored")


@pytest.fixture
def pods(client):
    async def names():
        async with aclosing(client.connection.logs.watch()) as changes:
            return {process.name for process in await anext(changes)}

    return lambda: client._driver.run(names())


@pytest.fixture
def public_text(client):
    async def read():
        store = client.connection.store
        listings = [await store.list(kind, None) for kind in (*kinds.OWN, kinds.CONFIG_MAP, kinds.EVENT)]
        return "\n".join(readable(body) for listing in listings for body in listing.objects)

    return lambda: client._driver.run(read())


class TestOnOneMachine(Scenarios):
    pass
