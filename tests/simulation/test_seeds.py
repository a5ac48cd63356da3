"""Seeds run in a process of their own, which fixes the order of sets as a replay does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.faults import RATES
from tests.simulation.scenario import simulate
from tests.simulation.users import COMMANDS

pytestmark = pytest.mark.timeout(600)


def simulation(*args):
    command = [sys.executable, "-W", "error", "-m", "tests.simulation", *args]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert not done.stderr
    return done


@pytest.mark.parametrize("seeds", ["0:150", "150:300"])
def test_the_promises_hold(seeds):
    done = simulation("--seeds", seeds)
    assert done.returncode == 0, f"{done.stdout}Replay one with: python -m tests.simulation SEED"
    assert "150 of 150 seeds clean" in done.stdout


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param("454", id="a Job is deleted while its output is written again"),
        pytest.param("7537", id="a retry while the step's Job is being deleted"),
        pytest.param("8598", id="a batch's create lands after the batch was folded"),
        pytest.param("8771", id="a retry while an earlier retry runs"),
        pytest.param("21403", id="a parent is replayed while a run has its serial key"),
    ],
)
def test_the_promises_hold_in_a_rare_case(seed):
    done = simulation(seed)
    assert done.returncode == 0, done.stdout


def test_a_seed_replays_exactly():
    first, second = (simulation("7").stdout for _ in range(2))
    assert first == second
    assert " fault " in first
    assert " run " in first


def test_the_seeds_meet_every_fault_and_command():
    unmet = {*RATES, *COMMANDS}
    for seed in range(300):
        if not (unmet := unmet - simulate(seed).faults.struck.keys()):
            break
    assert not unmet


@pytest.mark.parametrize(
    ("safeguard", "complaint"),
    [
        ("undo-order", "undo order: .* before .* was undone"),
        ("waiting-for-pods", "while .* (was running|runs)"),
        ("keeping-jobs", "repeat: |lost: |unearned: |undo: "),
    ],
)
def test_a_missing_safeguard_is_noticed(safeguard, complaint):
    done = simulation("--without", safeguard, "--seeds", "200:2000", "--first")
    assert done.returncode == 1
    assert re.search(complaint, done.stdout), done.stdout
    seed = re.search(r"^seed (\d+)", done.stdout, re.MULTILINE)[1]
    assert simulation(seed).returncode == 0, "this seed fails with the safeguard too"
