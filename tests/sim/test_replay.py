import numpy as np
import pytest

from peerd.errors import ConfigError, PeerdError
from peerd.sim import trees
from peerd.sim.network import Network
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import Workload, generate


def shifting(**options):
    workload = generate("steps", peers=5, rows=200, window=30, dim=2)
    return Scenario.of(workload, **{"k": 2, "bucket": 1, "tau": 2, "refresh": 0, **options})


def ramp(peers=3, rows=120):
    """A window of 20 has the mean 0 until row 60, and then rises by 0.5 a row, up to 10."""
    return Workload([np.where(np.arange(rows) < 60, 0.0, 10.0)[:, None]] * peers, settings={"window": 20, "k": 0})


def accounts(run):
    return [run.tree, *(each.traffic for each in (*run.models.values(), run.threshold) if each)]


@pytest.mark.parametrize("tree", ["internet", "line"])
def test_counted_heartbeats_equal_those_that_are_sent(tree):
    scenario = shifting(tree=tree, heartbeat=1.7137, k=0)
    counted, sent = replay(scenario), replay(scenario, send_heartbeats=True)
    assert sent.heartbeats == sent.models["mean"].traffic.heartbeats < 2 * 4 * 200 / 1.7137 - 20
    # Sending them reorders events of the same instant, so the two runs need not be the same.
    assert counted.heartbeats == pytest.approx(sent.heartbeats, rel=0.02)


def test_every_message_after_the_start_is_on_one_account(monkeypatch):
    seen, send, feed = [], Network._send, Network.tell
    streams = generate("steps", peers=3, rows=700, window=30, dim=2).streams
    scenario = Scenario.of(Workload([*streams, streams[0][:35]]), window=30, k=2, threshold=3.0)

    def tell(self, host, event):
        if not seen and len(getattr(event, "rows", ())) == 1:
            seen.append("the first counted row")
        feed(self, host, event)

    monkeypatch.setattr(Network, "tell", tell)
    monkeypatch.setattr(
        Network, "_send", lambda *call: (seen and not call[-1].upkeep and seen.append(call[-1].message), send(*call))
    )
    run = replay(scenario)
    assert sum(each.messages for each in accounts(run)) == len(seen) - 1
    assert all(each.messages == each.per_tick.sum() > 0 for each in accounts(run))
    assert run.points == 3 * 700 + 5


def test_error_comes_from_the_windows_even_when_the_protocol_is_silent():
    mean = replay(Scenario.of(ramp(), epsilon=2.2, tau=1000, refresh=0)).models["mean"]
    assert mean.off == pytest.approx(np.clip(np.arange(100) - 39, 0, 20) / 2)
    assert (mean.out_of_tolerance, mean.rebuilds) == (0.56, 0)


def test_a_model_that_follows_the_data_is_seldom_off():
    mean = replay(Scenario.of(ramp(), epsilon=2.2, scale=(0.5,))).models["mean"]
    assert mean.rebuilds >= 2 and mean.out_of_tolerance < 0.1
    assert mean.centers[0, 0] == pytest.approx(10, abs=1.1)


def test_points_that_leave_by_age_leave_the_truth_too():
    mean = replay(Scenario.of(ramp(), window=1000, max_age=10, rate=2, epsilon=2.2, tau=1000, refresh=0)).models["mean"]
    assert mean.off == pytest.approx(np.clip(np.arange(100) - 39, 0, 20) / 2)


def test_a_late_flag_is_a_false_negative_outside_the_steady_period():
    summary = replay(Scenario.of(ramp(), threshold=5.2, tau=3.5, delay=0.001)).summary()["threshold"]
    assert summary["false_positives"] == 0 and summary["false_negatives"] == pytest.approx(3 / 50, abs=0.021)
    assert summary["steady"]["false_negatives"] == 0
    assert summary["messages_per_bucket"] == pytest.approx(summary["messages"] / (3 * 100 / 0.1))


def test_free_kinds_are_left_out_and_change_nothing_else():
    scenario = shifting(rule="symmetric", fit="each", refine=0)
    charged, free = (
        replay(scenario, free=kinds).models["kmeans"].traffic.kinds for kinds in ((), ("request", "stable"))
    )
    assert charged.keys() - free.keys() == {"request", "stable"} and free.items() <= charged.items()


@pytest.mark.parametrize(
    ("tree", "depths"), [("star", [1]), ("line", [29]), ("formed", [2, 3]), ("internet", range(2, 9))]
)
def test_trees_have_their_shape(tree, depths):
    scenario = Scenario.of(ramp(30), tree=tree)
    parents = trees.parents_of(trees.connect(scenario, scenario.settings))
    assert parents.count(None) == 1 and max(trees.depths_of(parents)) in depths


def test_preferential_attachment_grows_hubs():
    children = np.bincount(trees.pinned_parents("internet", 3000, np.random.default_rng(0))[1:], minlength=3000)
    assert children.max() > 30 and np.mean(children == 0) == pytest.approx(2 / 3, abs=0.03)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"window": 120}, "smaller --window"), ({"delay": 3}, "cannot connect"), ({"tree": "line"}, "depth 199")],
)
def test_a_run_that_cannot_work_is_refused(options, words):
    with pytest.raises(ConfigError, match=words):
        replay(Scenario.of(ramp(200), **options))


def test_a_replay_whose_models_never_come_ends_with_an_error(monkeypatch):
    monkeypatch.setattr(Network, "feed", lambda *_: None)
    with pytest.raises(PeerdError, match="did not reach every peer"):
        replay(Scenario.of(ramp(), heartbeat=1, bucket=100_000))
