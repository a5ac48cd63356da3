"""The pytest plugin. It is loaded wherever Backstay is installed, so it imports nothing until it is used."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from backstay.testing.sandbox import Sandbox


@pytest.fixture
def backstay() -> Iterator[Sandbox]:
    """A Backstay client on the real engine, with a virtual clock. Handlers run in the test's process."""
    from backstay.testing.sandbox import Sandbox

    with Sandbox() as sandbox:
        yield sandbox
