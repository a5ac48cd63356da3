"""Finds the objects that each source of an `artifacts.get` names."""

import base64

from backstay.api import kinds, limits
from backstay.api.problems import suggest
from backstay.api.resources.artifacts import Artifacts, FromStep, FromUrl, Git, source_of
from backstay.api.resources.status import Reason
from backstay.api.stored import bucket_keys, values
from backstay.api.stored.bucket_keys import Receipt
from backstay.concurrency import together
from backstay.engine.task import artifact_rules
from backstay.ports import Bucket, NotFound
from backstay.runtime.core.context import Context
from backstay.runtime.object_store import git_source
from backstay.runtime.object_store.artifact_user import ArtifactUser
from backstay.runtime.workflow.live_run import LiveRun
from backstay.runtime.workflow.registry import RunRegistry
from backstay_worker import wire

_TOO_MANY = f"it has more than {limits.ARTIFACT_FILES} items: get one with STEP/NAME/INDEX"


class _Missing(ValueError):
    """The source is one that the task may read, and it has nothing."""


class ArtifactSources:
    """Its methods raise ValueError. Until `locate` signs them, the `urls` of a Download are keys."""

    def __init__(self, context: Context, runs: RunRegistry, bucket: Bucket) -> None:
        self._context, self._runs, self._bucket = context, runs, bucket

    async def locate(self, user: ArtifactUser) -> list[wire.Download]:
        downloads = [each for name in user.declared.read for each in await self._given(user, name)]
        keys = [key for each in downloads if each["in_store"] for key in each["urls"]]
        signed = dict(zip(keys, await self._bucket.sign("GET", keys), strict=True))
        return [{**each, "urls": [signed.get(key, key) for key in each["urls"]]} for each in downloads]

    async def last_put(self, user: ArtifactUser, name: str) -> list[wire.Download]:
        """Of a sub-flow that has ended: the artifact of the last step to have one of that name."""
        assert user.run is not None
        for node in reversed(user.run.run.plan.nodes.values()):
            if name in artifact_rules.puts(node.step) and (
                found := await self._from_step(user, user.run, "", FromStep(node.name, name, None))
            ):
                return found
        return []

    async def _given(self, user: ArtifactUser, name: str) -> list[wire.Download]:
        if name in (texts := user.declared.text or {}):
            url = f"data:;base64,{base64.b64encode(texts[name].encode()).decode()}"
            return [_download(name, [url], "file", in_store=False)]
        if git := (user.declared.git or {}).get(name):
            return [await self._checkout(user, name, git)]
        if (text := {**(user.declared.get or {}), **user.computed("get")}[name]) is None:
            return []  # As in an undo, from the output of a step that failed.
        optional = name in (user.declared.optional or ())
        try:
            found = await self._from_source(user, name, source_of(text))
        except ValueError as error:
            if optional and isinstance(error, _Missing):
                return []
            kind = _Missing if isinstance(error, _Missing) else ValueError
            raise kind(f"artifacts.get.{name}: {error}") from None
        return [{**each, "optional": optional or each.get("optional", False)} for each in found]

    async def _checkout(self, user: ArtifactUser, name: str, git: Git) -> wire.Download:
        namespace, computed = user.root["metadata"]["namespace"], user.computed("git").get(name, {})
        try:
            source = await git_source.describe(self._context.store, namespace, git, computed)
        except ValueError as error:
            raise ValueError(f"artifacts.git.{name}: {error}") from None
        return {**_download(name, [], "folder", in_store=False), "git": source}

    async def _from_source(
        self, user: ArtifactUser, path: str, source: FromStep | FromUrl
    ) -> list[wire.Download]:
        if isinstance(source, FromUrl):
            return await self._from_url(user, path, source)
        if (run := user.run) is None:
            found = await self._from_dep(user, path, source)
        elif artifact_rules.is_from_caller(nodes := run.run.plan.nodes, source):
            found = await self._from_caller(user, run, path, source)
        elif problem := artifact_rules.source_problem(nodes, nodes[user.step], source, undo=user.is_undo):
            raise ValueError(problem)
        else:
            found = await self._from_step(user, run, path, source)
        if source.part and any("git" in each for each in found):
            raise ValueError("a repository is checked out whole: remove the path from the source")
        return [
            {**each, "part": "/".join(filter(None, (each.get("part"), source.part))) or None}
            for each in found
        ]

    async def _from_caller(
        self, user: ArtifactUser, run: LiveRun, path: str, source: FromStep
    ) -> list[wire.Download]:
        call = run.run.plan.source.call
        declared = Artifacts.model_validate(call.artifacts if call else {})
        if not (call and source.name in declared.read):
            raise _Missing(f"no step that calls this template gets {source.name!r}: add it to that step")
        if (caller := await self._runs.load(call.run)) is None:
            raise ValueError("the run that called this one is over")
        step = user.in_other_run(caller, call.step, declared, {"artifacts": call.computed})
        found = await self._given(step, source.name)
        old = source.name if source.item is None else f"{source.name}/{source.item}"
        return [
            {**each, "path": path + each["path"][len(old) :]}
            for each in found
            if f"{each['path']}/".startswith(f"{old}/")
        ]

    async def _from_step(
        self, user: ArtifactUser, run: LiveRun, path: str, source: FromStep
    ) -> list[wire.Download]:
        """A step or an item that did not complete gives nothing, even if it stored something and then failed.

        Its own undo is given whatever it stored. What it stores `always` is given however it ended.
        """
        nodes, reader = run.run.plan.nodes, user.step
        step, result = nodes[source.step].step, run.run.step(source.step).result
        completed = result is not None and result.phase == "Completed"
        always = source.name in artifact_rules.always(step)
        if not (completed or always or user.is_undo):
            return []
        rescue, is_own = nodes[source.step].rescue, source.step == reader
        omissible = always or any(artifact_rules.may_omit(each, source.name) for each in (step, rescue))
        # Where a task need not have left one, what an earlier attempt stored must not be taken for it.
        receipts_in = self._accepted_of if omissible and not (is_own or step.workflow) else self._receipts
        rescue_omits_it = rescue is not None and source.name not in artifact_rules.puts(rescue)
        if rescue_omits_it and result and result.reason == Reason.RESCUED and not is_own:
            return []
        incomplete = (
            bytearray()
            if is_own or always
            else await run.outputs.incomplete_items(source.step, or_rescued=rescue_omits_it)
        )
        if source.item is not None and _is_set(incomplete, source.item):
            return []
        folder, scope = user.folder(source.step, source.name, step.artifacts), user.scope(source.step)
        if step.for_each and source.item is None and not is_own:
            stored = await receipts_in(folder, scope)
            items = [
                each for at, each in stored.items() if not _is_set(incomplete, int(at[len(folder) + 1 :]))
            ]
            return await self._gathered(path, folder, items)
        wanted = {path: folder}
        if step.for_each and source.item is None and user.indexes:
            wanted = {f"{wire.ITEMS_FOLDER}/{index}/{path}": f"{folder}/{index}" for index in user.indexes}
        elif step.for_each:
            wanted = {path: f"{folder}/{user.link['batch'] if source.item is None else source.item}"}
        listed = await together(receipts_in(each, scope) for each in wanted.values())
        found = {
            to: receipts[each]
            for (to, each), receipts in zip(wanted.items(), listed, strict=True)
            if each in receipts
        }
        if not (found or omissible or user.is_undo):
            which = (
                f"the step {source.step}" if source.item is None else f"item {source.item} of {source.step}"
            )
            raise ValueError(f"the object store has no artifact {source.name} from {which}")
        return await self._downloads(found)

    async def _from_dep(self, user: ArtifactUser, path: str, source: FromStep) -> list[wire.Download]:
        cache, namespace = self._context.cache, user.root["metadata"]["namespace"]
        deps = user.spec.get("deps") or ()
        if source.step not in deps:
            raise ValueError(f"{source.step!r} is not among this Job's deps{suggest(source.step, deps)}")
        dep = cache.get(kinds.JOB, namespace, source.step)
        if dep and (original := dep.get("status", {}).get("duplicateOf")):
            dep = cache.get(kinds.JOB, namespace, original)
        # The artifacts of another run's step are not this Job's to read.
        if dep and not cache.parent(dep):
            declared = dep["spec"].get("artifacts", {})
            kept = source.name in declared.get("keep", ())
            folder = f"{bucket_keys.artifacts(dep, kept=kept)}/{bucket_keys.STANDALONE}/{source.name}"
            omissible = source.name in declared.get("put", ()) and source.name in declared.get("optional", ())
            stored = await (self._accepted(folder) if omissible else self._receipts(folder, None))
            if folder in stored or omissible:
                return await self._downloads({path: stored[folder]}) if folder in stored else []
        raise ValueError(f"the object store has no artifact {source.name} from the Job {source.step}")

    async def _from_url(self, user: ArtifactUser, path: str, source: FromUrl) -> list[wire.Download]:
        if not source.in_store:
            return [_download(path, [source.url], "file", in_store=False)]
        namespace = user.root["metadata"]["namespace"]
        relative = source.url.removeprefix("store://").removeprefix(f"{self._bucket.url}/{namespace}/")
        key = f"{namespace}/{relative.removesuffix('/')}"
        if not (bucket_keys.is_key(key) and relative.startswith(("shared/", "kept/"))):
            raise ValueError(
                f"{source.url!r:.200} is outside what this namespace may read: "
                "use store://shared/PATH, or the URL of a kept artifact"
            )
        if relative.startswith("kept/"):
            receipts = await self._accepted(key)
            if key in receipts:
                return await self._downloads({path: receipts[key]})
            if items := [
                each for each in receipts.values() if each.folder.removeprefix(f"{key}/").isdecimal()
            ]:
                return await self._gathered(path, key, bucket_keys.of_latest_scope(items))
        elif files := await self._shared(key):
            return [_shared_download(path, each, each[len(key) :]) for each in files]
        raise _Missing(f"there is nothing at {source.url!r:.200}")

    async def _shared(self, key: str) -> list[str]:
        """The objects under that folder, or else the folder or the file that has that key."""
        if len(keys := await self._bucket.list(key, limit=limits.ARTIFACT_FILES + 1)) > limits.ARTIFACT_FILES:
            raise ValueError(f"it has more than {limits.ARTIFACT_FILES} objects: pack them into one")
        # A console marks a folder with an empty object of the folder's name.
        folders = {each[:end] for each in keys for end, letter in enumerate(each) if letter == "/"}
        # While a file and a published folder replace each other, both exist.
        folders |= {
            each.removesuffix(bucket_keys.PACKED) for each in keys if each.endswith(bucket_keys.PACKED)
        }
        if files := [each for each in keys if each not in folders and each != key]:
            return files
        for each in (key + bucket_keys.PACKED, key):
            if await self._bucket.size(each) is not None:
                return [each]
        return []

    async def _receipts(self, folder: str, scope: str | None) -> dict[str, Receipt]:
        return bucket_keys.receipts(await self._keys(folder), scope)

    async def _accepted_of(self, folder: str, scope: str | None) -> dict[str, Receipt]:
        return {at: each for at, each in (await self._accepted(folder)).items() if each.scope == scope}

    async def _accepted(self, folder: str) -> dict[str, Receipt]:
        keys = await self._keys(folder)
        # An acceptance is beside the folders of a fan-out's items, so the listing of one item lacks it.
        needed = {each.acceptance for each in bucket_keys.all_receipts(keys)}
        keys += [
            key
            for key in needed
            if not key.startswith(f"{folder}/") and await self._bucket.size(key) is not None
        ]
        return bucket_keys.accepted(keys)

    async def _keys(self, folder: str) -> list[str]:
        most = 10 * limits.ARTIFACT_FILES  # An item has up to three objects from each of its attempts.
        keys = await self._bucket.list(folder, limit=most)
        if len(keys) == most or len(bucket_keys.receipts(keys)) > limits.ARTIFACT_FILES:
            raise ValueError(_TOO_MANY)
        return keys

    async def _gathered(self, path: str, folder: str, items: list[Receipt]) -> list[wire.Download]:
        """A folder with each item's artifact under its index."""
        empty = _download(path, [], "folder")
        return await self._downloads({path + each.folder[len(folder) :]: each for each in items}) or [empty]

    async def _downloads(self, by_path: dict[str, Receipt]) -> list[wire.Download]:
        room = limits.ARTIFACT_FILES

        async def of(path: str, receipt: Receipt) -> list[wire.Download]:
            nonlocal room
            keys, kind = [key for key, _ in receipt.parts], receipt.kind
            if kind != "link":
                return [{**_download(path, keys, kind), "sha256": receipt.sha256}]
            linked = await self._linked(keys[0]) if room >= 0 else []
            if (room := room - len(linked)) < 0:
                raise ValueError(_TOO_MANY)
            return [{**each, "path": path + each["path"]} for each in linked]

        return [each for found in await together(map(of, by_path, by_path.values())) for each in found]

    async def _linked(self, key: str) -> list[wire.Download]:
        try:
            return [*values.loads(b"".join([chunk async for chunk in self._bucket.read(key)]).decode())]
        except NotFound as error:
            raise ValueError(str(error)) from None


def _is_set(flags: bytearray, index: int) -> bool:
    return index < len(flags) and bool(flags[index])


def _download(path: str, urls: list[str], kind: wire.ArtifactKind, *, in_store: bool = True) -> wire.Download:
    return {"path": path, "urls": urls, "kind": kind, "sha256": None, "in_store": in_store}


def _shared_download(path: str, key: str, below: str) -> wire.Download:
    """`below` is what the key has after the path that the source names."""
    kind: wire.ArtifactKind = "folder" if below.endswith(bucket_keys.PACKED) else "file"
    return _download(path + below.removesuffix(bucket_keys.PACKED), [key], kind)
