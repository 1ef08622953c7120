"""Automatic heartbeats: a quiet link costs next to nothing, and yet a dead neighbour is found when it matters."""

import numpy as np
import pytest

from peerd import limits
from peerd.core import inputs
from peerd.core.questions.roster import TreeQuestion
from peerd.sim.meter import Packets
from peerd.wire.messages import Heartbeat, Hello, Pace, Probe
from peerd.wire.overhead import MONTH
from tests.core.tree.harness import Site, losses

HOUR = 3600
LONGEST = Pace(240, 960)


def quiet(peers=13, hidden=(), seed=0, **options):
    """With 13 peers, p0 is over p1, p2 and p3, which have three children each. All links have backed off."""
    site = Site(seed=seed, **{"fanout": 3, "refresh": 0, **options})
    for index in range(peers):
        site.start(index, **({"address": None} if index in hidden else {}))
        site.run(0.2)
    site.fill()
    site.await_model()
    site.run(HOUR + site.rng.uniform(0, 240))
    assert {pace(host) for host in site.hosts[1:]} == {LONGEST}
    return site


def pace(host):
    return host.node.tree.position.parent.heartbeat.pace


def silence(site, host, how):
    site.freeze(host, 10 * HOUR) if how == "freeze" else site.cut_power(host)
    if host in site.hosts:
        site.hosts.remove(host)


def follows(site, hosts):
    """Whether these peers hold one mean, and it is that of their windows."""
    truth = np.concatenate([host.node.window.unordered() for host in site.hosts]).mean(axis=0)
    means = [host.node.models["mean"] for host in hosts]
    return len({mean.key for mean in means}) == 1 and np.linalg.norm(means[0].centers[0] - truth) <= means[0].epsilon


def test_an_idle_link_costs_under_two_megabytes_a_month_and_is_never_idle_for_over_four_minutes():
    site, packets, times = quiet(2), Packets(), []

    def count(host, send, size):
        if host.ends[send.link].other.host is not host:
            packets.count(send.link, send.message, size, site.now, "all")
            times.append(site.now)

    site.on_send = count
    site.run(MONTH / 10)
    assert 1.3e6 < 10 * packets.bytes.total() < 1.7e6
    assert np.diff(times).max() <= limits.LONGEST_HEARTBEAT + 1e-6
    assert not losses(site[0])


