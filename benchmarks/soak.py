"""Real peers under steady load and kills: memory and descriptors must stay flat, and receipts must add up.

Half the peers live through the run, so that a leak has time to show. One of the others is killed, stopped or frozen
every few seconds. Those have the lower tier, so the root is always among them.
"""

import argparse
import signal
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from benchmarks.tables import row, table
from peerd import Client
from tests.fleet import Fleet

PEERS = 6
BATCH = 500
ROUND_SECONDS = 0.25
FAULT_SECONDS = 8.0
SHIFT_SECONDS = 20.0
HEARTBEAT = 0.5
GROWTH_MB = 3.0  # Allowed between the second quarter of the run and the last.


@dataclass
class Account:
    """What one process was sent, what its receipts said, and (MB, descriptors) over time."""

    client: Client
    sent: int = 0
    accepted: int = 0
    rejected: int = 0
    usage: list[tuple[float, int]] = field(default_factory=list)

    def send(self, points: np.ndarray) -> None:
        receipt = self.client.send(points)
        self.sent += len(points)
        self.accepted += receipt["accepted"]
        self.rejected += receipt["rejected"]

    def adds_up(self) -> bool:
        counted = self.client.status()["ingest"]
        told = (counted["accepted"], counted["rejected"]) == (self.accepted, self.rejected)
        return told and self.accepted + self.rejected == self.sent and self.rejected == self.sent // BATCH


def soak(fleet: Fleet, seconds: float, folder: Path) -> bool:
    rng = np.random.default_rng(0)
    centers = rng.normal(0, 10, (4, 8))
    for index in range(PEERS):
        fleet.start(index, tier=1 if index < PEERS // 2 else 100, state_dir=folder / f"state-{index}")
    fleet.await_tree()

    def account(index: int) -> Account:
        return Account(Client(ingest=fleet.peers[index].ingest, http=fleet.peers[index].http))

    accounts = [account(index) for index in range(PEERS)]
    closed: list[Account] = []
    balanced, faults, began = True, 0, time.monotonic()
    fault_at, shift_at = began + FAULT_SECONDS, began + SHIFT_SECONDS
    while (now := time.monotonic()) < began + seconds:
        for each in accounts:
            points = centers[rng.integers(4, size=BATCH)] + rng.normal(size=(BATCH, 8))
            points[rng.integers(BATCH), 0] = np.nan
            each.send(points)
        if now >= shift_at:
            centers, shift_at = centers + rng.normal(0, 2, centers.shape), now + SHIFT_SECONDS
        if now >= fault_at:
            fleet.await_tree()
            for index, each in enumerate(accounts):
                each.client.tree()
                process = psutil.Process(fleet.peers[index].process.pid)
                each.usage.append((process.memory_info().rss / 1e6, process.num_fds()))
            victim, faults = int(rng.integers(PEERS // 2)), faults + 1
            if faults % 4 == 0:
                with fleet.frozen(victim):
                    fleet.await_tree()
            else:
                balanced &= accounts[victim].adds_up()
                accounts[victim].client.close()
                fleet.stop(victim, signal.SIGTERM if faults % 4 == 1 else signal.SIGKILL)
                fleet.start(victim)
                closed.append(accounts[victim])
                accounts[victim] = account(victim)
            fault_at = time.monotonic() + FAULT_SECONDS
        time.sleep(ROUND_SECONDS)

    fleet.await_tree()
    balanced &= all(each.adds_up() for each in accounts)
    sent, accepted, rejected = np.sum([(each.sent, each.accepted, each.rejected) for each in closed + accounts], axis=0)
    version = fleet.peers[0].status()["kmeans"]["version"]
    table("Seconds", "Faults", "Model version", "Sent", "Accepted", "Rejected", "Receipts add up")
    row(f"{seconds:.0f}", faults, version, f"{sent:,}", f"{accepted:,}", f"{rejected:,}", balanced)
    return report_usage(accounts[PEERS // 2 :]) and balanced


def report_usage(survivors: list[Account]) -> bool:
    print()
    table("Peer", "MB, second quarter", "MB, last quarter", "Descriptors, second", "Descriptors, last", "Flat")
    flat = []
    for number, each in enumerate(survivors, 1):
        _, early, _, late = (np.median(part, axis=0) for part in np.array_split(np.array(each.usage), 4))
        # A peer has a descriptor for each neighbour, and those come and go.
        flat.append(late[0] <= early[0] + GROWTH_MB and late[1] < early[1] + PEERS)
        row(number, f"{early[0]:.1f}", f"{late[0]:.1f}", f"{early[1]:.0f}", f"{late[1]:.0f}", flat[-1])
    return all(flat)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10.0, help="at least 2")
    minutes = parser.parse_args().minutes
    if minutes < 2:
        parser.error("a trend needs at least 2 minutes")
    settings = {"dim": 8, "k": 4, "fanout": 2, "heartbeat": HEARTBEAT, "checkpoint_interval": 5, "threshold": 15}
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), PEERS, listed=PEERS, **settings) as fleet:
        return int(not soak(fleet, 60 * minutes, Path(folder)))


if __name__ == "__main__":
    sys.exit(main())
