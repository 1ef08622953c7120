"""Three servers that hold no points, and sidecars that come and go, as in deploy/kubernetes."""

import numpy as np
import pytest

from peerd.core.drift.view import DriftChanged
from peerd.core.monitors.threshold import ThresholdChanged
from peerd.core.news.board import PeerChanged
from tests.core.drift.support import Watched, baseline_of
from tests.core.harness import settings


def fleet(sidecars, seed=0, shift=0.0, expect_peers=3, transient=True):
    rng = np.random.default_rng(seed)
    shared = {"threshold": 3.0, "window": 400, "k": 2, "fanout": 3, "expect_peers": expect_peers}
    net = Watched(3, seed, tier=10, **shared)
    for index in range(3, 3 + sidecars):
        net.run(0.1)
        net.feed(
            net.add(settings(index, join=("p0:1", "p1:1", "p2:1"), **shared, transient=transient)),
            rng.normal(shift, 1, (400, 2)),
        )
    net.settle()
    net.order(baseline_of([rng.normal(size=(4000, 2))], k=2))
    net.settle()
    return net


def verdicts(net):
    return {(view.mean.state, view.threshold.exceeded, view.drift.drifting) for view in net.views()}


def changes(net, since):
    events = ((host.name, time, event) for host in net.hosts for time, event in host.events if time >= since)
    return [each for each in events if isinstance(each[2], ThresholdChanged | DriftChanged)]


def missed(net):
    return {event.name for host in net.hosts for _, event in host.events if isinstance(event, PeerChanged)}


@pytest.mark.parametrize(("seed", "shift", "expect_peers", "transient"), [(0, 0, 3, True), (1, 5, None, False)])
def test_scaling_in_blanks_no_flag(seed, shift, expect_peers, transient):
    net = fleet(16, seed, shift, expect_peers, transient)
    began, rng = net.now, np.random.default_rng(seed)
    assert max(view.depth for view in net.views()) > 2
    for host in rng.permutation(net.hosts[3:])[2:]:
        net.kill(host)
        net.run(float(rng.choice([0, 0.02, 0.5])))
    net.settle()
    assert changes(net, began) == []
    assert verdicts(net) == {("fitting", shift > 0, shift > 0)}
    assert len(missed(net)) == (0 if transient else 14)


@pytest.mark.parametrize("lost", [0, 2])
def test_sidecars_do_not_hide_a_lost_server(lost):
    net = fleet(8)
    net.kill(server := net.hosts[lost])
    net.run(4)
    assert verdicts(net) == {("partial", None, None)}
    assert {(host.node.tree.position.peers, host.node.tree.attendance.expected) for host in net.hosts} == {(10, 11)}
    assert missed(net) == {server.name}
    net.add(server.node.settings)
    net.settle()
    assert verdicts(net) == {("fitting", False, False)}


def test_sidecars_that_keep_leaving_do_not_put_off_the_news_of_a_lost_server():
    net = fleet(8)
    for host in net.hosts[2:7]:
        net.kill(host)
        net.run(1)
    assert {view.mean.state for view in net.views() if view.depth < 2} == {"partial"}
