"""How good the centroids are at the defaults, on sensors with spikes.

    python -m benchmarks.quality DATA

DATA holds the folders `beijing` and `smart-building`.
"""

import argparse
from pathlib import Path

from benchmarks.tables import titled
from benchmarks.traffic import RECORDED
from peerd.points.files import ReadOptions, open_files
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import Workload

SPIKY = {"smart-building": (RECORDED["smart-building"][0], 1 / 60), "beijing": (RECORDED["beijing"][0] + ",RAIN", 1)}


def spikes(data):
    for name, (fields, rate) in SPIKY.items():
        files = open_files(sorted((data / name).glob("*.csv*")), ReadOptions(tuple(fields.split(","))))
        workload = Workload([file.read() for file in files])
        for k in (6, 8):
            model = replay(Scenario.of(workload, standardize=True, k=k, rate=rate)).models["kmeans"]
            yield name, k, f"{model.cost_ratio:.3f}", f"{model.cost_ratio_95:.3f}", f"{model.out_of_tolerance:.2%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    header = "Data", "k", "Cost, on average", "At the 95th percentile", "Out of tolerance"
    titled("Against central trimmed k-means, over the nearest 99% of points", header, spikes(parser.parse_args().data))


if __name__ == "__main__":
    main()
