from pathlib import Path

MANIFEST = Path(__file__).with_name("tenant.yaml")


def test_the_tenant_goes_live_once_approved(backstay):
    [tenant] = backstay.apply(MANIFEST)
    backstay.drain()
    backstay.assert_enqueued(step="approve", phase="Awaiting")
    backstay.refute_enqueued(step="activate")

    backstay.complete("tenant/approve")

    assert tenant.result() == "acme on the enterprise plan is live"


def test_a_refusal_removes_what_was_made(backstay):
    [tenant] = backstay.apply(MANIFEST)
    backstay.drain()

    backstay.fail("tenant/approve", "no budget")

    report = tenant.wait()
    assert report.phase == "Compensated"
    assert "no budget" in report.message
    assert "database/owner" in report.steps["database"].compensation.output
    assert "config" in report.steps["configure"].compensation.output


def test_three_days_of_silence_are_a_refusal(backstay):
    [tenant] = backstay.apply(MANIFEST)

    backstay.advance("3d")

    report = tenant.get()
    assert (report.phase, report.steps["approve"].reason) == ("Compensated", "AwaitTimeout")


def test_backstay_run_needs_no_approval_for_a_trial(run):
    [report] = run("--arg", "plan=trial")

    assert report["steps"]["approve"]["phase"] == "Skipped"
    assert report["result"] == "acme on the trial plan is live"
