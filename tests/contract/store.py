"""What every Store promises.

A subclass supplies the fixtures `store` and `namespace` (empty, and the test's own). Tests drive the store
through the fixture `run`: override it if the store is bound to an event loop of its own.
They use ConfigMaps, and WorkflowTemplates and Jobs that a running operator leaves as they are.
"""

import asyncio
import base64
import re
from contextlib import aclosing

import pytest

from backstay.api.kinds import CONFIG_MAP, JOB, SECRET, TEMPLATE
from backstay.api.names import VALUE
from backstay.ports import AlreadyExists, Change, Conflict, Listing, NotFound, Refused

HOLD = "example.com/hold"
PATIENCE = 60


def body(kind, namespace, name, content, **metadata):
    metadata = {"namespace": namespace, **({"name": name} if name else {}), **metadata}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **content}


def config(namespace, name, data=None, **metadata):
    return body(CONFIG_MAP, namespace, name, {"data": data or {"a": "1"}}, **metadata)


def template(namespace, name, **metadata):
    steps = [{"name": "only", "image": "busybox", "command": ["true"]}]
    return body(TEMPLATE, namespace, name, {"spec": {"steps": steps}}, **metadata)


def owners(*objects):
    return [
        {
            "apiVersion": each["apiVersion"],
            "kind": each["kind"],
            "name": each["metadata"]["name"],
            "uid": each["metadata"]["uid"],
        }
        for each in objects
    ]


def version(stored):
    return int(stored["metadata"]["resourceVersion"])


def names(listing):
    return [each["metadata"]["name"] for each in listing.objects]


async def until_gone(store, namespace, name):
    async with asyncio.timeout(PATIENCE), aclosing(store.watch(CONFIG_MAP, namespace, name=name)) as events:
        async for event in events:
            if not event.objects if isinstance(event, Listing) else event.deleted:
                break
    return await store.get(CONFIG_MAP, namespace, name) is None


async def next_change(events, after):
    """The first change that is newer than the object or listing version `after`."""
    async with asyncio.timeout(PATIENCE):
        while not isinstance(event := await anext(events), Change) or version(event.object) <= after:
            pass
    return event


async def settled_job(store, namespace):
    """A Job that is not due, whose status has been written by this test or by an operator."""
    spec = {"image": "busybox", "command": ["true"], "delay": "100d"}
    await store.create(body(JOB, namespace, "later", {"spec": spec}))
    return await write_status(store, namespace, {"phase": "Scheduled", "message": "first", "pod": "p"})


async def write_status(store, namespace, status):
    while True:
        try:
            return await store.write_status(await store.get(JOB, namespace, "later"), status)
        except Conflict:
            continue


