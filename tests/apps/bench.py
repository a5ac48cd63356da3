"""The benchmarks' handlers."""

import time

from backstay_worker import Discard, handler


@handler
def nothing(job):
    return None


@handler
def add_one(job):
    return sum(job.outputs.values()) + 1


@handler
def stamp(job):
    """Adds the time at which it ran to those of the steps before it."""
    return [*(at for earlier in job.outputs.values() for at in earlier), time.monotonic()]


@handler
def nap(job):
    time.sleep(job.args["seconds"])


@handler
def decide(job):
    if job.args["fail"]:
        raise Discard("declined")
    return 1


@handler
def recurse(job):
    left, every = job.args["left"], job.args["every"]
    if left % every == 0:
        print("left:", left)
    if left:
        job.enqueue(recurse, {"left": left - 1, "every": every})
