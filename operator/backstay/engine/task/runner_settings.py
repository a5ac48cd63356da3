"""What a runner is told of its task, in a pod and in a local process alike.

Newer settings are variables and not options, because an older runner refuses an unknown option.
"""

from datetime import timedelta

from backstay.engine.process import Launch
from backstay.engine.task import inheritance, retry
from backstay_worker import wire

# Tasks with different start timeouts share a pool, so its import is always given this long.
_POOL_IMPORT = timedelta(minutes=1)


def arguments(launch: Launch, *options: str) -> list[str]:
    """What follows `python -m backstay_worker`. A server's command has its `$(NAME)` still to be expanded."""
    options = ("--slots", str(launch.tag.slots), *(() if launch.tag.pool else ("--once",)), *options)
    if inheritance.is_served(launch.task):
        return ["serve", *options, "--", *(launch.task.command or ())]
    return ["run", launch.task.app or "", *options]


def variables(launch: Launch) -> dict[str, str]:
    start_timeout = retry.start_timeout(launch.task)
    if launch.tag.pool:
        start_timeout = max(start_timeout, _POOL_IMPORT)
    settings = {wire.START_TIMEOUT_ENV: str(start_timeout.total_seconds())}
    if launch.task.pool and launch.task.pool.max_attempts_per_process:
        settings[wire.MAX_ATTEMPTS_ENV] = str(launch.task.pool.max_attempts_per_process)
    return settings
