from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from backstay import AsyncClient
from backstay.local.machine import machine
from backstay.local.operating import SETTINGS
from tests.ui.harness import Dashboard, chromium, tab

WORKER = {
    "apiVersion": "backstay.dev/v1alpha1",
    "kind": "Worker",
    "metadata": {"name": "app"},
    "spec": {"image": "app", "app": "dashboard_app", "pool": {"max": 1}},
}


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """A dashboard on the real engine. A module's tests share it, so each uses names of its own.

    It has a journal, as a cluster has, and runs go to their records while the page shows them.
    """
    settings = replace(SETTINGS, journal=True, rest_after=timedelta(seconds=0.2))
    folder, store = Path(__file__).parent, tmp_path_factory.mktemp("store")
    client = AsyncClient(machine(folder, objects=[WORKER], settings=settings, store_folder=store))
    with Dashboard(client) as board:
        yield board


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def shared_page(browser):
    """Opening a tab takes longer than most tests."""
    with tab(browser) as page:
        yield page


@pytest.fixture
def page(shared_page):
    yield shared_page
    shared_page.keyboard.press("Escape")  # A test that fails may leave a dialog open.
