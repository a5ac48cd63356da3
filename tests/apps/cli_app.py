from backstay_worker import Discard, handler


@handler
def echo(job):
    print("echoing")
    return dict(job.args)


@handler
def item(job):
    if job.args["item"] == "bad":
        raise Discard("a bad item")
    return job.args["item"]


@handler
def blob(job):
    return bytes(range(256))


@handler
def explode(job):
    raise ValueError("it [bold]blew\x1b[2J up")


@handler
def fail_once(job):
    if job.attempt == 1:
        raise Discard("not this time")
    return "recovered"


@handler
def count_down(job):
    print("left:", job.args["left"])
    if job.args["left"]:
        job.enqueue("count_down", {"left": job.args["left"] - 1})
    else:
        job.enqueue("explode", {})
