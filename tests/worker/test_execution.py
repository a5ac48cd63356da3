import asyncio
import sys
from datetime import UTC, datetime, timedelta

import pytest

from backstay_worker import Cancel, Discard, Retry, Snooze, codec, handler, wire
from backstay_worker.runner.execution import execute
from tests.worker.fake_gateway import assignment, batch_of


class Services:
    def __init__(self, **outputs):
        self.outputs = outputs
        self.asked = []

    def output(self, step):
        self.asked.append(step)
        return self.outputs[step]

    def count(self, labels, completed):
        return len(labels)


def run(function, services=None, **fields):
    return execute(assignment(**fields), function, services or Services(), wait=asyncio.run)


def raises(error):
    def function(job):
        job.enqueue("dropped")
        raise error

    return function


@handler("purchase.notify")
def notify(job):
    pass


def test_the_job_has_the_input():
    def function(job):
        return [
            job.name,
            job.namespace,
            job.workflow,
            job.args,
            job.attempt,
            job.key,
            job.traceparent,
            job.forward,
        ]

    result = run(function, args={"a": b"1"}, name="n", workflow="w", attempt=2, traceparent="t")
    assert codec.decode(result["output"]) == ["n", "shop", "w", {"a": b"1"}, 2, "key", "t", None]


def test_an_undo_sees_the_forward_attempt():
    forward = {"args": {"a": 1}, "output": None, "error": "boom", "key": "k"}
    assert codec.decode(run(lambda job: job.forward._asdict(), forward=forward)["output"]) == forward


@pytest.mark.parametrize(
    ("error", "outcome", "message", "after"),
    [
        (Retry("busy", after=timedelta(minutes=1)), "retry", "busy", 60),
        (Discard("no"), "discard", "no", None),
        (Cancel(), "cancel", "", None),
        (Snooze(1.5), "snooze", "snoozed for 1.5s", 1.5),
        (KeyError("x"), "retry", "KeyError: 'x'", None),
        (SystemExit(0), "retry", "SystemExit: 0", None),
        (asyncio.CancelledError(), "retry", "CancelledError", None),
    ],
)
def test_outcomes(error, outcome, message, after):
    result = run(raises(error))
    assert (result["outcome"], result["message"], result.get("after")) == (outcome, message, after)
    assert result["started"]
    assert "children" not in result


def test_the_traceback_is_the_handlers_and_is_bounded():
    result = run(raises(ValueError("x" * 100_000 + "end")))
    assert len(result["message"]) <= wire.MAX_MESSAGE
    assert len(result["detail"]) <= wire.MAX_DETAIL
    assert "test_execution.py" in result["detail"].splitlines()[1]
    assert result["detail"].endswith("end\n")


def test_reraise_lets_the_exception_out():
    with pytest.raises(Snooze):
        execute(assignment(), raises(Snooze(1)), Services(), wait=asyncio.run, reraise=True)


def test_async_handlers():
    async def function(job):
        return await asyncio.sleep(0, 5)

    assert run(function)["output"] == "5"


def test_an_unknown_handler_suggests_the_nearest():
    result = run({"charge": notify}, handler="chrage")
    assert (result["outcome"], result["reason"], result["started"]) == ("discard", "UnknownHandler", False)
    assert "did you mean 'charge'?" in result["message"]


@pytest.mark.parametrize("unit", [b"\xff", "\x01"])
def test_the_output_limit_is_exact(unit):
    assert codec.decode(run(lambda job: unit * codec.MAX_VALUE)["output"]) == unit * codec.MAX_VALUE
    result = run(lambda job: unit * (codec.MAX_VALUE + 1))
    assert (result["outcome"], result["reason"]) == ("discard", "BadOutput")
    assert "921601 bytes, and the limit is 921600" in result["message"]


def test_an_output_that_is_not_json_is_discarded():
    result = run(lambda job: {"ids": {1}})
    assert (result["outcome"], result["reason"]) == ("discard", "BadOutput")
    assert "output['ids']" in result["message"]


def test_outputs_are_fetched_only_when_read():
    def function(job):
        assert list(job.outputs) == ["small", "large"]
        assert "large" in job.outputs
        return [job.outputs["small"], job.outputs["far"], job.outputs["far"]]

    services = Services(large=2, far=3)
    assert run(function, services, deps=["small", "large"], outputs={"small": 1})["output"] == "[1,3,3]"
    assert services.asked == ["far"]


