import pytest

from backstay.local.clock import VirtualClock
from backstay.local.store import MemoryStore
from tests.contract.store import StoreContract


class TestMemoryStore(StoreContract):
    @pytest.fixture
    def store(self):
        return MemoryStore(VirtualClock())

    @pytest.fixture
    def namespace(self):
        return "shop"
