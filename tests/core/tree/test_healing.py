"""Heartbeats, failover, partitions, and the troubles that clustered services are known for."""

import pytest

from peerd import limits
from peerd.core import inputs
from peerd.core.events import NeighbourJoined
from peerd.wire.messages import Heartbeat, Seek
from tests.core.tree.harness import Site, losses, refusals


def test_a_link_uses_the_longer_heartbeat_of_its_ends():
    site = Site(1, heartbeat=1.0)
    site.start(1, heartbeat=10.0)
    site.run(5)
    assert site.count(Heartbeat, 100) == 20
    assert not losses(site[0])


def test_a_busy_link_carries_no_heartbeat():
    site = Site(2, heartbeat=2.0)
    site.sent.clear()
    for _ in range(10):
        site.roster(site[1])
        site.run(1)
    assert not [send for _, send in site.sent if send.message == Heartbeat()]


def test_three_missed_heartbeats_close_a_link_unless_a_frame_is_still_arriving():
    site = Site(2, heartbeat=2.0)
    end = site.uplink(site[1])
    site.stall(end, 60)
    for _ in range(10):
        site.run(1)
        site.tell(site[1], inputs.Receiving(end.link))
    site.run(5.9)
    assert not losses(site[1])
    site.run(0.2)
    assert [event.reason for event in losses(site[1])] == ["it fell silent"]


@pytest.mark.parametrize("victim", [0, 1, 8, 29])
def test_the_rest_are_one_tree_soon_after_a_crash(victim):
    site = Site(30)
    site.kill(site[victim])
    site.await_tree(1)


@pytest.mark.parametrize("victim", [0, 1, 29])
def test_a_frozen_peer_is_left_behind_and_comes_back(victim):
    site = Site(30)
    frozen = site[victim]
    site.freeze(frozen, 20)
    site.hosts.remove(frozen)
    site.await_tree(3 * 2 + 1)
    site.run(20)
    site.hosts.append(frozen)
    site.await_tree(1)


@pytest.mark.parametrize("one_way", [False, True])
def test_each_side_of_a_partition_carries_on_and_they_merge(one_way):
    site = Site(12, fanout=3)
    site.fill()
    site.await_model()
    names = [host.name for host in site.hosts]
    end = site.now + 100
    (site.cut if one_way else site.partition)(names[::2], names[1::2], 100)
    site.within(20, lambda: {site.view(host).peers for host in site.hosts} == {6})
    site.fill(center=50)
    site.run_to(end - 1)
    assert {host.node.models["mean"].peers for host in site.hosts} == {6}
    assert len({host.node.models["mean"].key for host in site.hosts}) == 2
    site.await_tree(1 + 10)
    site.await_model()


def test_isolated_and_partial_never_read_as_all_is_well():
    site = Site(expect_peers=3, threshold=100.0)

    def states():
        site.fill()
        site.run(10)
        return {(view.mean.state, view.threshold.exceeded) for view in map(site.view, site.hosts)}

    site.start(1)
    assert states() == {("isolated", None)}
    site.start(0)
    assert states() == {("partial", None)}
    site.start(2)
    assert states() == {("fitting", False)}
    site.kill(site[2])
    assert states() == {("partial", None)}


@pytest.mark.parametrize(("records", "state"), [(["p0:1"], "warming"), (["p0:1", "p1:1"], "isolated")])
def test_a_peer_that_joins_only_itself_is_not_isolated(records, state):
    site = Site(join=("all:1",))
    site.records["all:1"] = records
    site.silent.add("p1:1")
    host = site.start(0)
    for _ in range(60):
        site.run(0.5)
        assert site.view(host).mean.state == state


def test_the_flag_follows_a_lone_peers_isolation_with_no_new_points():
    site = Site(join=("all:1",), threshold=100.0)
    site.silent.add("p1:1")
    host = site.start(0)
    site.fill()
    for records, exceeded in ((["p0:1"], False), (["p0:1", "p1:1"], None), (["p0:1"], False)):
        site.records["all:1"] = records
        site.run(30)
        assert site.view(host).threshold.exceeded is exceeded


def test_gateways_behind_nat_outlive_their_server():
    site = Site(1, join=())
    for index in range(1, 13):
        site.start(index, address=None, join=("p0:1",))
    site.await_tree(1)
    site.cut_power(site[0])
    site.run(60)
    assert {site.view(host).mean.state for host in site.hosts} == {"isolated"}
    site.silent.clear()
    site.start(0)
    site.await_tree(10)


def test_gateways_that_wrongly_think_they_can_be_dialled_still_join():
    site = Site(1, join=())
    for index in range(1, 13):
        site.silent.add(f"p{index}:1")
        site.start(index, join=("p0:1",))
    site.await_tree(15)
    site.restart(site[0])
    site.await_tree(45)


def test_the_only_join_peer_goes_and_then_the_root_and_a_child_together():
    site = Site(15, fanout=2)
    site.kill(site[0])
    site.await_tree(1)
    site.run(5)
    root = site.ancestors(site[14])[-1]
    child = next(host for host in site.hosts if site.view(host).parent == root.name)
    site.kill(root)
    site.kill(child)
    site.await_tree(1)


def test_a_join_peer_with_no_list_of_its_own_is_fetched_back():
    site = Site(8, fanout=2)
    site.start(8, join=(), tier=200)
    site.start(9, join=("p0:1", "p8:1"))
    site.await_tree(2)
    site.run(400)
    site.restart(site[8])
    site.await_tree(10)


