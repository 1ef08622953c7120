"""The tree beside MOA's ClusTree, scikit-learn's Birch and River's CluStream: points a second, and error.

Needs Java 17, and `pip` on the path to fetch MOA (GPL) into the user's cache. Takes about two minutes.
"""

import argparse
import os
import subprocess
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tables import row, table
from peerd.clustree import ClusTree
from peerd.numerics.assign import Centroids

HORIZON, HEIGHT = 50_000, 8  # MOA's settings. The height is its default.
HALF_LIFE = HORIZON / np.log2(20)  # In points: MOA fades a weight to a twentieth in one horizon.
RATE = 1e6  # Points in each second of our tree's time, which thus takes a snapshot every 250,000.
BATCH = 8192
HELD_OUT = 5000


def generated(dim, count):
    """Forty Gaussian clusters, and more points from them that no tree sees."""
    rng = np.random.default_rng(dim)
    centers = 4 * rng.normal(size=(40, dim))
    points = centers[rng.integers(40, size=count + HELD_OUT)] + rng.normal(size=(count + HELD_OUT, dim))
    return points[:count], points[count:]


def covertype(folder):
    """Standardised, in the file's order, with every tenth row held out."""
    rows = np.loadtxt(folder / "covertype" / "covtype.20k.data.gz", delimiter=",")[:, :54]
    rows = (rows - rows.mean(axis=0)) / np.where(rows.std(axis=0), rows.std(axis=0), 1)
    return np.delete(rows, np.s_[::10], axis=0), rows[::10]


def error(points, centers):
    """The quantisation error: the mean squared distance to the closest centre."""
    return np.mean(Centroids(centers).nearest(points)[1] ** 2)


def moa_jar():
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "peerd-benchmarks"
    jar = folder / "capymoa" / "jar" / "moa.jar"
    if not jar.exists():
        subprocess.run(["pip", "download", "--quiet", "--no-deps", "--dest", folder, "capymoa==0.15.1"], check=True)
        with zipfile.ZipFile(next(folder.glob("capymoa-0.15.1-*.whl"))) as wheel:
            wheel.extract("capymoa/jar/moa.jar", folder)
    return jar


def moa(points):
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "points"), Path(folder, "centers")
        points.astype(">f8").tofile(given)
        driver, dim = Path(__file__).with_name("ClusTreeDriver.java"), points.shape[1]
        command = ["java", "-cp", moa_jar(), driver, given, str(dim), str(HORIZON), str(HEIGHT), found]
        seconds = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return len(points) / seconds, np.fromfile(found, ">f8").astype(float).reshape(-1, dim)


def grow(points, cap, threads):
    """One pass from an empty tree. Each thread takes the next batch."""
    tree = ClusTree(points.shape[1], HALF_LIFE / RATE, max_microclusters=cap, resolution=0.25)
    starts, began = iter(range(0, len(points), BATCH)), time.perf_counter()

    def feed(_):
        for start in starts:
            tree.insert(points[start : start + BATCH], time=start / RATE)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(feed, range(threads)))
    return len(points) / (time.perf_counter() - began), tree.microclusters().centers


def cap_for(points, count):
    """A tree ends between 3/4 of its cap and all of it. Find a cap that ends near `count`, and not above."""
    caps = (count * sixteenths // 16 for sixteenths in range(21, 15, -1))
    return next(cap for cap in caps if len(grow(points, cap, 1)[1]) <= count)


def ours(points, cap, threads):
    """The fastest pass in three seconds, as for MOA."""
    passes, until = [], time.perf_counter() + 3
    while len(passes) < 2 or time.perf_counter() < until:
        passes.append(grow(points, cap, threads))
    return max(passes, key=lambda outcome: outcome[0])


def birch(points, count):
    """On the last 10,000 points, with the threshold that comes closest to `count` in a short bisection."""
    from sklearn.cluster import Birch

    points, tries = points[-10_000:], []
    low, high = 0, np.sqrt(points.var(axis=0).sum()) / 2
    for _ in range(8):
        threshold, began = (low + high) / 2, time.perf_counter()
        centers = Birch(threshold=threshold, n_clusters=None, compute_labels=False).fit(points).subcluster_centers_
        tries.append((len(points) / (time.perf_counter() - began), centers))
        low, high = (threshold, high) if len(centers) > count else (low, threshold)
    return min(tries, key=lambda outcome: abs(len(outcome[1]) - count))


def clustream(points):
    """For two seconds, with its default of 100 micro-clusters: a merge costs it the square of their number."""
    from river.cluster import CluStream

    model, began, count = CluStream(time_window=HORIZON, time_gap=len(points) + 1, seed=0), time.perf_counter(), 0
    while time.perf_counter() - began < 2 and count < len(points):
        model.learn_one(dict(enumerate(points[count].tolist())))
        count += 1
    rate = count / (time.perf_counter() - began)
    return rate, np.array([list(cluster.center.values()) for cluster in model.micro_clusters.values()])


def compare(name, points, held_out, python_rivals):
    outcomes = {"MOA ClusTree": moa(points)}
    rival, count = outcomes["MOA ClusTree"][0], len(outcomes["MOA ClusTree"][1])
    cap = cap_for(points, count)
    outcomes |= {"peerd, 1 thread": ours(points, cap, 1), "peerd, 2 threads": ours(points, cap, 2)}
    if python_rivals:
        outcomes |= {"Birch": birch(points, count), "CluStream": clustream(points)}
    for label, (rate, centers) in outcomes.items():
        errors = (f"{error(sample, centers):.4g}" for sample in (points[-HORIZON:], held_out))
        row(name, label, f"{rate:,.0f}", f"{rate / rival:.3g}", len(centers), *errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder that holds covertype/covtype.20k.data.gz")
    parser.add_argument("--moa-only", action="store_true", help="leave out Birch and CluStream")
    arguments = parser.parse_args()
    threadpool_limits(1)
    ClusTree.compile()
    table("Data", "Program", "Points a second", "× MOA", "Micro-clusters", "Error, last 50,000", "Error, held out")
    for dim, count in (2, 1_000_000), (16, 600_000), (54, 300_000), (384, 80_000):
        compare(f"{dim} dimensions", *generated(dim, count), not arguments.moa_only)
    if arguments.data:
        compare("covertype", *covertype(arguments.data), not arguments.moa_only)


if __name__ == "__main__":
    main()
