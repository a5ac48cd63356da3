"""The flags that describe a task, for `enqueue`, `signal` and `map`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from backstay.cli import arguments


class Command(click.Command):
    """Takes what follows `--` as the program to run, which `options` hands on as `command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            place = args.index("--")
            args, ctx.meta["backstay.command"] = args[:place], args[place + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags, and passes them on as the client's keyword arguments."""

    @click.option("--name", help="A name for it. Repeating the command then starts nothing new.")
    @click.option("--image", help="An image to run, with or in place of a Worker.")
    @click.option("--app", metavar="MODULE", help="The module that defines the handler.")
    @click.option("--queue", metavar="NAME", help="The queue that admits it.")
    @click.option("--priority", type=click.IntRange(0, 9), metavar="0-9", help="0 goes first.")
    @click.option("--max-attempts", type=click.IntRange(1), metavar="N", help="How many runs in all.")
    @click.option("--timeout", metavar="DURATION", help="How long an attempt may run, such as 30s.")
    @click.option("--delay", metavar="DURATION", help="Start no sooner than this from now.")
    @click.option("--at", "run_at", metavar="TIME", help="Start no sooner than, say, 2030-01-31T09:00:00Z.")
    @click.option(
        "--ttl", metavar="DURATION", help="Delete it this long after it finishes, unless it failed."
    )
    @click.option("--failed-ttl", metavar="DURATION", help="Delete it this long after it fails.")
    @arguments.pairs("--label", "labels", help="A label. May be repeated.")
    @click.option("--traceparent", metavar="HEADER", envvar="TRACEPARENT", help="Default $TRACEPARENT.")
    @wraps(command)
    def converted(labels: tuple[tuple[str, str], ...], max_attempts: int | None, **rest: Any) -> Any:
        program = click.get_current_context().meta.get("backstay.command") or None
        retry = max_attempts and {"maxAttempts": max_attempts}
        return command(labels=dict(labels) or None, retry=retry, command=program, **rest)

    return converted
