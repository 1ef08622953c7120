import math

import numpy as np
import pytest

from peerd.clustree import ClusTree
from peerd.errors import ConfigError
from tests.clustree.support import assert_summarises, blobs, error


def test_after_a_shift_a_short_horizon_shows_only_the_new_clusters():
    tree = ClusTree(2, max_microclusters=100)
    for second in range(300):
        centers = [[0, 0], [0, 20]] if second < 280 else [[15, 0], [15, 20]]
        tree.insert(blobs(200, centers, seed=second), time=second)
    short, long = tree.microclusters(horizon=19), tree.microclusters(horizon=300)
    assert short.centers[:, 0].min() > 10
    assert error(blobs(300, centers), short.centers) < 0.5
    assert long.weights[long.centers[:, 0] > 8].sum() == 20 * 200
    assert long.weights.sum() == 300 * 200


def test_a_horizon_holds_nothing_older_and_misses_at_most_an_eighth():
    tree = ClusTree(1, resolution=1, max_microclusters=32)
    for second in range(3000):
        tree.insert([[second]], time=second)
    for horizon in [0, 1, 7, 20, 100, 333, 1000, 2500]:
        found = tree.microclusters(horizon)
        count = int(found.weights.sum())
        assert horizon * 7 / 8 <= count <= horizon + 1
        assert_summarises(found, np.arange(3000.0 - count, 3000)[:, None])


def test_snapshots_grow_with_the_logarithm_of_time():
    tree = ClusTree(1, resolution=1, max_microclusters=8)
    for second in range(4096):
        tree.insert([[second], [-second]], time=second)
    sizes = tree.to_arrays()["past_sizes"]
    assert len(sizes) <= 9 * math.log2(4096 / 4)
    assert sizes.max() <= 8


def test_the_past_outlives_fading_and_a_wild_reading_leaves_no_trace_in_later_periods():
    tree, points = ClusTree(2, half_life=1), blobs(500, [[1e9, 0]])
    tree.insert(np.vstack([points, [[-9e29, 0]]]), time=0)
    tree.insert(points, time=1000)
    assert tree.microclusters().weights.sum() == 500
    assert tree.microclusters(horizon=1000).weights.sum() == 1001
    assert sorted(tree.microclusters(horizon=999).centers.tolist()) == sorted(points.tolist())


def test_a_late_point_joins_its_own_period():
    tree = ClusTree(1)
    for value, time in (1, 100), (2, 10), (3, 100):
        tree.insert([[value]], time=time)
    assert sorted(tree.microclusters(horizon=5).centers[:, 0]) == [1, 3]


@pytest.mark.parametrize("horizon", [-1, math.nan])
def test_a_bad_horizon_is_refused(horizon):
    with pytest.raises(ConfigError, match="horizon"):
        ClusTree(1).microclusters(horizon)
