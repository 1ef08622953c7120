"""The simulator itself: traffic against the number of peers, and its speed.

python -m benchmarks.simulator [scale] [speed]
"""

import argparse
import time

import numpy as np

from benchmarks.tables import row, table
from peerd.sim import workloads
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario

SLOW = {"bucket": 1.0, "tau": 2.0, "refresh": 0}


def scale():
    """The paper's workload at k = 2, for two epochs of 200 rows, on a tree that forms by itself."""
    table("Peers", "Depth", "Mean: messages a peer", "Out of tolerance", "k = 2: messages a peer", "Out of tolerance")
    for peers in (100, 300, 1000, 3000):
        workload = workloads.paper(workloads.Size(peers, 400, 50, 2), np.random.default_rng(0), epochs=2)
        run = replay(Scenario.of(workload, **SLOW))
        cells = (
            (f"{each.traffic.messages / peers:.1f}", f"{each.out_of_tolerance:.2%}") for each in run.models.values()
        )
        row(f"{peers:,}", run.depth, *(cell for pair in cells for cell in pair))


def speed():
    """All is timed: forming the tree, the replay, the error at every tick and central k-means."""
    table("Workload", "k", "Peer-rows", "Peer-rows a CPU second")
    for name, k, rows in (("steps", 0, 10_000), ("steps", 6, 10_000), ("paper", 2, 2500), ("embeddings", 6, 4000)):
        scenario = Scenario.of(workloads.generate(name, rows=rows), k=k, **SLOW)
        began = time.process_time()
        points = replay(scenario).points
        row(name, k, f"{points:,}", f"{points / (time.process_time() - began):,.0f}")


def main():
    parts = {part.__name__: part for part in (scale, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="default: all")
    chosen = parser.parse_args().parts or parts
    if set(chosen) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for name in chosen:
        print(f"\n{parts[name].__doc__}\n")
        parts[name]()


if __name__ == "__main__":
    main()
