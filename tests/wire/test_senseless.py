"""Well-formed messages that make no sense, or come out of order, sent to a live node."""

import msgspec
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from peerd import limits
from peerd.core import effects, inputs
from peerd.core.drift.questions import DRIFT, MomentsQuestion, RefreshQuestion, SitesQuestion
from peerd.core.models.messages import KMEANS, Install
from peerd.core.models.questions import RebuildQuestion, SumsQuestion
from peerd.core.monitors.threshold import Watch
from peerd.core.questions.microclusters import MicroclustersQuestion
from peerd.core.questions.roster import TreeQuestion
from peerd.errors import ProtocolError
from peerd.sim.network import Network
from peerd.wire import messages
from peerd.wire.arrays import Packed
from peerd.wire.framing import FrameReader, encode
from tests.core import harness
from tests.core.drift.support import baseline_of
from tests.core.tree.harness import Site, losses, refusals
from tests.wire.strategies import MESSAGES, altered

BASELINE = baseline_of([np.random.default_rng(0).normal(size=(400, 2))])


class Line(Network):
    """p0 over p1 over p2. Whatever one of them sends can be swapped for something else."""

    def __init__(self, rule, fit):
        super().__init__(0, 0.005)
        self.swap = lambda host, message: [message]
        options = {"join": ("p0:1",), "fanout": 1, "k": 2, "window": 16, "tau": 0.1, "threshold": 5.0, "refine": 1}
        options["baseline"] = BASELINE
        for index in range(3):
            self.add(harness.settings(index, tier=index, rule=rule, fit=fit, **options))

    def shift(self, center):
        for host in self.hosts:
            self.feed(host, self.rng.normal(center, 1, (16, 2)))
        self.run(0.4)

    def _send(self, host, send):
        for message in self.swap(host, send.message):
            super()._send(host, effects.Send(send.link, message))

    def _arrive(self, end, frame):
        try:
            super()._arrive(end, frame)
        except ProtocolError as error:  # A value at its bound, passed on with one added.
            assert "a frame cannot be read" in str(error)
            self._close(end.host, end.link)
            self.tell(end.host, inputs.Closed(end.link))


@settings(derandomize=True, deadline=None, database=None, max_examples=80, suppress_health_check=list(HealthCheck))
@given(
    st.data(),
    st.sampled_from(["rootward", "symmetric"]),
    st.sampled_from(["overall", "each"]),
    st.sampled_from(["p0", "p1", "p2"]),
    st.randoms(use_true_random=True),
)
def test_a_peer_that_talks_nonsense_crashes_and_hangs_nobody(data, rule, fit, rogue, random):
    line, earlier = Line(rule, fit), []

    def swap(host, message):
        earlier.append(message)
        assert len(earlier) < 20_000, "the peers talk without end"
        # A spoilt greeting ends the link, and would leave the deeper checks untried.
        chance = 0.04 if isinstance(message, messages.TreeMessage) else 0.2
        if host.name != rogue or len(earlier) > 500 or random.random() > chance:
            return [message]
        match random.choice(["alter"] * 5 + ["invent", "repeat", "drop"]):
            case "alter":
                return [data.draw(altered(message))]
            case "invent":
                return [data.draw(MESSAGES), message]
            case "repeat":
                return [random.choice(earlier), message]
        return []

    line.swap = swap
    for center in (0, 0.4, 8):
        line.shift(center)
    for host in line.hosts:
        for question in (TreeQuestion(), RefreshQuestion(), MomentsQuestion(), SitesQuestion(DRIFT, 3)):
            line.tell(host, inputs.Ask(0, question))
    line.shift(8.4)
    for host in line.hosts:
        view = host.node.snapshot(line.now)
        assert host.node.next_deadline() > line.now
        assert all(np.isfinite(model.centers).all() for model in host.node.models.values())
        assert view.points == 16
        assert view.drift is None or msgspec.json.encode(view.drift.details())


def say(site, end, message):
    (decoded,) = FrameReader().feed(encode(message))
    site.tell(end.host, inputs.Received(end.link, decoded))


SENSELESS_FROM_A_CHILD = [
    messages.Seek("enter"),
    messages.Stable(99, 0, True),
    messages.Redirect("p9:1", "descend"),
    messages.Release("p9:1"),
    Install(0, None),
    Watch(2, None, 0.5),
    messages.Request(1, SumsQuestion(0, Packed(None, np.zeros((1, 2))), 0)),
    messages.Request(1, MicroclustersQuestion(limits.MAX_SAMPLE_VALUES, None)),
]


@pytest.mark.parametrize("message", SENSELESS_FROM_A_CHILD, ids=lambda message: type(message).__name__)
def test_a_senseless_message_closes_that_link_alone(message):
    site = Site(4)
    site.refusals_expected = True
    say(site, site.uplink(site[2]).other, message)
    assert [event.name for event in losses(site[0])] == ["p2"]
    assert refusals(site[0])
    site.fill()
    site.await_model()
    assert not losses(site[1]) + losses(site[3])


@pytest.mark.parametrize("version", [limits.MAX_COUNT - 1, limits.MAX_COUNT])
def test_models_go_on_after_a_peer_has_used_up_the_versions_and_ids(version):
    net = harness.Cluster(4, k=2, parents=[0, 0, 1])
    for center in (0, 100, 200, 300):
        net.fill(lambda _, count, center=center: harness.blobs(net.rng, harness.grid(2) + center, count))
        net.settle()
        assert harness.distances(harness.grid(2) + center, net.model().centers).min(axis=1).max() < 0.1
        if center == 0:
            divergent = replace(net.model(), version=version, next_id=limits.MAX_COUNT)
            uplink = net.hosts[2].ends[net.hosts[2].node.tree.position.parent.id]
            say(net, uplink.other, messages.Request(1, RebuildQuestion(KMEANS, "merge", divergent)))
            net.settle()


def test_nothing_is_taken_before_the_greeting_and_a_silent_caller_is_dropped():
    site = Site(1, join=())
    site.refusals_expected = True
    for link in (-1, -2):
        site.tell(site[0], inputs.Opened(link, "stranger"))
    site.tell(site[0], inputs.Received(-1, messages.Heartbeat()))
    assert list(site[0].node.tree.links.open) == [-2]
    site.run(limits.GREETING_SECONDS + 0.1)
    assert not site[0].node.tree.links.open


def test_floods_from_a_parent_cost_bounded_state():
    site = Site(3, fanout=1)
    site.freeze(site[2], 100)
    node, link = site[1].node, site.uplink(site[1]).link
    flood = range(3 * limits.WAVES_IN_MIND)
    sent = [
        effect
        for number in flood
        for message in (messages.Request(number, TreeQuestion()), messages.Release(f"far{number}:1"))
        for effect in node.handle(inputs.Received(link, message), site.now)
    ]
    assert sum(isinstance(effect, effects.Dial) for effect in sent) <= 4 * limits.MAX_DIALS
    replies = [effect for effect in sent if isinstance(effect, effects.Send) and effect.link == link]
    assert len(replies) == len(flood) - limits.MAX_WAVES
