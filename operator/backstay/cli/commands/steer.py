from collections.abc import Awaitable, Callable, Sequence

import click

from backstay.api.resources.job import JobPhase
from backstay.api.resources.workflow import WorkflowPhase
from backstay.api.stored.fields import FINAL_PHASES
from backstay.cli import arguments, cluster, following, scope
from backstay.cli.errors import describe
from backstay.cli.terminal import Stream
from backstay.client.async_client import AsyncClient
from backstay.client.errors import ClientError, WrongState
from backstay.client.ref import Target
from backstay.client.submit.build import Json
from backstay.concurrency import gather_some
from backstay.ports import NotFound

_UNFINISHED = {*JobPhase, *WorkflowPhase} - FINAL_PHASES
_RETRIED = ("Held", "Failed", "CompensationFailed", "Discarded")
_QUEUE = ("queue", "queues", "bqueue")

_wait = click.option("-w", "--wait", is_flag=True, help="Follow the work until it ends.")
_for_undo = click.option("--undo", is_flag=True, help="Answer the step's undo, and not the step.")


async def _each(targets: Sequence[Target], act: Callable[[Target], Awaitable[str]]) -> int:
    """Act on all, even if some refuse, and print what came of each. Returns the exit status."""

    async def attempt(target: Target) -> bool:
        try:
            Stream.out().say(await act(target))
        except (ClientError, NotFound) as error:
            Stream.err().error(describe(error))
            return False
        return True

    if not targets:
        Stream.err().say("Nothing matches, so nothing was changed.")
    return 0 if all(await gather_some(attempt, targets)) else 1


@click.command()
@cluster.targets
@click.option("--all", "everything", is_flag=True, help="All that is unfinished in the namespace.")
@scope.flag("selector")
@cluster.yes
@_wait
@cluster.with_client
async def cancel(
    client: AsyncClient,
    targets: tuple[str, ...],
    everything: bool,
    selector: str | None,
    yes: bool,
    wait: bool,
) -> int:
    """Stop Jobs and runs. A run then undoes the steps that had started.

    A second cancel ends the run's finally steps that have begun. What has finished is refused.
    With -l or --all it says how many, and asks first. With --wait the exit status is 1 if an undo failed.

    \b
    Examples:
      backstay cancel checkout --wait
      backstay cancel -l backfill=reviews --yes
    """
    chosen = await cluster.choose(
        client, targets, selector, everything=everything, phases=_UNFINISHED, batches=True
    )
    if chosen and not (targets or yes):
        await cluster.confirm(f"cancel and undo {len(chosen):,} Jobs and Workflows", chosen, client)
    stopping: list[Target] = []

    async def act(target: Target) -> str:
        ref = await client.handle(target)
        try:
            ended = await client.cancel(ref)
        except WrongState as error:
            # What a selector chose may finish before its turn comes.
            if targets:
                raise
            return str(error)
        stopping.append(ref)
        return f"{ref} is being cancelled" + (
            f"; ending its finally steps: {', '.join(ended)}" if ended else ""
        )

    status = await _each(chosen, act)
    return await _follow_undo(client, stopping if wait else []) or status


async def _pause(client: AsyncClient, targets: Sequence[str], selector: str | None, paused: bool) -> int:
    async def act(target: Target) -> str:
        kind, _, name = str(target).partition("/")
        if name and kind.lower() in _QUEUE:
            await (client.queues.suspend if paused else client.queues.resume)(name)
        else:
            await (client.suspend if paused else client.resume)(target)
        return f"{target} {'suspended' if paused else 'resumed'}"

    phases = {*WorkflowPhase} - FINAL_PHASES
    return await _each(await cluster.choose(client, targets, selector, kind="workflow", phases=phases), act)


@click.command()
@cluster.targets
@scope.flag("selector")
@cluster.with_client
async def suspend(client: AsyncClient, targets: tuple[str, ...], selector: str | None) -> int:
    """Start nothing new in a run, schedule/NAME or queue/NAME. What is running finishes.

    \b
    Examples:
      backstay suspend checkout
      backstay suspend queue/mail schedule/nightly
    """
    return await _pause(client, targets, selector, True)


@click.command()
@cluster.targets
@scope.flag("selector")
@cluster.with_client
async def resume(client: AsyncClient, targets: tuple[str, ...], selector: str | None) -> int:
    """Let a suspended run, schedule/NAME or queue/NAME go on.

    \b
    Example:
      backstay resume checkout queue/mail
    """
    return await _pause(client, targets, selector, False)


