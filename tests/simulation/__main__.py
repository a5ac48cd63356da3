"""Runs seeds: one with its trace, or a range with a line for each that fails and a summary."""

import argparse
import gc
import os
import sys
import time
from contextlib import nullcontext

from tests.simulation import batches, chains, scenario
from tests.simulation.sabotage import SABOTAGE


def replay(simulate, seed):
    rig = simulate(seed)
    print(rig.story())
    return bool(rig.referee.violations)


def sweep(simulate, seeds, *, to_the_end):
    failed = 0
    for count, seed in enumerate(seeds, 1):
        rig = simulate(seed)
        if rig.referee.violations:
            failed += 1
            print(f"seed {seed}: {rig.referee.violations[0]}", flush=True)
            if not to_the_end:
                break
        if count == 20:
            gc.freeze()
        if count % 100 == 0 or count == len(seeds):
            print(
                f"{count - failed} of {count} seeds clean in {time.process_time():.0f} s of CPU", flush=True
            )
    return bool(failed)


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("seed", type=int, nargs="?", help="replay this seed and print its trace")
    which.add_argument("--seeds", metavar="A:B", help="run the seeds from A up to, but not including, B")
    parser.add_argument("--first", action="store_true", help="stop at the first seed that fails")
    parser.add_argument("--without", choices=SABOTAGE, help="take this safeguard out of the operator")
    parser.add_argument("--batches", action="store_true", help="run JobBatches in place of workflows")
    parser.add_argument("--chains", action="store_true", help="run Jobs that each enqueue the next")
    args = parser.parse_args()
    simulate = (batches if args.batches else chains if args.chains else scenario).simulate
    if os.environ.get("PYTHONHASHSEED") != "0":
        # The order of a set of strings decides which of two ready things goes first.
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONHASHSEED": "0"})
    with SABOTAGE[args.without]() if args.without else nullcontext():
        if args.seeds:
            return sweep(simulate, range(*map(int, args.seeds.split(":"))), to_the_end=not args.first)
        return replay(simulate, args.seed)


sys.exit(main())
