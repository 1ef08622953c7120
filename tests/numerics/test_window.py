import numpy as np
import pytest

from peerd import limits
from peerd.numerics.assign import COUNT, DISTANCE, OFFSET, Centroids
from peerd.numerics.statistics import ClusterSums, WindowStatistics, in_one_pass
from peerd.numerics.window import Window
from tests.core.harness import distances


@pytest.mark.parametrize("seed", range(20))
def test_window_and_its_statistics_agree_with_a_plain_list(seed):
    rng = np.random.default_rng(seed)
    capacity, max_age = int(rng.integers(1, 300)), [None, 5.0][seed % 2]
    window, centers = Window(capacity, 2, max_age), rng.normal(size=(3, 2))
    centroids = Centroids(centers, reach=[None, 2.0][seed % 3 == 0])
    scaling = Centroids(centers, reach=centroids.reach, scale=np.array([2.0, 1.0]))
    statistics, kept, now = WindowStatistics(window, ClusterSums(scaling)), [], 0.0
    for _ in range(60):
        now += rng.choice([0.25, 1.0, 6.0], p=[0.6, 0.35, 0.05])
        rows = rng.normal(size=(rng.choice([1, 7, 90, 700]), 2))
        rows[0, 0] *= rng.choice([1, 9e29], p=[0.9, 0.1])
        if rng.random() < 0.7:
            window.add(rows, now)
            kept += [(now, row) for row in rows]
        window.expire(now)
        kept = [(time, row) for time, row in kept[-capacity:] if max_age is None or now - time < max_age]
        points = np.array([row for _, row in kept]).reshape(-1, 2)
        assert np.array_equal(window.recent(capacity), points)
        assert sorted(window.unordered().tolist()) == sorted(points.tolist())
        assert sum(count for count, _ in window.ages(now)) == len(points)
        if rng.random() < 0.6:
            assert statistics.update().run() == pytest.approx(centroids.sums(points / [2, 1]), rel=1e-9, abs=1e-9)


def test_the_ring_is_float32_until_a_point_needs_more_digits():
    window, rng = Window(10, 2), np.random.default_rng(0)
    batches = [rng.normal(size=(7, 2)).astype(np.float32), np.array([[3.0, 1e6]] * 5), np.array([[0.1, 1.7e9 + 1]])]
    for count, kind in enumerate([np.float32, np.float32, np.float64], 1):
        window.add(batches[count - 1], 0)
        assert window.ring.dtype == kind
        assert np.array_equal(window.recent(10), np.concatenate(batches[:count], dtype=float)[-10:])


@pytest.mark.parametrize("dim", [2, 20, 100])
@pytest.mark.parametrize(
    ("unit", "origin", "wild", "slack"),
    [(1, 0, 0, 1e-3), (1, 0, 0, 1e-9), (1, 1e6, 0, 1e-3), (1, 0, 9e29, 1e-3), (1e-25, 0, 0, 1e-3), (1e22, 0, 0, 1e-3)],
)
def test_sums_of_float32_points_stay_within_their_slack(dim, unit, origin, wild, slack):
    rng = np.random.default_rng(0)
    centers = (rng.normal(size=(5, dim)) + origin) * unit
    points = (centers[rng.integers(5, size=12_000)] + rng.normal(size=(12_000, dim)) * unit).astype(np.float32)
    points[77, 0] += wild
    window = Window(10_000, dim)
    window.add(points, 0)
    window.add(points[:3000], 0)
    found = WindowStatistics(window, ClusterSums(Centroids(centers, slack * unit))).update().run()
    truth = Centroids(centers).sums(window.recent(10_000))
    allowed = slack * unit * truth[:, COUNT] + 1e-12 * truth[:, DISTANCE]
    assert np.array_equal(found[:, COUNT], truth[:, COUNT])
    assert (np.linalg.norm((found - truth)[:, OFFSET], axis=1) <= allowed).all()
    assert (abs(found - truth)[:, DISTANCE] <= allowed).all()


def test_points_that_arrive_during_an_update_are_right_in_the_next():
    rng = np.random.default_rng(0)
    window = Window(500, 1)
    window.add(rng.normal(size=(400, 1)), 0)
    statistics = WindowStatistics(window, ClusterSums(Centroids(np.zeros((1, 1)))))
    update = statistics.update()
    window.add(rng.normal(50, 1, size=(250, 1)), 1)
    update.run()
    assert statistics.stale
    assert statistics.update().run() == pytest.approx(Centroids(np.zeros((1, 1))).sums(window.recent(500)))


def test_arrival_times_take_bounded_room():
    window = Window(10**6, 1, max_age=10.0)
    for step in range(20_000):
        window.add(np.zeros((1, 1)), step / 1000)
        window.expire(step / 1000)
    assert len(window.ages(20)) <= limits.MAX_ARRIVALS + 1
    assert 10_000 <= len(window) <= 10_011


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(("dim", "k"), [(2, 1), (3, 7), (20, 1), (20, 6), (300, 9)])
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-3, 300), (1e6, 1e5), (1e-25, 0), (1e24, 0), (1, 1e12)])
def test_sums_of_scaled_points_with_outliers_stay_within_their_slack(kind, dim, k, unit, origin):
    rng = np.random.default_rng(0)
    scale, centers = rng.uniform(0.1, 10, dim) * unit, rng.normal(0, 4, (k, dim)) + origin
    points = centers[rng.integers(k, size=3000)] + rng.normal(size=(3000, dim))
    points[::97] += 1000
    points, reach, slack = (points * scale).astype(kind), 9 * dim**0.5, 1e-3
    found = Centroids(centers, slack, reach, scale).sums(points)

    gaps = distances(points / scale, centers)
    labels = np.where(gaps.min(axis=1) > reach, k, gaps.argmin(axis=1))
    assert found[:, COUNT].tolist() == np.bincount(labels, minlength=k + 1).tolist()
    assert not found[k, : DISTANCE + 1].any()
    for label in range(k):
        offsets = points[labels == label] / scale - centers[label]
        assert np.linalg.norm(found[label, OFFSET] - offsets.sum(axis=0)) <= slack * len(offsets)
        assert abs(found[label, DISTANCE] - np.linalg.norm(offsets, axis=1).sum()) <= slack * len(offsets)


def test_one_pass_serves_several_statistics_side_by_side():
    rng, window, seen = np.random.default_rng(0), Window(4000, 300), []

    class Noted(ClusterSums):
        def sums(self, points, runs):
            seen.append(points.ctypes.data)
            return super().sums(points, runs)

    models = [Centroids(rng.normal(size=(k, 300))) for k in (1, 40)]
    statistics = [WindowStatistics(window, Noted(each)) for each in models]
    for count in (2500, 3000):  # The second goes round the end of the ring.
        window.add(rng.normal(size=(count, 300)), 0)
        seen.clear()
        for found, model in zip(in_one_pass([each.update() for each in statistics]), models, strict=True):
            assert found == pytest.approx(model.sums(window.recent(4000)))
        assert len(seen) > 6
        assert seen == sorted(seen)
