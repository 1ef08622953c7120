import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerd import clock
from peerd.clustree import ClusTree, Effort
from peerd.errors import ConfigError, InputError
from tests.clustree.support import assert_sound, assert_summarises, blobs, error, timeless

CORNERS = [[0, 0], [20, 0], [0, 20], [20, 20]]


@pytest.mark.parametrize("effort", Effort)
@pytest.mark.parametrize("dim", [1, 2, 54])
def test_every_effort_keeps_weight_mean_and_variance(effort, dim):
    points, tree = blobs(20_000, np.arange(4)[:, None] * np.full(dim, 20)), timeless(dim, max_microclusters=100)
    tree.insert(points, effort=effort)
    found = tree.microclusters()
    assert 75 <= len(found) <= 100
    assert_summarises(found, points)
    assert_sound(tree)
    assert error(points[:500], found.centers) < {1: 0.05, 2: 0.4, 54: 54}[dim]


def test_exact_effort_reaches_the_closest_micro_cluster():
    points, tree = blobs(1000, np.zeros((1, 30))), timeless(30, fanout=4)
    tree.insert(points)
    tree.insert(points, effort=Effort.EXACT)
    assert tree.microclusters().weights.tolist() == [2] * 1000


def test_following_a_few_entries_finds_more_than_following_one():
    def missed(effort):
        points, tree = blobs(1000, np.zeros((1, 8))), timeless(8, max_microclusters=2000)
        tree.insert(points, time=0)
        tree.insert(points, time=0, effort=effort)
        return len(tree.microclusters()) - 1000

    assert missed(Effort.NORMAL) < missed(Effort.QUICK) / 2


def test_least_effort_sends_far_fewer_points_down_the_tree(monkeypatch):
    tree, descended = timeless(2, max_microclusters=100), []
    tree.insert(blobs(10_000, CORNERS), time=0)
    descend = tree._descend
    monkeypatch.setattr(tree, "_descend", lambda rows, *rest: descended.append(len(rows)) or descend(rows, *rest))
    tree.insert(blobs(10_000, CORNERS, seed=1), time=0, effort=Effort.LEAST)
    assert descended[0] < 2000
    assert tree.microclusters().weights.sum() == 20_000


def test_radii_are_right_a_billion_from_the_origin():
    points, tree = blobs(20_000, [[0, 0], [1000, 0]]) / 100, timeless(2, max_microclusters=40)
    tree.insert(points + 1e9)
    for found in tree.microclusters(), tree.microclusters(horizon=math.inf):
        near = found.centers[:, 0] < 1e9 + 5
        offsets = found.centers[near] - 1e9
        variance = np.average(found.radii[near] ** 2 + (offsets**2).sum(axis=1), weights=found.weights[near])
        assert variance == pytest.approx((points[points[:, 0] < 5] ** 2).sum(axis=1).mean(), rel=1e-3)
        assert 0.001 < np.average(found.radii, weights=found.weights) < 0.01


@pytest.mark.parametrize("effort", Effort)
@pytest.mark.parametrize("place", [0, 50, 10_000])
def test_a_wild_reading_stands_alone_and_harms_nothing(effort, place):
    points = blobs(20_000, CORNERS)
    clean, tree = timeless(2, max_microclusters=200), timeless(2, max_microclusters=200)
    clean.insert(points, time=0, effort=effort)
    tree.insert(np.insert(points, place, [-9e29, 3], axis=0), time=0, effort=effort)
    for found in tree.microclusters(), tree.microclusters(horizon=1):
        wild = found.centers[:, 0] < -10
        assert (found.centers[wild].tolist(), found.weights[wild], found.radii[wild]) == ([[-9e29, 3]], 1, 0)
        assert found.radii.max() < 3
        assert error(points[:1000], found.centers) < 1.5 * error(points[:1000], clean.microclusters().centers)


@pytest.mark.parametrize("effort", Effort)
def test_identical_points_make_one_micro_cluster(effort):
    tree = timeless(3)
    tree.insert(np.tile([0.1, -7e20, 3], (40_000, 1)), effort=effort)
    found = tree.microclusters()
    assert (found.centers.tolist(), found.weights, found.radii) == ([[0.1, -7e20, 3]], 40_000, 0)


@pytest.mark.parametrize("fanout", [3, 16])
@pytest.mark.parametrize(
    "points",
    [np.arange(20_000.0)[:, None], np.eye(400), 3.0 ** np.arange(-300, 120)[:, None]],
    ids=["sorted", "equidistant", "geometric"],
)
def test_data_that_splits_unevenly(points, fanout):
    tree = timeless(points.shape[1], max_microclusters=300, fanout=fanout)
    tree.insert(points)
    assert_summarises(tree.microclusters(), points)
    assert_sound(tree)


def test_an_old_cluster_fades_at_the_half_life():
    tree = ClusTree(1, half_life=10)
    tree.insert(np.zeros((800, 1)), time=-5)
    assert tree.microclusters(now=0).weights == pytest.approx([800 / 2**0.5])
    tree.insert([[50]], time=25)
    assert tree.microclusters().weights == pytest.approx([100, 1])
    tree.insert([[50]], time=15)
    assert tree.microclusters().weights == pytest.approx([100, 1.5])
    assert len(tree.microclusters(now=1000)) == 0


