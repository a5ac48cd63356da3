"""kubectl's flags for where a command acts. They may come before or after the command's name."""

import difflib
from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_FLAGS: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "namespace": (("-n", "--namespace"), {"metavar": "NAME", "help": "By default, the context's namespace."}),
    "context": (("--context",), {"metavar": "NAME", "help": "The kubeconfig context to use."}),
    "kubeconfig": (("--kubeconfig",), {"metavar": "FILE", "help": "A file to use in place of $KUBECONFIG."}),
    "selector": (("-l", "--selector"), {"help": "A label selector, such as team=shop,tier!=test."}),
    "all_namespaces": (("-A", "--all-namespaces"), {"is_flag": True, "help": "Look in every namespace."}),
}


def flag(name: str, **overrides: Any) -> Callable[[F], F]:
    spellings, settings = _FLAGS[name]
    return click.option(*spellings, **{**settings, **overrides})


def _remember(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
    ctx.meta[f"backstay.{param.name}"] = value


def cluster(command: F, *, hidden: bool = False) -> F:
    """Adds the flags that choose a cluster and a namespace. `chosen` gives their values."""
    for name in ("kubeconfig", "context", "namespace"):
        command = flag(name, expose_value=False, callback=_remember, hidden=hidden)(command)
    return command


def ignored(command: F) -> F:
    """Accepts those flags where they can make no difference, so that an alias which holds them works."""
    return cluster(command, hidden=True)


def chosen(name: str) -> str | None:
    return click.get_current_context().meta.get(f"backstay.{name}")


class ScopedGroup(click.Group):
    """Hands its flags on to the command, which refuses any that it would otherwise ignore."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params[:0] = [click.Option(spellings, **settings) for spellings, settings in _FLAGS.values()]

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        known = self.list_commands(ctx)
        if args[0] not in known and not ctx.resilient_parsing:
            nearest = difflib.get_close_matches(args[0], known, n=1)
            ctx.fail(f"No such command {args[0]!r}." + (f" Did you mean {nearest[0]!r}?" if nearest else ""))
        name, command, rest = super().resolve_command(ctx, args)
        given = [(spellings[-1], ctx.params.get(key)) for key, (spellings, _) in _FLAGS.items()]
        flags = [
            spelling if value is True else f"{spelling}={value}"
            for spelling, value in given
            if value is True or isinstance(value, str)
        ]
        return name, command, [*flags, *rest]
