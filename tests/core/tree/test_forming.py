"""Ranks, redirects, fan-out, leaves that cannot be dialled, and pinned parents."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks import formation
from peerd import limits
from peerd.core.node import Node
from peerd.wire.messages import Hello, Release, Seek
from tests.core.harness import settings
from tests.core.tree.harness import Site, losses, refusals


def test_rank_is_by_reach_then_tier_then_age_and_an_unset_clock_is_last():
    def rank(wall, **options):
        return Node(settings(0, **options), now=0.0, wall=wall, rng=np.random.default_rng(0)).tree.links.rank

    ranks = [rank(1.9e9, tier=1), rank(1.8e9), rank(1.9e9), rank(5.0), rank(1.8e9, tier=200), rank(1.8e9, address=None)]
    assert all(senior < junior for senior, junior in pairwise(ranks))


def test_a_full_peer_sends_callers_to_its_smallest_subtree():
    site = Site(7, fanout=2)
    assert site.parents() == {"p0": None, "p1": "p0", "p2": "p0", "p3": "p1", "p4": "p2", "p5": "p1", "p6": "p2"}


def test_a_search_starts_at_the_root_wherever_it_enters():
    site = Site(3)
    late = site.start(3, join=("p2:1",))
    site.await_tree(1)
    assert site.view(late).parent == "p0"


def test_a_senior_newcomer_adopts_the_root():
    site = Site(4)
    site.start(4, tier=1, join=("p3:1",))
    site.await_tree(1)
    assert site.parents() == {"p4": None, "p0": "p4", "p1": "p0", "p2": "p0", "p3": "p0"}


def test_a_full_peer_takes_a_caller_that_outranks_its_children_and_releases_one():
    site = Site(fanout=2)
    site.start(0, tier=1)
    for index, tier in ((1, 100), (2, 100), (3, 50)):
        site.run(0.5)
        site.start(index, tier=tier)
    assert site.count(Release, 1) == 1
    assert site.view(site[0]).children == ("p1", "p3")
    assert site.unjoined() is None


@pytest.mark.parametrize("listed", [1, 3, 30])
@pytest.mark.parametrize("seed", range(3))
def test_thirty_started_at_once_are_one_shallow_tree_in_five_seconds(seed, listed):
    network = formation.start(30, seed, listed=listed)
    assert formation.settle(network, deepest=4) <= 5
    network.run(2)
    for host in network.hosts:
        children = host.node.tree.position.children
        assert len(children) <= 8
        assert all(host.node.tree.links.rank < link.peer.rank for link in children)


def test_hundreds_started_at_once_stay_shallow():
    assert formation.settle(formation.start(400, 0), deepest=5) <= 15


@pytest.mark.parametrize("order", formation.ORDERS)
def test_a_rolling_restart_ends_shallow(order):
    network = formation.start(30, 0)
    network.run(2)
    formation.roll(network, formation.ORDERS[order], gap=0.5)
    assert formation.settle(network, deepest=4) <= 5


def test_a_chain_made_by_adoptions_flattens():
    site = Site()
    for index in range(12):
        site.start(index, tier=100 - index)
        site.run(0.1)
    site.within(10, lambda: site.unjoined() is None and formation.depth(site) <= 3)


def test_peers_that_cannot_be_dialled_are_leaves_beyond_the_fanout():
    site = Site(fanout=2)
    for index in range(1, 6):
        site.start(index, address=None, tier=1)
    site.run(1)
    site.start(0)
    site.await_tree(3)
    assert len(site.view(site[0]).children) == 5


def test_a_caller_that_cannot_reach_the_peer_named_is_taken_anyway():
    site = Site(3, fanout=2)
    site.silent |= {"p1:1", "p2:1"}
    site.start(3)
    site.await_tree(limits.CONNECT_SECONDS + 1)
    assert site.parents()["p3"] == "p0"


def test_a_redirect_to_an_address_that_leads_back_to_the_caller_counts_as_out_of_reach():
    site = Site(2, fanout=1)
    site.records["p1:1"] = ["p2:1"]
    site.start(2)
    site.await_tree(1)
    assert site.parents()["p2"] == "p0"


def test_a_peer_on_every_interface_is_found_where_its_neighbour_sees_it():
    site = Site(1, fanout=1)
    site.listening["p1:7"] = site.start(1, address=":7")
    site.await_tree(1)
    site.start(2)
    site.await_tree(1)
    assert site.parents()["p2"] == "p1"
    assert {entry.address for entry in site.roster(site[0])} == {"p0:1", "p1:7", "p2:1"}


def test_a_pin_overrides_rank_and_fanout_and_outlasts_a_restart():
    site = Site(3, fanout=1)
    pinned = site.start(3, join=(), parent="p1:1", tier=1)
    site.await_tree(1)
    assert site.view(pinned).parent == "p1"
    site.kill(site[1])
    site.run(20)
    assert site.view(pinned).mean.state == "isolated"
    site.start(1)
    site.await_tree(9)
    assert site.view(pinned).parent == "p1"


def test_a_pinned_peer_takes_only_pinned_children():
    site = Site(1, fanout=1)
    site.start(1, join=(), parent="p0:1")
    site.run(1)
    site.start(2, join=("p1:1",))
    site.start(3, join=(), parent="p1:1")
    site.await_tree(1)
    assert site.parents() == {"p0": None, "p1": "p0", "p2": "p0", "p3": "p1"}


@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_a_loop_of_pinned_parents_is_refused_by_name(size, gap):
    site = Site(join=())
    site.refusals_expected = True
    site.ancestors = lambda host: [host]  # Pins made in the same instant do form a loop, until the paths go round it.
    for index in range(size):
        site.start(index, parent=f"p{(index + 1) % size}:1")
        site.run(gap)
    site.run(30)
    assert list(site.parents().values()).count(None) == 1
    reasons = set().union(*map(refusals, site.hosts))
    assert reasons
    assert all("loop" in reason and all(f"'{host.name}'" in reason for host in site.hosts) for reason in reasons)
    assert site.count(Seek, 30) <= 8


@pytest.mark.parametrize("odd", [{"cluster": "other"}, {"fields": ("x0", "y")}, {"normalize": True}])
def test_both_ends_say_which_setting_differs(odd):
    site = Site(1)
    site.refusals_expected = True
    site.start(1, **odd)
    site.run(30)
    for host in site.hosts:
        (reason,) = refusals(host)
        assert reason.startswith(*odd)
        assert site.view(host).peers == 1


def test_two_peers_with_one_name_are_two_peers():
    site = Site(1)
    site.start(1, name="twin")
    site.start(2, name="twin")
    site.run(30)
    assert site.view(site[0]).children == ("twin", "twin")
    assert not losses(site[0])


def test_a_healthy_root_seldom_dials_a_long_join_list():
    site = Site(30, join=tuple(f"p{index}:1" for index in range(30)))
    site.run(200)
    assert site.count(Hello, 300) / 2 <= 30
