"""Deterministic simulation: the real operator, under faults, judged by a separate record of what ran.

`python -m tests.simulation SEED` replays one seed and prints its trace; `--seeds A:B` runs many.
"""
