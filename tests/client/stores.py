"""A memory store that can be made to fail, and ways to play the operator's part on it."""

import asyncio
import functools
from collections import Counter
from contextlib import aclosing

from backstay.api import kinds
from backstay.api.stored import values
from backstay.local.store import MemoryStore
from backstay.outputs.value_store import ValueStore
from backstay.ports import NotFound


class FaultyStore(MemoryStore):
    """`before` and `after` are called with each write's body or patch, and may raise."""

    def __init__(self, clock):
        super().__init__(clock)
        self.clock = clock
        self.before = self.after = lambda body: None
        self.watches, self.reads = [], Counter()
        self.watch_error = None

    async def get(self, kind, namespace, name):
        self.reads[kind.name, name] += 1
        return await super().get(kind, namespace, name)

    async def create(self, body):
        self.before(body)
        created = await super().create(body)
        self.after(body)
        return created

    async def patch(self, kind, namespace, name, patch):
        self.before(patch)
        patched = await super().patch(kind, namespace, name, patch)
        self.after(patch)
        return patched

    async def watch(self, kind, namespace, selector="", name=None):
        if self.watch_error:
            raise self.watch_error
        self.watches.append(key := (kind.name, selector, name))
        try:
            async with aclosing(super().watch(kind, namespace, selector, name)) as events:
                async for event in events:
                    yield event
        finally:
            self.watches.remove(key)

    def all(self, kind=kinds.JOB):
        return sorted(
            self._objects[kind.name].values(), key=lambda body: int(body["metadata"]["resourceVersion"])
        )

    def one(self, name, kind=kinds.JOB):
        return self._objects[kind.name]["default", name]

    async def set_status(self, name, kind=kinds.JOB, **status):
        return await self.write_status(self.one(name, kind), status)

    async def value(self, reference, value):
        await ValueStore(self).write("default", reference, values.dumps(value), None)
        return reference

    async def finish(self, name, output):
        await self.set_status(name, phase="Completed", output=await self.value(f"configmap/{name}", output))

    async def add(self, kind, name, spec, labels=None, **status):
        metadata = {"name": name, "namespace": "default", "labels": labels or {}}
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
        return await self.write_status(await self.create(body), status)


class PodLogs:
    def __init__(self):
        self.pods = {}

    async def read_log(self, namespace, pod, *, follow=False):
        if pod not in self.pods:
            raise NotFound(pod)
        for line in self.pods[pod]:
            yield line


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.001)


def asynchronous(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run