@click.command()
@cluster.targets
@click.option("--attempts", type=click.IntRange(1), metavar="N", help="For a Job: how many more. Default 1.")
@scope.flag("selector")
@cluster.yes
@_wait
@cluster.with_client
async def retry(
    client: AsyncClient,
    targets: tuple[str, ...],
    attempts: int | None,
    selector: str | None,
    yes: bool,
    wait: bool,
) -> int:
    """Rerun what failed in a run, go on with an undo that failed, or replay a dead Job.

    A Compensated run also redoes what was undone. A Completed run reruns its fan-outs' failed items, and
    not the steps after them. -l passes over both: name them.

    \b
    Examples:
      backstay retry checkout --wait
      backstay retry job/mail-7f3a --attempts 5
    """
    chosen = await cluster.choose(client, targets, selector, phases=_RETRIED)
    if chosen and not (targets or yes):
        await cluster.confirm(f"retry {len(chosen):,} Jobs and Workflows", chosen, client)
    started: list[Target] = []

    async def act(target: Target) -> str:
        started.append(handle := await client.retry(target, attempts=attempts))
        return f"{handle} is being retried"

    status = await _each(chosen, act)
    reports = await following.until_final(client, started, None) if wait else []
    return following.present(reports, None, cluster.flags(client)) or status


@click.command()
@cluster.target
@_wait
@cluster.with_client
async def undo(client: AsyncClient, target: str, wait: bool) -> int:
    """Undo a run that is Completed, or that Failed and was not undone. Its finally steps run again.

    With --wait the exit status is 1 if an undo failed.

    \b
    Example:
      backstay undo checkout --wait
    """
    run = await client.undo(target)
    Stream.out().say(f"{run} is being undone")
    return await _follow_undo(client, [run] if wait else [])


async def _follow_undo(client: AsyncClient, runs: list[Target]) -> int:
    reports = await following.until_final(client, runs, None) if runs else []
    following.present(reports, None, cluster.flags(client))
    return int(any(report.phase == "CompensationFailed" for report in reports))


@click.command()
@cluster.target
@click.argument("step", required=False)
@click.option(
    "--output", type=arguments.json_value, metavar="JSON", help="Its output as JSON, or @FILE. Default null."
)
@click.option("--output-text", "text", metavar="TEXT", help="Its output, as text.")
@_for_undo
@cluster.with_client
async def complete(
    client: AsyncClient, target: str, step: str | None, output: Json | None, text: str | None, undo: bool
) -> None:
    """Approve a gate, complete an external task, or pass the failed step of a Held run.

    TARGET is a Job, RUN/STEP, the name that a handler gave a child, or a Held run. With --undo it
    answers an external undo, or stands in for one that failed, so that the rest of the undo goes on.

    \b
    Examples:
      backstay complete provision/approve
      backstay complete checkout/charge --undo
      backstay complete job/payment-7f3a --output '{"paid": true}'
    """
    if output and text is not None:
        raise click.UsageError("give --output or --output-text, not both")
    await client.complete(target, output or text, step=step, undo=undo)
    Stream.out().say(f"{_answered(target, step, undo)} completed")


@click.command()
@cluster.target
@click.argument("step", required=False)
@click.option("-m", "--message", default="", help="Why, for its status.")
@_for_undo
@cluster.with_client
async def fail(client: AsyncClient, target: str, step: str | None, message: str, undo: bool) -> None:
    """Reject a gate, or fail an external task. It is not tried again.

    \b
    Example:
      backstay fail provision/approve -m 'over budget'
    """
    await client.fail(target, message, step=step, undo=undo)
    Stream.out().say(f"{_answered(target, step, undo)} failed")


def _answered(target: str, step: str | None, undo: bool) -> str:
    return ("the undo of " if undo else "") + "/".join(filter(None, (target, step)))


@click.command()
@click.argument("workers", metavar="worker/NAME...", nargs=-1, required=True)
@cluster.with_client
async def restart(client: AsyncClient, workers: tuple[str, ...]) -> None:
    """Replace the pods of a Worker's pool, to take up a rotated Secret or edited code.

    New attempts go to new pods. Each old pod goes once its attempts have ended.

    \b
    Example:
      backstay restart worker/shop
    """
    for worker in workers:
        await client.restart(worker)
        Stream.out().say(f"worker/{worker.rpartition('/')[2]} restarting")
