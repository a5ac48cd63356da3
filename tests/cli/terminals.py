"""The program in a terminal of its own, typed at as a person would."""

import os
import pty
import select
import subprocess
import sys
import time

# Opening a terminal makes it the controlling one of a new session, which Ctrl-C and questions need.
_ADOPT = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"


class Terminal:
    def __init__(self, *arguments, **env):
        self._screen, own = pty.openpty()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _ADOPT, "-m", "backstay", *arguments],
            stdin=own,
            env={**os.environ, "TERM": "xterm", "NO_COLOR": "1", **env},
        )
        os.close(own)
        self._data, self._passed = b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._screen)

    @property
    def text(self):
        return self._data.decode(errors="replace")

    def expect(self, words):
        """Wait until they appear, after whatever was last expected."""
        deadline = time.monotonic() + 60
        while (found := self._data.find(words.encode(), self._passed)) < 0:
            assert self._read(deadline), f"{words!r} did not appear in:\n{self.text[-3000:]}"
        self._passed = found + len(words.encode())

    def type(self, keys):
        os.write(self._screen, keys.encode())

    def finish(self):
        deadline = time.monotonic() + 60
        while self._read(deadline):
            pass
        return self._process.wait(5)

    def _read(self, deadline):
        if not select.select([self._screen], [], [], max(0, deadline - time.monotonic()))[0]:
            return False
        try:
            data = os.read(self._screen, 65_536)
        except OSError:
            return False
        self._data += data
        return bool(data)
