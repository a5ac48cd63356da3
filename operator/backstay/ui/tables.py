"""The dashboard's tables. They are filtered and cut into pages here, so the browser gets few rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import Field, field_validator

from backstay.api import names, selector
from backstay.api.base import Model, Object, Time
from backstay.client.async_client import AsyncClient
from backstay.client.read.report import View
from backstay.client.read.rows import Row

PAGE = 50
SHOWN_TENANTS = 10


class Filter(Model):
    search: str = Field("", max_length=256)
    labels: str = Field("", max_length=1024)
    queue: str = ""
    kind: Literal["", "Job", "JobBatch", "Workflow"] = ""
    phase: str = ""
    """Any number of phases, with commas between."""
    steps: Literal["", "true"] = ""
    until: Time | None = None
    """In the history: only the runs that finished before this."""
    page: str = Field("1", pattern=r"^[1-9][0-9]{0,8}$")

    @field_validator("labels")
    @classmethod
    def _is_selector(cls, labels: str) -> str:
        selector.parse(labels)
        return labels

    def found(self, rows: list[Row]) -> list[Row]:
        """The rows that hold every word of the search."""
        words = self.search.lower().split()
        return [row for row in rows if _holds(row, words)] if words else rows


def _holds(row: Row, words: list[str]) -> bool:
    text = f"{row.name} {row.title} {row.program} {row.worker or ''} {row.reason or ''} {row.message}".lower()
    return all(word in text for word in words)


def _page(rows: Sequence[View], chosen: Filter) -> Object:
    pages = max(1, -(-len(rows) // PAGE))
    page = min(int(chosen.page), pages)
    shown = [row.dump() for row in rows[(page - 1) * PAGE : page * PAGE]]
    return {"rows": shown, "total": len(rows), "page": page, "pages": pages}


def _chip(row: Row) -> str:
    """The phase that a row is counted under. A person looks for these two beside the Failed and the Held."""
    return "Held" if row.held_subflow else "Failed" if row.phase == "Discarded" else row.phase


async def runs(client: AsyncClient, chosen: Filter) -> Object:
    """Newest first. `phases` counts what the other filters leave. A JobBatch's label opens its entries."""
    rows = chosen.found(
        await client.list(
            chosen.kind,
            labels=chosen.labels,
            queue=chosen.queue,
            steps=bool(chosen.steps),
            batches=names.BATCH not in chosen.labels,
        )
    )
    phases = set(chosen.phase.split(","))
    shown = [row for row in reversed(rows) if phases & {"", row.phase, _chip(row)}]
    return _page(shown, chosen) | {"phases": Counter(map(_chip, rows))}


async def dead_rows(client: AsyncClient, chosen: Filter) -> list[Row]:
    """Newest first."""
    return chosen.found(await client.dead.list(labels=chosen.labels, queue=chosen.queue))[::-1]


async def dead(client: AsyncClient, chosen: Filter) -> Object:
    """`filter` lets the page act on just what it shows, whatever has been typed since."""
    return _page(await dead_rows(client, chosen), chosen) | {"filter": chosen.dump()}


async def queues(client: AsyncClient, chosen: Filter) -> Object:
    """A queue's `tenants` become a list of the busiest, since JavaScript sorts keys that are numbers."""
    page = _page(await client.queues.list(), chosen)
    for row in page["rows"]:
        tenants = [{"name": name, **counts} for name, counts in row["tenants"].items()]
        tenants.sort(key=lambda tenant: (-tenant["executing"], -tenant["available"], tenant["name"]))
        row |= {"tenants": tenants[:SHOWN_TENANTS], "moreTenants": len(tenants[SHOWN_TENANTS:])}
    return page


async def schedules(client: AsyncClient, chosen: Filter) -> Object:
    return _page(await client.schedules(), chosen)


async def history(client: AsyncClient, chosen: Filter) -> Object:
    """`older` is the `until` of the next page, if there is one."""
    phases, name = [*filter(None, chosen.phase.split(","))], chosen.search.strip() or None
    found = await client.history(
        name=name, labels=chosen.labels, phase=phases, until=chosen.until, limit=PAGE + 1
    )
    rows = [row.dump() | {"archived": True} for row in found[:PAGE]]
    return {"rows": rows, "older": rows[-1]["finishedAt"] if len(found) > PAGE else None}


TABLES = {"history": history, "runs": runs, "dead": dead, "queues": queues, "schedules": schedules}
