"""How long the command and the worker library take to start."""

import sys
from functools import partial
from pathlib import Path

from benchmarks import meters
from benchmarks.figures import Figure
from benchmarks.session import Session
from e2e.harness.programs import Program

_TIMED_IMPORT = "import time; t = time.perf_counter(); import backstay_worker; print(time.perf_counter() - t)"


def startup(session: Session) -> None:
    """`import backstay_worker`, `backstay --help` and `backstay lint`. No cluster."""
    python, backstay = Program(sys.executable), Program(str(Path(sys.executable).with_name("backstay")))
    runs = range(3 * session.runs)

    def measure(name: str, program: Program, *arguments: str) -> Figure:
        program(*arguments)
        return Figure(name, "ms", [1000 * meters.timed(partial(program, *arguments)) for _ in runs])

    bare = session.report(measure("a bare Python", python, "-c", "pass"))
    imports = [1000 * float(python("-c", _TIMED_IMPORT).stdout) for _ in runs]
    session.report(Figure("import backstay_worker", "ms", imports).times(bare).limit(50))
    session.report(measure("backstay --help", backstay, "--help").times(bare).limit(150))
    lint = measure("backstay lint", backstay, "lint", "examples/checkout/checkout.yaml")
    session.report(lint.times(bare).limit(400))
