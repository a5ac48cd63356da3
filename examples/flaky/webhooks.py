"""The handler of the flaky example. It sends nothing: the arg `downFor` stands in for an outage."""

from backstay_worker import Discard, Job, handler


@handler
def deliver(job: Job) -> dict:
    url = job.args["url"]
    if not url.startswith("https://"):
        # No retry can mend this, so none is made.
        raise Discard(f"{url} is not an https URL")
    if job.attempt <= job.args.get("downFor", 0):
        # Any other exception is retried after the backoff.
        raise ConnectionError(f"{url} answered 503")
    return {"delivered": url, "attempt": job.attempt}
