"""What a runner keeps of the lines of a batch's failed items."""

import json

import pytest

from backstay_worker import wire
from backstay_worker.runner.log_tail import LogTail


@pytest.mark.parametrize(("items", "lines"), [(4, 3000), (200, 3000), (10_000, 30)])
def test_every_failed_item_keeps_its_last_line_however_much_they_print(items, lines):
    tail = LogTail(wire.MAX_LOG)
    for position in range(items):
        tail.add("é of text\n".encode() * lines + f"end {position}\n".encode())
        tail.mark(position)
    kept = tail.fields()["item_logs"]
    assert [kept[str(at)].splitlines()[-1] for at in range(items)] == [f"end {at}" for at in range(items)]
    size = sum(len(json.dumps(text, ensure_ascii=False).encode()) for text in kept.values())
    assert min(items * lines * 10, 128 * 1024) < size <= 512 * 1024
