import numpy as np
import pytest

from peerd.core import inputs
from peerd.core.drift.questions import DRIFT, ExamplesQuestion
from peerd.numerics.sources import Report
from tests.core.drift.support import Watched, baseline_of
from tests.core.harness import blobs


class Building(Watched):
    """Three gateways with ten rooms each, which take turns."""

    def __init__(self, baseline=True):
        super().__init__(3, k=2, window=1600)
        if baseline:
            self.order(baseline_of([self.rng.normal(size=(500, 2)) for _ in range(10)], labelled=True))
        self.play(1)

    def play(self, windows, warm=None, silent=None, broken=None):
        def draw(peer, count):
            rooms = np.array([f"{peer}-{row % 10}" for row in range(count)])
            points, kept = self.rng.normal(size=(count, 2)), (rooms != silent) & (rooms != broken)
            points[rooms == warm, 1] += 6
            return points[kept], rooms[kept].tolist(), [Report(broken, True, "x0")] * int((rooms == broken).sum())

        self.stream(draw, windows, seconds=2)

    def states(self):
        return [(event["label"], event["state"]) for event in self.site_events()]


@pytest.mark.parametrize(("fault", "state"), [("warm", "unusual"), ("silent", "silent"), ("broken", "rejecting")])
def test_a_faulty_room_comes_first_and_raises_one_event_and_one_as_it_ends(fault, state):
    net = Building()
    net.play(1, **{fault: "1-4"})
    first, second = net.sites(2)
    assert (first["peer"], first["label"], first["state"], second["state"]) == ("p1", "1-4", state, "usual")
    assert net.site_events()[0]["field"] == {"warm": "x1", "silent": None, "broken": "x0"}[fault]
    if fault == "warm":
        assert first["fields"][0] == {"name": "x1", "by": pytest.approx(6, abs=0.7)}
    net.play(1.5)
    assert net.states() == [("1-4", state), ("1-4", "usual")]


def test_a_silent_room_is_gone_some_time_after_its_points_have_left():
    net = Building()
    net.play(3, silent="1-4")
    assert net.states() == [("1-4", "silent"), ("1-4", "gone")]
    assert (net.sites()[0]["label"], net.sites()[0]["points"]) == ("1-4", 0)


def test_one_rooms_backlog_does_not_silence_the_others():
    net = Building()
    net.play(1)
    net.tell(net.hosts[0], inputs.Points(net.rng.normal(size=(1000, 2)), ["0-0"] * 1000))
    net.run(1.5)
    net.play(1)
    assert net.states() == []


def test_a_gateway_that_stops_has_silent_rooms():
    net = Building()
    net.run(700)
    assert {state for _, state in net.states()} == {"silent"}
    assert len(net.states()) == 30


def test_with_no_baseline_a_site_is_held_against_the_others_and_only_rejections_raise_events():
    net = Building(baseline=False)
    net.play(1.2, warm="2-9", broken="0-1")
    first, second, third = net.sites(3)
    assert (first["label"], first["fields"][0]) == ("2-9", {"name": "x1", "by": pytest.approx(6, abs=0.3)})
    assert (second["label"], second["state"], third["state"]) == ("0-1", "rejecting", "usual")
    assert net.states() == [("0-1", "rejecting")]


def test_among_wide_points_the_novel_examples_are_those_of_the_drift():
    net = Watched(2, k=0, dim=100)
    net.order(baseline_of([net.rng.normal(size=(5000, 100))]))
    for host, share in zip(net.hosts, (0, 0.3), strict=True):
        new = net.rng.random(2000) < share
        points = net.rng.normal(size=(2000, 100)) * np.where(new, 0.9, 1)[:, None] + 0.9 * new[:, None]
        net.tell(host, inputs.Points(points, [f"{is_new}/{row}" for row, is_new in enumerate(new)]))
    assert net.measure()["drifting"]
    assert {each.label[:4] for each in net.ask(net.hosts[0], ExamplesQuestion(None, 10, False)).examples} == {"True"}


def test_rare_labels_count_towards_their_peer_and_name_examples():
    net = Watched(2, k=0)
    net.order(baseline_of([net.rng.normal(size=(5000, 2))]))
    for host in net.hosts:
        points = net.rng.normal(size=(1000, 2))
        points[7] = 50 + 10 * (host.name == "p1")
        net.tell(host, inputs.Points(points, [f"{host.name}/{row}" for row in range(1000)], [Report("", True, "x0")]))
    assert {(site["label"], site["points"], site["rejected"]) for site in net.sites()} == {(None, 1000, 1)}
    examples = net.ask(net.hosts[0], ExamplesQuestion(None, 2, False)).examples
    assert [(each.peer, each.label) for each in examples] == [("p1", "p1/7"), ("p0", "p0/7")]


def test_thousands_of_sites_are_judged_in_turns_and_askers_share_a_look():
    net = Watched(1, k=0, window=75_000)
    net.order(baseline_of([net.rng.normal(size=(5000, 2))]))
    labels = np.arange(75_000) % 2500
    points = net.rng.normal(size=(75_000, 2)) + 9 * (labels[:, None] == 2400)
    net.tell(net.hosts[0], inputs.Points(points, labels.astype(str).tolist()))
    watch, answered = net.hosts[0].node.monitors[DRIFT].watch, []
    for _ in range(5):
        watch.look(lambda: answered.append(net.now))
    assert [(site["label"], site["state"]) for site in net.sites(1)] == [("2400", "unusual")]
    assert len(answered) == 5
    assert len(set(answered)) <= 2
    assert [site.label for site in watch.of_note(["7", "unknown"])] == ["2400", "7"]
    assert len(net.site_events()) == 1


def test_under_a_baseline_of_one_file_peers_may_differ_but_not_overfill_a_cluster():
    net = Watched(4, k=0)
    centers = np.array([[0, 0], [30, 0], [0, 30], [30, 30], [60, 60]])
    net.order(baseline_of([blobs(net.rng, centers, 8000, shares=[0.25, 0.25, 0.25, 0.2, 0.05])], k=5))
    net.stream(lambda peer, count: blobs(net.rng, centers[[peer] * 4 + [peer + (peer == 3)]], count), 2)
    assert net.site_events() == []
    net.stream(lambda peer, count: blobs(net.rng, centers[[peer + (peer == 3)]], count), 1)
    assert [(event["peer"], event["state"]) for event in net.site_events()] == [("p3", "unusual")]
