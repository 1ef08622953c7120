import numpy as np
import pytest
from sklearn.cluster import KMeans

from peerd.numerics import sampling
from peerd.numerics.assign import COST, OFFSET, Centroids, moved
from peerd.numerics.kmeans import Problem
from peerd.numerics.matching import match
from peerd.numerics.sampling import Cells, condense, condense_points, uniform
from tests.core.harness import blobs, cost, distances, grid


@pytest.mark.parametrize("far", [0, 1e9, -9e29])
@pytest.mark.parametrize("how_many", [1, 3, 6])
def test_assignment_is_right_when_some_centroids_are_far_away(far, how_many):
    rng = np.random.default_rng(0)
    centers = rng.normal(0, 0.01, (6, 3))
    centers[:how_many] += far
    points = blobs(rng, centers, 30_000, 0.01)
    labels, found = Centroids(centers).nearest(points)
    truth = distances(points, centers)
    assert found == pytest.approx(truth.min(axis=1), rel=1e-6)
    assert truth[np.arange(len(points)), labels] == pytest.approx(found)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(("dim", "k"), [(1, 2), (2, 8), (16, 300), (384, 5)])
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1, 25), (1, 1e5), (1e-20, 0), (1e-11, 0), (1e10, 0), (1e25, 0)])
def test_points_beside_a_boundary_get_the_nearer_centroid(kind, dim, k, unit, origin):
    rng = np.random.default_rng(0)
    centers = (rng.normal(size=(k, dim)) + origin) * unit
    one, other = centers[rng.integers(k, size=(2, 1500))]
    beside = 0.5 + rng.choice([-1, 1], (1500, 1)) * 10 ** rng.uniform(-9, -3, (1500, 1))
    points = (one + beside * (other - one) + rng.normal(size=(1500, dim)) * unit * 1e-10).astype(kind)
    labels, found = Centroids(centers).nearest(points)
    truth = distances(points.astype(float), centers)
    assert (truth[np.arange(1500), labels] <= truth.min(axis=1) * (1 + 1e-10)).all()
    assert found / unit == pytest.approx(truth.min(axis=1) / unit, rel=1e-9)


def test_moved_sums_equal_sums_about_the_moved_centroids():
    rng = np.random.default_rng(0)
    points, shift = blobs(rng, grid(3), 1000), rng.normal(0, 0.3, (3, 2))
    estimate, truth = moved(Centroids(grid(3)).sums(points), shift), Centroids(grid(3) + shift).sums(points)
    assert estimate[:, OFFSET] == pytest.approx(truth[:, OFFSET])
    assert estimate[:, COST] == pytest.approx(truth[:, COST])
    assert estimate == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize("count", [3000, 300_000])
def test_condensing_keeps_the_weight_and_a_small_far_cluster(count):
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(count, 2)), rng.normal(500, 1, (5, 2))]) + 1e9
    cells, weights, _ = condense_points(points, None, 60, rng)
    assert len(cells) <= 60
    assert weights.sum() == pytest.approx(len(points))
    assert weights[cells[:, 0] > 1e9 + 400].sum() == pytest.approx(5, rel=0.2)


@pytest.mark.parametrize("distinct", [1, 3, 2000])
def test_cells_keep_the_mean_and_do_not_mix_clusters(distinct):
    rng = np.random.default_rng(0)
    points = blobs(rng, grid(9, gap=100), distinct)[rng.integers(distinct, size=4000)]
    weights = rng.uniform(0.1, 10, 4000)
    cells, totals, radii = condense(Cells.of(points, weights), 200, rng)
    assert min(distinct, 150) <= len(cells) <= min(distinct, 200)  # Seeds drawn at one spot share a cell.
    assert np.average(cells, axis=0, weights=totals) == pytest.approx(np.average(points, axis=0, weights=weights))
    assert totals @ (radii**2 + (cells**2).sum(axis=1)) == pytest.approx(weights @ (points**2).sum(axis=1))
    assert distances(cells, grid(9, gap=100)).min(axis=1).max() < 5


