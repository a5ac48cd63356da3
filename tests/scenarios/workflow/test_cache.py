"""The step cache."""

import pytest

from backstay import Invalid
from backstay.api import kinds, limits
from backstay_worker import Discard
from tests.scenarios.stage import ending, only_pooled, readable, step

KEY = {"key": "k"}


def keys(backstay):
    return sorted(entry.key for entry in backstay.cache.list())


@pytest.mark.parametrize("output", [{"n": 2**70}, None, ""])
def test_a_later_run_uses_the_output_even_once_the_first_is_gone(stage, output):
    stage.script("a", output)

    def run(commit):
        cached = step("a", cache={"key": "build-${args.commit}"})
        return stage.submit(cached, args={"commit": commit}, result="${steps.a.output}")

    first = run(1)
    first.result()
    first.delete()
    second = run(1)
    assert (second.result(), ending(second.get().steps["a"])) == (output, ("Completed", "Cached"))
    run(2).result()
    assert (stage.order, keys(stage.backstay)) == (["a", "a"], ["build-1", "build-2"])


@only_pooled
@pytest.mark.parametrize(
    ("other", "runs"),
    [
        ({"args": {"n": 1}, "priority": 3, "resources": {"limits": {"cpu": "1"}}}, 1),
        ({"handler": "b"}, 2),
        ({"image": "another"}, 2),
        ({"env": [{"name": "A", "value": "b"}]}, 2),
        ({"output": {"store": "None"}}, 2),
        ({"output": {"store": "Secret"}}, 2),
    ],
    ids=str,
)
def test_an_entry_serves_only_the_same_program(stage, other, runs):
    stage.enqueue("a", cache=KEY).result()
    stage.apply("Job", "second", **{"worker": "w", "handler": "a", "cache": KEY, **other}).result()
    assert len(stage.order) == runs


@only_pooled
def test_an_entry_lasts_as_long_as_both_its_writer_and_its_reader_allow(stage, backstay):
    def reason(max_age):
        return stage.enqueue("a", cache=KEY | {"max_age": max_age}).wait().reason

    assert reason("1h") is None
    backstay.advance("30m")
    assert [reason("2h"), reason("10m")] == ["Cached", None]
    backstay.advance("11m")
    assert reason("2h") is None


@only_pooled
def test_what_failed_or_was_rescued_is_not_cached(stage, backstay):
    stage.script("a", Discard())
    assert stage.enqueue("a", cache=KEY).wait().phase == "Discarded"
    assert stage.enqueue("a", cache=KEY, rescue="rescue").result() == "RESCUE"
    assert keys(backstay) == []


def test_jobs_with_one_serial_key_run_once(stage, backstay):
    jobs = [stage.enqueue("a", cache=KEY, serial_key="k") for _ in range(3)]
    assert (backstay.wait_all(jobs), stage.order) == (["A"] * 3, ["a"])


@pytest.mark.parametrize("each", [False, True], ids=["step", "items"])
def test_an_undone_steps_entry_is_dropped_and_a_cached_step_is_not_undone(stage, backstay, each):
    fields = {"cache": {"key": "k${item}"}, "forEach": {"range": 1}} if each else {"cache": {"key": "k0"}}
    steps = step("a", undo=True, **fields), step("b", "a", cache={"key": "no undo"}), step("c", "b")
    stage.script("c", Discard(), "C", Discard())
    assert (stage.run(*steps).phase, keys(backstay)) == ("Compensated", ["no undo"])
    assert stage.run(*steps).phase == "Completed"
    assert (stage.run(*steps).phase, keys(backstay)) == ("Failed", ["k0", "no undo"])
    assert stage.order == ["a", "b", "c", "undo-a", "a", "c", "c"]


@only_pooled
def test_a_step_that_has_started_finishes_its_own_work(stage, backstay):
    stage.script("a", Discard(), "theirs", "mine")
    run = stage.submit(step("a", cache=KEY), onFailure="Continue", result="${steps.a.output}")
    run.wait()
    stage.run(step("a", cache=KEY))
    run.retry()
    assert run.result() == "mine"


@only_pooled
def test_a_secret_output_and_a_key_made_from_one_stay_secret(stage, backstay):
    stage.script("a", "hunter2")
    login = step("a", cache=KEY, output={"store": "Secret"})
    for _ in range(2):
        run = stage.submit(login, step("b", "a", cache={"key": "${steps.a.output}"}))
        run.wait()
    assert (stage.order, backstay.output(run, "a")) == (["a", "b"], "hunter2")
    public = [each for kind in ("Workflow", "Job", "ConfigMap") for each in stage.objects(kind)]
    assert not any("hunter2" in readable(each) for each in public)


@only_pooled
@pytest.mark.parametrize(("limit", "value"), [("CACHE_ENTRIES", 16), ("CACHE_BYTES", 16 * 4)])
def test_the_oldest_entries_and_their_copies_make_room(stage, backstay, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    for number in range(20):
        stage.enqueue("a", cache={"key": str(number)}).result()
    copies = [name for name in stage.names("ConfigMap") if name.startswith("backstay-cached")]
    assert len(copies) == len(keys(backstay)) <= 16 and "19" in keys(backstay)


@only_pooled
def test_entries_are_cleared_by_key_or_all_at_once(stage, backstay):
    jobs = [stage.enqueue("a", cache={"key": key}) for key in "xy"]
    backstay.wait_all(jobs)
    assert ([entry.job for entry in backstay.cache.clear("x")], keys(backstay)) == ([jobs[0].name], ["y"])
    with pytest.raises(Invalid, match="all=True"):
        backstay.cache.clear()
    backstay.cache.clear(all=True)
    assert (backstay.output(jobs[1]), [name for name in stage.leftovers() if "cache" in name]) == ("A", [])


@only_pooled
def test_a_damaged_cache_fails_nothing(stage, backstay):
    stage.enqueue("a", cache=KEY).result()
    [index] = (name for name in stage.names("ConfigMap") if name.startswith("backstay-cache-"))
    stage.patch("ConfigMap", index, {"data": dict.fromkeys(stage.object("ConfigMap", index)["data"], "{")})
    assert stage.enqueue("a", cache=KEY).wait().reason is None
    stage.delete("ConfigMap", index)
    mine = {"metadata": {"name": index, "namespace": backstay.namespace}, "data": {"mine": "1"}}
    stage.await_(stage.store.create({"apiVersion": "v1", "kind": kinds.CONFIG_MAP.name, **mine}))
    assert stage.enqueue("a", cache=KEY).result() == "A"
    backstay.cache.clear(all=True)
    assert stage.object("ConfigMap", index)["data"] == {"mine": "1"}


@only_pooled
@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (step("a", cache=KEY, external=True), "never reused"),
        (step("a", cache=KEY, forEach={"range": 2}), "use ${item} in the key"),
        (step("a", cache={"key": "${item}"}, forEach={"range": 2, "batchSize": 2}), "batchSize, or cache"),
        (step("a", cache=KEY, artifacts={"put": ["file"]}), "or artifacts.put"),
        (step("a", cache=KEY, artifacts={"get": {"x": "store://shared/x"}}), "its version in cache.key"),
        (step("a", cache={"key": "${null}"}), "cache.key: it is empty"),
    ],
)
def test_what_cannot_be_cached_is_refused(stage, bad, why):
    assert why in stage.run(bad).message and stage.order == []
