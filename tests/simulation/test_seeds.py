"""Seeds run in a process of their own, which fixes the order of sets as a replay does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.faults import RATES
from tests.simulation.sabotage import SABOTAGE
from tests.simulation.scenario import simulate
from tests.simulation.users import COMMANDS

pytestmark = pytest.mark.timeout(600)

SIGNS_OF_SIZE = {
    "a ledger is stored apart": r"ConfigMap \S+-ledger-",
    "an input is stored apart": r"ConfigMap \S+-input-",
    "an output has several parts": r"ConfigMap \S+-output-\w+-\w+-1 ",
    "a batch ends early": r"\d+ of \d+ items are left\n",
    "an automatic batch meets a slow item": r"meets a slow item after [1-9]",
    "an item with children is handed on": r" takes #\d+ do \S+ over",
    "the live log has segments, and is rewritten": r"Journal journal-\S+ v\d+ gone",
    "a record has segments": r"Journal record-\S+-\w{10}-0 ",
    "a run is reopened from its record": r"reopens the family",
    "the journal is switched on at a restart": r"(?s)journal off\n.*opens the family",
}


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
    [9939, 16036, 16498],
    ids=["a receipt is replaced", "two leaders store one report", "a run ends while it is read back"],
)
def test_rare_faults_stay_mended(seed):
    done = simulation("--seeds", f"{seed}:{seed + 1}")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("seed", [1086, 2854], ids=["switched off", "refused"])
def test_a_cancel_stops_its_chain_while_the_journal_is(seed):
    done = simulation("--chains", "--seeds", f"{seed}:{seed + 1}")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("work", ["--batches", "--chains"])
def test_the_entries_of_batches_keep_the_promises(work):
    done = simulation(work, "--seeds", "0:40")
    assert done.returncode == 0, f"{done.stdout}Replay one with: python -m tests.simulation {work} SEED"
    assert "40 of 40 seeds clean" in done.stdout


def test_a_seed_replays_exactly():
    first, second = (simulation("7").stdout for _ in range(2))
    assert first == second
    assert " fault " in first
    assert " run " in first


def test_the_seeds_meet_every_fault_and_command_and_cross_the_size_limits():
    unmet = {*RATES, *COMMANDS, *SIGNS_OF_SIZE}
    for seed in range(300):
        rig = simulate(seed)
        story = rig.story()
        crossed = {what for what, sign in SIGNS_OF_SIZE.items() if re.search(sign, story)}
        if not (unmet := unmet - rig.faults.struck.keys() - crossed):
            break
    assert not unmet


@pytest.mark.parametrize(
    ("safeguard", "complaint"),
    [
        ("undo-order", "undo order: .* before .* was undone"),
        ("waiting-for-pods", " while "),
        ("keeping-jobs", "repeat: |lost: |unearned: |undo: "),
    ],
)
def test_a_missing_safeguard_is_noticed(safeguard, complaint):
    done = simulation("--without", safeguard, "--seeds", "200:2000", "--first")
    assert done.returncode == 1
    assert re.search(complaint, done.stdout), done.stdout
    seed = re.search(r"^seed (\d+)", done.stdout, re.MULTILINE)[1]
    assert simulation(seed).returncode == 0, "this seed fails with the safeguard too"


@pytest.mark.parametrize(
    ("act", "done"),
    [("acknowledging", "acknowledged"), ("sending", "sent"), ("refusing", "refused as unknown")],
)
def test_an_answer_to_a_runner_that_precedes_its_commit_is_noticed(act, done):
    with SABOTAGE[f"committing-before-{act}"]():
        complaints = (each for seed in range(300) for each in simulate(seed).referee.violations)
        assert any(f"was {done} before it was stored" in each for each in complaints)
