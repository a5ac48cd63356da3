"""`enqueued`, its assertions, and `perform`."""

from datetime import timedelta
from unittest.mock import ANY

import pytest

from backstay_worker import Discard, handler


@handler("order.buy")
def buy(job):
    job.register("notify", {"order": job.args["order"]})
    job.register("close", {"order": job.args["order"]}, at=timedelta(days=1), priority=4)
    job.enqueue("archive")
    return {"bought": job.args["order"]}


@pytest.fixture
def shop(backstay):
    idle = dict.fromkeys(["notify", "close", "archive"], lambda job: None)
    backstay.worker("shop", handlers={"order.buy": buy, **idle}, queue="orders")
    return backstay


def test_filters(shop):
    shop.enqueue("shop", "notify", {"to": {"id": 1, "name": "a"}, "raw": b"\0"}, labels={"a": "1", "b": "2"})
    shop.enqueue("shop", buy, {"order": 2}, priority=3, delay="1h")
    first, second = shop.enqueued()
    assert (first.handler, first.phase, first.queue, first.attempts) == ("notify", "Available", "orders", 0)
    assert shop.enqueued(args={"to": {"id": 1}, "raw": b"\0"}, labels={"a": "1"}) == [first]
    assert shop.enqueued(handler=buy, worker="shop", priority=3, args={"order": ANY}) == [second]
    assert shop.enqueued(phase="Scheduled", scheduled_in="1h") == [second]
    assert shop.enqueued(scheduled_at=shop.now + timedelta(hours=1)) == [second]
    shop.refute_enqueued(args={"order": 3})


def test_final_jobs_show_only_when_their_phase_is_asked_for(shop):
    shop.enqueue("shop", "notify")
    shop.drain()
    shop.refute_enqueued()
    assert shop.assert_enqueued(phase="Completed").attempts == 1


def test_a_failed_assertion_shows_what_is_enqueued(shop):
    shop.enqueue("shop", "notify", {"order": 1}, priority=3)
    with pytest.raises(AssertionError, match=r"(?s)with priority=0.*'notify'.*'order': 1.*priority=3"):
        shop.assert_enqueued(priority=0)
    with pytest.raises(AssertionError, match=r"(?s)1 enqueued with priority=3.*'order': 1"):
        shop.refute_enqueued(priority=3)


def test_a_mistyped_filter_does_not_pass_for_an_empty_queue(shop):
    with pytest.raises(TypeError, match="did you mean 'priority'"):
        shop.refute_enqueued(priorty=3)
    with pytest.raises(ValueError, match="not a phase"):
        shop.refute_enqueued(phase="available")


def test_children_show_before_their_turn(shop):
    shop.enqueue("shop", buy, {"order": 7})
    shop.drain(attempts=1)
    shop.assert_enqueued(handler="notify", phase="Available", worker="shop", args={"order": 7})
    shop.assert_enqueued(
        handler="close", phase="Registered", worker="shop", args={"order": 7}, priority=4, scheduled_in="1d"
    )
    shop.assert_enqueued(handler="archive", phase="Registered", worker="shop", queue="orders")
    shop.drain()
    shop.refute_enqueued(handler="notify")
    assert [job.phase for job in shop.enqueued(handler="close")] == ["Scheduled"]
    shop.advance("1d")
    shop.refute_enqueued()


@pytest.mark.parametrize("name", [buy, "order.buy"])
def test_perform_returns_the_output_and_shows_the_children(shop, name):
    assert shop.perform(name, {"order": 7}) == {"bought": 7}
    modes = [(job.handler, job.mode) for job in shop.enqueued()]
    assert modes == [("notify", "blocking"), ("close", "blocking"), ("archive", "fire_and_forget")]
    shop.assert_enqueued(handler="close", scheduled_in="1d", args={"order": 7})
    assert shop.drain() == 0


def test_perform_lets_exceptions_out(backstay):
    async def refuse(job):
        raise Discard(f"{job.attempt} {job.outputs['a']} {job.forward.output}")

    with pytest.raises(Discard, match="2 3 4"):
        backstay.perform(refuse, attempt=2, outputs={"a": 3}, forward={"output": 4})
    with pytest.raises(KeyError, match="order"):
        backstay.perform(buy)


def test_perform_counts_what_is_enqueued(shop):
    shop.enqueue_many("shop", "notify", [{}, {}], labels={"batch": "a"})
    assert shop.perform(lambda job: [job.count({"batch": each}) for each in "ab"]) == [2, 0]


def test_perform_suggests_a_handler(shop):
    with pytest.raises(LookupError, match="did you mean 'notify'"):
        shop.perform("notfy")
