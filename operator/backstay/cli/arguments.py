"""Values on the command line: args, outputs and labels."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import click

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.stored import values
from backstay.client.submit.build import Json


def loosely(text: str) -> Any:
    """JSON if it is valid JSON, and otherwise the text itself."""
    try:
        return values.loads(text)
    except ValueError:
        return text


def json_value(given: str) -> Json:
    """JSON text, `@FILE`, or `@-` for standard input."""
    try:
        text = given
        if given.startswith("@"):
            with click.open_file(given[1:], encoding="utf-8-sig") as file:
                text = file.read(limits.INPUT + 1)
        if len(text) > limits.INPUT:
            raise click.BadParameter(f"the limit on a value is {limits.VALUE} bytes: pass the data's address")
        return Json(values.dumps(values.loads(text)))
    except OSError as error:
        raise click.BadParameter(f"{given[1:]}: {error.strerror}") from None
    except UnicodeError:
        raise click.BadParameter("the file is not UTF-8: save it as UTF-8") from None
    except ValueError as error:
        raise click.BadParameter(f"it is not JSON ({error}). Text needs quotes, as in '\"yes\"'") from None


def _pair(given: str) -> tuple[str, str]:
    key, equals, text = given.partition("=")
    if not (key and equals):
        raise click.BadParameter(f"{given!r:.80} is not KEY=VALUE")
    return key, text


pairs = partial(click.option, type=_pair, metavar="KEY=VALUE", multiple=True)


def args(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --arg, --arg-text and --args, and passes their sum as `args`."""

    @pairs(
        "--arg",
        "loose",
        help="An arg. VALUE is JSON if it is valid JSON (7, true, null, [1]), and otherwise text.",
    )
    @pairs("--arg-text", "texts", help="An arg that is always text.")
    @click.option(
        "--args",
        "whole",
        type=json_value,
        metavar="JSON",
        help="Args as a JSON object, or @FILE. The two above overlay it.",
    )
    @wraps(command)
    def merged(
        loose: tuple[tuple[str, str], ...],
        texts: tuple[tuple[str, str], ...],
        whole: Json | None,
        **rest: Any,
    ) -> Any:
        base = values.loads(whole.text) if whole else {}
        if not isinstance(base, dict):
            raise click.BadParameter("must be a JSON object, such as '{\"id\": 7}'", param_hint="'--args'")
        given: Object = {}
        for key, value in (*((key, loosely(text)) for key, text in loose), *texts):
            if key in given:
                raise click.UsageError(f"the arg {key!r} is given twice: for a list, write {key}='[1, 2]'")
            given[key] = value
        return command(args=Json(values.dumps(base | given)), **rest)

    return merged
