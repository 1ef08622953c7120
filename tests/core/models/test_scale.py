import numpy as np
import pytest

from peerd.core.models.scale import ScaleChanged
from peerd.core.monitors.threshold import LimitChanged
from tests.core.harness import Cluster, blobs, distances, grid, settings

SPREADS = np.array([1e-4, 3.0, 5e4, 1.0, 1.0, 1.0, 1.0, 1.0])


def fill(net, spreads=SPREADS):
    net.fill(lambda _, count: (net.rng.normal(size=(count, len(spreads))) + 100) * spreads - 100 * (spreads - SPREADS))
    net.settle()


def scales(net):
    return [host.node.scale.present for host in net.hosts]


def events(host, kind):
    return [event for _, event in host.events if isinstance(event, kind)]


def test_the_network_measures_the_scale_and_keeps_it_through_small_changes():
    net = Cluster(3, dim=8, standardize=True)
    fill(net)
    first = scales(net)[0]
    assert first == pytest.approx(SPREADS, rel=0.1)
    assert net.model("mean").positions[0] == pytest.approx(100 * SPREADS, rel=1e-3)
    for factor in (2, 0.5, 1):
        fill(net, SPREADS * factor)
        assert all(np.array_equal(each, first) for each in (*scales(net), net.model().scale))


@pytest.mark.parametrize("factor", [4, 1 / 4])
def test_one_spread_that_is_off_threefold_is_measured_again_with_an_event(factor):
    net = Cluster(3, dim=8, standardize=True)
    fill(net)
    spreads = SPREADS * [1, factor, 1, 1, 1, 1, 1, 1]
    fill(net, spreads)
    assert scales(net)[2] == pytest.approx(spreads, rel=0.1)
    assert np.array_equal(net.model().scale, scales(net)[2])
    _, event = events(net.hosts[2], ScaleChanged)
    assert event.describe(list("abcdefgh"))["message"].startswith("the scale changed: b from")


@pytest.mark.parametrize("fixed", [{"epsilon": 0.5}, {"threshold": 2.0, "reference": tuple(100 * SPREADS)}])
def test_the_scale_stands_under_a_distance_that_the_user_gave(fixed):
    net = Cluster(2, dim=8, standardize=True, **fixed)
    net.feed(net.hosts[0], 100 * SPREADS + np.eye(8)[:3])  # So few points do not fix the scale.
    net.settle()
    fill(net)
    first = scales(net)[0]
    assert first == pytest.approx(SPREADS, rel=0.1)
    fill(net, SPREADS * 10)
    net.rebuild()
    assert np.array_equal(scales(net)[1], first)
    assert all(view.threshold is None or view.threshold.exceeded is False for view in net.views())


@pytest.mark.parametrize("newcomer", [False, True])
def test_a_new_root_inherits_the_scale(newcomer):
    net = Cluster(3, dim=8, standardize=True)
    fill(net)
    first = scales(net)[0]
    fill(net, SPREADS * 2)
    if newcomer:
        host = net.add(settings(9, 8, standardize=True, tier=0))
        net.feed(host, net.points()[:500])
        net.settle()
        net.add(settings(10, 8, standardize=True, join=("p9:1", "p0:1")))
    else:
        net.kill(net.hosts[0])
    net.run(30)
    net.rebuild()
    assert net.views()[0].root == ("p9" if newcomer else "p1")
    assert all(np.array_equal(each, first) for each in scales(net))


def test_scale_is_the_roots_and_can_change_one_peer_at_a_time():
    net = Cluster(3, k=4, scale=(1.0, 2.0))
    net.fill(lambda _, count: blobs(net.rng, grid(4), count))
    net.settle()
    before = net.model()
    for tier, scale in ((100, [1, 2]), (0, [5, 3])):
        net.add(settings(10 + tier, k=4, scale=(5.0, 3.0), tier=tier, join=("p0:1",)))
        net.settle()
        assert all(each.tolist() == scale for each in (*scales(net), net.model().scale))
    after = net.model()
    assert [after.ids[row] for row in distances(before.positions, after.positions).argmin(axis=1)] == list(before.ids)
    assert "This peer's scale is (1.0, 2.0), but it follows the root's, which is (5.0, 3.0)." in net.views()[1].hints


def test_a_reference_that_changes_with_the_root_is_told():
    net = Cluster(2, threshold=1.0)
    net.add(settings(9, threshold=1.0, reference=(4.0, 5.0), tier=0, join=("p0:1",)))
    net.settle()
    (event,) = events(net.hosts[1], LimitChanged)
    assert event.alarming and "reference from (0.0, 0.0) to (4.0, 5.0)" in event.describe([])["message"]
