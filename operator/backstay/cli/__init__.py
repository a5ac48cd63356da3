"""The `backstay` program, which also answers as `kubectl backstay`."""

import io
import sys
from pathlib import Path


def main() -> None:
    from backstay.cli.program import backstay

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    plugin = Path(sys.argv[0]).name.startswith("kubectl-")
    backstay(prog_name="kubectl backstay" if plugin else "backstay", complete_var="_BACKSTAY_COMPLETE")
