"""Asking a person, without stopping the event loop."""

import asyncio
import os
import sys

from backstay.cli.terminal import printable


def attended() -> bool:
    """Whether a person can answer. A job in the background would be stopped if it read its terminal."""
    try:
        return sys.stderr.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, AttributeError):
        return False


async def ask(prompt: str) -> str | None:
    """The line that is typed after the prompt, or None at the end of input."""
    import termios

    loop, typed, keyboard = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
    termios.tcflush(keyboard, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    print(printable(prompt), end="", file=sys.stderr, flush=True)
    loop.add_reader(keyboard, typed.set)
    line = b""
    try:
        await typed.wait()
        line = os.read(keyboard, 65_536)
    finally:
        loop.remove_reader(keyboard)
        if not line.endswith(b"\n"):
            print(file=sys.stderr)
    return os.fsdecode(line).strip() if line else None
