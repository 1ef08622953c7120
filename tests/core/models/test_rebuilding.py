"""k-means notices each kind of change, and gets close to central k-means."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from peerd.core import inputs
from peerd.core.models.messages import KMEANS
from peerd.core.models.questions import REBUILDS
from tests.core.harness import Checkpoint, Cluster, blobs, cost, distances, grid, mean_error, settings

RADIUS = np.sqrt(np.pi / 2)  # The mean distance from the centre of a unit Gaussian in the plane.


def moves(rng, centers, index, count):
    return blobs(rng, np.vstack([centers[0] + [2 * RADIUS, 0], centers[1:]]), count)


def appears(rng, centers, index, count):
    points = blobs(rng, centers, count)
    if index == 4:
        points[: count // 10] = blobs(rng, [centers[0] - [10 * RADIUS, 0]], count // 10)
    return points


def splits(rng, centers, index, count):
    points = blobs(rng, centers, count)
    own = distances(points, centers).argmin(axis=1) == 0
    points[own, 0] += rng.choice([-3, 3], own.sum()) * RADIUS
    return points


def vanishes(rng, centers, index, count):
    return blobs(rng, centers[1:], count)


def central_cost(points, k):
    return KMeans(k, n_init=10, random_state=0).fit(points).inertia_


@pytest.mark.parametrize("k", [4, 32])
@pytest.mark.parametrize("gap", [7, 30])
@pytest.mark.parametrize("change", [moves, appears, splits, vanishes])
def test_a_change_is_noticed_and_mended_within_two_rebuilds(change, gap, k, seed=0):
    rng, centers = np.random.default_rng(seed), grid(k, gap)
    net = Cluster(5, seed, k=k, fanout=2)
    net.fill(lambda _, count: blobs(rng, centers, count))
    net.settle()
    before = net.model()
    net.fill(lambda index, count: change(rng, centers, index, count))
    net.settle()
    after = net.model()

    assert 1 <= after.version - before.version <= 2
    assert cost(net.points(), after.centers) <= 1.05 * central_cost(net.points(), k)
    apart = distances(before.centers, after.centers)
    stayed = np.flatnonzero(apart.min(axis=1) < 0.3)
    assert len(stayed) >= k - 3
    assert all(after.ids[apart[row].argmin()] == before.ids[row] for row in stayed)


def test_a_cluster_that_fades_out_among_its_neighbours_tails_gives_up_its_centroid():
    rng, centers = np.random.default_rng(0), grid(4, 6)
    net = Cluster(3, k=4)
    for share in (0.03, 0):
        net.fill(lambda _, count, share=share: blobs(rng, centers, count, shares=[share, *[(1 - share) / 3] * 3]))
        net.settle()
    assert net.model().reason == "vanished"
    assert cost(net.points(), net.model().centers) <= 1.05 * central_cost(net.points(), 4)


def test_a_rare_cluster_that_dwindles_by_chance_has_not_vanished():
    rng = np.random.default_rng(0)
    net = Cluster(2, k=2)
    for rare in (10, 1):
        net.fill(lambda _, count, rare=rare: np.vstack([blobs(rng, [[0, 0]], count), blobs(rng, [[99, 0]], rare)]))
        net.settle()
    assert net.model().version == 1


@pytest.mark.parametrize("site", [0, 2], ids=["root", "leaf"])
def test_a_small_cluster_goes_with_the_only_peer_that_held_it(site):
    rng = np.random.default_rng(0)
    net = Cluster(4, k=3)
    net.fill(lambda _, count: blobs(rng, grid(2), count))
    net.feed(net.hosts[site], blobs(rng, [[0, 50]], 100))
    net.settle()
    assert net.model().centers[:, 1].max() > 49
    net.kill(net.hosts[site])
    net.settle()
    assert (net.model().reason, net.model().version) == ("vanished", 2)
    assert net.model().centers[:, 1].max() < 2


def test_an_id_that_has_gone_is_not_used_again():
    rng, seen = np.random.default_rng(0), []
    net = Cluster(3, k=2)
    for far in (100, 200, 100):
        net.fill(lambda _, count, far=far: blobs(rng, [[0, 0], [far, 0]], count))
        net.settle()
        model = net.model()
        seen.append([model.ids[row] for row in np.argsort(model.centers[:, 0])])
    assert len({near for near, _ in seen}) == 1
    assert len({far for _, far in seen}) == 3


@pytest.mark.parametrize("refine", [0, 4])
def test_a_site_with_a_hundred_times_the_points_counts_a_hundred_times(refine):
    rng = np.random.default_rng(0)
    net = Cluster(2, k=2, window=10_000, outliers=0.0, refine=refine, sample=5000 if refine == 0 else None)
    net.feed(net.hosts[0], blobs(rng, [[101, 0]], 100))
    net.feed(net.hosts[1], blobs(rng, [[0, 0]], 10_000))
    net.settle()
    assert net.model("mean").centers[0] == pytest.approx([1, 0], abs=0.05)
    assert sorted(net.model().shares) == pytest.approx([1 / 101, 100 / 101], abs=1e-9 if refine else 0.005)


def test_a_rebuild_on_request_is_exact_and_has_arrived_when_answered():
    rng = np.random.default_rng(0)
    net = Cluster(7, k=3, fanout=2, tau=1000.0)
    assert net.request_rebuild(net.hosts[-1]) is False
    net.fill(lambda _, count: blobs(rng, grid(3), count))
    net.settle()
    net.fill(lambda _, count: blobs(rng, grid(3) + 0.1, count))
    assert net.request_rebuild(net.hosts[-1]) is True
    models = net.hosts[-1].node.models
    assert [(model.version, model.reason, model.points) for model in models.values()] == [(2, "request", 14_000)] * 2
    assert mean_error(net.points(), models["mean"]) < 1e-12


def test_a_model_is_rebuilt_when_the_points_have_doubled():
    rng = np.random.default_rng(0)
    net = Cluster(3, k=0)
    for count in (500, 1500):
        net.fill(lambda _, __, count=count: rng.normal(size=(count, 2)))
        net.settle()
    assert (net.model("mean").reason, net.model("mean").points) == ("size", 6000)


def test_a_new_root_outbids_the_old_model_and_keeps_its_ids():
    rng = np.random.default_rng(0)
    net = Cluster(4, k=3)
    for shift in (0, 100):
        net.fill(lambda _, count, shift=shift: blobs(rng, grid(3) + shift, count))
        net.settle()
    before = net.model()
    net.add(settings(9, k=3, tier=0, join=("p2:1",)))
    net.settle()
    after = net.model()
    assert {view.root for view in net.views()} == {"p9"}
    assert (after.reason, after.version, after.peers) == ("merge", before.version + 1, 5)
    assert [after.ids[row] for row in distances(before.centers, after.centers).argmin(axis=1)] == list(before.ids)


@pytest.mark.parametrize(("own", "roots"), [(0, 3), (5, 3), (3, 0)])
def test_peers_follow_the_roots_settings_and_say_so(own, roots):
    rng = np.random.default_rng(0)
    net = Cluster(3, k=own)
    net.fill(lambda _, count: blobs(rng, grid(3), count))
    net.settle()
    net.add(settings(9, k=roots, tier=0, join=("p0:1",)))
    net.settle()
    assert [len(view.kmeans.model.ids) if view.kmeans else 0 for view in net.views()] == [roots] * 4
    assert f"This peer's k is {own}, but it follows the root's, which is {roots}." in net.views()[1].hints


def restart(net, index):
    """Replace a peer by a new process that has its checkpoint."""
    old = net.hosts[index].node
    net.kill(net.hosts[index])
    host = net.add(old.settings)
    net.hosts.insert(index, net.hosts.pop())
    Checkpoint(old, net.now).restore(net, host)
    return host


@pytest.mark.parametrize("index", [0, 1, 2], ids=["root", "relay", "leaf"])
def test_a_nudged_model_from_a_checkpoint_is_watched_as_closely_as_before(index):
    rng, shift = np.random.default_rng(0), 0.0
    net = Cluster(3, k=0, parents=[0, 1])
    while net.sent["Nudge"] < 2 * 4:  # Four in a row, on both links.
        if net.sent["Install"]:
            net.sent.clear()
        shift += 0.02
        net.fill(lambda _, count, shift=shift: rng.normal(shift, 1, (count, 2)))
        net.run(1.5)
    net.settle()
    before = net.model("mean")
    host = restart(net, index)
    net.settle()
    assert net.model("mean").key == before.key
    assert len(net.installs(host, "mean")) == 1
    for step in (0.3, -0.6, 0.3):
        shift += step
        net.fill(lambda _, count, shift=shift: rng.normal(shift, 1, (count, 2)))
        net.settle()
        assert mean_error(net.points(), net.model("mean")) <= net.model("mean").epsilon


def test_a_root_restored_from_a_checkpoint_leaves_the_watchers_below_it_on_duty():
    rng = np.random.default_rng(0)
    net = Cluster(3, k=3, parents=[0, 1], tau=3.0)
    net.fill(lambda _, count: blobs(rng, grid(2), count))
    net.feed(net.hosts[2], blobs(rng, [[0, 50]], 100))
    net.settle(quiet=4)
    restart(net, 0)
    net.settle(quiet=4)
    net.feed(net.hosts[2], blobs(rng, grid(2), 2000))
    net.settle(quiet=4)
    assert (net.model().reason, net.model().version) == ("vanished", 2)


def test_a_relay_restored_from_a_checkpoint_keeps_its_slack():
    rng = np.random.default_rng(0)
    net = Cluster(32, k=0, parents=[0, 1, *[2] * 29])
    net.fill(lambda _, count: rng.normal(size=(count, 2)))
    net.settle()
    restart(net, 1)
    net.settle()
    net.sent.clear()
    for _ in range(20):
        net.feed(net.hosts[1], rng.normal(size=(100, 2)))
        net.run(0.2)
    assert net.talk() == 0


def test_a_model_from_a_sample_alone_stands_on_unchanged_data():
    rng = np.random.default_rng(0)
    net = Cluster(4, k=3, refine=0, parents=[0, 1, 1])
    net.fill(lambda _, count: blobs(rng, grid(3), count))
    net.settle()
    assert net.model().version <= 2


def test_a_census_that_catches_up_with_the_model_causes_no_rebuild():
    rng = np.random.default_rng(0)
    net = Cluster(8, k=0, parents=list(range(7)), tau=0.01)
    net.fill(lambda _, count: rng.normal(size=(1, 2)))
    net.run(2)
    for host in net.hosts:
        net.feed(host, np.zeros((1, 2)))
    net.run(0.01)
    net.fill(lambda _, count: rng.normal(size=(count, 2)))
    assert net.request_rebuild(net.hosts[0]) is True
    net.settle()
    assert (net.model("mean").reason, net.model("mean").points) == ("request", 16_000)


def test_a_shift_between_the_sample_and_the_sums_costs_no_centroid():
    rng = np.random.default_rng(0)
    net = Cluster(3, k=2)
    net.fill(lambda _, count: blobs(rng, grid(2), count))
    net.settle()
    net.tell(net.hosts[0], inputs.Ask(0, REBUILDS[KMEANS]))
    net.run(0.007)  # Every peer has drawn its sample.
    net.fill(lambda _, count: blobs(rng, grid(2) + 100, count))
    net.settle()
    assert distances(grid(2) + 100, net.model().centers).min(axis=1).max() < 0.1
