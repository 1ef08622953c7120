import numpy as np
import pytest

from peerd.sim import rivals
from peerd.sim.replay import replay
from peerd.sim.rivals.paper import ALPHAS, AS_PUBLISHED, FREE
from peerd.sim.rivals.timer import Method, Timer
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import Workload, generate


def rising(rows=600, **options):
    """The mean rises by 0.1 a row."""
    streams = [np.arange(20 + rows)[:, None] / 10 + offset for offset in (0, 20, 40, 60)]
    return Scenario.of(Workload(streams), **{"window": 20, "k": 0, "epsilon": 2.04, "tree": "line", **options})


def test_the_period_is_the_longest_that_keeps_within_epsilon():
    """The model is 20 ticks from being off, and a wave through the line takes 1.5 of them."""
    best = rivals.periodic(rising(), "mean", 0.0, None)
    entry = best.fewest_messages
    assert best.qualified and entry.settings == {"period": 19} and entry.figures.out_of_tolerance == 0
    assert Timer(rising(), "mean").run(20, Method(1)).figures.out_of_tolerance > 0.001
    assert {kind: count for kind, (count, _) in entry.figures.traffic.kinds.items()} == dict.fromkeys(
        ("request", "sums", "install"), 3 * 31
    )


def test_more_error_allows_a_longer_period():
    entry = rivals.periodic(rising(), "mean", 0.5, None).fewest_messages
    assert 35 <= entry.settings["period"] <= 42 and entry.figures.out_of_tolerance <= 0.5


def test_steady_data_needs_no_rebuild_at_all():
    scenario = Scenario.of(generate("sites", peers=3, rows=100, window=400))
    assert rivals.periodic(scenario, "kmeans", 0.0, 1.0).summary()["messages"] == 0


def test_it_says_when_no_period_is_short_enough():
    best = rivals.periodic(rising(60, epsilon=0.01), "mean", 0.0, None)
    assert not best.qualified and best.fewest_messages.settings == {"period": 1}


def test_the_timer_sends_what_nodes_that_refresh_would():
    scenario = rising(epsilon=1000, refresh=50, delay=0.001)
    nodes, timer = replay(scenario).models["mean"], Timer(scenario, "mean").run(50, Method(1)).figures
    assert nodes.traffic.kinds.keys() == timer.traffic.kinds.keys()
    assert timer.rebuilds == pytest.approx(nodes.rebuilds, abs=1)
    # A model that starts no ledger is a few bytes shorter.
    assert 0.9 < (timer.traffic.bytes / timer.rebuilds) / (nodes.traffic.bytes / nodes.rebuilds) <= 1
    assert timer.traffic.heartbeats == pytest.approx(nodes.traffic.heartbeats, rel=0.05)


def test_periodic_kmeans_keeps_to_both_conditions():
    scenario = Scenario.of(generate("steps", peers=3, rows=240, window=60, dim=2), k=3, tolerance=0.5)
    best = rivals.periodic(scenario, "kmeans", 0.01, 1.0)
    assert best.qualified
    for entry in best.entries:
        assert entry.figures.rebuilds and entry.figures.out_of_tolerance <= 0.01 and entry.figures.cost_ratio <= 1.05


def test_the_papers_algorithm_is_taken_at_its_best():
    scenario = Scenario.of(generate("paper", peers=4, rows=200), k=0, bucket=1, tau=2)
    runs = [replay(scenario, free=FREE, alpha=alpha, **AS_PUBLISHED).models["mean"].traffic for alpha in ALPHAS]
    best = rivals.paper(scenario)["mean"].summary()
    assert best["messages"] == min(run.messages for run in runs) < max(run.messages for run in runs)
    assert best["bytes"] == min(run.bytes for run in runs)
    assert not set(FREE) & best["fewest_messages"]["kinds"].keys()


@pytest.mark.parametrize(("rate", "frames"), [(1, 3 * 600), (70, 3 * 86)])
def test_every_point_travels_one_hop_as_float32(rate, frames):
    summary = rivals.central(rising(rate=rate), "mean").summary()
    assert summary["messages"] == frames
    assert 0 < summary["bytes"] - 4 * 3 * 600 <= 12 * frames
