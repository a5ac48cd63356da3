"""The Schedule reconciler."""

from datetime import datetime

from backstay.api import kinds, limits, names
from backstay.api.base import Object
from backstay.api.problems import Invalid, parse
from backstay.api.resources.schedule import Schedule, ScheduleStatus
from backstay.api.stored import values
from backstay.api.stored.fields import is_final, uid_of
from backstay.engine.requests import Declined, pending_in
from backstay.engine.scheduling.cron import decide, refuse
from backstay.ports import Refused
from backstay.runtime.core.context import Context


class Schedules:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._runs: dict[str, set[str]] = {}
        context.cache.listen(
            kinds.SCHEDULE, lambda old, new: context.queue.add(self.reconcile, uid_of(new or old or {}))
        )
        context.cache.listen(kinds.RUNS, self._run_changed, journalled=False)

    def _run_changed(self, old: Object | None, new: Object | None) -> None:
        meta = (new or old or {})["metadata"]
        schedule = meta.get("annotations", {}).get(names.CREATOR)
        if not (schedule and names.SCHEDULE in meta.get("labels", {})):
            return
        was_live, is_live = (each is not None and not is_final(each) for each in (old, new))
        if was_live != is_live:
            runs = self._runs.setdefault(schedule, set())
            runs.add(meta["uid"]) if is_live else runs.discard(meta["uid"])
            if not runs:
                del self._runs[schedule]
            self._context.queue.add(self.reconcile, schedule)

    async def reconcile(self, uid: str) -> datetime | None:
        context = self._context
        if (body := context.cache.by_uid(uid)) is None or body["kind"] != kinds.SCHEDULE.name:
            return None
        runs = [run for each in self._runs.get(uid, ()) if (run := context.cache.by_uid(each))]
        try:
            own = [run for run in runs if run["metadata"]["namespace"] == body["metadata"]["namespace"]]
            tick = decide(parse(Schedule, body), own, context.clock.now())
            for run in tick.cancel:
                await context.writer.patch(run, {}, {"cancel": True})
            if tick.create:
                await context.writer.create(tick.create)
        except (Invalid, Refused) as error:
            status = ScheduleStatus.model_validate(body.get("status", {}))
            message = values.clip(str(error), limits.MESSAGE)
            refused = refuse(status, body["metadata"].get("generation"), message, context.clock.now())
            if request := pending_in(body):
                refused.status.request = Declined(message).receipt(request)
            await self._store(body, refused.status.dump())
            if isinstance(error, Refused):
                raise
            return None
        await self._store(body, tick.status.dump())
        return tick.wake

    async def _store(self, body: Object, status: Object) -> None:
        if status != body.get("status"):
            await self._context.writer.status(body, status)
