"""Handlers for the dashboard's tests."""

from pathlib import Path

from backstay_worker import Discard, handler


@handler
def echo(job):
    print("echoing", job.args.get("say", ""))
    return job.args


@handler
def refuse(job):
    raise Discard(job.args.get("say", "no"))


@handler
def needs_file(job):
    if not Path(job.args["path"]).exists():
        raise Discard("the file is missing")


@handler
def odd_only(job):
    if job.args["item"] % 2 == 0:
        raise Discard(f"{job.args['item']} is even")
    return job.args["item"]


@handler
def make_password(job):
    return {"password": "hunter" + "2"}


@handler
def make_passwords(job):
    return ["hunter" + "2"]
