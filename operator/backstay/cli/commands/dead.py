from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from backstay.cli import cluster, formats, scope
from backstay.cli.terminal import Stream, count
from backstay.cli.views import details, rows
from backstay.client.async_client import AsyncClient
from backstay.client.read.rows import Row

_all = click.option("--all", "everything", is_flag=True, help="The whole dead set.")


def _filters(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the N that died first."),
        click.option("--queue", metavar="NAME", help="Only those of this queue."),
        scope.flag("selector"),
        click.argument("jobs", nargs=-1, shell_complete=cluster.run_names),
    ):
        command = option(command)
    return command


@click.group(cls=scope.ScopedGroup)
def dead(**_: object) -> None:
    """The dead set: Jobs whose attempts are spent, and that belong to no Workflow.

    \b
    Examples:
      backstay dead list --errors
      backstay dead replay --queue mail
      backstay dead delete --all
    """


@dead.command("list")
@_filters
@click.option("--errors", is_flag=True, help="Add each Job's errors, with their tracebacks.")
@formats.option
@cluster.with_client
async def listing(client: AsyncClient, errors: bool, form: str | None, **filters: Any) -> None:
    """List dead Jobs in the order they died.

    \b
    Example:
      backstay dead list --queue mail --errors
    """
    found = await _find(client, **filters)
    stream, now = Stream.out(), datetime.now(UTC)
    if form:
        formats.emit(form, ((f"job/{row.name}", row.dump()) for row in found))
    elif not found:
        Stream.err().say(f"No dead Jobs were found in the namespace {client.namespace}.")
    else:
        stream.write(rows.dead(found, now), crop=True)
        for row in found if errors or filters["jobs"] else ():
            stream.write([[], *details.history(row.name, row.errors, now)] if row.errors else [])


async def _find(
    client: AsyncClient, jobs: tuple[str, ...], selector: str | None, queue: str | None, limit: int | None
) -> list[Row]:
    return await client.dead.list(*jobs, labels=selector or "", queue=queue, limit=limit)


async def _choose(client: AsyncClient, verb: str, everything: bool, yes: bool, **filters: Any) -> list[str]:
    """The UIDs of the Jobs that were agreed to, since others may die while the question stands."""
    if not (everything or any(filters.values())) and filters["limit"] is None:
        raise click.UsageError("choose Jobs: by name, or with -l, --queue, --limit or --all")
    found = await _find(client, **filters)
    if not found:
        Stream.err().say("No dead Jobs match, so nothing was changed.")
    elif not (filters["jobs"] or yes):
        await cluster.confirm(f"{verb} {count(len(found), 'dead Job')}", [row.name for row in found], client)
    return [row.uid for row in found]


@dead.command()
@_filters
@_all
@click.option("--attempts", type=click.IntRange(1), metavar="N", help="How many more each gets. Default 1.")
@cluster.yes
@cluster.with_client
async def replay(client: AsyncClient, attempts: int | None, **choice: Any) -> None:
    """Give dead Jobs another attempt. Unless they are named, it says how many and asks first.

    \b
    Examples:
      backstay dead replay mail-7f3a --attempts 3
      backstay dead replay --queue mail --limit 100 --yes
    """

    def say(name: str) -> None:
        Stream.out().write([[(f"job/{name} replayed", "")]])

    if chosen := await _choose(client, "replay", **choice):
        await client.dead.replay(*choice["jobs"], uids=chosen, attempts=attempts, on_each=say)


@dead.command()
@_filters
@_all
@cluster.yes
@cluster.with_client
async def delete(client: AsyncClient, **choice: Any) -> None:
    """Delete dead Jobs. Unless they are named, it says how many and asks first.

    \b
    Examples:
      backstay dead delete mail-7f3a
      backstay dead delete -l campaign=spring --yes
    """
    if chosen := await _choose(client, "delete", **choice):
        names = await client.dead.delete(*choice["jobs"], uids=chosen)
        Stream.out().write([(f"job/{name} deleted", "")] for name in names)
