from pathlib import Path

MANIFEST = Path(__file__).with_name("checkout.yaml")


def test_a_failed_shipment_refunds_the_charge_and_then_releases_the_stock(backstay):
    [checkout] = backstay.apply(MANIFEST)
    backstay.drain()
    backstay.assert_enqueued(step="ship", phase="Retryable", attempts=1)

    report = checkout.wait()

    assert (report.phase, report.failed_step) == ("Compensated", "ship")
    reserve, charge = report.steps["reserve"], report.steps["charge"]
    assert charge.compensation.output == {"refunded": charge.output["payment"]}
    assert reserve.compensation.phase == "Completed"


def test_a_charge_that_may_have_gone_through_is_refunded_by_its_key(backstay):
    charge = backstay.stub("charge", TimeoutError("the bank did not answer"))
    [checkout] = backstay.apply(MANIFEST)

    report = checkout.wait()

    [key] = {attempt.key for attempt in charge.calls}
    assert report.steps["charge"].compensation.output == {"refunded": key}
    assert report.steps["ship"].attempts == 0


def test_another_address_gets_a_receipt(backstay):
    [checkout] = backstay.apply(MANIFEST, args={"address": "Lisbon"})

    assert checkout.result() == {"billed": 12}


def test_backstay_run_undoes_in_reverse_order(run):
    [report] = run(status=1)

    assert (report["phase"], report["reason"]) == ("Compensated", "StepFailed")
    reserve, charge, ship, receipt = report["steps"].values()
    assert (ship["phase"], ship["attempts"]) == ("Discarded", 2)
    assert (receipt["phase"], receipt["attempts"]) == ("Cancelled", 0)
    assert charge["compensation"]["finishedAt"] <= reserve["compensation"]["startedAt"]


def test_backstay_run_with_another_address(run):
    [report] = run("--arg", "address=Lisbon")

    assert (report["phase"], report["result"]) == ("Completed", {"billed": 12})
    assert not any(step["compensation"] for step in report["steps"].values())
