"""Logs that real processes print, read back by a later client that has only the store."""

import asyncio
from pathlib import Path

import pytest

from backstay import Client, Invalid
from backstay.api.stored import whole_logs as stored
from backstay.client.read import whole_logs
from backstay.local.bucket import FolderBucket
from backstay.runtime.object_store import logs

WORKER = {"kind": "Worker", "metadata": {"name": "app"}, "spec": {"app": "artifact_app", "pool": {"max": 1}}}


def talk(name, lines, **fields):
    return {"name": name, "worker": "app", "handler": "talk", "args": {"lines": lines}} | fields


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    steps = [
        talk("flaky", 2, args={"lines": 2, "attempts": 2}),
        talk("each", 1, forEach={"items": ["x", "y"]}),
        talk("secret", 1, output={"store": "Secret"}),
        {"name": "long", "command": ["sh", "-c", "seq 2000; printf unfinished"]},
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "_SEGMENT", 1000)
        patch.setattr(logs, "_WAITING_FOR_POD", 10_000)
        patch.setattr(logs, "TICK_SECONDS", 0.02)
        with Client.local(WORKER, folder=Path(__file__).parent, store=store) as client:
            run = client.submit({"kind": "Workflow", "metadata": {"name": "run"}, "spec": {"steps": steps}})
            assert run.wait(30).completed
            assert len([*client.logs("run", "long")]) == 2001
    with Client.local(store=store) as client:
        yield client


def texts(client, step):
    return [line.text for line in client.logs("run", step)]


def test_every_attempt_and_item_of_a_pool_has_its_own_lines(later):
    lines = [(line.attempt, line.text) for line in later.logs("run/flaky") if line.text.startswith("line")]
    assert lines == [(1, "line 1 0"), (1, "line 1 1"), (2, "line 2 0"), (2, "line 2 1")]
    assert sorted(texts(later, "each")) == ["x 1 0", "y 1 0"]


def test_a_small_log_takes_one_request(later, monkeypatch):
    keys, read = [], FolderBucket.read
    monkeypatch.setattr(FolderBucket, "read", lambda self, key: keys.append(key) or read(self, key))
    assert len(texts(later, "each")) == 2
    segments = [key for key in keys if key.endswith(".log")]
    assert len(segments) == len(set(segments)) >= 2


def test_a_long_log_is_whole_and_in_order(later):
    assert texts(later, "long") == [*map(str, range(1, 2001)), "unfinished"]


def test_a_burst_that_outruns_the_copy_is_stored_before_the_client_closes(tmp_path):
    spec = {"command": ["seq", "-f", "%0100g", "20000"]}
    with Client.local(store=tmp_path) as client:
        client.submit({"kind": "Job", "metadata": {"name": "burst"}, "spec": spec}).result(30)
    with Client.local(store=tmp_path) as client:
        assert [int(line.text) for line in client.logs("burst")] == [*range(1, 20001)]


def test_a_copy_that_is_behind_its_attempt_is_not_marked_as_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_SEGMENT", 1000)
    monkeypatch.setattr(logs, "_WAITING_FOR_POD", 2000)
    monkeypatch.setattr(logs, "_LINES_AT_ONCE", 50)
    with Client.local(store=tmp_path) as client:
        client.submit({"kind": "Job", "spec": {"command": ["seq", "3000"]}}).result(30)
    segments = sorted(each.name for each in (tmp_path / "default/logs").rglob("*.log"))
    assert len(segments) > 10
    assert [name for name in segments if ".end" in name] == segments[-1:]


def test_a_url_is_not_taken_for_a_folder():
    with pytest.raises(Invalid, match="name a folder"):
        Client.local(store="s3://bucket/prefix")


def test_what_a_step_with_a_secret_prints_is_not_copied(later):
    assert texts(later, "secret") == []


def test_lines_that_a_later_operator_copied_again_are_read_once(tmp_path):
    async def read():
        bucket = FolderBucket(tmp_path)
        for session, number, text in [(1, 1, "1 a\n2 b\n"), (1, 2, "2 c\n"), (2, 1, "1 a\n2 b\n2 c\n3 d\n")]:
            await bucket.write(
                stored.segment_key("n/pod_1", session, number, is_end=False), f"{{}}\n{text}".encode()
            )
        return [line async for line in whole_logs.lines(bucket, stored.segments(await bucket.list("n")))]

    assert asyncio.run(read()) == ["a", "b", "c", "d"]
