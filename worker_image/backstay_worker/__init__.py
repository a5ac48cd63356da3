"""Write Backstay handlers. This import stays light: the runner is only loaded by `python -m`."""

from backstay_worker.handlers import handler
from backstay_worker.job import Forward, Job
from backstay_worker.outcomes import Cancel, Discard, Retry, Snooze

__all__ = ["Cancel", "Discard", "Forward", "Job", "Retry", "Snooze", "handler"]