def test_a_uniform_sample_follows_the_weights():
    points, weights = np.arange(2000.0)[:, None], np.repeat([1.0, 9.0], 1000)
    drawn, shares, _ = uniform(points, weights, 1000, np.random.default_rng(0))
    assert shares.sum() == pytest.approx(10_000)
    assert shares[drawn[:, 0] < 1000].sum() == pytest.approx(1000, rel=0.25)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_is_as_good_as_scikit_learn_even_from_a_bad_start(seed):
    rng = np.random.default_rng(seed)
    points = blobs(rng, rng.normal(0, 6, (12, 4)), 1500)
    found = Problem(Cells.of(points), 10, rng).search(points[:1] + rng.normal(0, 0.1, (10, 4)))
    assert cost(points, found) <= 1.01 * KMeans(10, n_init=10, random_state=0).fit(points).inertia_


def test_a_newcomer_does_not_shift_a_chain_of_clusters_that_stayed():
    old = np.array([[0.0], [1.0], [2.0], [3.0]])
    assert match(old, np.full(4, 1.5), np.array([[1.0], [2.0], [3.0], [1e20]])) == {0: 1, 1: 2, 2: 3}


@pytest.mark.parametrize("far", [1.8e9, 9e29])
def test_cells_part_small_clusters_that_are_far_from_the_rest(far):
    centers = np.array([[far, 0], [far, 10], [0, 0], [0, 10], [0, 20]])
    for seed in range(10):
        rng = np.random.default_rng(seed)
        cells = condense_points(
            blobs(rng, centers, 2000, 0.1, [0.485, 0.485, 0.01, 0.01, 0.01]), None, 180, rng
        ).centers
        assert distances(cells, centers).min(axis=1).max() < 1


@pytest.mark.parametrize("scale", [None, 3.0, 1e-25])
@pytest.mark.parametrize(("k", "unit", "origin"), [(1, 1, 0), (7, 1, 0), (7, 1, 1e4), (7, 1e-22, 0), (7, 1e22, 0)])
def test_rough_distances_have_five_digits_even_beside_a_centroid(scale, k, unit, origin):
    rng = np.random.default_rng(0)
    centers = (rng.normal(0, 5, (k, 20)) + origin) * unit
    noise = rng.normal(size=(2000, 20)) * np.logspace(-7, 3, 2000)[:, None]
    points = centers[rng.integers(k, size=2000)] + noise * unit
    points, divisors = points.astype(np.float32), np.full(20, scale or 1.0)
    labels, found = Centroids(centers / divisors, scale=scale and divisors).nearest(points, rough=True)
    truth = distances(points / divisors, centers / divisors)
    assert labels.tolist() == truth.argmin(axis=1).tolist()
    assert found == pytest.approx(truth.min(axis=1), rel=1e-5, abs=0)


@pytest.mark.parametrize("scale", [None, 2.0])
def test_a_wide_window_is_condensed_the_same_in_blocks(monkeypatch, scale):
    rng = np.random.default_rng(0)
    points, scale = blobs(rng, rng.normal(0, 3, (5, 600)), 1500).astype(np.float32), scale and np.full(600, scale)
    points[::300] += 500
    whole = condense_points(points, scale, 100, np.random.default_rng(1))
    monkeypatch.setattr(sampling, "HELD_VALUES", 0)
    cells = condense_points(points, scale, 100, np.random.default_rng(1))
    assert all(np.array_equal(*pair) for pair in zip(whole, cells, strict=True))
    assert cells.centers.dtype == float
    exact = points / (np.ones(600) if scale is None else scale)
    assert cells.weights @ cells.centers == pytest.approx(exact.sum(axis=0))
    assert cells.weights @ (cells.radii**2 + (cells.centers**2).sum(axis=1)) == pytest.approx((exact**2).sum())
