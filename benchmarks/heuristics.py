"""What each heuristic in `peerd/core/tuning.py` saves: the traffic without it, over the traffic with it.

    python -m benchmarks.heuristics DATA [--share 0.2]

Every input runs in full on the tree that forms by itself, and in part, with another seed, on a deep one.
"""

import argparse
import dataclasses
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

from benchmarks.tables import titled
from benchmarks.traffic import RECORDED, STEPWISE, scenario_of
from peerd.core import tuning
from peerd.sim.figures import HEARTBEATS, Score
from peerd.sim.replay import replay
from peerd.sim.scenario import changed

DEEP_SHARE = 0.4
CASES = [(name, deep) for deep in (False, True) for name in (*STEPWISE, *RECORDED)]


def traffic(options, name, deep, without):
    """Bytes on the wire, but for heartbeats, and the share of time out of tolerance."""
    scenario = scenario_of(name, options.data, options.share * (DEEP_SHARE if deep else 1), int(deep))
    if deep:
        scenario = dataclasses.replace(scenario, settings=changed(scenario.settings, fanout=2))
    changes = {without: tuning.OFF[without]} if without else {"OFF": tuning.OFF}
    with patch.multiple(tuning, **changes), patch.object(Score, "cost_ratios", return_value=[]):
        run = replay(scenario)
    error = max(figures.out_of_tolerance for figures in run.models.values())
    return sum(size for kind, size in run.month.items() if kind != HEARTBEATS), error


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--share", type=float, default=1.0, help="shorten every input to this share of its rows")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs) as pool:
        runs = {off: [pool.submit(traffic, options, *case, off) for case in CASES] for off in (None, *tuning.OFF)}
        usual = [run.result()[0] for run in runs.pop(None)]
        lines = []
        for off, futures in runs.items():
            sizes, errors = zip(*(run.result() for run in futures), strict=True)
            factors = [size / base for size, base in zip(sizes, usual, strict=True)]
            cells = (f"{factor:.2f}" for factor in (statistics.geometric_mean(factors), *factors))
            lines.append([f"`{off}`", *cells, f"{max(errors):.2%}"])
    labels = (f"{name}, deep" if deep else name for name, deep in CASES)
    titled("Times the bytes on the wire", ["Without", "Geometric mean", *labels, "Most out of tolerance"], lines)


if __name__ == "__main__":
    main()
