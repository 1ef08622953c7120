"""Three servers that hold no points, and sidecars that come and go, as in deploy/kubernetes."""

import numpy as np
import pytest

from peerd.core.drift.view import DriftChanged
from peerd.core.monitors.threshold import ThresholdChanged
from tests.core.drift.support import Watched, baseline_of
from tests.core.harness import settings


def fleet(sidecars, seed=0, shift=0.0, delay=0.005, **sidecar):
    rng = np.random.default_rng(seed)
    shared = {"threshold": 3.0, "window": 400, "k": 2, "fanout": 3, "expect_peers": sidecar.pop("expect_peers", 3)}
    net = Watched(3, seed, delay, tier=10, **shared)
    for index in range(3, 3 + sidecars):
        net.run(0.1)
        net.feed(
            net.add(settings(index, join=("p0:1", "p1:1", "p2:1"), **shared, **sidecar)), rng.normal(shift, 1, (400, 2))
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


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shift", [0, 5])
@pytest.mark.parametrize("expect_peers", [None, 3])
def test_scaling_in_blanks_no_flag(seed, shift, expect_peers):
    net = fleet(20, seed, shift, expect_peers=expect_peers)
    began, rng = net.now, np.random.default_rng(seed)
    assert max(view.depth for view in net.views()) > 2
    for host in rng.permutation(net.hosts[3:])[2:]:
        net.kill(host)
        net.run(float(rng.choice([0, 0.02, 0.5])))
    net.settle()
    assert changes(net, began) == []
    assert verdicts(net) == {("fitting", shift > 0, shift > 0)}
