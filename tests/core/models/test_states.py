"""A peer says `fitting` only of a model that fits."""

from dataclasses import replace

import numpy as np
import pytest

from peerd import limits
from peerd.core import effects, inputs
from tests.core.harness import Checkpoint, Cluster, blobs, distances, grid
from tests.core.tree.harness import Site


def states(net, monitor="kmeans"):
    return {getattr(view, monitor).state for view in net.views()}


def filled(peers=3, **options):
    net = Cluster(peers, k=3, parents=list(range(peers - 1)), **options)
    net.fill(lambda _, count: blobs(net.rng, grid(3), count))
    net.settle()
    return net


@pytest.mark.parametrize("tau", [1.0, 20.0])
def test_no_peer_says_it_between_the_roots_alert_and_the_new_model(tau):
    net = filled(tau=tau)
    net._job_delay, before = 10.0, net.model().version
    net.feed(net.hosts[0], blobs(net.rng, grid(3) + 15, 2000))
    net.run(0.2)
    while net.hosts[-1].node.models["kmeans"].version == before:
        assert net.views()[-1].kmeans.state in ("alerting", "rebuilding")
        net.run(0.1)
    net.settle(quiet=tau + 12, limit=300)
    assert states(net) == {"fitting"}


def test_all_say_it_again_when_an_alert_passes():
    net = filled(tau=20.0)
    for shift, state in ((15, "alerting"), (0, "fitting")):
        net.feed(net.hosts[0], blobs(net.rng, grid(3) + shift, 2000))
        net.run(1)
        assert states(net) == states(net, "mean") == {state}


def test_no_peer_says_it_of_a_one_point_model_that_tau_keeps_standing():
    net = Cluster(2, k=3, tau=60.0, epsilon=1e3)
    net.feed(net.hosts[0], np.zeros((1, 2)))
    net.run(3)
    net.fill(lambda _, count: blobs(net.rng, grid(3), count))
    net.run(1)
    assert (net.model().points, states(net)) == (1, {"alerting"})


def test_the_root_does_not_say_it_of_a_model_whose_wave_timed_out():
    net = Cluster(3, k=3, parents=[0, 1])
    net.hosts[2].node.waves.receive = lambda link, message: None
    net.fill(lambda index, count: blobs(net.rng, grid(3), count))
    net.run_until(lambda: "kmeans" in net.hosts[0].node.models, limit=20 * limits.WAVE_SECONDS, step=0.5)
    assert net.hosts[0].node.models["kmeans"].peers < 3
    assert net.views()[0].kmeans.state != "fitting"
    del net.hosts[2].node.waves.receive
    net.run(4 * limits.WAVE_SECONDS)
    assert (net.model().peers, states(net)) == (3, {"fitting"})


def test_a_peer_whose_sums_are_late_does_not_say_it(monkeypatch):
    net = filled(1)
    monkeypatch.setattr(limits, "INLINE_WORK", 0)
    net._job_delay = 5.0
    net.feed(net.hosts[0], blobs(net.rng, grid(3), 100))
    net.run(2)
    assert states(net) == {"alerting"}
    net.run(4)
    assert states(net) == {"fitting"}


def test_a_search_runs_in_another_lane_than_the_sums_of_the_mean(monkeypatch):
    monkeypatch.setattr(limits, "INLINE_WORK", 0)
    node, now, lanes = Cluster(1).hosts[0].node, 0.0, set()
    node.handle(inputs.Points(np.random.default_rng(0).normal(size=(500, 2))), now)
    pending = [inputs.Tick()]
    while "mean" not in node.models:  # Jobs in the search's lane never end.
        now += 1
        jobs = [each for each in node.handle(pending.pop(), now) if isinstance(each, effects.RunJob)]
        lanes |= {job.lane for job in jobs}
        pending += [inputs.JobDone(job.job, job.work()) for job in jobs if job.lane == "sums"] or [inputs.Tick()]
    assert lanes == {"sums", "search"}


def test_all_say_stale_while_every_point_has_expired():
    net = filled(max_age=30.0)
    net.run(40)
    assert states(net) == states(net, "mean") == {"stale"}
    net.fill(lambda _, count: blobs(net.rng, grid(3), count))
    net.settle()
    assert states(net) == states(net, "mean") == {"fitting"}


