"""How soon real `peerd run` processes, linked by TLS, form a tree and heal it.

Each time runs until every peer's /status shows the one tree, so it includes one round of asking them all. The partition
needs Linux, with `unshare`, `nsenter` and `ip`; it runs in network namespaces of its own.
"""

import argparse
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.namespaces import enter_namespace, ip, two_namespaces
from benchmarks.tables import row, table
from tests.fleet import Fleet
from tests.peers import PEERD, wait_for

PEERS = 30
DEEPEST = 4
WINDOW = 200
PARTITION_SECONDS = 30
# Loads the daemon and stops, so that all peers can be let go in one instant.
HOLD = "import signal, peerd.cli.run, peerd.daemon; signal.raise_signal(signal.SIGSTOP); peerd.cli.main()"
HELD = [sys.executable, "-c", HOLD]
PARTS = ("start", "kill", "freeze", "rolling", "partition")


def report(event: str, seconds: list[float], note: str = "") -> None:
    row(event, len(seconds), f"{statistics.median(seconds):.2f} s", f"{max(seconds):.2f} s", note)


def depth(fleet: Fleet) -> str:
    return f"depth {max(status['depth'] for status in wait_for(fleet.tree).values())}"


@contextmanager
def new_fleet(**settings: Any) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), PEERS, window=WINDOW, **settings) as fleet:
        yield fleet


def feed(fleet: Fleet, center: float = 0.0) -> None:
    for index, peer in fleet.peers.items():
        peer.send(np.random.default_rng(index).normal(center, 1, (WINDOW, 2)))


def cold_start(fleet: Fleet) -> None:
    began = time.monotonic()
    for index in range(PEERS):
        fleet.start(index)
    for peer in fleet.peers.values():
        wait_for(lambda peer=peer: peer.log("started"), 180)
    report(f"{PEERS} launched: until the last one listens", [time.monotonic() - began], "Python's start-up")
    report("… and from then to one tree", [fleet.await_tree(deepest=DEEPEST)], depth(fleet))


def held_start() -> None:
    with new_fleet() as fleet:
        processes = [psutil.Process(fleet.start(index, command=HELD).process.pid) for index in range(PEERS)]
        wait_for(lambda: all(process.status() == psutil.STATUS_STOPPED for process in processes), 180)
        began = time.monotonic()
        for process in processes:
            process.resume()
        fleet.await_tree(deepest=DEEPEST)
        report(f"{PEERS} loaded, then let go at once", [time.monotonic() - began], depth(fleet))


def kills(fleet: Fleet) -> None:
    def kill(index: int) -> float:
        began = time.monotonic()
        fleet.stop(index)
        fleet.await_tree()
        seconds = time.monotonic() - began
        fleet.start(index)
        fleet.await_tree()
        return seconds

    report("`kill -9` of each in turn", [kill(index) for index in random.sample(range(PEERS), PEERS)])
    report("`kill -9` of the root", [kill(fleet.root()) for _ in range(5)])


def freezes(fleet: Fleet) -> None:
    def victim(role: str) -> int:
        def role_of(status: dict[str, Any]) -> str:
            return "root" if not status["parent"] else "inner" if status["children"] else "leaf"

        return random.choice([index for index, status in wait_for(fleet.tree).items() if role_of(status) == role])

    lost, back = [], []
    for role in ("root", "inner", "leaf") * 2:
        with fleet.frozen(victim(role)):
            began = time.monotonic()
            feed(fleet, 10.0 * (len(lost) + 1))
            fleet.await_tree()
            lost.append(time.monotonic() - began)
        back.append(fleet.await_tree())
    report("SIGSTOP of the root, an inner peer or a leaf, and a shift", lost)
    report("… and SIGCONT", back)


def rolling(fleet: Fleet) -> None:
    orders = {"in random order": random.sample(range(PEERS), PEERS), "always the root": [None] * PEERS}
    for name, order in orders.items():
        for index in order:
            index = fleet.root() if index is None else index
            fleet.stop(index, signal.SIGTERM)
            assert fleet.start(index).listen
        report(f"Rolling restart, {name}: after the last", [fleet.await_tree(deepest=DEEPEST)], depth(fleet))


def partition() -> None:
    """Odd peers run in a second namespace. One pair of interfaces carries the peers' links, and another HTTP."""
    with ExitStack() as stack:
        sides = stack.enter_context(two_namespaces("peers", "http"))

        def deliver(flowing: bool) -> None:
            """Frames for a hardware address that nobody has vanish without an error, as in a real partition."""
            for side in (0, 1):
                far = f"10.0.0.{2 - side} dev peers"
                words = f"neighbour del {far}" if flowing else f"neighbour replace {far} lladdr 02:00:00:00:00:01"
                ip(sides[side], words)

        addresses = [f"10.0.0.{index % 2 + 1}:{7000 + index}" for index in range(PEERS)]
        fleet = stack.enter_context(new_fleet(addresses=addresses, no_auth=True))
        for index in range(PEERS):
            fleet.start(index, command=[*sides[index % 2], *PEERD], http=f"10.0.1.{index % 2 + 1}:0")
        fleet.await_tree()
        feed(fleet)

        def all_near(center: float) -> bool:
            means = [peer.status()["mean"] for peer in fleet.peers.values()]
            return all(mean["version"] and abs(mean["center"][0] - center) < 1 for mean in means)

        split, merged = [], []
        for turn in (1, 2, 3):
            deliver(False)
            began = time.monotonic()
            feed(fleet, 10.0 * turn)
            for side in (0, 1):
                fleet.await_tree(range(side, PEERS, 2))
            split.append(time.monotonic() - began)
            wait_for(lambda turn=turn: all_near(10.0 * turn))
            time.sleep(max(began + PARTITION_SECONDS + random.uniform(0, 8) - time.monotonic(), 0))
            deliver(True)
            merged.append(fleet.await_tree())
        report("Partition into halves, and a shift: until each is a tree", split)
        report("… and from its end to one tree", merged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", default=",".join(PARTS), help="any of %(default)s")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    parts = options.parts.split(",")
    if not set(parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    random.seed(0)
    if options.inside:
        partition()
        return

    table("Event", "Times", "Median", "Longest", "")
    if "start" in parts:
        held_start()
    if parts != ["partition"]:
        with new_fleet() as fleet:
            cold_start(fleet)
            feed(fleet)
            for name, part in (("kill", kills), ("freeze", freezes), ("rolling", rolling)):
                if name in parts:
                    part(fleet)
    if "partition" in parts:
        sys.stdout.flush()
        enter_namespace([sys.executable, "-m", "benchmarks.failover", "--inside"])
    print(f"\nLoad average at the end: {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
