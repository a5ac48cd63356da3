from pathlib import Path

MANIFEST = Path(__file__).with_name("transaction.yaml")


def test_each_step_gets_what_the_earlier_ones_returned(backstay):
    [transfer] = backstay.apply(MANIFEST, args={"payee": "bob"})

    backstay.drain(attempts=1)
    backstay.assert_enqueued(handler="debit", args={"payer": "alice", "total": 102})
    backstay.drain(attempts=1)
    backstay.assert_enqueued(handler="journal", args={"book": "transfers", "debited": "102 from alice"})
    backstay.drain(attempts=1)
    backstay.assert_enqueued(handler="report", args={"book": "transfers"})

    result = transfer.result()
    assert (result["entry"], result["credited"]) == ("transfers: 102 from alice", "100 to bob")


def test_a_late_failure_rewinds_every_step_in_reverse(backstay):
    [transfer] = backstay.apply(MANIFEST)

    ran = []
    while due := backstay.enqueued(phase="Available"):
        ran += [job.handler for job in due]
        backstay.drain(attempts=1)

    assert ran[:5] == ["quote", "debit", "journal", "report", "credit"]
    assert ran[5:] == ["withdraw_report", "reverse_entry", "reverse_debit"]
    assert transfer.get().phase == "Compensated"


def test_backstay_run(run):
    [report] = run(status=1)

    assert (report["phase"], report["reason"]) == ("Compensated", "StepFailed")
    _, debit, books, credit = report["steps"].values()
    assert debit["compensation"]["output"] == {"returned": "102 to alice"}
    assert books["compensation"]["finishedAt"] <= debit["compensation"]["startedAt"]
    assert (credit["phase"], credit["compensation"]) == ("Discarded", None)
