"""An external task's `answer`."""

import pytest

from backstay.client.errors import WrongState
from tests.scenarios.stage import gate, only_pods, readable, step

ANSWER = {"rollout": {"enum": ["canary", "full"], "default": "canary"}, "ticket": {"required": True}}
WRONG = [
    (None, "ticket is required"),
    ([1], "must be a mapping"),
    ({"tiket": 1}, "did you mean 'ticket'"),
    ({"ticket": 1, "rollout": "all"}, "rollout must be one of"),
]


@pytest.mark.parametrize("moment", ["early", "waiting", "held"])
def test_only_an_answer_that_fits_is_taken_and_it_gets_the_defaults(stage, backstay, moment):
    sign = gate("sign", "a", answer=ANSWER, awaitTimeout="1h")
    run = stage.submit(step("a", delay="1m"), sign, result="${steps.sign.output}", onFailure="Hold")
    backstay.advance({"early": "1s", "waiting": "2m", "held": "2h"}[moment])
    for output, said in WRONG:
        with pytest.raises(WrongState, match=said):
            backstay.complete(run, output, step="sign")
    backstay.complete(run, {"ticket": 7}, step="sign")
    assert run.result() == {"rollout": "canary", "ticket": 7}


@only_pods
def test_a_job_says_what_it_takes_and_checks_a_large_answer(stage, backstay):
    job = stage.enqueue("a", external=True, answer={"change_id": {"type": "string", "description": "why"}})
    backstay.drain()
    assert backstay.get(job).message.endswith("its answer takes change_id (string, optional: why)")
    with pytest.raises(WrongState, match="not 7: put it in quotes;"):
        backstay.complete(job, {"change_id": 7})
    with pytest.raises(WrongState, match="must be a string"):
        backstay.complete(job, {"change_id": ["x" * 9000]})
    backstay.complete(job, {"change_id": "x" * 9000})
    assert job.result() == {"change_id": "x" * 9000}


def test_a_secret_answer_is_checked_and_never_quoted(stage, backstay):
    sign = gate("sign", answer=ANSWER, output={"store": "Secret"})
    run = stage.submit(sign, step("a", "sign", args={"got": "${steps.sign.output}"}))
    backstay.drain()
    with pytest.raises(WrongState, match="does not fit") as refusal:
        backstay.complete(run, {"ticket": 1, "rollout": "hunter2"}, step="sign")
    backstay.complete(run, {"ticket": "hunter2"}, step="sign")
    assert run.wait().completed
    assert stage.jobs("a")[0].args["got"] == {"rollout": "canary", "ticket": "hunter2"}
    public = [readable(each) for kind in ("Job", "Workflow", "ConfigMap") for each in stage.objects(kind)]
    assert "hunter2" not in "".join([*public, str(refusal.value)])


@only_pods
@pytest.mark.parametrize("task", [step("a"), {"name": "a", "delay": "1s"}])
def test_only_an_external_task_declares_one(stage, task):
    assert "answer: only an external task" in stage.run(task | {"answer": ANSWER}).message
