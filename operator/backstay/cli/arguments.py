"""Values on the command line: args, outputs and labels."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from backstay.api import limits, values
from backstay.api.base import Object
from backstay.client.bodies import Json


def loosely(text: str) -> Any:
    """JSON if it is valid JSON, and otherwise the text itself."""
    try:
        return values.loads(text)
    except ValueError:
        return text


class JsonValue(click.ParamType):
    """JSON text, `@FILE`, or `@-` for standard input."""

    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Json:
        try:
            if value.startswith("@"):
                with click.open_file(value[1:], encoding="utf-8-sig") as file:
                    value = file.read(limits.INPUT + 1)
            if len(value) > limits.INPUT:
                self.fail(f"the limit on a value is {limits.VALUE} bytes: pass the address of the data")
            return Json(values.dumps(values.loads(value)))
        except OSError as error:
            self.fail(f"{error.filename}: {error.strerror}")
        except UnicodeError:
            self.fail("the file is not UTF-8: save it as UTF-8")
        except ValueError as error:
            self.fail(f"it is not JSON ({error}). Text needs double quotes, as in '\"yes\"'")


class Pair(click.ParamType):
    name = "key=value"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, str]:
        key, equals, text = value.partition("=")
        if not (key and equals):
            self.fail(f"{value!r:.80} is not KEY=VALUE")
        return key, text


def args(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --arg, --arg-text and --args, and passes their sum as `args`."""

    @click.option(
        "--arg",
        "loose",
        type=Pair(),
        multiple=True,
        help="An arg. VALUE is JSON if it is valid JSON (7, true, null, [1]), and otherwise text.",
    )
    @click.option("--arg-text", "texts", type=Pair(), multiple=True, help="An arg that is always text.")
    @click.option(
        "--args", "whole", type=JsonValue(), help="Args as a JSON object, or @FILE. The two above overlay it."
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
