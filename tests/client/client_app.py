"""Handlers for the tests that run on a local operator."""

import os
from pathlib import Path

from backstay_worker import Discard, handler


@handler
def echo(job):
    print("echo", job.args.get("value"))
    return job.args.get("value")


@handler
def noise(job):
    return os.urandom(job.args["size"])


@handler
def explode(job):
    raise ValueError("boom")


@handler
def needs_file(job):
    return Path(job.args["path"]).read_text()


@handler
def square(job):
    if (item := job.args["item"]) == job.args.get("bad"):
        raise Discard(f"{item} is unlucky")
    return item * item


@handler
def ask(job):
    job.register(None, name=job.args["name"], external=True)
    return "asked"


@handler
def wait_for_file(job):
    print("before", flush=True)
    Path(job.args["path"]).read_text()
    print("after")
