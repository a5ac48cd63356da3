import hashlib
from pathlib import Path

MANIFEST = Path(__file__).with_name("token.yaml")
TOKEN = "tok_" + hashlib.sha256(b"not-a-real-key").hexdigest()
COUNTS = {"customers": 120, "orders": 450, "tickets": 30, "total": 600}


def test_three_steps_get_the_token_at_once(backstay):
    backstay.apply(MANIFEST)
    backstay.refute_enqueued(handler="count")

    backstay.drain(attempts=1)

    waiting = backstay.enqueued(handler="count", args={"token": TOKEN})
    assert {job.step for job in waiting} == {"customers", "orders", "tickets"}
    backstay.refute_enqueued(handler="gather")


def test_the_token_is_kept_out_of_the_report(backstay):
    [run] = backstay.apply(MANIFEST)

    assert run.result() == COUNTS
    assert backstay.output(run, "login") == {"token": TOKEN}
    assert TOKEN not in repr(run.get(args=True))


def test_backstay_run(run):
    [report] = run()

    assert report["result"] == COUNTS
    assert report["steps"]["login"]["output"] == "<secret>"
