"""How often a run reports its progress."""

import re

from tests.simulation.directed import POOLED, job, simulated, workflow
from tests.simulation.users import is_final


async def start_chains(rig, runs, *programs):
    """That many chains, with a step for each program, together on a slow API server."""
    rig.referee.checks = ()
    rig.faults.latency = lambda what="": 0.3
    for number in range(runs):
        steps = [job(f"r{number}{name}", program) for name, program in zip("abc", programs, strict=False)]
        run = workflow(*steps, sequential=True)
        run.name = f"w{number}"
        await rig.submit(run)


async def reports_of_progress(rig, runs):
    """For each of that many chains of three steps."""
    await start_chains(rig, runs, POOLED, POOLED, POOLED)
    assert await rig.until(lambda: all(map(is_final, rig.store.everything("Workflow"))))
    # One of them records the start.
    return len(re.findall(r"store +Workflow \S+ v\d+ Running", rig.story())) / runs - 1


@simulated
async def test_a_run_reports_progress_while_the_operator_has_time(rig):
    assert await reports_of_progress(rig, 1) >= 1


@simulated
async def test_reports_of_progress_give_way_to_steps_that_wait_for_the_operator(rig):
    assert await reports_of_progress(rig, 100) < 1


@simulated
async def test_a_report_that_was_put_off_is_made_once_the_operator_has_caught_up(rig):
    await start_chains(rig, 100, POOLED, {"external": True})

    def count(kind, field, value):
        return sum(each.get("status", {}).get(field) == value for each in rig.store.everything(kind))

    assert await rig.until(lambda: count("Job", "phase", "Awaiting") == 100)
    assert await rig.until(lambda: count("Workflow", "progress", "1/2") == 100, seconds=15)
