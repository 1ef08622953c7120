"""The tree under load: two streams at the paper's three workloads, each effort, and an event loop beside a feeder."""

import argparse
import asyncio
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.clustree import BATCH, covertype, error, generated
from benchmarks.tables import row, table
from peerd.clustree import ClusTree, Effort, Feeder

FAST, SLOW = 2_000_000, 10_000  # Points a second.
SECONDS, STEP = 1, 0.005  # How long the streams run, and the time between their batches.


def schedule(points, rate):
    """Batches with the times at which they are due. The points repeat as often as it takes."""
    size = int(rate * STEP)
    looped = np.resize(points, (len(points) + size, points.shape[1]))
    return [(step * STEP, looped[step * size % len(points) :][:size]) for step in range(int(SECONDS / STEP))]


def play(batches, began, take):
    for due, batch in batches:
        time.sleep(max(0, began + due - time.perf_counter()))
        take(batch)


def serial(tree, streams, began):
    play(sorted((batch for stream in streams for batch in stream), key=lambda batch: batch[0]), began, tree.insert)


def concurrent(tree, streams, began):
    with ThreadPoolExecutor(len(streams)) as pool:
        list(pool.map(lambda stream: play(stream, began, tree.insert), streams))


def anytime(tree, streams, began):
    with Feeder(tree) as feeder, ThreadPoolExecutor(len(streams)) as pool:
        list(pool.map(lambda i: play(streams[i], began, lambda batch: feeder.put(batch, i)), range(len(streams))))


def workloads(points, held_out):
    """Each stream has one half of the data."""
    table("Streams", "Tree", "Seconds", "CPU seconds", "Micro-clusters", "Error, stream 1", "Error, stream 2")
    for name, rates in ("fast, fast", (FAST, FAST)), ("fast, slow", (FAST, SLOW)), ("slow, slow", (SLOW, SLOW)):
        streams = [schedule(half, rate) for half, rate in zip(np.array_split(points, 2), rates, strict=True)]
        for method in serial, concurrent, anytime:
            tree, began, cpu = ClusTree(points.shape[1], math.inf), time.perf_counter(), time.process_time()
            method(tree, streams, began)
            seconds, cpu, found = time.perf_counter() - began, time.process_time() - cpu, tree.microclusters()
            assert math.isclose(found.weights.sum(), sum(rates) * SECONDS)
            errors = (f"{error(half, found.centers):.3g}" for half in np.array_split(held_out, 2))
            row(name, method.__name__, f"{seconds:.2f}", f"{cpu:.2f}", len(found), *errors)


def efforts():
    points, held_out = generated(16, 500_000)
    table("Effort", "Points a CPU second", "Micro-clusters", "Error, held out")
    for effort in reversed(Effort):
        tree, began = ClusTree(16), time.process_time()
        for start in range(0, len(points), BATCH):
            tree.insert(points[start : start + BATCH], effort=effort)
        rate, found = len(points) / (time.process_time() - began), tree.microclusters()
        row(effort.name, f"{rate:,.0f}", len(found), f"{error(held_out, found.centers):.3g}")


async def loading(name):
    """Put 1,000 points every millisecond, from before the kernels load until two seconds after."""
    points, puts, lags, began, loaded = generated(16, 1000)[0], [], [], time.perf_counter(), math.inf
    with Feeder(ClusTree(16, math.inf)) as feeder:
        while (before := time.perf_counter()) < loaded + 2:
            feeder.put(points)
            after = time.perf_counter()
            await asyncio.sleep(0.001)
            puts.append(after - before)
            lags.append(time.perf_counter() - after - 0.001)
            if feeder.ready:
                loaded = min(loaded, after)
    assert math.isclose(feeder.tree.microclusters().weights.sum(), len(puts) * len(points))
    waits = (f"{np.percentile(times, 99) * 1e3:.1f}, {max(times) * 1e3:.0f}" for times in (puts, lags))
    row(name, f"{loaded - began:.1f}", *waits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder that holds covertype/covtype.20k.data.gz")
    parser.add_argument("--loading", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    threadpool_limits(1)
    if arguments.loading:
        asyncio.run(loading(arguments.loading))
        return
    ClusTree.compile()
    workloads(*(covertype(arguments.data) if arguments.data else generated(54, 100_000)))
    print()
    efforts()
    print()
    table("Kernels", "Seconds to load", "`put`: 99%, longest (ms)", "Loop's lag: 99%, longest (ms)")
    with tempfile.TemporaryDirectory() as cache:
        for name in "compiled", "cached":
            command = [sys.executable, "-m", __spec__.name, "--loading", name]
            subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)


if __name__ == "__main__":
    main()
