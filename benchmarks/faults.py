"""Seeded fault runs in the simulator.

python -m benchmarks.faults                  10,000 seeds, on every core
python -m benchmarks.faults --replay 1234    one seed, with its faults and the traceback
"""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.tables import row, table
from tests.faults import runs


def attempt(seed: int) -> tuple[runs.Outcome | str, float]:
    began = time.process_time()
    try:
        outcome: runs.Outcome | str = runs.run(seed)
    except Exception as error:
        outcome = f"{type(error).__name__}: {error}"
    return outcome, time.process_time() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10_000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    parser.add_argument("--replay", type=int, metavar="SEED")
    options = parser.parse_args()
    if options.replay is not None:
        print(runs.run(options.replay, print))
        return 0

    seeds = range(options.first, options.first + options.seeds)
    passed, cpu = [], 0.0
    with ProcessPoolExecutor(options.jobs) as pool:
        for seed, (outcome, seconds) in zip(seeds, pool.map(attempt, seeds, chunksize=10), strict=True):
            cpu += seconds
            if isinstance(outcome, str):
                print(f"FAILED: python -m benchmarks.faults --replay {seed}  # {outcome}", flush=True)
            else:
                passed.append(outcome)
            if sys.stderr.isatty():
                print(f"{seed - options.first + 1} of {len(seeds)}", end="\r", file=sys.stderr)

    print()
    table("Seeds", "Failed", "Steps checked", "CPU")
    row(f"{len(seeds):,}", len(seeds) - len(passed), f"{sum(each.steps for each in passed):,}", f"{cpu:.0f} s")
    if passed:
        print()
        table("Virtual seconds after the last fault", "Median", "99%", "Longest")
        for ending in runs.JOIN_SECONDS:
            for label, name in (("one tree", "joined_after"), ("one model that fits, in silence", "settled_after")):
                if times := [getattr(each, name) for each in passed if each.ending == ending]:
                    row(f"{ending}: {label}", *(f"{figure:.1f}" for figure in np.percentile(times, [50, 99, 100])))
        print()
        table("Fault", "Times")
        for kind, count in sorted(sum((each.faults for each in passed), Counter()).items()):
            row(kind, f"{count:,}")
    return int(len(passed) < len(seeds))


if __name__ == "__main__":
    sys.exit(main())
