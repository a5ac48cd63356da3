"""A purchase that registers its own follow-up work, and asks a person for help when that fails."""

from backstay_worker import Job, handler


@handler
def purchase(job: Job) -> dict:
    order = {"order": job.args["order"], "address": job.args["address"]}
    wait = job.args.get("wait", "1d")
    print(f"charging for order {order['order']}")
    # The purchase waits for this child, but the next one does not.
    job.register(notify, order, mode="non_blocking")
    # The purchase and the next child both wait for this one.
    job.register(
        complete_order, order, at=wait, retry={"max_attempts": 2, "backoff": "500ms"}, rescue=ask_for_help
    )
    # Nothing waits for this one.
    job.register(mark_complete, order, mode="fire_and_forget", at=wait)
    return {"purchased": order["order"]}


@handler
def notify(job: Job) -> None:
    print(f"telling the customer about order {job.args['order']}")


@handler
def complete_order(job: Job) -> dict:
    if job.args["address"] == "Atlantis":
        raise ConnectionError("no carrier delivers to Atlantis")
    return {"shipped": job.args["order"]}


@handler
def ask_for_help(job: Job) -> None:
    """The rescue. Its child holds no pod and no slot while it waits for a person."""
    name = f"help-order-{job.args['order']}"
    print(f"ship order {job.args['order']} by hand, then run: backstay complete {name}")
    job.register(None, external=True, name=name, await_timeout="7d")


@handler
def mark_complete(job: Job) -> dict:
    return {"closed": job.args["order"]}