class StoreContract:
    @pytest.fixture
    def run(self):
        with asyncio.Runner() as runner:
            yield runner.run

    def test_create_fills_in_the_metadata(self, run, store, namespace):
        created = run(store.create(template(namespace, "a")))
        metadata = created["metadata"]
        assert (created["kind"], created["apiVersion"]) == (TEMPLATE.name, TEMPLATE.api_version)
        assert metadata["uid"]
        assert metadata["generation"] == 1
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", metadata["creationTimestamp"])
        assert run(store.get(TEMPLATE, namespace, "a"))["spec"] == created["spec"]

    @pytest.mark.parametrize(
        ("kind", "field", "text"),
        [(CONFIG_MAP, "data", "é\0😀\n"), (CONFIG_MAP, "binaryData", "/wAB"), (SECRET, "data", "/wAB")],
        ids=["text", "bytes", "secret"],
    )
    def test_a_large_value_is_stored_as_it_was_given(self, run, store, namespace, kind, field, text):
        owner = owners(run(store.create(config(namespace, "owner"))))
        metadata = {"labels": {VALUE: "true"}, "annotations": {"a": "é"}, "ownerReferences": owner}
        content = {"immutable": True, field: {"value": text * 5000}}
        created = run(store.create(body(kind, namespace, "a", content, **metadata)))
        stored = run(store.get(kind, namespace, "a"))
        assert created.items() <= stored.items()
        assert content.items() <= stored.items()
        assert metadata.items() <= stored["metadata"].items()

    def test_create_leaves_its_argument_alone(self, run, store, namespace):
        given = config(namespace, "a")
        run(store.create(given))
        assert given == config(namespace, "a")

    def test_create_drops_status_and_empty_metadata(self, run, store, namespace):
        spec = {"image": "busybox", "delay": "100d"}
        content = {"spec": spec, "status": {"phase": "Completed"}}
        created = run(store.create(body(JOB, namespace, "a", content, labels={}, ownerReferences=[])))
        assert "status" not in created
        assert not {"labels", "ownerReferences"} & created["metadata"].keys()

    def test_a_name_is_taken_until_its_object_is_gone(self, run, store, namespace):
        first = run(store.create(config(namespace, "a")))
        with pytest.raises(AlreadyExists):
            run(store.create(config(namespace, "a")))
        run(store.delete(CONFIG_MAP, namespace, "a"))
        second = run(store.create(config(namespace, "a")))
        assert second["metadata"]["uid"] != first["metadata"]["uid"]
        assert version(second) > version(first)

    def test_generated_names_differ_and_fit_a_label(self, run, store, namespace):
        made = [run(store.create(config(namespace, None, generateName="x" * 70))) for _ in range(2)]
        first, second = (each["metadata"]["name"] for each in made)
        assert first != second
        assert re.fullmatch("x{58}[a-z0-9]{5}", first)

    def test_what_is_missing(self, run, store, namespace):
        assert run(store.get(CONFIG_MAP, namespace, "missing")) is None
        run(store.delete(CONFIG_MAP, namespace, "missing"))
        with pytest.raises(NotFound):
            run(store.patch(CONFIG_MAP, namespace, "missing", {"data": {"a": "2"}}))

    def test_replace_stores_the_whole_of_the_newest_version_alone(self, run, store, namespace):
        created = run(store.create(config(namespace, "a", {"old": "1"})))
        replaced = run(store.replace({**created, "data": {"new": "2"}}))
        assert (replaced["data"], version(replaced) > version(created)) == ({"new": "2"}, True)
        with pytest.raises(Conflict):
            run(store.replace(created))
        run(store.delete(CONFIG_MAP, namespace, "a"))
        with pytest.raises((NotFound, Conflict)):
            run(store.replace(replaced))

    def test_patch_merges_and_null_removes(self, run, store, namespace):
        created = run(store.create(config(namespace, "a", {"keep": "1", "drop": "2"}, labels={"x": "1"})))
        patch = {"data": {"drop": None, "new": "3"}, "metadata": {"labels": {"x": None}}}
        patched = run(store.patch(CONFIG_MAP, namespace, "a", patch))
        assert patched["data"] == {"keep": "1", "new": "3"}
        assert "labels" not in patched["metadata"]
        assert version(patched) > version(created)
        assert created["data"] == {"keep": "1", "drop": "2"}

    def test_a_patch_that_changes_nothing_keeps_the_version(self, run, store, namespace):
        created = run(store.create(config(namespace, "a")))
        assert version(run(store.patch(CONFIG_MAP, namespace, "a", {"data": {"a": "1"}}))) == version(created)

    def test_a_conditional_patch_needs_the_newest_version(self, run, store, namespace):
        condition = {"resourceVersion": str(version(run(store.create(config(namespace, "a")))))}
        run(store.patch(CONFIG_MAP, namespace, "a", {"metadata": condition, "data": {"a": "2"}}))
        with pytest.raises(Conflict):
            run(store.patch(CONFIG_MAP, namespace, "a", {"metadata": condition, "data": {"a": "3"}}))
        assert run(store.get(CONFIG_MAP, namespace, "a"))["data"] == {"a": "2"}

    def test_generation_counts_changes_of_the_spec(self, run, store, namespace):
        run(store.create(template(namespace, "a")))
        labelled = run(store.patch(TEMPLATE, namespace, "a", {"metadata": {"labels": {"x": "1"}}}))
        changed = run(store.patch(TEMPLATE, namespace, "a", {"spec": {"args": {"n": 1}}}))
        assert [each["metadata"]["generation"] for each in (labelled, changed)] == [1, 2]

    def test_write_status_replaces_it_whole(self, run, store, namespace):
        first = run(settled_job(store, namespace))
        second = run(write_status(store, namespace, {"phase": "Scheduled", "message": "second"}))
        assert second["status"]["message"] == "second"
        assert "pod" not in second["status"]
        assert (second["spec"], second["metadata"]["generation"]) == (first["spec"], 1)
        with pytest.raises(Conflict):
            run(store.write_status(first, {"phase": "Scheduled"}))

    def test_patch_leaves_the_status(self, run, store, namespace):
        run(settled_job(store, namespace))
        patched = run(store.patch(JOB, namespace, "later", {"status": {"phase": "Completed"}}))
        assert patched["status"]["phase"] == "Scheduled"

    def test_write_status_of_what_is_gone(self, run, store, namespace):
        ghost = body(JOB, namespace, "ghost", {"spec": {"image": "busybox"}}, resourceVersion="1")
        with pytest.raises(NotFound):
            run(store.write_status(ghost, {"phase": "Scheduled"}))

    def test_delete_spares_an_object_with_another_uid(self, run, store, namespace):
        uid = run(store.create(config(namespace, "a")))["metadata"]["uid"]
        run(store.delete(CONFIG_MAP, namespace, "a", "00000000-0000-4000-8000-000000000000"))
        assert run(store.get(CONFIG_MAP, namespace, "a")) is not None
        run(store.delete(CONFIG_MAP, namespace, "a", uid))
        assert run(store.get(CONFIG_MAP, namespace, "a")) is None

    def test_a_finalizer_holds_an_object_and_what_it_owns(self, run, store, namespace):
        held = run(store.create(template(namespace, "held", finalizers=[HOLD])))
        run(store.create(config(namespace, "owned", ownerReferences=owners(held))))
        run(store.delete(TEMPLATE, namespace, "held"))
        marked = run(store.get(TEMPLATE, namespace, "held"))["metadata"]
        assert marked["deletionTimestamp"]
        assert marked["generation"] == 2
        assert run(store.get(CONFIG_MAP, namespace, "owned")) is not None
        with pytest.raises(Refused):
            run(store.patch(TEMPLATE, namespace, "held", {"metadata": {"finalizers": [HOLD, HOLD + "2"]}}))
        run(store.patch(TEMPLATE, namespace, "held", {"metadata": {"finalizers": []}}))
        assert run(store.get(TEMPLATE, namespace, "held")) is None
        assert run(until_gone(store, namespace, "owned"))

    def test_deletion_cascades_once_every_owner_is_gone(self, run, store, namespace):
        left, right = (run(store.create(config(namespace, name))) for name in ("left", "right"))
        child = run(store.create(config(namespace, "child", ownerReferences=owners(left))))
        run(store.create(config(namespace, "grandchild", ownerReferences=owners(child))))
        run(store.create(config(namespace, "shared", ownerReferences=owners(left, right))))
        run(store.delete(CONFIG_MAP, namespace, "left"))
        assert run(until_gone(store, namespace, "grandchild"))
        assert run(store.get(CONFIG_MAP, namespace, "shared")) is not None
        run(store.delete(CONFIG_MAP, namespace, "right"))
        assert run(until_gone(store, namespace, "shared"))

    def test_an_object_whose_owner_is_already_gone_is_collected(self, run, store, namespace):
        owner = run(store.create(config(namespace, "owner")))
        run(store.delete(CONFIG_MAP, namespace, "owner"))
        run(store.create(config(namespace, "owner")))
        run(store.create(config(namespace, "late", ownerReferences=owners(owner))))
        assert run(until_gone(store, namespace, "late"))

    def test_an_object_that_was_let_go_outlives_its_owner(self, run, store, namespace):
        owner = run(store.create(config(namespace, "owner")))
        for name in ("freed", "owned"):
            run(store.create(config(namespace, name, ownerReferences=owners(owner))))
        run(store.patch(CONFIG_MAP, namespace, "freed", {"metadata": {"ownerReferences": None}}))
        run(store.delete(CONFIG_MAP, namespace, "owner"))
        assert run(until_gone(store, namespace, "owned"))
        assert run(store.get(CONFIG_MAP, namespace, "freed")) is not None

    def test_selectors(self, run, store, namespace):
        labels = {"a": {"app": "x", "n": "1"}, "b": {"app": "y", "n": "5"}, "c": {"other": ""}}
        made = [run(store.create(template(namespace, name, labels=each))) for name, each in labels.items()]
        expected = {
            "": "abc",
            "app=x": "a",
            "app == y": "b",
            "app!=x": "bc",
            "app": "ab",
            "!app": "c",
            "other=": "c",
            "app in (x, y),n!=1": "b",
            "app notin (x,y)": "c",
            "n>1": "b",
        }
        found = {text: "".join(names(run(store.list(TEMPLATE, namespace, text)))) for text in expected}
        assert found == expected
        listing = run(store.list(TEMPLATE, namespace))
        assert listing.version >= version(made[-1])
        assert listing.namespace == namespace
        assert {each["kind"] for each in listing.objects} == {TEMPLATE.name}

    @pytest.mark.parametrize("text", ["a=b,", "a in b", "a b", "=b", "a=b=c", "a=-", "a>b"])
    def test_a_bad_selector_is_refused(self, run, store, namespace, text):
        with pytest.raises(Refused):
            run(store.list(CONFIG_MAP, namespace, text))

    def test_watch_lists_and_then_reports_changes(self, run, store, namespace):
        async def watch():
            await store.create(config(namespace, "old", labels={"seen": "yes"}))
            async with aclosing(store.watch(CONFIG_MAP, namespace, "seen=yes")) as events:
                listing = await anext(events)
                await store.create(config(namespace, "unseen"))
                await store.create(config(namespace, "new", labels={"seen": "yes"}))
                await store.patch(CONFIG_MAP, namespace, "new", {"data": {"a": "2"}})
                await store.patch(CONFIG_MAP, namespace, "old", {"metadata": {"labels": None}})
                await store.delete(CONFIG_MAP, namespace, "new")
                changes, newest = [], listing.version
                for _ in range(4):
                    change = await next_change(events, newest)
                    newest = version(change.object)
                    changes.append((change.object["metadata"]["name"], change.deleted))
            return names(listing), changes

        assert run(watch()) == (["old"], [("new", False), ("new", False), ("old", True), ("new", True)])

    def test_watch_by_name(self, run, store, namespace):
        async def watch():
            await store.create(config(namespace, "other"))
            async with aclosing(store.watch(CONFIG_MAP, namespace, name="mine")) as events:
                listing = await anext(events)
                await store.delete(CONFIG_MAP, namespace, "other")
                await store.create(config(namespace, "mine"))
                return names(listing), (await next_change(events, listing.version)).object["metadata"]["name"]

        assert run(watch()) == ([], "mine")

    @pytest.mark.parametrize(
        ("name", "metadata"),
        [
            (None, {}),
            ("Upper", {}),
            ("a_b", {}),
            ("x" * 254, {}),
            ("a", {"labels": {"a": "x" * 64}}),
            ("a", {"labels": {"a": "two words"}}),
            ("a", {"labels": {"a/b/c": "x"}}),
            ("a", {"annotations": {"a": "x" * 256 * 1024}}),
        ],
        ids=["unnamed", "upper", "underscore", "long", "long-label", "label", "label-key", "annotations"],
    )
    def test_bad_metadata_is_refused(self, run, store, namespace, name, metadata):
        with pytest.raises(Refused) as refusal:
            run(store.create(config(namespace, name, **metadata)))
        assert refusal.value.cause == "Invalid"

    def test_data_is_limited_to_a_mebibyte(self, run, store, namespace):
        def holding(name, size):
            content = {"binaryData": {"a": base64.b64encode(b"x" * size).decode()}}
            return body(CONFIG_MAP, namespace, name, content)

        run(store.create(holding("fits", 2**20)))
        with pytest.raises(Refused):
            run(store.create(holding("over", 2**20 + 1)))

    def test_an_object_too_large_to_store_is_refused(self, run, store, namespace):
        large = template(namespace, "large")
        large["spec"]["args"] = {"text": "x" * 1_700_000}
        with pytest.raises(Refused):
            run(store.create(large))

    def test_immutable_data_stays(self, run, store, namespace):
        run(store.create({**config(namespace, "a"), "immutable": True}))
        run(store.patch(CONFIG_MAP, namespace, "a", {"metadata": {"labels": {"x": "1"}}}))
        with pytest.raises(Refused):
            run(store.patch(CONFIG_MAP, namespace, "a", {"data": {"a": "2"}}))

    def test_string_data_joins_a_secrets_data(self, run, store, namespace):
        created = run(store.create(body(SECRET, namespace, "a", {"stringData": {"key": "é"}})))
        assert created["data"] == {"key": "w6k="}
        assert "stringData" not in created
