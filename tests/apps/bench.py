"""The benchmarks' handlers."""

import os
import secrets
import time
from pathlib import Path

from backstay_worker import Discard, Retry, handler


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
def same(job):
    return job.args["item"]


@handler
def half(job):
    return job.args["item"][: len(job.args["item"]) // 2]


@handler
def pause(job):
    if seconds := job.args["item"]:
        time.sleep(seconds)
    return seconds


@handler
def decide(job):
    if job.args["fail"]:
        raise Discard("declined")
    return 1


@handler
def insist(job):
    if job.args["fail"]:
        raise ValueError("declined")


@handler
def recurse(job):
    left, every = job.args["left"], job.args["every"]
    if left % every == 0:
        print("left:", left)
    if left:
        job.enqueue(recurse, {"left": left - 1, "every": every})


@handler
def echo(job):
    """Passes on the blob that it was given, or makes one that does not compress."""
    return job.args.get("blob") or secrets.token_urlsafe(job.args["size"] * 3 // 4)


@handler
def spawn(job):
    for _ in range(job.args["count"]):
        job.register(nothing, {}, mode="non_blocking")


@handler
def branch(job):
    """Registers `width` children that do the same, down to `depth` levels."""
    for _ in range(job.args["width"] if job.args["depth"] else 0):
        job.register(branch, {**job.args, "depth": job.args["depth"] - 1}, mode="non_blocking")


@handler
def own_key(job):
    return {job.key: 1}


@handler
def flaky(job):
    if job.attempt < job.args["attempts"]:
        raise Retry(after=0)


@handler
def repeat(job):
    """Text of about that size, which packs to a twentieth."""
    return secrets.token_urlsafe(job.args["size"] // 40) * 30


def fill(path, count, size):
    """Write a folder of `count` files of that size; with 0, one file."""
    block = os.urandom(min(size, 2**20))
    if count:
        path.mkdir()
    for each in [path / str(number) for number in range(count)] or [path]:
        with each.open("wb") as file:
            file.writelines(block[: size - start] for start in range(0, size, len(block)))


@handler
def fill_data(job):
    fill(job.artifacts / "data", job.args["count"], job.args["size"])
    return time.time()


@handler
def time_and_peak(job):
    """The time, and the highest peak memory in MB among this process and the runner's above it."""
    now, pid, peaks = time.time(), os.getpid(), []
    while b"backstay_worker" in Path(f"/proc/{pid}/cmdline").read_bytes():
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        peaks.append(int(status["VmHWM"].split()[0]) * 1024 / 1e6)
        pid = int(status["PPid"])
    return now, max(peaks)
