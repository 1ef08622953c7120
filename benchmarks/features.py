"""What each feature adds to a peer's processor time for a point, on slow and fast streams.

One node on the virtual clock gets a batch every `bucket`, so every monitor sums every point. The mean and k-means are
always on, and their first models are not timed. The peers of a row take turns, so that other load falls on all alike.
"""

import time

import numpy as np

from benchmarks.tables import row, table
from peerd.core import inputs
from peerd.points.generate import Clusters
from tests.core.drift.support import Watched, baseline_of

K, WINDOW, ROUNDS, TICKS = 8, 2000, 5, 100
FEATURES = {
    "`standardize`": {"standardize": True},
    "A threshold": {"threshold": 1.0},
    "A baseline": {"baseline": True},
    "50 labels": {"labels": 50},
    "5,000 labels": {"labels": 5000},
    "A baseline and 50 labels": {"baseline": True, "labels": 50},
    "A baseline and 5,000 labels": {"baseline": True, "labels": 5000},
}
CASES = [(5, 1), (5, 500), (50, 1), (50, 500), (384, 1), (384, 500)]


class Stream:
    def __init__(self, dim, size, baseline=False, labels=0, **settings):
        self._net, self._size = Watched(1, dim=dim, k=K, window=WINDOW, **settings), size
        self._points = Clusters(dim, K, site=0).points(10 * WINDOW, now=0)
        self._names = np.array([f"room-{number}" for number in range(labels)], object)
        self._rng = np.random.default_rng(0)
        self._net.tell(self._net.hosts[0], self._batch(WINDOW))
        self._net.run(5)
        if baseline:
            self._net.order(baseline_of([self._points], k=K))

    def _batch(self, size):
        labels = self._rng.choice(self._names, size).tolist() if len(self._names) else None
        return inputs.Points(self._rng.choice(self._points, size), labels)

    def seconds(self):
        """For each point."""
        net, batches = self._net, [self._batch(self._size) for _ in range(TICKS)]
        began = time.process_time()
        for batch in batches:
            net.tell(net.hosts[0], batch)
            net.run(0.1)
        return (time.process_time() - began) / TICKS / self._size


def measure(dim, size):
    streams = [Stream(dim, size, **settings) for settings in ({}, *FEATURES.values())]
    plain, *others = np.median([[stream.seconds() for stream in streams] for _ in range(ROUNDS)], axis=0)
    return f"{plain * 1e6:.3g} µs", *(f"{each / plain:.2f}×" for each in others)


if __name__ == "__main__":
    table("(fields, points a batch)", *CASES)
    for cells in zip(("The mean and k-means", *FEATURES), *(measure(*case) for case in CASES), strict=True):
        row(*cells)
