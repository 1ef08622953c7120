"""What a baseline costs real peers: processor time for each point, while they take points as fast as they can.

python -m benchmarks.drift_cost
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks import tables
from peerd import Client
from tests.fleet import Fleet

ROUNDS, ROUND_SECONDS = 3, 4.0
CASES = (5, 2000, 0), (5, 20_000, 16), (16, 200_000, 0), (384, 2000, 0), (384, 20_000, 0)


def points(rng, count, dim):
    return (rng.normal(size=(count, dim)) + 4 * rng.integers(4, size=(count, 1))).astype(np.float32)


def ingest(folder, dim, window, labels):
    """Rounds with and without a baseline take turns. There is no k-means, whose searches would swamp the difference."""
    rng, spent = np.random.default_rng(0), np.zeros((2, 2))
    batches = [points(rng, 500, dim) for _ in range(40)]
    names = [f"room-{row % labels}" for row in range(500)] if labels else None
    with Fleet(folder, 1, dim=dim, window=window, k=0) as fleet:
        peer = fleet.start(0)
        client, process = Client(peer.ingest, peer.http), psutil.Process(peer.process.pid)
        for batch in batches:
            client.send(batch, names)
        baseline = client.draft_baseline()
        for watched in [0, 1] * ROUNDS:
            client.set_baseline(baseline) if watched else client.clear_baseline()
            before, end = sum(process.cpu_times()[:2]), time.monotonic() + ROUND_SECONDS
            while time.monotonic() < end:
                spent[watched, 1] += sum(client.send(batch, names)["accepted"] for batch in batches[:4])
                batches = batches[4:] + batches[:4]
            spent[watched, 0] += sum(process.cpu_times()[:2]) - before
    without, with_one = spent[:, 0] / spent[:, 1]
    return f"{with_one / without - 1:+.0%}"


if __name__ == "__main__":
    tables.table("Fields", "Window", "Labels", "Time for a point, with a baseline")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            tables.row(*case, ingest(Path(folder), *case))
