import numpy as np
import pytest

from tests.core.harness import Cluster, blobs, distances, grid, mean_error
from tests.faults.checks import poor


def spiky(rng, centers, count, share):
    """A share of the points have one field far off, by anything from 30 to a million."""
    points = blobs(rng, centers, count)
    rows = np.flatnonzero(rng.random(count) < share)
    points[rows, rng.integers(points.shape[1], size=len(rows))] += 10 ** rng.uniform(1.5, 6, len(rows))
    return points


@pytest.mark.parametrize("sites", ["all", "one"])
@pytest.mark.parametrize("k", [1, 6])
@pytest.mark.parametrize("options", [{}, {"fit": "each"}, {"rule": "symmetric"}], ids=["default", "each", "symmetric"])
def test_spikes_in_many_fields_take_no_centroid(options, k, sites):
    rng = np.random.default_rng(0)
    centers = rng.normal(0, 2, (k, 38))
    net = Cluster(12, k=k, dim=38, fanout=3, window=1000, **options)
    net.fill(lambda index, count: spiky(rng, centers, count, 0.007 if sites == "all" else 0.085 * (index == 7)))
    net.settle()
    model = net.model()
    assert distances(centers, model.centers).min(axis=1).max() < model.epsilon / 2
    assert poor(model, net.points()) is None
    assert all(0.004 < view.kmeans.outliers <= 0.01 for view in net.views())


@pytest.mark.parametrize("size", [1e2, 1e6, -9e29])
@pytest.mark.parametrize("site", [0, 2])
def test_a_few_wild_readings_change_neither_centroids_nor_epsilon(size, site):
    rng = np.random.default_rng(0)
    net = Cluster(3, k=8)
    net.fill(lambda _, count: blobs(rng, grid(3), count))
    net.settle()
    before = net.model()
    net.feed(net.hosts[site], np.full((12, 2), -abs(size)) * [1, np.sign(size)])
    net.settle()
    assert net.model().key == before.key
    assert net.views()[site].kmeans.outliers == pytest.approx(12 / 6000, abs=2e-4)
    assert mean_error(net.points(), net.model("mean")) <= net.model("mean").epsilon
    net.rebuild()
    assert net.model().epsilon == pytest.approx(before.epsilon, rel=0.05)
    assert distances(net.model().centers, grid(3)).min(axis=1).max() < 3


@pytest.mark.parametrize("away", [8, 1e4])
@pytest.mark.parametrize("sites", [1, 5])
def test_a_new_cluster_of_two_percent_is_found(away, sites):
    rng, new = np.random.default_rng(0), np.array([[-away, -away]])
    net = Cluster(5, k=5)
    net.fill(lambda _, count: blobs(rng, grid(4), count))
    net.settle()
    for host in net.hosts[-sites:]:
        net.feed(host, blobs(rng, new, 200 // sites))
    net.settle()
    assert distances(new, net.model().centers).min() < 0.3


def test_with_outliers_at_zero_a_wild_reading_takes_a_centroid():
    rng = np.random.default_rng(0)
    net = Cluster(2, k=3, outliers=0.0)
    net.fill(lambda _, count: np.vstack([blobs(rng, grid(2), count - 1), [[1e6, 0]]]))
    net.settle()
    assert (net.model().centers.max(), net.views()[0].kmeans.outliers) == (1e6, 0)


@pytest.mark.parametrize("k", [0, 3])
def test_a_hint_names_the_field_whose_outliers_drag_the_mean(k):
    rng = np.random.default_rng(0)
    net = Cluster(3, k=k)
    net.fill(lambda _, count: blobs(rng, grid(3), count))
    net.settle()
    assert not any("drag" in hint for view in net.views() for hint in view.hints)
    net.feed(net.hosts[2], np.array([[0, 6e5]] * 3))
    net.settle()
    assert all(any("'x1' by +" in hint and "bounds" in hint for hint in view.hints) for view in net.views())