@pytest.mark.parametrize("at_first", [[], ["p0:1"]])
def test_a_name_that_gets_its_records_a_minute_late(at_first):
    site = Site(join=("all:1",))
    site.records["all:1"] = at_first
    site.start(0)
    site.start(1, join=())
    site.run(60)
    site.records["all:1"] = ["p0:1", "dead:1", "p1:1"]
    site.await_tree(10)


def test_many_dead_addresses_do_not_starve_a_live_one():
    dead = [f"dead{index}:1" for index in range(100)]
    site = Site(1, join=())
    site.silent.update(dead)
    site.start(1, join=(*dead, "p0:1"))
    site.await_tree(7 * limits.CONNECT_SECONDS)


def test_a_peer_comes_back_on_a_new_address_and_a_stranger_takes_the_old():
    site = Site(5, fanout=2)
    site.refusals_expected = True
    site.restart(site[1], address="elsewhere:1")
    stranger = site.start(9, address="p1:1", cluster="other", join=())
    site.hosts.remove(stranger)
    site.await_tree(1)
    site.run(30)
    assert site.unjoined() is None
    assert site.view(stranger).peers == 1
    assert any("cluster" in reason for reason in refusals(stranger))


def test_a_reconnect_replaces_a_half_open_link():
    site = Site(2, fanout=1)
    site.reset(site.uplink(site[1]))
    site.run(0.5)
    assert site.view(site[0]).children == ("p1",)
    assert site.view(site[0]).peers == 2
    assert [event.reason for event in losses(site[0])] == ["it connected again"]


def test_a_child_that_has_not_noticed_its_loss_is_not_believed_for_long():
    site = Site(1, join=())
    site.start(1, join=(), tier=200)
    site.start(2, join=("p0:1", "p1:1"))
    site.await_tree(2)
    site.run(100)
    site.reset(site.uplink(site[1]).other)
    site.at(site.now + 1, site.restart, site[1])
    site.run(2)
    site.await_tree(10)


def test_a_link_that_fails_at_once_is_remade_ever_more_slowly():
    site = Site(2)
    root, child = site.hosts
    for _ in range(3000):
        site.run(0.01)
        for link in list(root.node.tree.position.children):
            site.tell(child, inputs.Closed(root.ends[link.id].other.link))
            site.reset(root.ends[link.id])
    assert 5 < sum(isinstance(event, NeighbourJoined) for _, event in child.events) < 20


@pytest.mark.parametrize("heartbeat", [2.0, 0.1])
def test_a_round_trip_of_half_a_second(heartbeat):
    site = Site(delay=0.25, fanout=3, heartbeat=heartbeat)
    for index in range(10):
        site.start(index)
    site.fill()
    site.await_model(20)
    site.run(5)
    assert site.count(Seek, 5) <= 1
    assert not [event for host in site.hosts for event in losses(host) if "silent" in event.reason]


@pytest.mark.parametrize("jump", [3600, -3600])
def test_a_jump_of_the_wall_clock_changes_only_dates(jump):
    site = Site(3)
    site.fill()
    site.await_model()
    parents, before = site.parents(), site[0].node.models["mean"]
    site.tell(site[0], inputs.ClockSet(before.built_at + jump - site.now))
    site.run(30)
    assert (site.parents(), site[2].node.models["mean"].key) == (parents, before.key)
    assert site.request_rebuild(site[2])
    assert site[2].node.models["mean"].built_at == pytest.approx(before.built_at + jump + 30, abs=1)


HOUR, DAY = 3600, 86400


def dials(site, seconds):
    made, connect = [], site._connect
    site._connect = lambda host, address: (made.append(address), connect(host, address))
    site.run(seconds)
    site._connect = connect
    return made


def test_a_peer_that_has_left_is_dialled_ever_less_and_then_no_more():
    site = Site(3)
    site.kill(site[2])
    assert 30 < dials(site, DAY).count("p2:1") < 120
    assert dials(site, DAY).count("p2:1") < 8
    site.run(35 * DAY)
    assert "p2:1" not in dials(site, 10 * DAY)


@pytest.mark.parametrize("join", ["p0:1", "the last"])
@pytest.mark.parametrize("gone", [None, 0, 2])
def test_a_long_partition_heals_within_a_minute_even_if_a_join_peer_has_left(join, gone):
    site = Site(1, join=())
    for index in range(1, 5):
        site.run(1)
        site.start(index, join=(f"p{index - 1}:1" if join == "the last" else join,))
    site.await_tree(5)
    if gone is not None:
        site.kill(site[gone])
    site.run(60)
    site.partition(["p0", "p1", "p2"], ["p3", "p4"], 6 * HOUR)
    site.run(6 * HOUR - 1)
    assert site.view(site[4]).peers == 2
    site.await_tree(1 + limits.LONGEST_REDIAL + limits.CONNECT_SECONDS)


@pytest.mark.parametrize(("old", "new"), [(3, 2), (3, 0), (0, 3)])
def test_a_peer_that_comes_back_elsewhere_does_not_count_twice(old, new):
    site = Site(1, join=())
    for index, parent in ((1, 0), (2, 0), (3, 1), (4, old)):
        site.start(index, join=(), parent=f"p{parent}:1")
    site.run(HOUR)
    site.cut_power(site[4])
    site.start(4, join=(), parent=f"p{new}:1", address=None)
    site.run(6)
    assert {site.view(host).peers for host in site.hosts} == {5}
