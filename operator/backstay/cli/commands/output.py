import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

import click

from backstay.api.stored import values
from backstay.cli import cluster, formats
from backstay.cli.terminal import printable
from backstay.client.async_client import AsyncClient
from backstay.client.errors import WrongState
from backstay.client.namespace import split_step
from backstay.client.read.report import Item, StepReport
from backstay.client.ref import Target
from backstay.client.submit.build import MAP_STEP
from backstay_worker import codec


@click.command()
@cluster.target
@click.argument("step", required=False)
@click.option("-r", "--raw", is_flag=True, help="Print text without quotes, and bytes as they are.")
@click.option("-w", "--wait", is_flag=True, help="First wait until the Job or the run has ended.")
@click.option("--items", "indexed", is_flag=True, help="A fan-out's items so far, each with its index.")
@click.option("--failed", is_flag=True, help="A fan-out's failed items, each with its error.")
@click.option(
    "-o", "--output", "form", type=click.Choice(["json", "yaml"]), help="Print a fan-out as one list."
)
@cluster.with_client
async def output(
    client: AsyncClient,
    target: str,
    step: str | None,
    raw: bool,
    wait: bool,
    indexed: bool,
    failed: bool,
    form: str | None,
) -> None:
    """Print a Job's output, a run's result or a step's output as JSON, even one that is kept in a Secret.

    A fan-out's outputs are streamed one a line, in input order, with null for a failed item.

    \b
    Examples:
      backstay output checkout/charge
      backstay output $(backstay enqueue shop invoice) --wait --raw > invoice.pdf
      backstay output backfill --failed | jq -c .item
    """
    if raw and (form or indexed or failed):
        raise click.UsageError("--raw prints only the outputs: leave out -o, --items and --failed")
    run, step = split_step(target, step)
    if wait:
        await client.wait(run)
    if indexed or failed or await _is_streamed(client, run, step):
        async with aclosing(client.items(run, step, failed=failed)) as items:
            await _stream(
                (_record(item) if indexed or failed else item.output async for item in items), form, raw
            )
        return
    value = values.loads(await client.output_json(run, step))
    if raw:
        _write_raw(value, end=sys.stdout.isatty())
    else:
        sys.stdout.write(formats.as_yaml(value) if form == "yaml" else f"{formats.as_json(value)}\n")
    sys.stdout.flush()


async def _is_streamed(client: AsyncClient, run: Target, step: str | None) -> bool:
    """Whether it is a fan-out. One that has not completed has gaps, which bare outputs would hide."""
    report = await client.get(run, outputs=False)
    if report.kind == "JobBatch":
        if not (report.completed and report.items and report.items.succeeded == report.items.total):
            raise WrongState("not all its entries have completed: pass --items for what it has, or --failed")
        await client.output_json(run)  # This raises if an entry's Job has been deleted with its output.
        return True
    only = MAP_STEP if [*report.steps] == [MAP_STEP] and not report.has_output else ""
    chosen: StepReport | None = report.steps.get(step or only)
    if chosen is None or chosen.items is None or chosen.reason == "Rescued":
        return False
    if chosen.phase != "Completed":
        raise WrongState(f"the fan-out is {chosen.phase}: pass --items for what it has, or --failed")
    return True


def _record(item: Item) -> dict[str, Any]:
    if not item.failed:
        return {"index": item.index, "output": item.output}
    fault = {"attempts": item.attempts, "reason": item.reason, "message": item.message}
    fault |= {key: text for key, text in (("traceback", item.traceback), ("log", item.log)) if text}
    return {"index": item.index, "item": item.item, "failed": True, **fault}


async def _stream(entries: AsyncIterator[Any], form: str | None, raw: bool) -> None:
    write, first = sys.stdout.write, True
    async for entry in entries:
        if raw:
            _write_raw(entry, end=True)
        elif form == "yaml":
            write(formats.as_yaml([entry]))
        elif form == "json":
            write(("[" if first else ",") + formats.as_json(entry))
        else:
            write(f"{formats.as_json(entry)}\n")
        first = False
    if form:
        write("[]\n" if first else "]\n" if form == "json" else "")
    sys.stdout.flush()


def _write_raw(value: Any, *, end: bool) -> None:
    """A pipe gets exactly the bytes. A terminal is not given control characters."""
    text = formats.as_json(value)
    plain = codec.decode(text) if isinstance(value, str | dict) else None
    if isinstance(plain, str):
        plain = plain.encode(errors="backslashreplace")
    if not isinstance(plain, bytes):
        plain, end = text.encode(), True
    if sys.stdout.isatty():
        lines = plain.decode(errors="backslashreplace").removesuffix("\n").split("\n")
        plain = "\n".join(map(printable, lines)).encode()
    sys.stdout.buffer.write(plain + b"\n" if end else plain)
