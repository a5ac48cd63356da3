"""Real runner processes for tests."""

import os
import subprocess
import sys
import time
from pathlib import Path

import backstay_worker
from backstay_worker import wire
from tests.worker.fake_gateway import PATIENCE


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def alive(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return bool(state) and not state.startswith("Z")


def pids_in(path):
    """Waits for a handler to write them, which also shows that it has begun."""
    return [int(pid) for pid in eventually(lambda: path.exists() and path.read_text()).split()]


class Runner(subprocess.Popen):
    def __init__(self, gateway, folder, *args, prelude=None, **env):
        self._log = folder / "log"
        (folder / "token").write_text("first\n")
        paths = [Path(backstay_worker.__file__).parents[1], Path(__file__).parent]
        env = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            wire.GATEWAY_ENV: gateway.url,
            wire.TOKEN_FILE_ENV: "token",
            **env,
        }
        with self._log.open("wb") as log:
            patched = ["-c", f"{prelude}; from backstay_worker.__main__ import main; main()"]
            command = [sys.executable, *(patched if prelude else ["-m", "backstay_worker"]), *map(str, args)]
            super().__init__(command, cwd=folder, env=env, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def lines_of(self, made):
        lines = filter(None, map(wire.split_log_line, self.log.split("\n")))
        return [text for name, _, text in lines if name == made["input"]["name"]]
