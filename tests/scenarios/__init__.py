"""Whole-product behaviour, seen through a client."""

import pytest

pytest.register_assert_rewrite("tests.scenarios.portable", "tests.scenarios.stage")
