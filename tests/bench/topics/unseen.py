"""Whether `report` accuses an innocent rank once a part of the trace is missing."""

import os
import sys

from bench import Result, row
from support import scenarios

TRIALS = 30


@row
def missing_parts(bench):
    """Written jobs of 12 kinds, cut, damaged, paused or short of events. SEED chooses others."""
    first = int(os.environ.get("SEED", 100))
    seeds = range(first, first + bench.size(10, 1))
    trials = bench.size(TRIALS, 1)
    wrong, named, total = [], 0, 0
    for seed in seeds:
        for fault in scenarios.FAULTS:
            mistakes, right = scenarios.new_accusations(bench.directory, fault, seed, trials)
            wrong, named, total = wrong + mistakes, named + right, total + trials
    for mistake in wrong:
        print(mistake, file=sys.stderr)
    yield Result(f"accused an innocent rank, of {total} reports", len(wrong), "runs", at_most=0)
    yield Result("named just whom the whole trace does", 100 * named / total, "%")