def test_children():
    def function(job):
        job.register(
            notify,
            {"snake_case": b"x"},
            at=timedelta(days=1),
            retry={"max_attempts": 2, "max_backoff": 1.5},
            labels={"my_label": "a"},
            timeout="1h",
            rescue=notify,
            compensate={"handler": "undo", "args": {"a_b": 1.0}, "await_timeout": 0.0001},
        )
        job.register(None, external=True, mode="non_blocking")
        job.enqueue("later", at=datetime(2030, 1, 2, tzinfo=UTC), unique={"period": 60}, serial_key="a_b")

    first, second, third = run(function)["children"]
    assert first == {
        "handler": "purchase.notify",
        "mode": "blocking",
        "args": '{"snake_case":{"$bytes":"eA=="}}',
        "task": {
            "delay": "86400000ms",
            "retry": {"maxAttempts": 2, "maxBackoff": "1500ms"},
            "labels": {"my_label": "a"},
            "timeout": "1h",
            "rescue": {"handler": "purchase.notify"},
            "compensate": {"handler": "undo", "argsJson": '{"a_b":1.0}', "awaitTimeout": "1ms"},
        },
    }
    assert second == {"handler": None, "mode": "non_blocking", "args": "{}", "task": {"external": True}}
    assert third["mode"] == "fire_and_forget"
    assert third["task"] == {
        "runAt": "2030-01-02T00:00:00Z",
        "unique": {"period": "60000ms"},
        "serialKey": "a_b",
    }


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda job: [job.enqueue("a") for _ in range(sys.maxsize)], "1000 children"),
        (lambda job: [job.enqueue("a", {"a": "x" * 900_000}) for _ in range(20)], "the children come to"),
        (lambda job: job.enqueue("a", [1]), "args must be a dict"),
        (lambda job: job.enqueue("a", {"a": {1}}), "args['a']"),
        (lambda job: job.enqueue("a", {"a": "x" * codec.MAX_VALUE}), "the limit is 921600"),
        (lambda job: job.enqueue(print), "is not a handler"),
        (lambda job: job.register(None), "external=True"),
        (lambda job: job.register("a", mode="async"), "use one of blocking"),
        (lambda job: job.enqueue("a", at=datetime.min), "no time zone"),  # noqa: DTZ901
        (lambda job: job.enqueue("a", at=1, delay=2), "only one of"),
    ],
)
def test_a_bad_child_discards_the_attempt(function, message):
    result = run(function)
    assert (result["outcome"], result["reason"]) == ("discard", "Invalid")
    assert message in result["message"]


def test_each_item_has_its_own_job():
    def function(job):
        job.args["list"].append(job.args["item"])
        job.outputs["dep"].append(0)
        return [job.args, job.key, job.attempt, job.forward.key, job.outputs["dep"]]

    batch = batch_of(
        "ab", indexes=[7, 9], args=[{"x": 1}, {}], attempts=[1, 3], forwards=[{"key": "f"}, {"key": "g"}]
    )
    result = run(function, Services(dep=[]), args={"list": [], "x": 0}, batch=batch)
    assert codec.decode(result["output"]) == [
        [{"list": ["a"], "x": 1, "item": "a"}, "key-7", 1, "f", [0]],
        [{"list": ["b"], "x": 0, "item": "b"}, "key-9", 3, "g", [0]],
    ]


def test_each_item_has_its_own_fate():
    def function(job):
        job.register("child", job.args, mode="blocking" if job.args["item"] == 1 else "fire_and_forget")
        return 1 / (job.args["item"] < 2)

    result = run(function, batch=batch_of(range(10)))
    assert (result["outcome"], result["reached"]) == ("batch", 10)
    assert codec.decode(result["output"]) == [1.0] + [None] * 9
    assert [child["args"] for child in result["children"]] == ['{"item":0}']
    assert [(f["position"], f["outcome"]) for f in result["failures"][:2]] == [(1, "discard"), (2, "retry")]


def test_many_failures_of_one_kind_leave_tracebacks_for_another():
    result = run(lambda job: {}[0] if job.args["item"] == 59 else 1 / 0, batch=batch_of(range(60)))
    assert ["detail" in failure for failure in result["failures"]] == [True] * 50 + [False] * 9 + [True]


def test_a_batch_ends_once_its_result_reaches_the_operators_limit():
    assert run(lambda job: "x" * 40, batch=batch_of(range(10)) | {"result_limit": 100})["reached"] == 3


@pytest.mark.parametrize("output", ["x" * 500_000, '"' * 200_000], ids=["plain", "quotes"])
def test_a_heavy_batch_ends_early(output):
    result = run(lambda job: output, batch=batch_of(range(40)))
    assert 0 < result["reached"] < 40
    assert len(codec.encode(result)) <= wire.MAX_BATCH_BODY
    assert codec.decode(result["output"]) == [output] * result["reached"] + [None] * (40 - result["reached"])


def test_a_batch_ends_early_rather_than_register_without_end():
    result = run(lambda job: job.enqueue("child"), batch=batch_of(range(1500)))
    assert result["reached"] == len(result["children"]) == wire.MAX_CHILDREN
