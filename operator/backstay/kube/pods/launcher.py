"""The Launcher on Kubernetes: a process is a pod."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.stored.fields import uid_of
from backstay.concurrency import stop
from backstay.engine.process import Launch, Process
from backstay.kube.apiserver.http import Server
from backstay.kube.apiserver.store import KubeStore
from backstay.kube.pods import build, warnings
from backstay.kube.pods.build import Site
from backstay.kube.pods.logs import KubeLogs
from backstay.kube.pods.placement import Placements
from backstay.kube.pods.signing import SIGNATURE, Signer, lacks_seal
from backstay.kube.pods.tokens import Tokens
from backstay.kube.pods.tracker import PodTracker, TrackedPod
from backstay.ports import AlreadyExists, Conflict, NotFound, Refused, StoreError, Unavailable

_SELECTOR = f"{names.MANAGED_BY}={names.MANAGER}"


class PodLauncher(KubeLogs):
    """Serves `namespaces`, or all with None. Ignores any pod that `signer` did not sign."""

    def __init__(
        self, server: Server, store: KubeStore, site: Site, signer: Signer, namespaces: Sequence[str] | None
    ) -> None:
        super().__init__(server)
        self._store, self._site, self._signer = store, site, signer
        self._namespaces = namespaces
        self.tracker, self._tokens = PodTracker(signer), Tokens(server)
        self._placements = Placements(server, store)

    def move_to(self, site: Site) -> None:
        """Pods that are created from now on call the gateway at this Site."""
        self._site = site

    async def watch(self) -> AsyncGenerator[Sequence[Process]]:
        scopes: Sequence[str | None] = self._namespaces or [None]
        unlisted = set(scopes)
        changes: list[Process] = []
        wake = asyncio.Event()

        async def watch_namespace(namespace: str | None) -> None:
            async with aclosing(self._store.watch(kinds.POD, namespace, _SELECTOR)) as events:
                async for event in events:
                    changes.extend(self.tracker.apply(event))
                    unlisted.discard(namespace)
                    wake.set()
                    del event  # A listing would otherwise be held until the next change.

        async def read_warnings() -> None:
            reader = warnings.Warnings(self._server, self.tracker)
            while True:
                await asyncio.sleep(warnings.ROUND_SECONDS)
                explained = await reader.read()  # `changes` may be replaced during the call.
                changes.extend(explained)
                wake.set()

        tasks = [asyncio.create_task(work) for work in (*map(watch_namespace, scopes), read_warnings())]
        for task in tasks:
            task.add_done_callback(lambda _: wake.set())
        first = True
        try:
            while await wake.wait():
                wake.clear()
                for task in filter(asyncio.Task.done, tasks):
                    task.result()
                if not unlisted and (first or changes):
                    batch, changes, first = changes, [], False
                    yield batch
        finally:
            await stop(tasks)

    async def start(self, launch: Launch) -> Process:
        key = launch.namespace, launch.name
        self.tracker.starting.add(key)
        try:
            pod = await self._create(launch)
            if lacks_seal(pod, launch.tag):
                metadata = {"uid": uid_of(pod), "annotations": self._signer.seal(pod)}
                pod = await self._store.patch(kinds.POD, *key, {"metadata": metadata})
        except (NotFound, Conflict) as error:
            raise Unavailable(f"the pod {launch.name} was deleted as it started") from error
        finally:
            self.tracker.starting.discard(key)
        if (entry := self.tracker.note(pod)) is None:
            raise Unavailable(f"the pod {launch.name} was replaced as it started")
        return entry.process

    async def stop(self, namespace: str, name: str) -> None:
        if entry := self.tracker.get(namespace, name) or await self._fetch(namespace, name):
            await self._store.delete(kinds.POD, namespace, name, entry.uid)

    async def find(self, namespace: str, name: str) -> Process | None:
        entry = await self._fetch(namespace, name)
        return entry.process if entry else None

    async def identify(self, token: str) -> tuple[str, str] | None:
        if (bearer := await self._tokens.bearer(token)) is None:
            return None
        entry = self.tracker.get(bearer.namespace, bearer.pod)
        if entry is None or not entry.verified:
            entry = await self._fetch(bearer.namespace, bearer.pod)
        return (
            (bearer.namespace, bearer.pod) if entry and entry.verified and entry.uid == bearer.uid else None
        )

    async def _fetch(self, namespace: str, name: str) -> TrackedPod | None:
        if self._namespaces and namespace not in self._namespaces:
            return None
        pod = await self._store.get(kinds.POD, namespace, name)
        return self.tracker.note(pod) if pod else None

    async def _create(self, launch: Launch) -> Object:
        """Create the input Secret before its pod, since the kubelet backs off when a Secret is missing."""
        marks = self._signer.marks(launch)
        if (secret := build.build_secret(launch, marks)) is None:
            return await self._create_pod(launch, marks)
        name = secret["metadata"]["name"]
        await self._create_or_adopt(secret)
        try:
            pod = await self._create_pod(launch, marks)
        except Refused:
            await self._store.delete(kinds.SECRET, launch.namespace, name)
            raise
        # Make the pod own the Secret, so that both are deleted together. If this fails, the Job owns it.
        owner = {"apiVersion": "v1", "kind": "Pod", "name": launch.name, "uid": uid_of(pod)}
        with suppress(StoreError):
            patch = {"metadata": {"ownerReferences": [owner]}}
            await self._store.patch(kinds.SECRET, launch.namespace, name, patch)
        return pod

    async def _create_pod(self, launch: Launch, marks: dict[str, str]) -> Object:
        placement = await self._placements.of(launch)
        pod = build.build(launch, self._site, marks, placement)
        try:
            return await self._create_or_adopt(pod)
        except Refused as refusal:
            if placement.security.restricted or 'violates PodSecurity "restricted' not in str(refusal):
                raise
        # The Namespace's label is new, or the cluster enforces `restricted` by default.
        placement = self._placements.restrict(placement)
        return await self._create_or_adopt(build.build(launch, self._site, marks, placement))

    async def _create_or_adopt(self, body: Object) -> Object:
        kind, metadata = kinds.BY_NAME[body["kind"]], body["metadata"]
        try:
            return await self._store.create(body)
        except (AlreadyExists, Refused) as error:
            # Admission runs before the name is checked, so a quota error can hide that our pod exists.
            existing = await self._store.get(kind, metadata["namespace"], metadata["name"])
            if existing is None and isinstance(error, Refused):
                raise
        if existing is None:
            raise Unavailable(f"the {kind.name} {metadata['name']} was deleted as it was adopted")
        signature = existing["metadata"].get("annotations", {}).get(SIGNATURE)
        if signature != metadata["annotations"][SIGNATURE] or (
            kind is kinds.POD and self._signer.tag(existing) is None
        ):
            raise Refused(
                "Forbidden", f"the name {metadata['name']} is taken by another {kind.name}: delete it"
            )
        return existing
