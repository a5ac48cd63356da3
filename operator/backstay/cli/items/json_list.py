"""The elements of a file that is one JSON list, read without holding the whole list."""

import json
import re
from collections.abc import Iterator

from backstay.api import limits
from backstay.api.problems import Invalid
from backstay.api.stored import values
from backstay.cli.items.source import LONGEST, ItemFile
from backstay.client.submit.build import Json

_SPACE = re.compile(r"[ \t\r\n]*")
_OTHER_FORMATS = "for an item on each line, pass --format jsonl or --format lines"
# This decoder only finds where an element ends, so it does not convert numbers.
_decoder = json.JSONDecoder(parse_int=len, parse_float=len)


class JsonList:
    def __init__(self, source: ItemFile) -> None:
        self._source, self._text = source, "".join(source.read_ahead)
        self._at, self._line, self._is_all_read = 0, 1, False

    def __iter__(self) -> Iterator[Json]:
        if not self._take("["):
            raise self._error("a JSON list starts with [")
        if not self._take("]"):
            yield self._element()
            while self._take(","):
                yield self._element()
            if not self._take("]"):
                raise self._error("a comma or ] must follow an item")
        self._skip_space()
        if self._at < len(self._text):
            raise self._error("there is more after the end of the list")

    def _element(self) -> Json:
        self._skip_space()
        line = self._line
        try:
            end = _decoder.raw_decode(self._text, self._at)[1]
            values.loads(text := self._text[self._at : end])
        except json.JSONDecodeError as error:
            if not self._is_all_read and (error.pos - self._at > limits.VALUE or "Unterminated" in error.msg):
                raise self._source.error(
                    line, f"the item is past the limit of {limits.VALUE} bytes"
                ) from None
            self._move_to(error.pos)
            raise self._error(error.msg.removesuffix(" at").removesuffix(" starting")) from None
        except (ValueError, RecursionError) as error:
            raise self._error(str(error)) from None
        self._move_to(end)
        return self._source.within_limit(line, Json(text), len(text))

    def _take(self, mark: str) -> bool:
        self._skip_space()
        found = self._text.startswith(mark, self._at)
        self._at += found
        return found

    def _skip_space(self) -> None:
        """Stop at the next token, with enough text read after it to hold any item."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move_to(space.end() if space else self._at)
            if self._is_all_read or len(self._text) - self._at >= LONGEST:
                return
            more = self._source.block()
            self._text, self._at, self._is_all_read = self._text[self._at :] + more, 0, not more

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _error(self, problem: str) -> Invalid:
        found = self._text[self._at : self._at + 41].partition("\n")[0]
        where = f"at {values.clip(found, 40)!r}" if self._at < len(self._text) else "at its end"
        message = f"the file is not one JSON list, {where} ({problem}): mend it; {_OTHER_FORMATS}"
        return self._source.error(self._line, message)
