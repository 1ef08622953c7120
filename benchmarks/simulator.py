"""The simulator itself: traffic against the number of peers, its speed, and real processes against its prediction.

python -m benchmarks.simulator [scale] [speed] [real]
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.tables import row, table
from peerd.client import Sender
from peerd.sim import workloads
from peerd.sim.meter import HEARTBEAT_BYTES
from peerd.sim.replay import replay
from peerd.sim.scenario import Scenario
from tests.peers import PeerProcess, wait_for

SLOW = {"bucket": 1.0, "tau": 2.0, "refresh": 0}
REAL_RATE = 50
LOOPBACK_DELAY = 0.001
SEEDS = 3


def scale():
    """The paper's workload at k = 2, for two epochs of 200 rows, on a tree that forms by itself."""
    table("Peers", "Depth", "Mean: messages a peer", "Out of tolerance", "k = 2: messages a peer", "Out of tolerance")
    for peers in (100, 300, 1000, 3000):
        workload = workloads.paper(workloads.Size(peers, 400, 50, 2), np.random.default_rng(0), epochs=2)
        run = replay(Scenario.of(workload, **SLOW))
        cells = (
            (f"{each.traffic.messages / peers:.1f}", f"{each.out_of_tolerance:.2%}") for each in run.models.values()
        )
        row(f"{peers:,}", run.depth, *(cell for pair in cells for cell in pair))


def speed():
    """All is timed: forming the tree, the replay, the error at every tick and central k-means."""
    table("Workload", "k", "Peer-rows", "Peer-rows a CPU second")
    for name, k, rows in (("steps", 0, 10_000), ("steps", 6, 10_000), ("paper", 2, 2500), ("embeddings", 6, 4000)):
        scenario = Scenario.of(workloads.generate(name, rows=rows), k=k, **SLOW)
        began = time.process_time()
        points = replay(scenario).points
        row(name, k, f"{points:,}", f"{points / (time.process_time() - began):,.0f}")


def real():
    """Twelve `peerd run` processes at the default timings, for a minute with three shifts."""
    workload = workloads.generate("steps", peers=12, rows=60 * REAL_RATE)
    scenario = Scenario.of(workload, rate=REAL_RATE, delay=LOOPBACK_DELAY)
    predictions = [predicted(replace(scenario, seed=seed)) for seed in range(SEEDS)]
    table("Sent", "Real processes", f"Simulated: mean of {SEEDS} seeds (range)", "Real / simulated")
    for name, amount in measured(scenario).items():
        values = [each[name] for each in predictions]
        mean = statistics.mean(values)
        row(name, f"{amount:,}", f"{mean:,.0f} ({min(values):,} to {max(values):,})", f"{amount / mean:.2f}")


def predicted(scenario):
    run = replay(scenario)
    accounts = [run.tree, *(each.traffic for each in run.models.values())]
    return {
        "messages": sum(each.messages for each in accounts),
        "heartbeats": run.heartbeats,
        "bytes": sum(each.bytes for each in accounts) + run.heartbeats * HEARTBEAT_BYTES,
    }


def measured(scenario):
    streams, start = scenario.workload.streams, scenario.truth.start
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        peers = []
        for index in range(scenario.peers):
            settings = {"dim": scenario.workload.dim, **scenario.workload.settings}
            join = {"join": peers[0].listen} if peers else {}
            peers.append(PeerProcess(Path(folder) / f"{index}.log", **settings, **join))
            stack.callback(peers[-1].kill)
            wait_for(lambda: peers[-1].status()["peers"] == len(peers))
        senders = [stack.enter_context(closing(Sender(peer.ingest))) for peer in peers]

        def sent():
            counts = [peer.status()["traffic"] for peer in peers]
            return {name: sum(each[f"{name}_sent"] for each in counts) for name in ("messages", "heartbeats", "bytes")}

        for sender, stream in zip(senders, streams, strict=True):
            sender.write(stream[:start])
            sender.confirm()
        peers[0].post("/rebuild")
        wait_for(lambda: all(peer.status()["kmeans"]["points"] == start * len(peers) for peer in peers))
        before, began = sent(), time.monotonic()
        for tick in range(start, scenario.truth.ticks):
            for index in np.argsort(scenario.phases):
                time.sleep(max(began + (tick - start + scenario.phases[index]) / scenario.rate - time.monotonic(), 0))
                senders[index].write(streams[index][tick : tick + 1])
        return {name: amount - before[name] for name, amount in sent().items()}


def main():
    parts = {part.__name__: part for part in (scale, speed, real)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="default: all")
    chosen = parser.parse_args().parts or parts
    if set(chosen) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for name in chosen:
        print(f"\n{parts[name].__doc__}\n")
        parts[name]()


if __name__ == "__main__":
    main()
