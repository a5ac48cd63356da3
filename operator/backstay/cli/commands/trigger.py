import click

from backstay.api.base import format_time
from backstay.cli import cluster, formats
from backstay.cli.terminal import Stream
from backstay.client.async_client import AsyncClient
from backstay.client.control.triggers import UP_TO_NOW


@click.command()
@click.argument("schedule")
@click.option("--at", metavar="TIME", help="Run it once, with this as its tick.")
@click.option("--from", "start", metavar="TIME", help="Run each tick from this time or date on.")
@click.option("--to", "end", metavar="TIME", help="Up to and including this time or date. Default now.")
@click.option("--again", is_flag=True, help="Also run the ticks that have run before.")
@click.option("--cancel", is_flag=True, help="Drop what was triggered and has yet to run.")
@formats.option
@cluster.with_client
async def trigger(
    client: AsyncClient,
    schedule: str,
    at: str | None,
    start: str | None,
    end: str | None,
    again: bool,
    cancel: bool,
    form: str | None,
) -> None:
    """Run a Schedule now, or backfill its ticks, even while it is suspended. Prints the runs' names.

    They run oldest first, and one at a time unless its overlap is Allow. A time with no zone is read in
    the Schedule's.

    \b
    Examples:
      backstay trigger schedule/nightly
      backstay trigger schedule/nightly --from 2030-01-01 --to 2030-01-31
      backstay trigger schedule/nightly --at 2030-01-07T02:30 --again
    """
    if sum((at is not None, start is not None, cancel)) > 1 or (end is not None and start is None):
        raise click.UsageError("give at most one of --at, --cancel, and --from with its --to")
    if cancel:
        await client.cancel_triggers(schedule)
        Stream.err().say("The triggered runs that had not been created are dropped. The others go on.")
        return
    if start is None:
        runs = await client.trigger(schedule, start=at, again=again)
    else:
        runs = await client.trigger(schedule, start=start, end=UP_TO_NOW if end is None else end, again=again)
    fields = (
        {"kind": run.kind, "name": run.name, "scheduledAt": format_time(run.scheduled_at)} for run in runs
    )
    formats.emit(form or "name", zip(map(str, runs), fields, strict=True))
    if not runs:
        cure = "" if again else " that has not run: --again repeats those that have"
        Stream.err().note(f"nothing was started, since there is no such tick{cure}")
