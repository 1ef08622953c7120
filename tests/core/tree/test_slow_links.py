"""Links with little bandwidth or long delays, on the virtual clock."""

from collections import Counter

import pytest

from peerd.core import inputs
from peerd.core.models.messages import KMEANS
from peerd.core.models.questions import REBUILDS
from peerd.wire.messages import Request
from tests.core.tree.harness import Site, losses


def slow(peers, bandwidth, delay=0.05, dim=384, **options):
    """A line of peers with full windows."""
    site = Site(delay=delay, dim=dim, k=8, window=500, refresh=0, join=(), **options)
    site.bandwidth = bandwidth
    for index in range(peers):
        site.start(index, parent=f"p{index - 1}:1" if index else None)
    site.await_tree(60)
    site.run(5)  # A wave is made again if a process may be younger than it, and a slow link blurs ages by seconds.
    centers = site.rng.normal(0, 1, (8, dim))
    for host in site.hosts:
        site.feed(host, centers[site.rng.integers(8, size=500)] + site.rng.normal(0, 0.3, (500, dim)))
    return site


def await_models(site, seconds):
    for _ in range(seconds):
        site.run(1)
        if all(len(host.node.models) == 2 for host in site.hosts):
            break
    assert {host.node.models["kmeans"].peers for host in site.hosts} == {len(site.hosts)}


@pytest.mark.parametrize("heartbeat", [None, 2.0])
@pytest.mark.parametrize(("peers", "bandwidth"), [(2, 20_000), (4, 20_000)])
def test_no_link_drops_and_no_sample_is_asked_for_twice(peers, bandwidth, heartbeat):
    site = slow(peers, bandwidth, heartbeat=heartbeat)
    await_models(site, 20_000)
    assert not [event for host in site.hosts for event in losses(host)]
    asked = Counter(
        type(send.message.question).__name__
        for host, send in site.sent
        if host is site[0] and isinstance(send.message, Request) and send.message.question.monitor == 1
    )
    assert asked["SampleQuestion"] == 1


def test_a_leaf_that_asks_for_a_rebuild_waits_as_long_as_bytes_move():
    site = slow(3, 5000)
    await_models(site, 20_000)
    began = site.now
    site.tell(site[2], inputs.Ask(1, REBUILDS[KMEANS]))
    while 1 not in site[2].answers:
        site.run(1)
    assert site[2].answers[1].built and site.now > began + 120


def test_a_link_outlasts_a_backlog_of_small_frames():
    site = slow(2, 20_000, dim=64)
    await_models(site, 2000)
    for step in range(600):
        site.feed(site[1], site.rng.normal(step, 1, (100, 64)))
        site.run(0.1)
    site.run(600)
    assert not losses(site[0])


def test_a_round_trip_of_four_seconds():
    site = slow(3, 64_000, delay=2.0, dim=2)
    site.await_model(300)
    site.run(3600)
    site.fill(center=50)
    site.run(1)
    site.await_model(600)
    assert not [event for host in site.hosts for event in losses(host)]


def test_a_first_model_of_384_dimensions_crosses_64_kbit_in_half_a_minute():
    site = slow(2, 64_000)
    await_models(site, 30)
    assert site.poor() is None
