"""How often k-means gives a centroid to a new topic that arrives in a tenth of the embeddings, within two windows.

python -m benchmarks.topics DATA
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import drift_data, tables
from tests.core.harness import Cluster, distances

SHARE, STEPS = 0.1, 20
RUNS = {1: 30, 6: 5}  # By the number of peers.


def is_found(topics, topic, peers, seed):
    """Whether the topic makes up most of some cluster."""
    net, rng = Cluster(peers, seed, dim=384), np.random.default_rng(seed)

    def draw(count, share):
        points, new = rng.choice(topics["usual"], count), rng.random(count) < share
        points[new] = rng.choice(topics[topic], new.sum())
        return points

    net.fill(lambda _, count: draw(count, 0))
    net.settle()
    for _ in range(2 * STEPS):
        net.fill(lambda _, count: draw(count // STEPS, SHARE))
        net.run(10)
    centers = net.model().centers
    new, usual = (distances(topics[name], centers).argmin(axis=1) for name in (topic, "usual"))
    cluster = np.bincount(new).argmax()
    return SHARE * np.mean(new == cluster) > (1 - SHARE) * np.mean(usual == cluster)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    topics, names = drift_data.topics(parser.parse_args().data), ("object", "substance", "time")
    tables.table("Peers", *names)
    for peers, runs in RUNS.items():
        found = (sum(is_found(topics, name, peers, seed) for seed in range(runs)) for name in names)
        tables.row(peers, *(f"{each} of {runs}" for each in found))
