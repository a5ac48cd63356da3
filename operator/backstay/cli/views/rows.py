"""Listings as tables."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from backstay.api.resources.cache import CacheEntry
from backstay.cli.terminal import Line, age, one_line
from backstay.cli.views import phases
from backstay.cli.views.table import Values, cell, titled
from backstay.client.read.rows import QueueRow, Row, ScheduleRow

_TENANTS_SHOWN = 10


def runs(rows: Sequence[Row], now: datetime, *, namespaces: bool) -> list[Line]:
    titles = ("NAMESPACE", "NAME", "PHASE", "PROGRESS", "ATTEMPTS", "TOOK", "AGE", "REASON")
    first = 0 if namespaces else 1
    return titled(titles[first:], (_run(row, now)[first:] for row in rows))


def _run(row: Row, now: datetime) -> Values:
    failures = cell(f"{row.items}, {row.failed_items} failed", "yellow")
    return [
        row.namespace,
        f"{row.kind.lower()}/{row.name}",
        cell(row.phase, phases.look(row.phase)[1]),
        failures if row.failed_items else row.items or row.progress,
        row.attempts or None,
        phases.took(row, now),
        _since(row.created_at, now),
        [(_why(row), "")],
    ]


def dead(rows: Sequence[Row], now: datetime) -> list[Line]:
    def values(row: Row) -> Values:
        return row.name, row.program, row.attempts, _since(row.finished_at, now), cell(_why(row), "red")

    return titled(("NAME", "PROGRAM", "ATTEMPTS", "DIED", "ERROR"), map(values, rows))


def queues(rows: Sequence[QueueRow], now: datetime) -> list[Line]:
    counted = ("executing", "available", "scheduled", "retryable", "awaiting", "discarded")

    def values(row: QueueRow) -> Values:
        state = cell("Suspended", "yellow") if row.suspended else "Open"
        counts = (getattr(row, name) for name in counted)
        return row.name, state, row.concurrency, row.rate_limit, *counts, _since(row.oldest_available_at, now)

    titles = ("NAME", "STATE", "CONCURRENCY", "RATE", *map(str.upper, counted), "OLDEST")
    return titled(titles, map(values, rows))


def tenants(queues: Sequence[QueueRow]) -> list[Line]:
    """For each queue, the tenants that hold the most slots, and then those that wait for the most."""
    rows = []
    for queue in queues:
        busiest = sorted(
            queue.tenants.items(), key=lambda each: (-each[1].executing, -each[1].available, each[0])
        )
        limits = (queue.tenant_concurrency, queue.tenant_rate_limit)
        for name, tenant in busiest[:_TENANTS_SHOWN]:
            label = f"{queue.partition_label}={name}" if name else f"(no {queue.partition_label})"
            rows.append((queue.name, label, *limits, tenant.executing, tenant.available))
        if rest := [tenant for _, tenant in busiest[_TENANTS_SHOWN:]]:
            counts = (sum(each.executing for each in rest), sum(each.available for each in rest))
            rows.append((queue.name, f"({len(rest):,} more)", *limits, *counts))
    titles = ("QUEUE", "TENANT", "CONCURRENCY", "RATE", "EXECUTING", "AVAILABLE")
    return [[], *titled(titles, rows)] if rows else []


def cache(entries: Sequence[CacheEntry], now: datetime) -> list[Line]:
    def values(entry: CacheEntry) -> Values:
        left = _since(now, entry.expires_at) if entry.expires_at > now else "expired"
        key, program = one_line(entry.key), one_line(entry.program)
        return key, program, f"{entry.size:,}", _since(entry.created_at, now), left, entry.job

    return titled(("KEY", "PROGRAM", "BYTES", "AGE", "EXPIRES", "MADE BY"), map(values, entries))


def schedules(rows: Sequence[ScheduleRow], now: datetime) -> list[Line]:
    def values(row: ScheduleRow) -> Values:
        last = _since(row.last_run_at, now), cell(row.last_phase, phases.look(row.last_phase or "")[1])
        next_tick = cell("Suspended", "yellow") if row.suspended else _next_tick(row, now)
        message = [(one_line(row.message), "")]
        return f"schedule/{row.name}", row.cron, row.time_zone, row.runs, *last, next_tick, message

    return titled(("NAME", "CRON", "ZONE", "RUNS", "LAST", "PHASE", "NEXT", "MESSAGE"), map(values, rows))


def _next_tick(row: ScheduleRow, now: datetime) -> str | None:
    if row.next_at is None:
        return None
    return f"{row.next_at.astimezone(ZoneInfo(row.time_zone)):%a %d %b %H:%M} (in {age(row.next_at - now)})"


def _since(moment: datetime | None, now: datetime) -> str | None:
    return age(now - moment) if moment else None


def _why(row: Row) -> str:
    message = one_line(row.message)
    return message if message and row.reason == "Error" else ": ".join(filter(None, (row.reason, message)))
