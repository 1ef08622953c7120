from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerd.core import inputs
from peerd.core.drift.questions import OrderQuestion
from peerd.core.drift.view import DriftChanged
from tests.core import harness
from tests.core.drift.support import Watched, baseline_of, reading, wrong_flag
from tests.core.harness import blobs, grid

DRIFT_MESSAGES = "Holds", "Ordered", "Measured", "Recheck"


def usual(rng, count):
    return blobs(rng, grid(4), count)


def baseline(seed=0):
    return baseline_of([usual(np.random.default_rng(seed), 6000)], made_at=seed)


def watched(peers=4, **options):
    net = Watched(peers, **{"k": 0, "window": 800, **options})
    net.fill(lambda _, count: usual(net.rng, count))
    net.order(baseline())
    net.settle()
    return net


def test_no_baseline_costs_no_message():
    net = Watched(4, k=0)
    net.stream(lambda _, count: usual(net.rng, count), 2)
    assert not any(net.sent[kind] for kind in DRIFT_MESSAGES)
    assert net.baselines() == {None}


def test_steady_data_is_nearly_silent_and_a_look_at_the_status_sends_nothing():
    net = watched()
    before = net.sent["Measured"]
    for _ in range(30):
        net.stream(lambda _, count: usual(net.rng, count), 1, seconds=0.6)
        assert net.flags() == {False}
    assert net.sent["Measured"] - before <= 2 * 3
    assert not net.raised()


def test_a_drift_at_one_peer_raises_every_flag_names_that_peer_and_passes():
    net = watched()
    net.stream(lambda peer, count: usual(net.rng, count) + np.array([0, 6 * (peer == 2)]), 1)
    assert net.flags() == {True}
    assert len({view.drift.since for view in net.views()}) == 1
    for host in net.hosts:
        (event,) = [e.describe(()) for _, e in host.events if isinstance(e, DriftChanged) and e.view.drifting]
        assert (event["sites"][0]["peer"], event["sites"][0]["fields"][0]["name"]) == ("p2", "x1")
    found = net.measure()
    assert found["score"] == pytest.approx(reading(baseline(), net.points()).score, rel=0.01)
    assert found["fields"][0]["name"] == "x1"
    net.stream(lambda _, count: usual(net.rng, count), 1.5)
    assert net.flags() == {False}


def test_sites_that_differ_for_good_stay_silent():
    net = Watched(4, k=0, window=800)

    def own(peer, count):
        return blobs(net.rng, grid(4)[peer : peer + 1], count)

    net.fill(own)
    net.order(baseline_of([own(peer, 2000) for peer in range(4)]))
    net.settle()
    before = net.sent["Measured"]
    net.stream(own, 15, seconds=0.6)
    assert net.flags() == {False}
    assert net.sent["Measured"] - before <= 2 * 3


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.integers(0, 1 << 32), st.integers(1, 6), st.sampled_from([100, 1500]))
def test_the_flag_is_right_but_for_the_margin_whenever_the_network_is_quiet(seed, peers, window):
    rng = np.random.default_rng(seed)
    net = Watched(peers, seed, k=0, window=window, fanout=2, baseline=baseline())
    for _ in range(8):
        strength = rng.choice([0, 0.01, 0.03, 0.1]) * (1500 / window) ** 0.5
        for host in net.hosts:
            points = usual(rng, int(rng.choice([0, 0.1, 0.5, 1]) * window))
            points[rng.random(len(points)) < strength * rng.random(), rng.integers(2)] += 4
            net.feed(host, points)
        # A stream has paused after three of its gaps, so one point at a time first makes those short.
        for _ in range(60):
            for host in net.hosts:
                net.feed(host, usual(rng, 1))
            net.run(0.05)
        net.settle()
        assert wrong_flag([view.drift for view in net.views()], net.points()) is None


def test_the_roots_limit_holds():
    net = watched(drift_limit=50.0)
    net.fill(lambda peer, count: usual(net.rng, count) + np.array([0, 6 * (peer == 2)]))
    assert (net.measure()["limit"], net.flags()) == (50, {False})


def test_a_peer_that_is_cut_off_cannot_tell():
    net = watched(2)
    net.kill(net.hosts[0])
    net.run(5)
    assert net.flags() == {None}


