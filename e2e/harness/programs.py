"""Running kubectl, helm and the like from a test."""

import shlex
import subprocess

from e2e.cluster.host import CHECKOUT


class Program:
    """A program on PATH, run from the repository's root as the docs run it."""

    def __init__(self, *command):
        self._command = command

    def __call__(self, *arguments, check=True, input=None, timeout=180):
        """Return the CompletedProcess, with text output. Fails the test on a non-zero status if `check`."""
        command = [*self._command, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=CHECKOUT, input=input, capture_output=True, text=True, timeout=timeout
        )
        if check and done.returncode:
            raise AssertionError(
                f"`{shlex.join(command)}` gave {done.returncode}:\n{done.stdout}{done.stderr}"
            )
        return done
