"""A first model over twelve peers beside central k-means, and how the work grows with ten times each size.

The peers are real nodes with the real codec on the virtual clock, so all twelve share one thread, as the rival has one.
Their time includes the mean's model, and every peer's first pass over its window under the new models.
"""

import json
import subprocess
import time
import tracemalloc
from contextlib import suppress
from functools import partial

import psutil
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from benchmarks.ingest import SHAPES
from benchmarks.tables import bold, row, table
from peerd.points.generate import Clusters
from tests.core.harness import Cluster, cost
from tests.peers import PEERD

PEERS = 12
USUAL = {"window": 2000, "dim": 16, "k": 8}


def first_model(dim, k, window):
    """The network once all hold a model, and the processor seconds that took. There are twice as many clusters as k."""
    net = Cluster(PEERS, dim=dim, k=k, window=window)
    net.run(2)
    net.fill(lambda site, count: Clusters(dim, 2 * k, site=site).points(count, now=0))
    began = time.process_time()
    net.run_until(lambda: all(len(host.node.models) == 2 for host in net.hosts))
    net.run(0.1)
    return net, time.process_time() - began


def central(points, k):
    began = time.process_time()
    return KMeans(k, n_init=10, random_state=0).fit(points).inertia_, time.process_time() - began


def quickest(work, *arguments):
    """The best of three timings. `work` returns a result and its seconds."""
    return min((work(*arguments) for _ in range(3)), key=lambda outcome: outcome[1])


def against_central():
    table("(dimensions, k)", "Window", "peerd", "`KMeans(n_init=10)`", "Times faster", "Cost ratio")
    for window in (2000, 20_000):
        for dim, k in SHAPES if window == 2000 else SHAPES[:3]:
            net, ours = quickest(first_model, dim, k, window)
            least, theirs = quickest(central, points := net.points(), k)
            ratio = cost(points, net.model().centers) / least
            figures = bold(f"{theirs / ours:.1f}", theirs < 2 * ours), bold(f"{ratio:.3f}", ratio > 1.02)
            row((dim, k), f"{window:,}", f"{ours:.3f} s", f"{theirs:.3f} s", *figures)


def growth():
    def measure(**sizes):
        seconds = quickest(partial(first_model, **sizes))[1]
        tracemalloc.start()
        first_model(**sizes)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak

    def compare(name, usual, larger):
        row(name, *(f"{after / before:.1f}×" for before, after in zip(usual, larger, strict=True)))

    print()
    table("Ten times the", "Time", "Peak memory")
    usual = measure(**USUAL)
    for name, size in USUAL.items():
        compare(f"{name}, from {size:,}", usual, measure(**USUAL | {name: 10 * size}))
    compare("real peers in `peerd demo --json`, from 10", demo(10), demo(100))


def demo(peers):
    """Seconds until all hold one model, and the most memory that they had together."""
    began, peak = time.perf_counter(), 0
    command = [*PEERD, "demo", "--json", "--peers", str(peers)]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while True:
            try:
                statuses = json.loads(process.communicate(timeout=0.5)[0])
                break
            except subprocess.TimeoutExpired:
                sizes = (child.as_dict(["memory_info"])["memory_info"] for child in process.children(recursive=True))
                with suppress(psutil.Error):
                    peak = max(peak, sum(size.rss for size in sizes if size))
    assert len({status["kmeans"]["version"] for status in statuses}) == 1 and len(statuses) == peers
    return time.perf_counter() - began, peak


if __name__ == "__main__":
    with threadpool_limits(1):
        against_central()
        growth()
