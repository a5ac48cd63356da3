"""The handler of the random bytes example."""

import secrets

from backstay_worker import Job, handler


@handler
def random_bytes(job: Job) -> bytes:
    return secrets.token_bytes(job.args["length"])
