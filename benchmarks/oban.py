"""The `oban` package as a peer, on a PostgreSQL and in a virtual environment that last for one run."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.session import Session
from e2e.cluster.host import ClusterError, run
from e2e.harness.waiting import eventually

_PACKAGE = "oban==0.7.0"
_LOAD = Path(__file__).with_name("oban_load.py")


def rate(session: Session) -> Figure:
    count = session.sized(20_000)
    with tempfile.TemporaryDirectory() as venv, _postgres() as address:
        run(_python(), "-m", "venv", venv)
        run(f"{venv}/bin/pip", "install", "--quiet", _PACKAGE)
        session.cluster.quiet()
        # With -I, `import oban` cannot find this file.
        seconds = run(f"{venv}/bin/python", "-I", _LOAD, address, count, session.peer_runs, timeout=600)
    notes = {"work": f"{count} no-op jobs with their insert, on {_PACKAGE}"}
    return Figure("oban", "s", [*map(float, seconds.split())], notes).rate(count, "jobs")


def _python() -> Path:
    named = (shutil.which(f"python3.{minor}") for minor in range(12, 16))
    for python in [*filter(None, named), *sorted(Path.home().glob(".pyenv/versions/3.1[2-9]*/bin/python"))]:
        if run(python, "--version", check=False):
            return Path(python)
    raise ClusterError("oban needs Python 3.12 or later: put one, such as python3.12, on PATH")


@contextmanager
def _postgres() -> Iterator[str]:
    """A server with default settings, on loopback. Yields its address."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        raise ClusterError("oban needs PostgreSQL: install it, and put initdb on PATH")
    programs = Path(initdb).resolve().parent
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as data:
        if user:
            shutil.chown(data, user)
        run(
            initdb,
            "--no-sync",
            "--auth=trust",
            "--username=bench",
            "--encoding=UTF8",
            data,
            user=user,
            cwd=data,
        )
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        address = f"postgresql://bench@127.0.0.1:{port}/postgres"
        with subprocess.Popen(command, user=user, cwd=data, stderr=subprocess.DEVNULL) as server:
            try:
                probe = [programs / "pg_isready", "--quiet", "--dbname", address]
                eventually(lambda: subprocess.run(probe).returncode == 0, "PostgreSQL")
                yield address
            finally:
                server.send_signal(signal.SIGINT)
