"""Which Jobs name each Job in `deps`, and which Jobs and Workflows are duplicates of each original."""

from collections.abc import Iterator

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.stored import entries
from backstay.api.stored.fields import uid_of
from backstay.runtime.core.cache import Cache

_Name = tuple[str, str, str]
"""A kind, a namespace and a name."""


def _name_of(body: Object, name: str | None = None) -> _Name:
    return body["kind"], body["metadata"]["namespace"], name or body["metadata"]["name"]


def _deps(job: Object | None) -> set[_Name]:
    """The deps whose outputs the Job may yet read. One that failed or was cancelled may be replayed."""
    status = job.get("status", {}) if job else {}
    if job is None or status.get("phase") == "Completed" or "duplicateOf" in status:
        return set()
    return {_name_of(job, name) for name in job["spec"].get("deps") or ()}


def _originals(body: Object | None) -> set[_Name]:
    original = body and body.get("status", {}).get("duplicateOf")
    return {_name_of(body, original)} if body and original else set()


def _names_another(body: Object | None) -> bool:
    return body is not None and ("deps" in body["spec"] or "duplicateOf" in body.get("status", ()))


class Dependants:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._dependants: dict[_Name, set[str]] = {}
        self._duplicates: dict[_Name, set[str]] = {}
        self._in_batches: dict[tuple[str, str], set[int]] = {}
        """By namespace and batch: the positions in those deps whose names could be an entry's."""
        cache.listen(kinds.RUNS, self._changed)

    def of(self, job: Object) -> list[Object]:
        """The Jobs that name it in `deps` and may yet run."""
        return self._found(self._dependants, job)

    def entries_of(self, namespace: str, batch: str) -> list[int]:
        """The positions of the JobBatch's entries that are named in `deps`."""
        return sorted(self._in_batches.get((namespace, batch), ()))

    def duplicates_of(self, body: Object) -> list[Object]:
        return self._found(self._duplicates, body)

    def through_duplicates(self, job: Object) -> Iterator[Object]:
        """Its own dependants, and those of every duplicate whose work it does."""
        unvisited, seen = [job] if self._dependants else [], {uid_of(job)}
        while unvisited:
            yield from self.of(each := unvisited.pop())
            duplicates = [
                duplicate for duplicate in self.duplicates_of(each) if uid_of(duplicate) not in seen
            ]
            seen.update(map(uid_of, duplicates))
            unvisited += duplicates

    def needed_by(self, body: Object | None) -> list[Object]:
        """Its deps and its original."""
        wanted = sorted(_deps(body) | _originals(body))
        found = (self._cache.get(kinds.BY_NAME[kind], namespace, name) for kind, namespace, name in wanted)
        return list(filter(None, found))

    def _found(self, index: dict[_Name, set[str]], body: Object) -> list[Object]:
        return list(filter(None, map(self._cache.by_uid, sorted(index.get(_name_of(body), ())))))

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if not (_names_another(old) or _names_another(new)):
            return
        uid = uid_of(new or old or {})
        for index, named_by in ((self._dependants, _deps), (self._duplicates, _originals)):
            before, after = named_by(old), named_by(new)
            for name in before - after:
                index[name].discard(uid)
                if not index[name]:
                    del index[name]
            for name in after - before:
                index.setdefault(name, set()).add(uid)
        for name in _deps(old) ^ _deps(new):
            if place := entries.split_name(name[2]):
                positions = self._in_batches.setdefault((name[1], place[0]), set())
                positions.add(place[1]) if name in self._dependants else positions.discard(place[1])
                if not positions:
                    del self._in_batches[name[1], place[0]]
