"""The handlers of the token example. A hash and a dict stand in for a remote API."""

import hashlib
import os

from backstay_worker import Discard, Job, handler

ROWS = {"customers": 120, "orders": 450, "tickets": 30}


@handler
def login(job: Job) -> dict:
    return {"token": "tok_" + hashlib.sha256(os.environ["CRM_API_KEY"].encode()).hexdigest()}


@handler
def count(job: Job) -> int:
    if not job.args["token"].startswith("tok_"):
        raise Discard("the API refused the token")
    return ROWS[job.args["table"]]


@handler
def gather(job: Job) -> dict:
    # Iterating job.outputs gives the direct deps, so the token is not among them.
    return {**job.outputs, "total": sum(job.outputs.values())}