def test_a_peer_that_leaves_is_no_reason_to_rebuild():
    for index in range(4):
        net = Cluster(4, k=3)
        net.fill(lambda _, count, net=net: blobs(net.rng, grid(3), count))
        net.settle()
        before = net.model().key
        net.kill(net.hosts[index])
        net.settle()
        assert net.model().key == before


def test_clusters_far_apart_keep_their_ids_when_they_move_three_radii():
    net = Cluster(3, k=4)
    ids = []
    for shift in (0, 3.8):
        net.fill(lambda _, count, shift=shift: blobs(net.rng, grid(4, 50) + np.array([shift, 0]), count))
        net.settle()
        ids.append([net.model().ids[row] for row in distances(grid(4, 50), net.model().centers).argmin(axis=1)])
    assert net.model().version > 1 and ids[0] == ids[1]


class Fleet(Site):
    """Each peer has clusters of its own, so a lone peer's model would be another than the fleet's."""

    def __init__(self, **options):
        super().__init__(4, k=8, window=500, heartbeat=2.0, **options)
        self.stream()
        self.await_model()

    def stream(self, only=range(4), shift=0):
        for index in only:
            self.feed(self[index], blobs(self.rng, grid(8)[2 * index : 2 * index + 2] + shift, 500))

    def cut_off(self, index, seconds):
        self.partition([f"p{index}"], [f"p{other}" for other in range(4) if other != index], seconds)

    def ids(self, index):
        model = self[index].node.models["kmeans"]
        return dict(zip(model.ids, map(tuple, (model.centers / 30).round()), strict=True))


@pytest.mark.parametrize(("turnover", "kept"), [(True, 590), (False, 3000)])
def test_a_lone_peer_keeps_the_fleets_model_for_ten_minutes_and_a_turnover(turnover, kept):
    fleet = Fleet()
    before = fleet[3].node.models["kmeans"]
    fleet.cut_off(3, 5000)
    fleet.run(10)
    fleet.stream([3] * turnover)
    fleet.run(kept - 10)
    view = fleet.view(fleet[3])
    assert (view.kmeans.state, view.kmeans.model.key) == ("isolated", before.key)
    assert any("keeps the fleet's model" in hint for hint in view.hints)
    fleet.stream([3] * (not turnover))
    fleet.run(30)
    assert fleet.view(fleet[3]).kmeans.model.peers == 1


@pytest.mark.parametrize("lone", [0, 3], ids=["the root", "a leaf"])
@pytest.mark.parametrize("rebuilds", [0, 5])
def test_after_a_merge_the_ids_are_those_of_the_side_with_more_peers(lone, rebuilds):
    fleet = Fleet(join=("p0:1", "p1:1"))
    fleet.cut_off(lone, 60)
    fleet.run(15)
    for _ in range(rebuilds):
        assert fleet.request_rebuild(fleet[lone])
        assert fleet.view(fleet[lone]).kmeans.model.peers == 1
    fleet.stream({0, 1, 2, 3} - {lone}, shift=300)
    fleet.run(20)
    majority = fleet.ids(1)
    fleet.run(25)
    fleet.await_model(60)
    after = fleet.ids(lone)
    kept = {number: place for number, place in after.items() if min(place) >= 10}
    assert len(set(kept.values())) == 6
    # The other two centroids had split two of the six clusters, so those may have changed their ids.
    assert sum(majority.get(number) == place for number, place in kept.items()) >= 4


@pytest.mark.parametrize("index", [0, 1], ids=["root", "leaf"])
def test_the_models_count_follows_a_window_that_shrank_over_a_restart(index):
    net = Cluster(2, k=3)
    net.fill(lambda _, count: blobs(net.rng, grid(3), count))
    net.settle()
    old = net.hosts[index].node
    net.kill(net.hosts[index])
    host = net.add(replace(old.settings, window=1500, join=("p0:1", "p1:1")))
    Checkpoint(old, net.now).restore(net, host)
    net.settle()
    assert (net.model().points, net.model("mean").points) == (3500, 3500)
