import itertools
import math
import threading

import numpy as np
import pytest

from peerd.clustree import ClusTree, Effort
from peerd.errors import InputError
from tests.clustree.support import LIMIT, blobs, error, in_threads, start, timeless


def variance(found, scale):
    """Of all the points, in scaled units: that between the centres and that within the micro-clusters."""
    offsets = (found.centers - np.average(found.centers, axis=0, weights=found.weights)) / scale
    return np.average((offsets**2).sum(axis=1) + found.radii**2, weights=found.weights)


@pytest.mark.parametrize("horizon", [None, math.inf, 5])
def test_one_factor_for_all_fields_converts_exactly(horizon):
    tree = timeless(2, max_microclusters=32, resolution=1)
    for time in range(20):
        tree.insert(blobs(200, [[0, 0], [9, 9]], seed=time), time=time)
    before = tree.microclusters(horizon)
    tree.rescale([4, 4])
    for each in (tree, ClusTree.from_arrays(tree.to_arrays())):
        after = each.microclusters(horizon)
        assert after.centers == pytest.approx(before.centers)
        assert after.weights == pytest.approx(before.weights)
        assert after.radii == pytest.approx(before.radii / 4)


@pytest.mark.parametrize(
    ("widths", "scale"),
    [([1000, 10, 1, 0.01], [1000, 10, 1, 0.01]), ([1, 1, 1, 0], [1, 1, 1, 1e-6]), ([1, 1, 1, 1], [0.1, 1, 1, 5])],
)
def test_radii_are_close_when_fields_change_by_different_factors(widths, scale):
    tree, points = timeless(4, max_microclusters=128), blobs(20_000, np.zeros((1, 4))) * widths + 5
    tree.insert(points)
    tree.rescale(scale)
    assert variance(tree.microclusters(), scale) == pytest.approx((points / scale).var(axis=0).sum(), rel=0.15)


def test_new_points_are_clustered_under_the_new_scale():
    tree, scale = ClusTree(2, half_life=1, max_microclusters=64), np.array([1000, 0.001])
    points = blobs(5000, [[0, 0], [0, 30]]) * scale
    tree.insert(points, time=0)
    tree.rescale(scale)
    tree.insert(points, time=1)
    assert error(points[:300] / scale, tree.microclusters(0.5).centers / scale) < 0.5


def test_rescaling_beside_inserts_and_readers_loses_nothing():
    tree, done = timeless(2, max_microclusters=64, resolution=1), threading.Event()
    points = blobs(40_000, [[100, 200], [130, 200]])

    def rescale():
        for scale in itertools.cycle([[1, 1], [0.01, 50], [1000, 3]]):
            tree.rescale(scale)
            assert (np.abs(tree.microclusters(math.inf).centers - [115, 200]) < 25).all()
            if done.is_set():
                return

    def send(stream):
        for time, batch in enumerate(np.array_split(points[stream::4], 100)):
            tree.insert(batch, time=time, effort=Effort(stream))

    rescaling = start(rescale)
    in_threads(send, range(4))
    done.set()
    rescaling.result(LIMIT)
    for found in tree.microclusters(), tree.microclusters(math.inf):
        assert found.weights.sum() == pytest.approx(len(points))
        assert found.weights @ found.centers == pytest.approx(points.sum(axis=0), rel=1e-9)


@pytest.mark.parametrize("scale", [[1], [1, 0], [1, math.nan], [1, -1]])
def test_a_wrong_scale_is_refused(scale):
    with pytest.raises(InputError, match="scale must be 2 numbers"):
        timeless(2).rescale(scale)


def test_a_small_field_that_follows_a_large_one_does_not_inflate_the_radii():
    large, noise = blobs(20_000, np.zeros((1, 2))).T
    tree, points, scale = timeless(2, max_microclusters=64), np.c_[1000 * large, large + noise], [1000, 1]
    tree.insert(points)
    tree.rescale(scale)
    assert variance(tree.microclusters(), scale) < 2 * (points / scale).var(axis=0).sum()
