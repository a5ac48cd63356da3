from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import click

from backstay.api.base import parse_duration
from backstay.cli import cluster, formats, scope
from backstay.cli.memory import uncollected
from backstay.cli.terminal import Stream
from backstay.cli.views import rows as views
from backstay.client.async_client import AsyncClient
from backstay.client.read.rows import Row

_MOST_ARCHIVED = 100
_SCHEDULES = ("schedule", "schedules", "bsched")


def _kinds(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    return [kind for kind in ("jobs", "jobbatches", "workflows", "schedules") if kind.startswith(incomplete)]


def _moment(text: str) -> datetime:
    """A time with no zone is local."""
    with suppress(ValueError):
        return datetime.now(UTC) - parse_duration(text)
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a time: write 2030-01-31, 2030-01-31T09:00Z, or an age as in 7d"
        ) from None


@click.command("list")
@click.argument("kind", required=False, shell_complete=_kinds)
@click.option("--phase", multiple=True, help="Only those in this phase. May be repeated.")
@click.option("--queue", metavar="NAME", help="Only those in this queue.")
@click.option("--steps", is_flag=True, help="Add the Jobs and Workflows that are parts of runs.")
@click.option("--archived", is_flag=True, help="List the history in the object store.")
@click.option("--name", metavar="NAME", help="With --archived: only the runs that had this name.")
@click.option("--since", type=_moment, metavar="WHEN", help="With --archived: a date, a time, or an age.")
@click.option("--until", type=_moment, metavar="WHEN", help="With --archived: what finished before this.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="With --archived: how many (100).")
@scope.flag("selector")
@scope.flag("all_namespaces")
@formats.option
@cluster.with_client
async def listing(
    client: AsyncClient,
    kind: str | None,
    phase: tuple[str, ...],
    queue: str | None,
    steps: bool,
    archived: bool,
    limit: int | None,
    selector: str | None,
    all_namespaces: bool,
    form: str | None,
    **of_history: Any,
) -> None:
    """List Jobs and Workflows, oldest first. KIND is jobs, jobbatches, workflows or schedules.

    \b
    Examples:
      backstay list
      backstay list workflows --phase Held --phase CompensationFailed -A
      backstay list jobs -l backfill=reviews -o name
      backstay list --archived --phase Compensated --since 7d
    """
    phases = [each for given in phase for each in given.split(",")]
    if archived:
        if queue or steps or all_namespaces:
            raise click.UsageError("the history is listed without --queue, --steps and -A")
        most = limit or _MOST_ARCHIVED
        rows = await client.history(kind, labels=selector or "", phase=phases, limit=most + 1, **of_history)
        if len(rows) > most:
            Stream.err().note(f"these are the newest {most}: raise --limit, or give --until")
        # A name may have been used again, so the start of the UID goes with it.
        if form in (None, "name"):
            rows = [replace(row, name=f"{row.name}@{row.uid[:8]}") for row in rows]
        return _show(client, rows[:most][::-1], form, all_namespaces=False)
    if limit or any(of_history.values()):
        raise click.UsageError("--name, --since, --until and --limit go with --archived")
    if (kind or "").lower() in _SCHEDULES:
        if phase or queue or steps or selector or all_namespaces:
            raise click.UsageError("Schedules are listed without filters: use kubectl get bsched for those")
        return await _schedules(client, form)
    with uncollected():
        rows = await client.list(
            kind, labels=selector or "", phase=phases, queue=queue, steps=steps, all_namespaces=all_namespaces
        )
        return _show(client, rows, form, all_namespaces)


def _show(client: AsyncClient, rows: list[Row], form: str | None, all_namespaces: bool) -> None:
    if form:
        formats.emit(form, ((f"{row.kind.lower()}/{row.name}", form == "name" or row.dump()) for row in rows))
    elif rows:
        Stream.out().write(views.runs(rows, datetime.now(UTC), namespaces=all_namespaces), crop=True)
    else:
        where = "" if all_namespaces else f" in the namespace {client.namespace}"
        Stream.err().say(f"Nothing was found{where}.")


async def _schedules(client: AsyncClient, form: str | None) -> None:
    rows = await client.schedules()
    if form:
        formats.emit(form, ((f"schedule/{row.name}", row.dump()) for row in rows))
    elif rows:
        Stream.out().write(views.schedules(rows, datetime.now(UTC)), crop=True)
    else:
        Stream.err().say(f"There are no Schedules in the namespace {client.namespace}.")
