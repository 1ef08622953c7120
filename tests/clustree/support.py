import math
import threading
from concurrent.futures import Future

import numpy as np

from peerd.clustree import ClusTree
from peerd.clustree.layout import (
    CLUSTERS,
    ENTRY_LSN,
    FIRST_LEAF,
    LEVEL,
    LOCK,
    LSN,
    MEAN,
    MOMENT,
    NODES,
    NONE,
    PARENT,
    RIGHT,
    ROOT,
    SIZE,
    WEIGHT,
)

LIMIT = 120  # Seconds after which a thread counts as stuck.


def timeless(dim, **settings):
    return ClusTree(dim, half_life=math.inf, **settings)


def blobs(count, centers, seed=0):
    rng, centers = np.random.default_rng(seed), np.asarray(centers, float)
    return centers[rng.integers(len(centers), size=count)] + rng.normal(size=(count, centers.shape[1]))


def error(points, centers):
    """The mean squared distance to the closest centre."""
    return np.mean([((centers - point) ** 2).sum(axis=1).min() for point in points])


def start(function, *arguments):
    """Run on a thread that cannot keep a failed test run from ending."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except Exception as problem:
            future.set_exception(problem)

    threading.Thread(target=run, daemon=True).start()
    return future


def in_threads(function, arguments):
    return [future.result(LIMIT) for future in [start(function, argument) for argument in arguments]]


def assert_summarises(found, points):
    """The micro-clusters have the points' count, mean and variance."""
    mean = np.average(found.centers, axis=0, weights=found.weights)
    moment = found.weights @ (found.radii**2 + ((found.centers - mean) ** 2).sum(axis=1))
    assert found.weights.sum() == len(points)
    np.testing.assert_allclose(mean, points.mean(axis=0), atol=1e-9 * np.abs(points).max())
    np.testing.assert_allclose(moment / len(points), points.var(axis=0).sum(), rtol=1e-9, atol=1e-20)


def assert_sound(tree):
    """Every node and micro-cluster is reached once, by entries and by right links, and every sum is right."""
    nodes = tree._nodes
    headers = nodes.headers
    assert not headers[:, LOCK].any()
    level, reached = [ROOT], []
    for height in range(headers[ROOT, LEVEL], -1, -1):
        (node,) = set(level) - set(headers[level, RIGHT])
        assert height > 0 or node == FIRST_LEAF
        chain = []
        while node != NONE and len(chain) <= len(level):
            chain.append(node)
            node = headers[node, RIGHT]
        assert sorted(chain) == sorted(level)
        reached += level
        below = []
        for node in level:
            entries = nodes.entries[node, : headers[node, SIZE]]
            assert len(entries) > 0
            assert headers[node, LEVEL] == height
            assert height == 0 or (headers[entries, PARENT] == node).all()
            if node != ROOT:
                assert headers[node, LSN] == headers[node, ENTRY_LSN]
                _assert_total(nodes.sums[node], (nodes.sums if height else nodes.clusters)[entries])
            below += entries.tolist()
        level = below
    assert sorted(reached) == list(range(nodes.counters[NODES]))
    assert sorted(level) == list(range(nodes.counters[CLUSTERS]))


def _assert_total(total, parts):
    weights, means = parts[:, WEIGHT], parts[:, MEAN:]
    mean, size = np.average(means, axis=0, weights=weights), np.abs(means).max()
    moment = parts[:, MOMENT].sum() + weights @ ((means - mean) ** 2).sum(axis=1)
    assert math.isclose(total[WEIGHT], weights.sum())
    assert np.abs(total[MEAN:] - mean).max() <= 1e-12 * size
    assert math.isclose(total[MOMENT], moment, rel_tol=1e-6, abs_tol=1e-24 * size**2 * weights.sum())
