"""Real `peerd run` processes with TLS at the defaults, on links that are measured, slow, or dead after a long quiet.

    python -m benchmarks.links [counters] [slow] [quiet]

`counters` needs Linux, with `unshare`, `nsenter` and `ip`; it runs in network namespaces of its own.
"""

import argparse
import asyncio
import itertools
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.namespaces import enter_namespace, two_namespaces
from benchmarks.tables import bold, row, table
from peerd.client import Sender
from peerd.sim import workloads
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from peerd.wire.overhead import MONTH
from tests.fleet import Fleet
from tests.peers import PEERD, wait_for
from tests.proxy import slow_line

ETHERNET_HEADER = 14  # Interface counters include it.
WINDOW = 2000
WARM_UP_SECONDS = 60
COUNTED_SECONDS = 120
# Workload, dimensions and rows a second. Each pair of peers has a pair of interfaces to itself.
STREAMS = ("sites", 8, 40), ("steps", 8, 100), ("drift", 8, 400), ("steps", 384, 100)
QUIET_SECONDS = 300  # By then the parents' heartbeats are four minutes apart.


def counters():
    """A hub and a gateway in two namespaces: the interface's counters, /status, and the simulator, at the IP layer."""
    names = [f"pair{index}" for index in range(len(STREAMS))]
    with ExitStack() as stack:
        sides = stack.enter_context(two_namespaces("http", *names))
        pairs = [_Pair(stack, sides, number, *stream) for number, stream in enumerate(STREAMS, 1)]
        began = time.monotonic()
        for seconds in (WARM_UP_SECONDS, WARM_UP_SECONDS + COUNTED_SECONDS):
            before = [pair.counted(name) for pair, name in zip(pairs, names, strict=True)]
            while (now := time.monotonic() - began) < seconds:
                for pair in pairs:
                    pair.feed(now)
                time.sleep(0.01)
        amounts = [pair.counted(name) - old for pair, name, old in zip(pairs, names, before, strict=True)]
    table("Stream", "Interface, bytes", "`wire_bytes`", "Simulated")
    for (name, dim, rate), pair, (real, estimate) in zip(STREAMS, pairs, amounts, strict=True):
        predicted = sum(replay(pair.scenario).month.values()) * COUNTED_SECONDS / MONTH
        cells = (
            bold(f"{each:,.0f} ({each / real:.2f})", abs(each / real - 1) > 0.15) for each in (estimate, predicted)
        )
        row(f"`{name}`, {dim} dimensions, {rate} rows a second", f"{real:,}", *cells)


class _Pair:
    """The peers read the first window over and over while their link backs off, and then the rows that count."""

    def __init__(self, stack, sides, number, name, dim, rate):
        data = workloads.generate(name, peers=2, rows=rate * COUNTED_SECONDS, window=WINDOW, dim=dim)
        self.scenario = Scenario.of(data, rate=rate, delay=0.0005)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        addresses = [f"10.0.{number}.{side}:7400" for side in (1, 2)]
        fleet = stack.enter_context(Fleet(folder, 2, addresses=addresses, dim=dim, no_auth=True, **data.settings))
        for side in (0, 1):
            doors = dict.fromkeys(("http", "ingest"), f"10.0.0.{side + 1}:0")
            assert fleet.start(side, command=[*sides[side], *PEERD], **doors).listen
        fleet.await_tree()
        self._hub = fleet.peers[0]
        self._senders = [stack.enter_context(closing(Sender(peer.ingest))) for peer in fleet.peers.values()]
        self._fed = -rate * WARM_UP_SECONDS - WINDOW

    def feed(self, now):
        due = int((now - WARM_UP_SECONDS) * self.scenario.rate)
        rows = np.arange(self._fed, due)
        self._fed = due
        for sender, stream in zip(self._senders, self.scenario.workload.streams, strict=True):
            if len(rows):
                sender.write(stream[np.where(rows < 0, rows % WINDOW, rows + WINDOW)])

    def counted(self, interface):
        io = psutil.net_io_counters(pernic=True)[interface]
        real = io.bytes_sent + io.bytes_recv - ETHERNET_HEADER * (io.packets_sent + io.packets_recv)
        return np.array([real, self._hub.status()["traffic"]["wire_bytes"]])


def slow():
    """Two peers with full windows, one of them behind a proxy. Times run from the start of the gateway."""
    table("Line", "Dimensions", "Linked after", "From the first points until both hold a model of all", "Links lost")
    for round_trip, bandwidth, dim in ((4, 1e6, 8), (0.1, 64_000, 384), (0.1, 20_000, 384)):
        with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), 2, dim=dim) as fleet:
            cells = asyncio.run(_through_proxy(fleet, round_trip, bandwidth, dim))
            row(f"{round_trip:g} s, {bandwidth / 1000:,.0f} kbit/s", dim, *cells)


async def _through_proxy(fleet, round_trip, bandwidth, dim):
    def modelled():
        models = [peer.status()[name] for peer in fleet.peers.values() for name in ("mean", "kmeans")]
        return {model["points"] for model in models} == {2 * WINDOW}

    def measure(address):
        assert fleet.start(1, join=address, listen="none").http
        linked = fleet.await_tree()
        streams = workloads.generate("sites", peers=2, rows=1, window=WINDOW, dim=dim).streams
        began = time.monotonic()
        for peer, stream in zip(fleet.peers.values(), streams, strict=True):
            peer.send(stream[:WINDOW])
        wait_for(modelled, 1200)
        lost = sum(len(peer.log("left")) for peer in fleet.peers.values())
        return f"{linked:.1f} s", f"{time.monotonic() - began:.1f} s", lost

    async with slow_line(fleet.start(0).listen, round_trip, bandwidth) as address:
        return await asyncio.to_thread(measure, address)


def quiet():
    """Seven peers with a fan-out of 2. After five quiet minutes one is frozen, and then the data of one leaf shifts."""
    table("Frozen", "Until the other six hold one mean of the new data")
    with ExitStack() as stack:
        fleets = {}
        for role in ("root", "inner peer"):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            fleet = fleets[role] = stack.enter_context(Fleet(folder, 7, fanout=2))
            for index in range(7):
                fleet.start(index).send(np.random.default_rng(index).normal(0, 1, (WINDOW, 2)))
                fleet.await_tree()
        time.sleep(QUIET_SECONDS)
        for (role, fleet), victim in zip(fleets.items(), itertools.count()):
            leaf = fleet.peers[int(fleet.peers[1].status()["children"][0][1:])]
            with fleet.frozen(victim):
                began = time.monotonic()
                leaf.send(np.random.default_rng(9).normal(60, 1, (WINDOW, 2)))
                wait_for(lambda f=fleet: all(abs(p.status()["mean"]["center"][0] - 10) < 1 for p in f.peers.values()))
                seconds = time.monotonic() - began
                row(f"The {role}", bold(f"{seconds:.1f} s", seconds > 10))


def main():
    parts = {part.__name__: part for part in (counters, slow, quiet)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="default: all")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if set(options.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    if options.inside:
        counters()
        return
    for name in options.parts or parts:
        print(f"\n{parts[name].__doc__}\n", flush=True)
        if name == "counters":
            enter_namespace([sys.executable, "-m", "benchmarks.links", "--inside"])
        else:
            parts[name]()


if __name__ == "__main__":
    main()
