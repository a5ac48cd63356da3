"""Handlers for the scenarios that run both on one machine and on a cluster.

A latch is an unfinished Job with the label `latch`: handlers see it by `job.count`, and a test opens it by
completing that Job.
"""

import os
import signal
import time
from pathlib import Path

from backstay_worker import Cancel, Discard, Retry, Snooze, handler


def _shut(job):
    return job.count({"latch": job.args["latch"]})


@handler
def echo(job):
    return job.args


@handler
def say(job):
    print(job.args["text"])


@handler
def setting(job):
    return os.environ[job.args["name"]]


@handler
async def random_bytes(job):
    return os.urandom(job.args["size"])


@handler
def end(job):
    raise {"discard": Discard, "cancel": Cancel, "error": ValueError}[job.args["how"]](
        job.args.get("text", "")
    )


@handler
def flaky(job):
    if job.attempt < job.args["works_at"]:
        raise Retry("not yet", after=0)
    return job.attempt


@handler
def monitor(job):
    if _shut(job):
        raise Snooze(0.5)


@handler
def block(job):
    print("blocked")
    while _shut(job):
        time.sleep(0.1)
    return job.attempt


@handler
def refuse_while_shut(job):
    if _shut(job):
        raise Discard("the latch is shut")
    return job.key


@handler
def hang(job):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print(os.getpid())
    time.sleep(3600)


@handler
def is_alive(job):
    try:
        os.kill(job.args["pid"], 0)
    except ProcessLookupError:
        return False
    return True


@handler
def crash(job):
    os._exit(9)


@handler
def undo(job):
    return job.forward.output


@handler
def square(job):
    item = job.args["item"]
    if item == job.args.get("crashes"):
        os._exit(9)
    if item == job.args.get("refuses") and _shut(job):
        raise Discard("the latch is shut")
    return item * item


@handler
def stamp(job):
    return time.time()


@handler
def family(job):
    job.register(echo, {"child": 1}, compensate=undo, name="first")
    job.register(end, {"how": "discard"}, mode="non_blocking", rescue=ask_for_help, name="hard")
    job.enqueue(echo, {"child": 3}, labels={"family": job.args["family"]})
    return "parent"


@handler
def ask_for_help(job):
    job.register(None, external=True, name="help")


@handler
def read_note(job):
    return Path(os.environ["BACKSTAY_WORKSPACE"], "note").read_text()
