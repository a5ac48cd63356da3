import asyncio
import io
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from itertools import islice
from typing import IO, Any, get_args

import click

from backstay.api import limits
from backstay.cli import arguments, cluster, following, formats, tasks
from backstay.cli.display import showing
from backstay.cli.items.reader import Format, Items
from backstay.cli.terminal import Stream, count
from backstay.client.async_client import AsyncClient
from backstay.client.ref import Ref
from backstay.client.submit.build import Json
from backstay_worker.runner.threads import in_daemon_thread

_source = click.Path(exists=True, dir_okay=False, allow_dash=True)


def _delimiter(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    if given is not None and (len(given := given.replace("\\t", "\t")) != 1 or given in '"\r\n '):
        raise click.BadParameter("it must be one character, such as ';' or '\\t', and not a quote or a space")
    return given


def _encoding(context: click.Context, option: click.Parameter, given: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=given)
    except LookupError:
        raise click.BadParameter(f"there is no text encoding {given!r}: try cp1252 or utf-16") from None
    return given


@click.command("map", cls=tasks.Command)
@click.argument("worker", required=False)
@click.argument("handler", required=False)
@click.argument("file", required=False, type=_source)
@click.option("-f", "--file", "named", type=_source, help="FILE, where there is no HANDLER before it.")
@click.option("--format", type=click.Choice(get_args(Format)), help="How to read the items.")
@click.option("--delimiter", callback=_delimiter, metavar="CHAR", help="What splits a table's columns.")
@click.option("--encoding", callback=_encoding, default="utf-8", metavar="NAME", help="Default utf-8.")
@click.option(
    "--range", "total", type=click.IntRange(0, limits.ITEMS), metavar="N", help="The items 0 to N-1."
)
@click.option("--batch-size", type=int, metavar="N", help="The most items in one Job. Default: automatic.")
@click.option("--parallelism", type=int, metavar="N", help="How many Jobs at a time. Default 50.")
@click.option("--max-failures", type=int, metavar="N", help="How many items may fail. Default 0.")
@click.option("--compensate", metavar="HANDLER", help="What undoes an item, should the run fail.")
@arguments.args
@tasks.options
@click.option("--wait/--no-wait", "-w", default=True, help="Follow the run until it ends, as by default.")
@formats.option
@cluster.with_client
async def fan_out(
    client: AsyncClient,
    worker: str | None,
    handler: str | None,
    file: str | None,
    named: str | None,
    format: Format | None,
    delimiter: str | None,
    encoding: str,
    total: int | None,
    args: Json,
    wait: bool,
    form: str | None,
    **options: Any,
) -> int:
    """Run a task for each item of FILE, or of standard input, as one Workflow.

    A .csv or .tsv file has a header, and each row is an object of text. A file that is one JSON list gives
    its elements. Otherwise each line is an item: JSON if FILE ends in .jsonl, .ndjson or .json, or the first
    line starts with {, [ or ", and else text, even 42. A bad line is named, and nothing starts.

    \b
    Examples:
      backstay map reviews analyze ids.jsonl --priority 3
      backstay map crm welcome customers.csv
      seq 100 | backstay map reviews analyze --format jsonl --no-wait
      backstay map --image busybox -f hosts.txt -- nslookup '$(ARG_ITEM)'
    """
    if [file, named, total].count(None) < 2:
        raise click.UsageError("give one source of items: FILE, --file or --range")
    if delimiter and format not in (None, "csv", "tsv"):
        raise click.UsageError("--delimiter is for a table: leave out --format, or pass --format csv")
    read = partial(Items, format=format, encoding=encoding, delimiter=delimiter)
    options["args"] = None if args.text == "{}" else args
    start = partial(client.map, worker=worker, handler=handler, **options)
    run = await (_upload(start, file or named, read) if total is None else start(items=range(total)))
    status = await following.conclude(client, [run], form, wait=wait, outputs=bool(form))
    if wait and not status and not form:
        Stream.err().write([[("Results: ", "dim"), (f"backstay output {run}{cluster.flags(client)}", "")]])
    return status


async def _upload(
    start: Callable[..., Awaitable[Ref]], name: str | None, read: Callable[[IO[bytes], str], Items]
) -> Ref:
    file = click.open_file(name or "-", "rb")
    if name is None and file.isatty():
        raise click.UsageError("there are no items: name a FILE, pipe lines in, or pass --range")
    # Python aborts at exit if a thread that it abandons holds the lock of a buffered standard input.
    file = getattr(file, "raw", file) if name in (None, "-") else file
    items, uploaded = read(file, "<stdin>" if name in (None, "-") else str(name)), 0
    async with showing(Stream.err()) as display:

        def progress(number: int) -> None:
            nonlocal uploaded
            uploaded, display.footer = number, [[(f"Uploading: {count(number, 'item')}", "dim")]]

        run = await start(items=_in_background(items), progress=progress)
    read_as = {
        "jsonl": ", each a JSON value",
        "lines": ", each a line of text",
        "json": ", the elements of a JSON list",
        "csv": ", each a row of the table",
        "tsv": ", each a row of the table",
        None: ": the input was empty",
    }[items.format]
    Stream.err().say(f"{run} has {count(uploaded, 'item')}{read_as}.", "dim")
    return run


async def _in_background(items: Iterable[Any]) -> AsyncIterator[Any]:
    """Read on daemon threads, so that Ctrl-C need not wait for a pipe that has gone quiet."""
    source = iter(items)
    while batch := await asyncio.wrap_future(in_daemon_thread(lambda: [*islice(source, 1_000)])):
        for item in batch:
            yield item
