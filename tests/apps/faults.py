"""Handlers for the tests of faults, trust and availability."""

import http.client
import json
import os
import socket
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

from backstay_worker import Discard, handler, wire
from backstay_worker.runner.connection import Gateway


def recorder(verb, **query):
    with urlopen(f"{os.environ['RECORDER']}/{verb}?{urlencode(query)}") as reply:
        return json.load(reply)


@handler
def act(job):
    """Notes its beginning and its end, and returns the first note's number, which no other run shares."""
    args = job.args
    who = f"{args['who']}[{args['item']}]" if "item" in args else args["who"]
    concerned = "only" not in args or args["item"] in args["only"]
    number = recorder("note", what="begin", who=who, key=job.key, pod=socket.gethostname())
    if concerned and job.attempt <= args.get("stumble", 0):
        raise RuntimeError("it stumbles")
    if concerned and args.get("hold"):
        recorder("wait", latch=args["hold"])
    time.sleep(args.get("pause", 0))
    if concerned and args.get("fail") and not recorder("ask", latch=f"mend-{args['who']}"):
        raise Discard("it fails")
    recorder("note", what="end", who=who)
    return number


@handler
def whereabouts(job):
    """Returns its pod and its Job. Only the items in `only` act, since a call to the recorder is slow."""
    if job.args["item"] in job.args["only"]:
        act(job)
    return socket.gethostname(), job.name


@handler
def link(job):
    """Acts, and enqueues itself until the item is `last`."""
    if job.args["item"] < job.args["last"]:
        job.enqueue(link, {**job.args, "item": job.args["item"] + 1})
    return act(job)


@handler
def echo(job):
    return job.args


@handler
def fill(job):
    return "x" * job.args["size"]


@handler
def hog(job):
    """Takes all the memory that there is, on its first attempt."""
    hoard = []
    while job.attempt == 1:
        hoard.append(b"x" * 2**24)


@handler
def talk(job):
    print("talking")
    if job.args.get("hog"):
        hog(job)
    raise ValueError("it fails")


@handler
def knock(job):
    return call_gateway(**job.args)


def call_gateway(path=wire.INPUT_PATH, body=None, token=True, oversized=None):
    """The status that this pod's gateway answers with. `token` is its own, none, or the path of another."""
    headers = {}
    if token:
        file = Path(os.environ[wire.TOKEN_FILE_ENV] if token is True else token)
        headers["Authorization"] = f"Bearer {file.read_text().strip()}"
    content = json.dumps(body or {}).encode() + b" " * (wire.MAX_BODY if oversized else 0)
    gateway = Gateway(os.environ)
    connection = http.client.HTTPConnection(gateway.host, gateway.port)
    plain = socket.create_connection((gateway.host, gateway.port), 60)
    with gateway.tls.wrap_socket(plain, server_hostname=wire.SERVER_NAME) as connection.sock:
        connection.request("POST", path, iter([content]) if oversized == "chunked" else content, headers)
        return connection.getresponse().status


@handler
def files(job):
    """Returns the artifacts that it got, and writes `out`. With a `size`, returns that much text."""
    if "size" in job.args:
        return "x" * job.args["size"]
    print("reading files")
    found = {
        str(each.relative_to(job.artifacts)): each.read_text()
        for each in job.artifacts.rglob("*")
        if each.is_file() and ".git" not in each.parts
    }
    (job.artifacts / "out").write_text("two")
    return found
