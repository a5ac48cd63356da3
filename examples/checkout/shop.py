"""The handlers of the checkout saga."""

from backstay_worker import Job, handler


@handler
def reserve(job: Job) -> dict:
    print(f"holding stock for order {job.args['order']}")
    return {"id": f"hold-{job.args['order']}"}


@handler
def release(job: Job) -> None:
    print(f"releasing the stock of order {job.args['order']}")


@handler
def charge(job: Job) -> dict:
    # job.key is the same for every attempt, so a payment provider can drop a repeat.
    print(f"charging for {job.args['hold']}")
    return {"payment": job.key, "total": 12}


@handler
def refund(job: Job) -> dict:
    # A charge that failed has no output, yet may have gone through. Its key finds it either way.
    print(f"refunding the payment {job.forward.key}")
    return {"refunded": job.forward.key}


@handler
def ship(job: Job) -> dict:
    if job.args["address"] == "Atlantis":
        raise ConnectionError("no carrier delivers to Atlantis")
    return {"tracking": "TRK-1"}
