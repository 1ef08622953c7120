"""The tree's shape and upkeep, on the virtual clock: a mass start, rolling restarts, and a root's dials."""

import argparse
from collections import Counter
from collections.abc import Callable

import numpy as np

from benchmarks.tables import row, table
from peerd.core.effects import Send
from peerd.core.settings import Settings
from peerd.model import Parameters
from peerd.sim.network import Host, Network
from peerd.wire.messages import Heartbeat, Hello, Pace

STEP = 0.1
Order = Callable[[list[Host], np.random.Generator], list[Host]]
ORDERS: dict[str, Order] = {
    "oldest first": lambda hosts, _: sorted(hosts, key=lambda host: host.node.tree.links.rank),
    "newest first": lambda hosts, _: sorted(hosts, key=lambda host: host.node.tree.links.rank, reverse=True),
    "deepest first": lambda hosts, _: sorted(hosts, key=lambda host: -host.node.tree.position.depth),
    "random": lambda hosts, rng: [hosts[index] for index in rng.permutation(len(hosts))],
}


def start(peers: int, seed: int, delay: float = 0.01, listed: int = 1) -> Network:
    """All start in the same instant, and join through the first `listed` of them."""
    network = Network(seed, delay)
    join = tuple(f"p{index}:1" for index in range(listed))
    for index in range(peers):
        name = f"p{index}"
        network.add(
            Settings(name=name, address=f"{name}:1", fields=("x",), parameters=Parameters(k=0), window=1, join=join)
        )
    return network


def depth(network: Network) -> int:
    return max(host.node.tree.position.depth for host in network.hosts)


def settle(network: Network, deepest: int, limit: float = 60.0) -> float:
    """Seconds until every peer counts all the others in a tree no deeper than this, or infinity."""
    began, peers = network.now, len(network.hosts)
    while network.now < began + limit:
        network.run(STEP)
        positions = [host.node.tree.position for host in network.hosts]
        roots = sum(position.parent is None for position in positions)
        if roots == 1 and all(position.peers == peers for position in positions) and depth(network) <= deepest:
            return network.now - began
    return np.inf


def roll(network: Network, order: Order, gap: float) -> None:
    """Restart every peer, one each `gap` seconds."""
    for host in order(network.hosts, network.rng):
        network.kill(host)
        network.run(gap / 2)
        network.add(host.node.settings)
        network.run(gap / 2)


def upkeep(peers: int, listed: int, seconds: float = 86400.0) -> tuple[float, float]:
    """Connections opened, and heartbeats sent, on the second day of a healthy network with no points."""
    network, sent = start(peers, 0, listed=listed), Counter[type]()
    network.run(seconds)

    def count(_: Host, send: Send, __: int) -> None:
        sent[type(send.message)] += 1

    network.on_send = count
    network.run(seconds)
    return sent[Hello] / 2, sent[Heartbeat] + sent[Pace]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=int, default=3000, help="peers in the large network")
    large = parser.parse_args().large

    table("Started at once", "One-way delay", "Runs", "Longest until one shallow tree", "Greatest depth")
    for peers, deepest, delay, runs in ((30, 4, 0.01, 100), (large, 8, 0.01, 1), (large, 8, 0.1, 1)):
        networks = (start(peers, seed, delay) for seed in range(runs))
        seconds, depths = np.max([(settle(each, deepest), depth(each)) for each in networks], axis=0)
        row(f"{peers:,}", f"{delay * 1000:.0f} ms", runs, f"{seconds:.1f} s", f"{depths:.0f}")

    print()
    table("Rolling restart", "Order", "Runs", "Longest from the last restart to one shallow tree", "Greatest depth")
    for peers, deepest, gap, runs in ((30, 4, 1.0, 20), (large, 8, 0.005, 1)):
        for name, order in ORDERS.items():
            results = []
            for seed in range(runs):
                network = start(peers, seed)
                settle(network, deepest)
                roll(network, order, gap)
                results.append((settle(network, deepest), depth(network)))
            seconds, depths = np.max(results, axis=0)
            row(f"{peers:,}, {1 / gap:.0f} a second", name, runs, f"{seconds:.1f} s", f"{depths:.0f}")

    print()
    table("Peers", "Addresses in `join`", "Dials a day", "Heartbeats a day")
    for peers, listed in ((30, 3), (30, 30), (256, 256)):
        dials, heartbeats = upkeep(peers, listed)
        row(peers, listed, f"{dials:,.0f}", f"{heartbeats:,.0f}")


if __name__ == "__main__":
    main()
