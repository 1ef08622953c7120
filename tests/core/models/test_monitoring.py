"""Silence on steady data, speed after a shift, and the guarantee between the two."""

import numpy as np
import pytest

from tests.core.harness import Cluster, blobs, distances, grid, mean_error


def stream(net, draw, points, batch=50):
    for _ in range(points // batch):
        for index, host in enumerate(net.hosts):
            net.feed(host, draw(index, batch))
        net.run(0.25)


@pytest.mark.parametrize("k", [0, 3, 8])
@pytest.mark.parametrize("sites_differ", [False, True])
def test_steady_data_causes_no_rebuild_and_next_to_no_reports(k, sites_differ):
    rng, centers = np.random.default_rng(k), grid(k or 3)

    def draw(index, count):
        return blobs(rng, centers[[index % len(centers)]] if sites_differ else centers, count)

    net = Cluster(9, k=k, fanout=3)
    net.fill(draw)
    net.settle()
    net.sent.clear()
    stream(net, draw, 10_000)
    assert net.sent["Install"] == net.sent["Nudge"] == 0
    assert net.sent["Report"] < 0.5 * 90 if k > 3 else net.talk() == 0


@pytest.mark.parametrize("rule", ["rootward", "symmetric"])
@pytest.mark.parametrize("fit", ["overall", "each"])
def test_a_large_shift_reaches_every_peer_within_a_second_of_tau(rule, fit):
    rng = np.random.default_rng(1)
    net = Cluster(12, k=4, fanout=3, tau=2.0, rule=rule, fit=fit)
    net.fill(lambda _, count: blobs(rng, grid(4), count))
    net.settle()
    before = net.model().version
    net.fill(lambda _, count: blobs(rng, grid(4) + 500, count))
    net.run(1.9)
    assert net.model().version == before
    net.run(1.1)
    assert distances(grid(4) + 500, net.model().centers).min(axis=1).max() < 0.2
    assert mean_error(net.points(), net.model("mean")) < 0.05


@pytest.mark.parametrize("steps", [1, 8])
@pytest.mark.parametrize("shift", [1.5, 40])
def test_an_alert_shorter_than_tau_rebuilds_nothing(shift, steps):
    rng = np.random.default_rng(2)
    net = Cluster(7, k=2, fanout=2, tau=5.0)
    net.fill(lambda _, count: blobs(rng, grid(2), count))
    net.settle(quiet=6)
    before = net.model().key, net.model("mean").key
    stream(net, lambda _, count: blobs(rng, grid(2) + shift, count), 2000, 2000 // steps)
    net.run(0.5)
    assert net.views()[0].kmeans.state == "alerting"
    stream(net, lambda _, count: blobs(rng, grid(2), count), 2000, 2000 // steps)
    net.settle(quiet=6)
    assert (net.model().key, net.model("mean").key) == before


@pytest.mark.parametrize("seed", range(40))
def test_whenever_the_network_is_quiet_the_true_average_is_within_epsilon(seed):
    rng = np.random.default_rng(seed)
    peers, dim, k = rng.integers(1, 12), rng.integers(1, 6), int(rng.integers(1, 5))
    options = {"k": k, "dim": dim, "window": int(rng.integers(20, 200)), "fit": ["overall", "each"][seed % 2]}
    parents = [rng.integers(index + 1) for index in range(peers)]
    net = Cluster(peers, seed, lambda: rng.exponential(0.05), parents, refresh=0, **options)
    places = rng.normal(0, 4, (peers, 2, dim))
    for _ in range(12):
        places += rng.normal(0, rng.choice([0.05, 0.3, 2]), (rng.choice([1, peers]), 2, dim))
        for _ in range(3):
            for host, place in zip(net.hosts, places, strict=True):
                net.feed(host, blobs(rng, place, rng.integers(0, 40)))
            net.run(rng.exponential(0.4))
        net.settle(quiet=4)

        points = net.points()
        assert all(view.mean.state == view.kmeans.state == "fitting" for view in net.views())
        assert mean_error(points, net.model("mean")) <= net.model("mean").epsilon * (1 + 1e-9)
        model = net.model()
        apart = distances(points, model.centers)
        labels = np.where(apart.min(axis=1) > model.reach, len(model.ids), apart.argmin(axis=1))
        assert np.mean(labels == len(model.ids)) <= 0.02 * (1 + 1e-9)
        sums = np.array([(points[labels == j] - center).sum(axis=0) for j, center in enumerate(model.centers)])
        counts = np.bincount(labels, minlength=len(sums))[: len(sums)]
        if options["fit"] == "each":
            assert (np.linalg.norm(sums, axis=1) <= model.epsilon * counts * (1 + 1e-9)).all()
        else:
            shares = (counts / len(points) + np.maximum(model.shares, 0.25 / len(sums))) / 2
            blocks = sums / np.sqrt(shares)[:, None]
            assert np.linalg.norm(blocks) / len(points) <= model.epsilon * (1 + 1e-9)


@pytest.mark.parametrize(("monitor", "k"), [("mean", 0), ("kmeans", 3), ("kmeans", 8)])
def test_data_that_only_tightens_leaves_the_radius_at_most_epsilon_too_large(monitor, k):
    rng = np.random.default_rng(k)
    net = Cluster(6, k=k, fanout=2, refresh=0)
    for spread in np.geomspace(1, 0.2, 12):
        net.fill(lambda _, count, spread=spread: blobs(rng, grid(k or 1), count, spread))
        net.settle()
        model = net.model(monitor)
        assert model.radius - distances(net.points(), model.centers).min(axis=1).mean() <= model.epsilon


def test_slow_drift_is_followed_mostly_by_nudges():
    rng = np.random.default_rng(3)
    net = Cluster(6, k=2, window=500)
    net.fill(lambda _, count: blobs(rng, grid(2), count))
    net.settle()
    net.sent.clear()
    for step in range(300):
        stream(net, lambda _, count, step=step: blobs(rng, grid(2) + step / 100, count), 50)
    net.settle()
    assert net.sent["Nudge"] > 2 * net.sent["Install"]
    assert distances(grid(2) + 2.95, net.model().centers).min(axis=1).max() < net.model().epsilon
    assert sorted(net.model().ids) == [0, 1]


def test_reports_on_a_link_are_a_bucket_apart():
    rng, times = np.random.default_rng(4), []
    net = Cluster(2, k=0, bucket=0.5, tau=100.0, window=10)
    net.fill(lambda _, count: rng.normal(size=(count, 2)))
    net.settle()
    net.on_send = lambda host, send, size: type(send.message).__name__ == "Report" and times.append(net.now)
    for step in range(100):
        net.feed(net.hosts[1], rng.normal(10.0 * step, 1, (10, 2)))
        net.run(0.07)
    assert len(times) > 10
    assert np.diff(times).min() == pytest.approx(0.5, abs=1e-5)


def test_points_leave_by_age_and_the_model_follows():
    rng = np.random.default_rng(5)
    net = Cluster(2, k=0, max_age=30.0)
    net.feed(net.hosts[1], rng.normal(100, 1, (1000, 2)))
    net.run(20)
    net.feed(net.hosts[0], rng.normal(0, 1, (1000, 2)))
    net.run(5)
    assert net.model("mean").centers[0] == pytest.approx([50, 50], abs=0.2)
    net.run(10)
    assert [view.points for view in net.views()] == [1000, 0]
    assert net.model("mean").centers[0] == pytest.approx([0, 0], abs=0.2)
    net.run(60)
    assert len(net.points()) == 0
    assert all(view.mean.state == "stale" for view in net.views())


def test_a_model_is_refreshed_at_its_age():
    rng = np.random.default_rng(6)
    net = Cluster(3, k=2, refresh=60.0)
    net.fill(lambda _, count: blobs(rng, grid(2), count))
    net.run(200)
    assert [model.reason for _, model in net.installs(net.hosts[2], "kmeans")] == ["first", *["refresh"] * 3]
    assert sorted(net.model().ids) == [0, 1]
