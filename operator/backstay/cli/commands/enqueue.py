from typing import Any

import click

from backstay.cli import arguments, cluster, following, formats, tasks
from backstay.client.async_client import AsyncClient
from backstay.client.submit.build import Json

_wait = click.option(
    "-w", "--wait", is_flag=True, help="Follow the Job until it ends, and exit 1 unless it Completed."
)


@click.command(cls=tasks.Command)
@click.argument("worker", required=False)
@click.argument("handler", required=False)
@arguments.args
@tasks.options
@click.option("--after", "deps", metavar="JOB", multiple=True, help="Wait for this Job to complete.")
@click.option("--unique", is_flag=True, help="Drop it if an equal Job is unfinished.")
@click.option("--unique-key", metavar="KEY", help="Like --unique, but Jobs with this key count as equal.")
@click.option(
    "--replace", is_flag=True, help="Like --unique, but drop the earlier Job. With --delay, a debounce."
)
@click.option("--serial-key", metavar="KEY", help="Take turns with other work that has this key.")
@click.option("--external", is_flag=True, help="After it returns, await `backstay complete`.")
@_wait
@formats.option
@cluster.with_client
async def enqueue(
    client: AsyncClient,
    worker: str | None,
    handler: str | None,
    args: Json,
    deps: tuple[str, ...],
    unique: bool,
    unique_key: str | None,
    replace: bool,
    external: bool,
    wait: bool,
    form: str | None,
    **task: Any,
) -> int:
    """Enqueue one Job, and print its name.

    \b
    Examples:
      backstay enqueue shop charge --arg hold=7 --priority 3
      backstay enqueue shop charge --wait -o json | jq .output
      backstay enqueue --image busybox --wait -- sh -c 'echo hello'
    """
    if unique or replace or unique_key is not None:
        task["unique"] = {"key": unique_key, "replace": replace or None}
    task["external"] = external or None
    task["deps"] = [dep.removeprefix("job/") for dep in deps] or None
    job = await client.enqueue(worker, handler, args, **task)
    return await following.conclude(client, [job], form, wait=wait)


@click.command()
@click.argument("worker")
@click.argument("handler")
@click.argument("subject")
@arguments.args
@tasks.options
@_wait
@formats.option
@cluster.with_client
async def signal(
    client: AsyncClient,
    worker: str,
    handler: str,
    subject: str,
    args: Json,
    wait: bool,
    form: str | None,
    **task: Any,
) -> int:
    """Enqueue a Job that waits for earlier signals with the same HANDLER and SUBJECT.

    \b
    Example:
      backstay signal shop purchase.start order-42 --arg total=12
    """
    job = await client.signal(worker, handler, subject, args, **task)
    return await following.conclude(client, [job], form, wait=wait)
