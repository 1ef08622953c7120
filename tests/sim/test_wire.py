import numpy as np
import pytest

from peerd.sim import wire
from peerd.sim.meter import Packets
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import Workload, generate
from peerd.wire.messages import Heartbeat, Probe
from peerd.wire.overhead import MONTH, every_point

KEEPALIVES = 104 * MONTH / 240


def test_frames_of_one_instant_share_a_packet_and_a_probe_saves_the_acknowledgement():
    packets = Packets()
    for now, message, kind in ((0, Heartbeat(), "a"), (0, Heartbeat(), "b"), (1, Heartbeat(), "c"), (1, Probe(), None)):
        packets.count(7, message, 3, now, kind)
    assert packets.bytes == {"a": 3 + 22 + 52 + 52, "b": 3, "c": 6 + 22 + 52}


def test_rivals_pay_to_keep_their_connections_open():
    assert every_point(5, 1 / 60, 0.1) == 43_200 * (32 + 126)
    assert every_point(5, 1 / 3600, 0.1) == pytest.approx(720 * (32 + 126 + 14 * 104))
    assert 2880 * (126 + 3 * 104) < wire.batched([np.ones((100, 5))], 1 / 60) < 2880 * (140 + 3 * 104)


def test_batches_shrink_as_far_as_the_data_allows():
    noise = np.random.default_rng(0).normal(size=(2000, 5))
    raw = 2880 * 900 * 5 * 4
    assert 0.8 * raw < wire.batched([noise], 1) < raw
    assert wire.batched([noise.round(1)], 1) < 0.4 * raw


def test_a_short_run_gives_the_month_of_a_link_that_has_backed_off():
    steady = Workload([np.zeros((2000 + 3000, 2))] * 2)
    month = sum(replay(Scenario.of(steady, rate=10, k=0, refresh=0)).month.values())
    assert month == pytest.approx(MONTH / 80 * (3 * 129 + 215), rel=0.1)
    fixed = sum(replay(Scenario.of(steady, rate=10, k=0, refresh=0, heartbeat=2.0)).month.values())
    assert fixed == pytest.approx(MONTH * 129, rel=0.02)


def test_a_timer_is_cheap_and_late_or_prompt_and_dear():
    scenario = Scenario.of(generate("drift", peers=3, rows=4000, window=200, dim=2), k=2, refresh=0)
    costs = wire.compare(scenario, replay(scenario))
    own, best, prompt = costs["month"], costs["timer"], costs["timer_at_peerd_delay"]
    assert KEEPALIVES <= best.month < prompt.month / 10 and own.month < prompt.month / 10
    assert prompt.delay == own.delay == pytest.approx(1.35) and best.delay > 20 * own.delay


def test_a_narrow_line_delays_the_model():
    scenario = {"workload": generate("steps", peers=2, rows=400, window=50, dim=64), "k": 2, "rate": 10}
    wide, narrow = (replay(Scenario.of(**scenario, bandwidth=bits)).models["mean"] for bits in (1e9, 20_000))
    assert wide.out_of_tolerance < narrow.out_of_tolerance


def test_heartbeats_that_outnumber_the_rows_are_counted_as_if_they_were_sent():
    scenario = Scenario.of(generate("steps", peers=3, rows=100, window=30, dim=2), k=2, rate=1 / 3600, refresh=0)
    counted, sent = (replay(scenario, send_heartbeats=send).month for send in (False, True))
    assert sum(counted.values()) == pytest.approx(sum(sent.values()), rel=0.03)
