"""Chooses the format of a file of items, and reads the two that have an item on each line."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePath
from typing import IO, Literal

from backstay.api.stored import values
from backstay.cli.items import table
from backstay.cli.items.json_list import JsonList
from backstay.cli.items.source import ItemFile
from backstay.client.submit.build import Json

Format = Literal["jsonl", "lines", "json", "csv", "tsv"]

_BY_SUFFIX: dict[str, Format] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "tsv"}


class Items:
    """Blank lines, and the space around each line, are not data. Bad input raises Invalid."""

    def __init__(
        self,
        file: IO[bytes],
        name: str,
        format: Format | None = None,
        *,
        encoding: str = "utf-8",
        delimiter: str | None = None,
    ) -> None:
        self._source, self._delimiter = ItemFile(file, name, encoding), delimiter
        self.format = format or ("csv" if delimiter else None)
        """If it was not given, it is known once an item has been read."""

    def __iter__(self) -> Iterator[str | Json | dict[str, str]]:
        with closing(self._source):
            yield from self._read()

    def _read(self) -> Iterator[str | Json | dict[str, str]]:
        self.format = self.format or self._recognize()
        if self.format == "json":
            yield from JsonList(self._source)
        elif self.format in ("csv", "tsv"):
            yield from table.rows(self._source, self._delimiter, tabs=self.format == "tsv")
        else:
            for number, line in enumerate(map(str.strip, self._source.lines()), 1):
                if line:
                    item = line if self.format == "lines" else self._json(number, line)
                    yield self._source.within_limit(number, item, len(line))

    def _json(self, number: int, line: str) -> Json:
        try:
            values.loads(line)
        except ValueError as error:
            fault = re.sub(r": line 1 (column \d+) .*", r" at \1", str(error))
            cure = "put each item on one line, as jq -c does, or pass --format lines for plain text"
            message = f"{values.clip(line, 40)!r} is not JSON ({fault}): {cure}"
            raise self._source.error(number, message) from None
        return Json(line)

    def _recognize(self) -> Format | None:
        suffix = PurePath(self._source.name).suffix.lower()
        named = _BY_SUFFIX.get(suffix)
        if not (first := self._source.look_ahead()) or named in ("csv", "tsv"):
            return named
        if not first.startswith("["):
            if suffix == ".json" and first == "{":
                cure = "pick out its list of items with jq, or put each item on one line with jq -c"
                raise self._source.error(None, f"this is a JSON object, and not a list: {cure}")
            return "jsonl" if named or suffix == ".json" or first.startswith(("{", '"')) else "lines"
        if not values.is_json(first):
            return "json"
        if self._source.look_ahead():
            return "jsonl"
        if named:
            cure = (
                "pass --format json if its elements are the items, or --format jsonl if it is the only item"
            )
            raise self._source.error(None, f"this is one JSON list: {cure}")
        return "json"
