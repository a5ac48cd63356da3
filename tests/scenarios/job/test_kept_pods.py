"""`podTtl` and `failedPodTtl`."""

from tests.scenarios.stage import only_pods, step


@only_pods
def test_a_pod_is_kept_for_as_long_as_the_outcome_of_its_attempt_says(stage, backstay):
    pods = backstay._simulation.launcher._pods
    stage.script("a", OSError(), None)
    report = stage.run(step("a"), step("b", podTtl="5m"), podTtl="0s", failedPodTtl="1h")
    failed, own = report.steps["a"].errors[0].pod, report.steps["b"].pod
    for wait, kept in (("10s", {failed, own}), ("10m", {failed}), ("1h", set())):
        backstay.advance(wait)
        assert {name for _, name in pods} == kept
