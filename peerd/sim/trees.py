"""A scenario's peers, started and connected. The same seed gives the same tree, whatever is monitored on it."""

from dataclasses import replace

import numpy as np

from peerd import limits
from peerd.core.settings import Settings
from peerd.core.tree.heartbeats import AutoHeartbeat
from peerd.errors import ConfigError
from peerd.sim.network import TICK, Network
from peerd.sim.scenario import Scenario, Shape
from peerd.wire.messages import Pace

NEVER = 10**15  # A heartbeat interval that no run reaches.
HOUR = 3600
START_GAP = 0.001  # Ranks count milliseconds, so the first peer is the root.


def pinned_parents(shape: Shape, peers: int, rng: np.random.Generator) -> list[int | None]:
    """Each peer's fixed parent, or None.

    >>> pinned_parents("line", 3, np.random.default_rng()), pinned_parents("star", 3, np.random.default_rng())
    ([None, 0, 1], [None, 0, 0])
    """
    if shape == "formed":
        return [None] * peers
    if shape != "internet":
        return [None, *(0 if shape == "star" else index for index in range(peers - 1))]
    # Preferential attachment: a newcomer takes an end of a random link, so a peer is chosen as often as it has links.
    ends: list[int] = []
    for index in range(1, peers):
        ends += [ends[rng.integers(len(ends))] if ends else 0, index]
    return [None, *ends[::2]]


def connect(scenario: Scenario, settings: Settings) -> Network:
    """A network with no points yet, whose tree has stopped changing."""
    network, peers = Network(scenario.seed, scenario.delay), scenario.peers
    network.bandwidth = scenario.bandwidth
    if 2 * scenario.delay >= limits.CONNECT_SECONDS:
        raise ConfigError(f"delay: peers cannot connect unless it is under {limits.CONNECT_SECONDS / 2:g}s")
    parents = pinned_parents(scenario.tree, peers, np.random.default_rng([scenario.seed, 2]))
    _check_depth(scenario, parents)
    for index, parent in enumerate(parents):
        join = ("p0:1",) if index and parent is None else ()
        uplink = None if parent is None else f"p{parent}:1"
        network.add(replace(settings, name=f"p{index}", address=f"p{index}:1", join=join, parent=uplink))
        network.run(START_GAP)

    before, after = None, parents_of(network)
    while before != after or any(host.node.tree.position.peers != peers for host in network.hosts):
        if network.now > HOUR:
            raise ConfigError(
                f"{peers} peers formed no tree in an hour. Try a larger --fanout or --bandwidth, or a shorter --delay."
            )
        network.run(2 + 16 * scenario.delay)  # Time for a peer that sits too deep to ask the root and move.
        before, after = after, parents_of(network)
    _check_depth(scenario, after)
    return network


def set_pace(network: Network, pace: Pace) -> None:
    """Give every link with an automatic heartbeat this pace, as if it had backed off so far."""
    for host in network.hosts:
        for link in host.node.tree.position.neighbours:
            if isinstance(link.heartbeat, AutoHeartbeat):
                host.node.tree.links.assume_pace(link, pace)
        network.tell(host, TICK)


def parents_of(network: Network) -> list[int | None]:
    index = {host.name: number for number, host in enumerate(network.hosts)}
    uplinks = (host.node.tree.position.parent for host in network.hosts)
    return [index[link.peer.name] if link else None for link in uplinks]


def depths_of(parents: list[int | None]) -> list[int]:
    """A parent is senior to its children, so it comes before them."""
    depths: list[int] = []
    for parent in parents:
        depths.append(0 if parent is None else depths[parent] + 1)
    return depths


def _check_depth(scenario: Scenario, parents: list[int | None]) -> None:
    depth = max(depths_of(parents))
    if 2 * depth * scenario.delay >= limits.WAVE_SECONDS:
        raise ConfigError(
            f"a wave through a tree of depth {depth} would take over the {limits.WAVE_SECONDS:g}s that a peer waits. "
            "Use fewer peers, another --tree or a shorter --delay."
        )
