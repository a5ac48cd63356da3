from contextlib import aclosing

import click

from backstay.cli import cluster
from backstay.cli.terminal import Stream
from backstay.cli.views.logs import coloured, prefixed
from backstay.client.async_client import AsyncClient
from backstay.client.namespace import split_step


@click.command()
@cluster.target
@click.argument("step", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on until the Job or the run ends.")
@click.option(
    "--prefix/--no-prefix", default=None, help="Name each line's step. By default, for a whole run."
)
@cluster.with_client
async def logs(client: AsyncClient, target: str, step: str | None, follow: bool, prefix: bool | None) -> None:
    """Print what a Job, a step or a whole run has printed.

    Once its pod is gone, only a failed attempt has a log: its last 64 KiB. With an object store,
    every attempt has its whole log, also after the run is deleted.

    \b
    Examples:
      backstay logs checkout -f
      backstay logs checkout/charge
      backstay logs release deploy/build    # a step of the sub-flow that `deploy` calls
      backstay logs job/charge-7f3a
    """
    run, step = split_step(target, step)
    stream, name, silent = Stream.out(), str(run).rpartition("/")[2], True
    async with aclosing(client.logs(run, step, follow=follow)) as lines:
        async for line in lines:
            own = (line.path == step and line.role in ("step", "finally")) if step else line.job == name
            stream.write([prefixed(line) if prefix or (prefix is None and not own) else coloured(line.text)])
            silent = False
    if silent:
        Stream.err().note("there are no lines: nothing was printed, or the pods are gone and no log was kept")
