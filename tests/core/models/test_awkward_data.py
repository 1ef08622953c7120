import numpy as np
import pytest

from tests.core.harness import Cluster, blobs, distances, grid, mean_error

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[{}, {"fit": "each"}, {"rule": "symmetric"}], ids=["default", "each", "symmetric"])
def options(request):
    return request.param


def assert_finds(net, centers, within):
    model = net.model()
    assert len(model.ids) == len(centers)
    assert distances(np.asarray(centers, dtype=float), model.centers).min(axis=1).max() <= within
    assert mean_error(net.points(), net.model("mean")) <= net.model("mean").epsilon
    assert all(view.mean.state == view.kmeans.state == "fitting" for view in net.views())


@pytest.mark.parametrize(
    ("centers", "spread"),
    [
        (grid(4, 0.05) + 1e9, 1e-3),
        ([[0, 0], [0.05, 0], [1e9, 1e9], [1e9, 1e9 + 0.05]], 1e-3),
        (grid(4, 5e-12), 1e-13),
        (grid(4, 1e28), 1e26),
    ],
    ids=["far", "far apart", "tiny", "huge"],
)
def test_tight_clusters_at_any_place_and_size(centers, spread, options):
    rng, centers = np.random.default_rng(0), np.array(centers)
    net = Cluster(4, k=4, fanout=2, **options)
    for shift in (0, 3 * spread):
        net.fill(lambda _, count, shift=shift: blobs(rng, centers + shift, count, spread))
        net.settle()
        assert_finds(net, centers + shift, spread / 5)
        assert net.model().radius == pytest.approx(1.2533 * spread, rel=0.1)


@pytest.mark.parametrize("wild", [-9e29, 1e15, 1e7])
@pytest.mark.parametrize("site", [0, 3])
def test_one_wild_reading_leaves_no_trace(wild, site, options):
    rng = np.random.default_rng(0)
    net = Cluster(4, k=3, fanout=2, **options)
    net.fill(lambda _, count: blobs(rng, grid(3), count))
    net.settle()
    radius = net.model("mean").radius
    net.feed(net.hosts[site], np.array([[wild, 0.0]]))
    net.settle()
    assert net.model("mean").centers[0, 0] == pytest.approx(net.points()[:, 0].mean(), rel=0.01)
    for _ in range(4):
        net.feed(net.hosts[site], blobs(rng, grid(3), 500))
        net.settle()
    assert_finds(net, grid(3), 0.2)
    assert net.model("mean").radius == pytest.approx(radius, rel=0.1)
    assert net.model().radius == pytest.approx(1.2533, rel=0.1)


@pytest.mark.parametrize("distinct", [[[0.1, 1e9 / 3]], [[0.0, 0.0]], [[0.1, 0.2], [0.7, 0.2], [5.0, 1 / 3]]])
def test_fewer_distinct_points_than_k(distinct, options):
    rng = np.random.default_rng(0)
    net = Cluster(4, k=8, fanout=2, **options)
    for points in (distinct, [*distinct, [9.0, 9.0]], distinct):
        net.fill(lambda _, count, points=points: blobs(rng, points, count, spread=0))
        net.settle()
        assert_finds(net, points, 1e-15)
    assert len(net.installs(net.hosts[0], "kmeans")) == 3


def test_points_that_differ_in_their_last_bit_cause_no_storm(options):
    rng = np.random.default_rng(0)
    net = Cluster(3, k=2, **options)
    net.fill(lambda _, count: 1e9 + np.spacing(1e9) * rng.integers(3, size=(count, 2)))
    net.settle()
    assert net.model().version == net.model("mean").version == 1


@pytest.mark.parametrize("dim", [1, 1536])
def test_one_dimension_and_very_many(dim, options):
    rng = np.random.default_rng(0)
    net = Cluster(3, k=3, dim=dim, window=300, **options)
    for shift in (0, 100):
        centers = np.repeat([[0.0], [20.0], [40.0]], dim, axis=1) + shift
        net.fill(lambda _, count, centers=centers: blobs(rng, centers, count))
        net.settle()
        assert_finds(net, centers, 0.2 * np.sqrt(dim))


def test_a_constant_field_and_peers_with_no_data(options):
    rng = np.random.default_rng(0)
    net = Cluster(5, k=2, parents=[0, 1, 2, 1], **options)
    for shift in (0, 10):
        points = blobs(rng, grid(2) + shift, 2000)
        points[:, 1] = 7.3
        net.feed(net.hosts[3], points)
        net.settle()
        assert_finds(net, [[shift, 7.3], [shift + 30, 7.3]], 0.2)
        assert net.model().centers[:, 1] == pytest.approx(7.3, abs=1e-4)
        assert (net.model().peers, net.model().points) == (5, 2000)


@pytest.mark.parametrize("seed", range(3))
def test_an_epsilon_under_the_rounding_of_sums_causes_no_storm(seed):
    rng = np.random.default_rng(seed)
    net = Cluster(2, seed, k=1, epsilon=1e-20)
    net.fill(lambda _, count: rng.normal(size=(count, 2)))
    net.settle(limit=30)
    assert net.model("mean").epsilon < 1e-12