def test_the_pace_follows_the_childs_data_both_ways():
    site = quiet(2, window=2000)
    for rate, expected in ((10, 20), (1000, 2), (1, 200), (0, 240)):
        for _ in range(HOUR // 2):
            site.feed(site[1], np.zeros((rate, 2)))
            site.run(1)
        site.run(0 if rate else HOUR)
        assert pace(site[1]).parent == pytest.approx(expected, rel=0.3)
    assert not losses(site[0])


@pytest.mark.parametrize(("fixed", "interval"), [(10.0, 10), (0.5, 2)])
@pytest.mark.parametrize("end", [0, 1])
def test_a_time_at_either_end_fixes_the_heartbeat(end, fixed, interval):
    site = Site()
    for index in (0, 1):
        site.start(index, heartbeat=fixed if index == end else None)
    site.fill()
    site.run(100.5)
    assert site.count(Heartbeat, 100) == 2 * 100 / interval
    assert site.count(Probe | Pace, 100) == 0


@pytest.mark.parametrize("how", ["freeze", "power cut"])
@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("shifted", [range(13), *([index] for index in (0, 2, 4, 7, 12))], ids=str)
def test_a_shift_reaches_the_rest_within_ten_seconds_of_a_silent_death(shifted, victim, how):
    site = quiet(seed=victim + len(how))
    hosts = [site[index] for index in shifted if index != victim] or [site[3]]
    silence(site, site[victim], how)
    site.run(1)
    for host in hosts:
        site.feed(host, host.node.window.unordered() + 100 / len(hosts))
    site.within(9, lambda: site.unjoined() is None and follows(site, site.hosts))


def test_a_shift_of_little_more_than_epsilon_is_enough():
    site = quiet(4)
    silence(site, site[0], "freeze")
    for host in site.hosts:
        site.feed(host, host.node.window.unordered() + np.array([1.3, 0]) * host.node.models["mean"].epsilon)
    site.within(9, lambda: site.unjoined() is None and follows(site, site.hosts))


def test_a_machine_that_restarted_is_found_by_the_neighbours_that_it_did_not_reset():
    site = quiet()
    uplink = site.uplink(site[1])
    silence(site, site[1], "power cut")
    site.reset(uplink.other)
    site.await_tree(3)


def test_a_leaf_that_cannot_be_dialled_and_has_nothing_to_report_takes_one_heartbeat_more():
    site = quiet(4, hidden=[3])
    leaf = site[3]
    silence(site, site[0], "freeze")
    site.feed(site[1], site[1].node.window.unordered() + 100)
    site.within(9, lambda: site.view(site[1]).peers == 2)
    assert site.view(leaf).parent == "p0"
    site.run(limits.LONGEST_HEARTBEAT)
    assert site.unsettled() is None


@pytest.mark.parametrize(("victim", "seconds"), [(0, 250), (1, 250), (12, 970)])
def test_with_no_news_a_death_is_found_by_heartbeats(victim, seconds):
    site = quiet()
    silence(site, site[victim], "freeze")
    site.run(seconds)
    assert site.unjoined() is None


def test_a_kill_is_routed_around_at_once_and_warns_nobody():
    site = quiet()
    site.kill(site[1])
    site.sent.clear()
    site.await_tree(1)
    assert "warn" not in {getattr(send.message, "mode", None) for _, send in site.sent}


def test_a_false_warning_costs_no_link_but_the_broken_one():
    site = quiet()
    child = site[int(site.view(site[1]).children[0][1:])]
    site.reset(site.uplink(child))
    site.run(30)
    assert "warn" in {getattr(send.message, "mode", None) for _, send in site.sent}
    assert {event.name for host in site.hosts for event in losses(host) if "silent" in event.reason} <= {child.name}


def test_a_senior_newcomer_keeps_its_rank_when_the_root_is_dead_but_not_yet_missed():
    site = quiet()
    silence(site, site[0], "power cut")
    newcomer = site.start(13, tier=1, join=("p12:1",))
    site.await_tree(30)
    assert site.view(newcomer).parent is None


@pytest.mark.parametrize("heartbeat", [None, 240.0])
@pytest.mark.parametrize("outage", [0.4 * HOUR, 30 * HOUR])
def test_a_gateway_is_back_within_two_minutes_of_its_hub(outage, heartbeat):
    site = Site(1, join=(), heartbeat=heartbeat)
    for index in range(1, 6):
        site.start(index, address=None, join=("p0:1",))
    site.run(HOUR)
    site.cut_power(site[0])
    site.run(outage)
    site.silent.clear()
    site.start(0)
    site.await_tree(limits.LONGEST_REDIAL + 1)


def test_a_join_address_inside_the_tree_is_dialled_a_few_times_a_month():
    site = Site(2, join=("p0:1", "alias:1"))
    site.records["alias:1"] = ["p1:1"]
    site.restart(site[0], tier=1)
    site.run(86400)
    site.sent.clear()
    site.run(MONTH)
    assert 1 <= sum(host.name == "p1" and isinstance(send.message, Hello) for host, send in site.sent) <= 7


def test_a_question_finds_a_frozen_leaf():
    site = quiet(4)
    silence(site, site[3], "freeze")
    assert len(site.roster(site[1], seconds=5)) == 3


def test_a_peer_that_dies_between_a_request_and_its_reply_is_found():
    site = quiet()
    site.stall(site.uplink(site[4]), 2)
    site.tell(site[0], inputs.Ask(1, TreeQuestion()))
    site.run(1)
    silence(site, site.ancestors(site[4])[1], "power cut")
    site.within(7, lambda: site[0].node.tree.position.peers < 13)


def test_a_link_that_was_made_on_a_busy_machine_learns_its_real_round_trip():
    site = Site(1)
    site.lag["p1"] = 1.0
    site.start(1)
    site.await_tree(10)
    site.lag.clear()
    site.run(HOUR)
    assert site[1].node.tree.position.parent.heartbeat.timeout < limits.ANSWER_SECONDS + 0.1
