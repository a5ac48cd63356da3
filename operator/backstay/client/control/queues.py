"""Queues: their limits and their backlog."""

import builtins

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.problems import parse
from backstay.api.resources.queue import Queue
from backstay.client.read import entry_jobs
from backstay.client.read.queue_use import QueueUse
from backstay.client.read.rows import QueueRow
from backstay.client.session import Session
from backstay.client.submit import build, create


class Queues:
    """Changing a queue that has no Queue object creates one."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def list(self) -> builtins.list[QueueRow]:
        """Every queue that has a Queue object or a Job, by name."""
        objects = self._session.objects
        rows = {row.name: row for row in map(QueueRow.of, await objects.list(kinds.QUEUE))}
        use = await QueueUse.read(objects)
        for job in await objects.list_with_members(kinds.JOB):
            name = use.of_job(job)
            (rows.get(name) or rows.setdefault(name, QueueRow(name))).count(job)
        for batch in await entry_jobs.batches(objects, objects.namespace):
            name = use.of_job(batch)
            (rows.get(name) or rows.setdefault(name, QueueRow(name))).count_entries(batch)
        return [rows[name] for name in sorted(rows)]

    async def scale(self, name: str, concurrency: int) -> None:
        await self._set(name, {"concurrency": concurrency})

    async def suspend(self, name: str) -> None:
        await self._set(name, {"suspend": True})

    async def resume(self, name: str) -> None:
        await self._set(name, {"suspend": False})

    async def _set(self, name: str, spec: Object) -> None:
        queue = parse(Queue, {"metadata": {"name": build.checked_name(name)}, "spec": spec})
        await create.merge(self._session.objects, queue.dump())
