from pathlib import Path

import purchases
import pytest

WORKER = Path(__file__).with_name("worker.yaml")


@pytest.fixture
def signal(backstay):
    backstay.apply(WORKER)

    def signal(order, address="Lisbon"):
        args = {"order": order, "address": address}
        return backstay.signal("purchases", purchases.purchase, f"order-{order}", args)

    return signal


def test_a_purchase_registers_three_children(backstay):
    backstay.perform(purchases.purchase, {"order": 42, "address": "Lisbon"})

    assert len(backstay.enqueued(args={"order": 42})) == 3
    backstay.assert_enqueued(handler=purchases.notify, mode="non_blocking", scheduled_at=None)
    backstay.assert_enqueued(handler=purchases.complete_order, mode="blocking", scheduled_in="1d")
    backstay.assert_enqueued(handler=purchases.mark_complete, mode="fire_and_forget", scheduled_in="1d")


def test_the_order_is_completed_a_day_later(backstay, signal):
    purchase = signal(42)
    [waiting] = backstay.enqueued()
    assert (waiting.handler, waiting.args["order"]) == ("purchase", 42)

    backstay.drain(attempts=1)
    assert [job.handler for job in backstay.enqueued()] == [
        "purchase",
        "notify",
        "complete_order",
        "mark_complete",
    ]

    backstay.drain()
    backstay.assert_enqueued(handler=purchases.notify, phase="Completed")
    backstay.assert_enqueued(handler=purchases.complete_order, scheduled_in="1d")
    assert purchase.get().phase == "Awaiting"

    backstay.advance("1d")
    assert purchase.get().phase == "Completed"
    backstay.assert_enqueued(handler=purchases.mark_complete, phase="Completed")
    backstay.refute_enqueued()


def test_a_person_completes_what_could_not_be_shipped(backstay, signal):
    purchase = signal(42, "Atlantis")

    backstay.advance("2d")
    backstay.assert_enqueued(external=True, phase="Awaiting")
    backstay.assert_enqueued(handler=purchases.mark_complete, phase="Registered")

    backstay.complete("help-order-42")
    backstay.drain()
    assert purchase.get().phase == "Completed"
    backstay.assert_enqueued(handler=purchases.mark_complete, phase="Completed")


def test_signals_take_turns_for_one_order_only(backstay, signal):
    first, second, other = signal(42), signal(42), signal(43)

    backstay.drain()
    assert [job.get().reason for job in (first, second, other)] == [
        "AwaitingChildren",
        "SerialKeyHeld",
        "AwaitingChildren",
    ]

    backstay.advance("1d")
    assert [job.get().phase for job in (first, second, other)] == ["Completed", "Awaiting", "Completed"]


def test_backstay_run(run):
    [job] = run()

    assert (job["phase"], job["output"]) == ("Completed", {"purchased": 1})
