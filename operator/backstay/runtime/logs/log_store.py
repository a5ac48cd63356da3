"""Writes kept logs, and deletes those that the budget or a ResourceQuota has no room for."""

import asyncio
from collections import defaultdict

from backstay.api import kinds, names
from backstay.api.base import Object, Owner
from backstay.api.stored import values
from backstay.api.stored.fields import is_final
from backstay.api.stored.logs import KeptLog
from backstay.engine import log_budget
from backstay.engine.log_budget import LogSummary
from backstay.outputs.kubernetes_backend import KubernetesBackend
from backstay.runtime.core.cache import Cache
from backstay.runtime.core.context import Context

# How many logs are deleted each time that a quota refuses a ConfigMap or a Secret.
_SHED = 10


def may_print_secrets(cache: Cache, job: Object) -> bool:
    """Whether it reads or writes an output that is stored as a Secret. In doubt, it does."""
    spec = job["spec"]
    if spec.get("link", {}).get("secret") or job["status"].get("tainted"):
        return True
    store = spec.get("output", {}).get("store")
    if store is None and "worker" in spec:
        worker = cache.get(kinds.WORKER, job["metadata"]["namespace"], spec["worker"])
        store = worker.get("spec", {}).get("output", {}).get("store") if worker else "Secret"
    return bool(store == "Secret")


class LogStore:
    """Each log is a ConfigMap. One that may hold a secret has its text in a Secret, which that owns."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._config_maps = KubernetesBackend(context.store, kinds.CONFIG_MAP)
        self._secrets = KubernetesBackend(context.store, kinds.SECRET)
        self._known: dict[str, dict[str, LogSummary]] = {}
        """By namespace and name."""
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def add(
        self, namespace: str, log: KeptLog, packed: str, owner: Owner, labels: dict[str, str], *, secret: bool
    ) -> None:
        """Safe to repeat. `packed` is the log as a packed JSON string."""
        labels = {**labels, names.LOG: log.source.outermost}
        text = values.reference(log.name, secret=True) if secret else packed
        log = log.model_copy(update={"size": len(packed), "text": text})
        async with self._turns[namespace]:
            known = await self._logs(namespace)
            dropped = log_budget.surplus(known.values(), entry := LogSummary.of(log), self._is_unfinished)
            await self._delete(namespace, [each for each in dropped if each.name in known])
            if entry in dropped:
                return
            known[log.name] = entry
            holder, _ = await self._config_maps.write(
                namespace, log.name, values.dumps(log.dump()), owner, labels
            )
            if secret:
                await self._secrets.write(namespace, log.name, values.unpack(packed), holder, labels)

    async def make_room(self, namespace: str, *, secrets: bool) -> None:
        """Delete a few logs, so that they do not keep a step or an undo from storing its values."""
        async with self._turns[namespace]:
            known = await self._logs(namespace)
            logs = [log for log in known.values() if log.secret or not secrets]
            await self._delete(namespace, log_budget.least_needed_first(logs, self._is_unfinished)[:_SHED])

    async def _logs(self, namespace: str) -> dict[str, LogSummary]:
        """Listed only once, since Kubernetes deletes a log only together with its run."""
        context = self._context
        if namespace not in self._known:
            listing = await context.store.list(kinds.CONFIG_MAP, namespace, names.LOG)
            found = filter(None, map(KeptLog.read, listing.objects))
            self._known[namespace] = {log.name: LogSummary.of(log) for log in found}
        known = self._known[namespace]
        for log in [log for log in known.values() if not context.cache.by_uid(log.run)]:
            del known[log.name]
        return known

    async def _delete(self, namespace: str, logs: list[LogSummary]) -> None:
        for log in logs:
            await self._config_maps.delete(namespace, log.name)
            del self._known[namespace][log.name]

    def _is_unfinished(self, uid: str) -> bool:
        job = self._context.cache.by_uid(uid)
        return job is not None and not is_final(job)
