import asyncio
from types import SimpleNamespace

import pytest

from backstay.kube.process import memory


def test_memory_is_released_a_few_times_after_each_busy_time(monkeypatch):
    work, spent, released = [0, 1, 1, 0, 0, 1, *[0] * 100], [], []

    async def look(seconds):
        spent.append(work.pop(0) * seconds)

    monkeypatch.setattr(memory, "asyncio", SimpleNamespace(sleep=look))
    monkeypatch.setattr(memory, "time", SimpleNamespace(process_time=lambda: sum(spent)))
    monkeypatch.setattr(memory, "gc", SimpleNamespace(collect=lambda: 0))
    with pytest.raises(IndexError):
        asyncio.run(memory.return_when_idle(SimpleNamespace(forget_all=lambda: released.append(len(spent)))))
    assert released == [4, 7, 11, 16, 51]