def restart(net, host, keep_state, **changes):
    saved = host.node.save() if keep_state else {}
    if host.alive:
        net.kill(host)
    again = net.add(replace(host.node.settings, **changes))
    net.tell(again, inputs.Restore(saved))
    net.run(70)
    assert {view.peers for view in net.views()} == {len(net.hosts)}
    return again


def test_a_baseline_reaches_a_newcomer_and_outlives_the_root():
    net = watched(join=("p0:1", "p1:1"))
    net.kill(net.hosts[0])
    net.add(harness.settings(9, k=0, window=800, join=("p1:1",)))
    net.run(30)
    assert (net.baselines(), net.flags()) == ({baseline()}, {False})


@pytest.mark.parametrize("later", [None, baseline(1)], ids=["removed", "replaced"])
@pytest.mark.parametrize("keep_state", [True, False])
@pytest.mark.parametrize("tier", [1, 100])
def test_a_peer_that_returns_does_not_bring_back_its_baseline(later, keep_state, tier):
    net = Watched(3, k=0, baseline=baseline())
    net.kill(away := net.hosts[-1])
    net.ask(net.hosts[0], OrderQuestion(later))
    restart(net, away, keep_state, tier=tier)
    assert net.baselines() == {later}


@pytest.mark.parametrize("keep_state", [True, False])
@pytest.mark.parametrize("ordered", [True, False])
def test_a_new_file_at_one_peer_is_put_in_force_and_the_others_files_do_not_undo_it(keep_state, ordered):
    net = Watched(3, k=0, baseline=baseline(2))
    if ordered:
        net.order(baseline(3))
    restart(net, net.hosts[1], keep_state, baseline=baseline(1))
    assert net.baselines() == {baseline(1)}
    restart(net, net.hosts[1], keep_state)
    assert net.baselines() == {baseline(1)}


def test_a_change_within_one_windows_noise_is_flagged_in_a_few_turnovers_of_streams_that_never_pause():
    net = Watched(24, k=0, dim=1, window=400)

    def shifted(by):
        return lambda _, count: net.rng.normal(by, size=(count, 1))

    net.fill(shifted(0))
    net.order(baseline_of([shifted(0)(0, 100_000)]))
    net.stream(shifted(0), 16, seconds=0.6, steps=2)
    assert net.flags() == {False}
    net.stream(shifted(0.11), 8, seconds=0.6, steps=2)
    assert net.flags() == {True}


@pytest.mark.parametrize(("by", "cause"), [(np.eye(100)[7], "field 'x7'"), (0.3, "of the points are novel")])
def test_among_wide_points_the_event_names_a_field_only_if_it_stands_apart(by, cause):
    net = Watched(1, k=0, dim=100)
    net.order(baseline_of([net.rng.normal(size=(2000, 100))]))
    net.fill(lambda _, count: net.rng.normal(by, size=(count, 100)))
    net.settle()
    assert cause in DriftChanged(net.views()[0].drift, ()).describe(())["message"]


@pytest.mark.parametrize(("trend", "known", "hinted"), [(3, 800, True), (0, 800, False), (3, 8000, False)])
def test_a_hint_tells_of_a_baseline_that_is_too_short_for_data_that_varies(trend, known, hinted):
    net = Watched(1, k=0, window=800)
    net.fill(lambda _, count: net.rng.normal(size=(count, 2)))
    net.order(baseline_of([net.rng.normal(np.linspace(0, trend, known)[:, None], size=(known, 2))]))
    assert any("baseline" in hint for hint in net.views()[0].hints) == hinted


@pytest.mark.parametrize("asked", [False, True])
def test_while_the_tree_mends_a_flag_has_a_score(asked):
    net = Watched(3, parents=[0, 0], k=0, window=90, expect_peers=3)
    net.fill(lambda _, count: usual(net.rng, count) + 9)
    net.order(baseline())
    net.run(5)
    net.kill(net.hosts[2])
    net.run(1.5)
    if asked:
        net.measure()
    status = net.views()[0].drift.status()
    assert (status["drifting"], status["score"] is None) == ((None, True) if asked else (True, False))
