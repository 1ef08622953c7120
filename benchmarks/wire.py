"""Bytes at the IP layer for one link and a month, at the defaults and at each stream's own rate.

    python -m benchmarks.wire DATA [--only idle,smart-building,beijing,embeddings] [--share 0.2] [--rivals]

DATA holds the folders `beijing`, `smart-building` and `embeddings`.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.tables import bold, titled
from benchmarks.traffic import RECORDED
from peerd.numerics.scales import standardize
from peerd.points.files import ReadOptions, open_files
from peerd.sim import wire
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import Workload
from peerd.wire import overhead

WINDOW = 2000
EMBEDDING_PEERS = 4
MB = 1e6


def recorded(data, name, share, rate):
    """The peers measure their own scale. The one given here is for the rivals."""
    paths = sorted((data / name).glob("*.csv*"))
    streams = [file.read() for file in open_files(paths, ReadOptions(tuple(RECORDED[name][0].split(","))))]
    rows = WINDOW + round(share * (max(map(len, streams)) - WINDOW))
    return Scenario.of(
        Workload([each[:rows] for each in streams]), scale=standardize(streams), standardize=True, rate=rate
    )


def embeddings(data, rows, rate):
    """Each peer draws from all the topics."""
    pool, rng = (
        np.concatenate([np.load(path) for path in sorted(data.glob("embeddings/*.npy"))]),
        np.random.default_rng(0),
    )
    streams = [pool[rng.integers(len(pool), size=WINDOW + rows)].astype(float) for _ in range(EMBEDDING_PEERS)]
    return Scenario.of(Workload(streams), rate=rate)


# Each stream's label, how to make it, and its target: megabytes, or a number of times under sending every point.
STREAMS = {
    "idle": (
        "No new points, 384 dimensions",
        lambda data, share: embeddings(data, 1, 1 / (share * 7 * 86400)),
        2.5,
        None,
    ),
    "smart-building": (
        "`smart-building`, a row a minute",
        lambda data, share: recorded(data, "smart-building", share, 1 / 60),
        2.5,
        None,
    ),
    "beijing": ("`beijing`'s rows, one a second", lambda data, share: recorded(data, "beijing", share, 1), None, 30),
    "embeddings": (
        "Steady `embeddings`, ten a second",
        lambda data, share: embeddings(data, round(share * 36_000), 10),
        None,
        1000,
    ),
}


def measure(name, options):
    label, make, most, times = STREAMS[name]
    scenario, began = make(options.data, options.share), time.process_time()
    run = replay(scenario)
    month = sum(run.month.values())
    every_point = overhead.every_point(scenario.settings.dim, scenario.rate, scenario.settings.bucket)
    error = max(figures.out_of_tolerance for figures in run.models.values())
    line = [
        label,
        bold(f"{month / MB:,.2f}", month > (most * MB if most else every_point / times)),
        f"{most} MB" if most else f"{times:,} times",
        "-" if name == "idle" else f"{every_point / MB:,.1f} ({every_point / month:,.1f}×)",
        bold(f"{error:.2%}", error > 0.01),
    ]
    rivals = wire.compare(scenario, run) if options.rivals and name != "idle" else None
    print(f"{name}: {time.process_time() - began:.0f} s of CPU", file=sys.stderr)
    return line, run.month, rivals


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default=",".join(STREAMS), help="default: %(default)s")
    parser.add_argument("--share", type=float, default=1.0, help="of the rows that follow the first window")
    parser.add_argument("--rivals", action="store_true", help="add batches and the timer, with their delays")
    options = parser.parse_args()
    results = {name: measure(name, options) for name in options.only.split(",")}

    header = "Stream", "peerd", "Target", "Every point", "Out of tolerance"
    titled("MB a link-month", header, (line for line, _, _ in results.values()))
    kinds = sorted({kind for _, month, _ in results.values() for kind in month})
    by_kind = ([kind, *(f"{month.get(kind, 0) / MB:,.2f}" for _, month, _ in results.values())] for kind in kinds)
    titled("By kind of message; the first in a packet pays for its headers", ("Kind", *results), by_kind)
    if compared := {name: rivals for name, (_, _, rivals) in results.items() if rivals}:
        lines = (
            [label, *(f"{each[key].month / MB:,.1f} ({each[key].delay:,.1f} s)" for each in compared.values())]
            for key, label in wire.LABELS.items()
        )
        titled("MB a link-month, and the delay in seeing a jump", ("", *compared), lines)


if __name__ == "__main__":
    main()
