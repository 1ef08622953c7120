"""How good the centroids are at the defaults: on sensors with spikes, and when a new topic arrives among embeddings.

    python -m benchmarks.quality DATA [--only spikes,topics] [--seeds 10]

DATA holds the folders `beijing`, `smart-building` and `embeddings`.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.tables import titled
from benchmarks.traffic import RECORDED
from peerd.numerics.assign import Centroids
from peerd.points.files import ReadOptions, open_files
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import Workload
from tests.core.harness import Cluster

SPIKY = {"smart-building": (RECORDED["smart-building"][0], 1 / 60), "beijing": (RECORDED["beijing"][0] + ",RAIN", 1)}
USUAL, NEW = ("artifact", "communication", "group", "person", "state"), ("object", "substance", "time")
STEPS = 20  # Batches in a window, at ten points a second.


def spikes(data):
    for name, (fields, rate) in SPIKY.items():
        files = open_files(sorted((data / name).glob("*.csv*")), ReadOptions(tuple(fields.split(","))))
        workload = Workload([file.read() for file in files])
        for k in (6, 8):
            model = replay(Scenario.of(workload, standardize=True, k=k, rate=rate)).models["kmeans"]
            yield name, k, f"{model.cost_ratio:.3f}", f"{model.cost_ratio_95:.3f}", f"{model.out_of_tolerance:.2%}"


class Replicas:
    """Six peers that draw from the usual topics, and later from a new one too."""

    def __init__(self, data, topic, seed):
        self.usual = np.concatenate([np.load(data / f"embeddings/{name}.npy") for name in USUAL]).astype(np.float32)
        self.new = np.load(data / f"embeddings/{topic}.npy").astype(np.float32)
        self.net = Cluster(6, seed, dim=self.new.shape[1])
        self.net.fill(lambda _, count: self.draw(count, 0))
        self.net.settle()

    def draw(self, count, share):
        rng, new = self.net.rng, self.net.rng.binomial(count, share)
        return rng.permutation(np.vstack([rng.choice(self.usual, count - new), rng.choice(self.new, new)]))

    def step(self, share):
        self.net.fill(lambda _, count: self.draw(count // STEPS, share))
        self.net.run(self.net.hosts[0].node.settings.window / STEPS / 10)

    def has_own_centroid(self, share):
        """Whether some centroid gets over half of the new topic, and that is over half of what it gets."""
        centers = self.net.model().centers
        counts = (
            np.bincount(Centroids(centers).nearest(rows)[0], minlength=len(centers)) for rows in (self.new, self.usual)
        )
        new, usual = (each / each.sum() for each in counts)
        return bool(((new > 0.5) & (share * new > (1 - share) * usual)).any())

    def windows_to_notice(self, share):
        for step in range(1, 2 * STEPS + 1):
            self.step(share)
            if self.has_own_centroid(share):
                return step / STEPS
        return None


def topics(data, seeds):
    for topic in NEW:
        delays = [Replicas(data, topic, seed).windows_to_notice(0.1) for seed in range(seeds)]
        seen = [delay for delay in delays if delay]
        yield f"`{topic}` in 10%", f"{len(seen)} of {seeds}", f"{min(seen, default=0)} to {max(seen, default=0)}"
    steady = Replicas(data, NEW[0], 0)
    for _ in range(50 * STEPS):
        steady.step(0)
    yield "None, for 50 windows", f"{steady.net.model().version + steady.net.model('mean').version - 2} new models", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default="spikes,topics")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if "spikes" in options.only:
        header = "Data", "k", "Cost, on average", "At the 95th percentile", "Out of tolerance"
        titled("Against central trimmed k-means, over the nearest 99% of points", header, spikes(options.data))
    if "topics" in options.only:
        header = "New topic", "Got a centroid within two windows", "After, in windows"
        titled("Six peers with sentence embeddings", header, topics(options.data, options.seeds))


if __name__ == "__main__":
    main()