def test_without_times_it_fades_by_the_clock(monkeypatch):
    tree, real = ClusTree(1, half_life=3600), clock.now
    tree.insert([[0]] * 8)
    tree.insert([[9]] * 8, age=3600)
    monkeypatch.setattr(clock, "now", lambda: real() + 3600)
    assert tree.microclusters().weights == pytest.approx([4, 2], rel=0.02)
    assert len(tree.microclusters(horizon=1800)) == 0
    assert tree.microclusters(horizon=5000).centers.tolist() == [[0]]


def test_it_follows_a_drifting_stream_for_thousands_of_half_lives():
    tree = ClusTree(2, half_life=0.5, max_microclusters=60)
    for step in range(1000):
        points = blobs(200, [[step * 3, 0]], seed=step)
        tree.insert(points, time=step)
    found = tree.microclusters()
    assert len(found) <= 60
    assert found.weights.sum() == pytest.approx(200 * 4 / 3)
    assert error(points, found.centers) < 0.3
    assert_sound(tree)


def test_data_far_finer_than_the_old_is_not_swallowed():
    tree = ClusTree(2, half_life=1, max_microclusters=100)
    tree.insert(blobs(5000, CORNERS) * 1e6, time=0)
    for step in range(1, 4):
        tree.insert(blobs(2000, CORNERS, seed=step), time=step)
    assert error(blobs(500, CORNERS), tree.microclusters(horizon=0.5).centers) < 2.5


def test_weighted_points_count_as_many():
    tree = timeless(1)
    tree.insert([[1], [1], [5]], weights=[2, 0.5, 7])
    assert tree.microclusters().weights.tolist() == [2.5, 7]


def test_reading_changes_nothing():
    def run(read):
        tree = ClusTree(2, half_life=5, max_microclusters=30)
        for step in range(40):
            tree.insert(blobs(100, CORNERS, seed=step), time=step / 2)
            if read:
                tree.microclusters().centers[:] = 0
                tree.microclusters(horizon=9, now=step).weights[:] = 0
                tree.to_arrays()["past_means"][:] = 0
        return tree.to_arrays()

    np.testing.assert_equal(run(read=True), run(read=False))


@pytest.mark.parametrize("half_life", [1, math.inf])
def test_an_empty_tree_has_no_micro_clusters(half_life):
    tree = ClusTree(3, half_life)
    tree.insert([])
    tree.insert(np.empty((0, 3)))
    for found in tree.microclusters(), tree.microclusters(horizon=5):
        assert (found.centers.shape, found.weights.shape, found.radii.shape) == ((0, 3), (0,), (0,))


def test_points_may_come_in_any_array_and_are_left_alone():
    tree, points = timeless(2), np.arange(8.0).reshape(4, 2)
    points.flags.writeable = False
    for form in points, points.astype(np.float32), points.astype(int), np.asfortranarray(points), points[::-1]:
        tree.insert(form, effort=Effort.LEAST)
    tree.insert((0, 1))
    assert tree.microclusters().weights.tolist() == [6, 5, 5, 5]


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[1, 2], [3, math.nan]], {}, "point 1 holds nan"),
        ([[-math.inf, 2]], {}, "point 0 holds -inf"),
        ([[1e200, 2]], {}, r"point 0 holds 1e\+200"),
        ([[1, 2, 3]], {}, r"shape \(n, 2\), not \(1, 3\)"),
        ([1, 2, 3, 4], {}, r"shape \(n, 2\), not \(4,\)"),
        ([[1, 2], [3]], {}, "array of numbers"),
        ([["a", "b"]], {}, "array of numbers"),
        ([[1, 2]], {"weights": [-1]}, "weight 0 holds -1"),
        ([[1, 2]], {"weights": [1, 1]}, "one for each point"),
        ([[1, 2]], {"time": math.nan}, "time must be"),
        ([[1, 2]], {"age": -1}, "age must be"),
        ([[1, 2]], {"effort": 9}, "Effort"),
    ],
)
def test_bad_input_is_refused_whole(points, options, message):
    tree = ClusTree(2)
    with pytest.raises(ValueError, match=message) as refusal:
        tree.insert(points, **options)
    assert options or isinstance(refusal.value, InputError)
    assert len(tree.microclusters()) == 0


@pytest.mark.parametrize(
    "setting",
    [{"dim": 0}, {"dim": 2.5}, {"half_life": 0}, {"half_life": math.nan}, {"max_microclusters": 1}, {"fanout": 2}],
    ids=str,
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        ClusTree(**{"dim": 2} | setting)


VALUES = st.sampled_from([0.0, 1.0, 1e-300, 1e9, -9e29, 1e60]) | st.floats(-100, 100)
BATCHES = st.tuples(st.lists(st.tuples(VALUES, VALUES), max_size=30), st.floats(-300, 300), st.sampled_from(Effort))


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.lists(BATCHES, max_size=8), st.integers(2, 40), st.integers(3, 6), st.sampled_from([0.1, 1000]))
def test_any_values_at_any_times_keep_their_weight(batches, cap, fanout, resolution):
    tree = ClusTree(2, half_life=2, max_microclusters=cap, fanout=fanout, resolution=resolution)
    for points, when, effort in batches:
        tree.insert(points, time=when, effort=effort)
    times = np.array([when for points, when, _ in batches for _ in points])
    found, past = tree.microclusters(), tree.microclusters(horizon=math.inf)
    assert past.weights.sum() == len(times)
    assert found.weights.sum() == pytest.approx((2 ** ((times - times.max(initial=-300)) / 2)).sum())
    assert max(len(found), len(past)) <= cap
    assert np.isfinite(np.concatenate([found.radii, past.radii])).all()
    assert len(ClusTree.from_arrays(tree.to_arrays()).microclusters()) == len(found)
