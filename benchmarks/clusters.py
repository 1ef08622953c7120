"""Micro-clusters in real peers: what compiling costs them, and how good `/clusters` is.

    python -m benchmarks.clusters [FOLDER] [--only compiling|beijing|shifting]

FOLDER holds the twelve station files of the Beijing Multi-Site Air Quality data.
"""

import argparse
import os
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.daemon import BEIJING_FIELDS, clusters, network, send, tapped, timed
from benchmarks.tables import row, table
from peerd.numerics.scales import standardize
from tests.peers import wait_for

PEERS = 12
PAUSE_SECONDS = 20  # Between two periods, so that a horizon can cover all of the second and none of the first.
HEARTBEAT = 0.5


@contextmanager
def tree(**settings):
    with network() as (launch, _):
        root = launch(**settings, microclusters=True, tier=0, fanout=3)
        wait_for(lambda: root.get("/dashboard/state")["microclusters"] == "ready", 300)  # The rest use its cache.
        peers = [root, *(launch(**settings, microclusters=True, join=root.listen, fanout=3) for _ in range(PEERS - 1))]
        wait_for(lambda: all(peer.status()["peers"] == PEERS for peer in peers), 300)
        yield peers


def two_periods(peers, earlier, later):
    """Feeds both, and gives `ask(k, recent)`: the last peer's answer for the later period, or for the two."""
    starts = []
    for period in (earlier, later):
        time.sleep(PAUSE_SECONDS if starts else 0)
        starts.append(time.monotonic())
        for peer, points in zip(peers, period, strict=True):
            send(peer, points)
        peers[0].get("/clusters?k=1")  # It waits for every tree to catch up.

    def ask(k, recent):
        horizon = (time.monotonic() - starts[recent]) * 8 / 7 + PAUSE_SECONDS / 4
        answer = peers[-1].get(f"/clusters?k={k}&horizon={horizon:.3f}")
        expected = sum(map(len, later if recent else [*earlier, *later]))
        assert (answer["peers"], round(answer["weight"])) == (PEERS, expected), "the horizon missed the period"
        return {key: np.array([each[key] for each in answer["centroids"]]) for key in ("center", "share", "radius")}

    return ask


def compiling():
    table("Micro-clusters", "Start-up", "Kernels loaded", "Latest heartbeat", "Slowest `/status`", "Memory")
    with network() as (launch, folder):
        env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        for case in ("Off", "On, compiling", "On, from the cache"):
            on, began = {} if case == "Off" else {"microclusters": True}, time.perf_counter()
            peer = launch(dim=2, heartbeat=HEARTBEAT, env=env, **on)
            started = wait_for(lambda peer=peer: peer.http) and time.perf_counter() - began
            with tapped(peer.listen) as (address, heard):
                child, waits = launch(dim=2, heartbeat=HEARTBEAT, parent=address), []
                send(peer, clusters(2000, 2, 8))
                ready = None
                while ready is None or len(heard) < 20:
                    waits.append(timed(peer.status))
                    if ready is None and peer.get("/dashboard/state?x=0&y=1")["microclusters"] != "loading":
                        ready = time.perf_counter() - began
                    assert not child.log("left")
                    time.sleep(0.05)
                late, memory = np.diff(heard).max() - HEARTBEAT, psutil.Process(peer.process.pid).memory_info().rss
                child.kill()
            peer.kill()
            delays = (f"{seconds * 1e3:.0f} ms" for seconds in (late, max(waits)))
            row(case, f"{started:.2f} s", f"{ready:.1f} s" if on else "", *delays, f"{memory / 1e6:.0f} MB")


def beijing(folder):
    import pandas
    from sklearn.cluster import KMeans

    fields = BEIJING_FIELDS.split(",")
    sites = [pandas.read_csv(file)[fields].dropna().to_numpy() for file in sorted(folder.glob("*.csv*"))]
    scale, recent_rows = np.array(standardize(sites)), 90 * 24
    earlier, later = [site[:-recent_rows] for site in sites], [site[-recent_rows:] for site in sites]
    with tree(fields=fields, scale=scale.tolist()) as peers:
        ask = two_periods(peers, earlier, later)
        answers = {(k, recent): ask(k, recent) for recent in (True, False) for k in range(3, 13)}

    pools = {True: np.concatenate(later) / scale, False: np.concatenate(sites) / scale}
    table("k", *(head for points in pools.values() for head in (f"{len(points):,} points: cost", "Worst radius")))
    for k in range(3, 13):
        cells = []
        for recent, points in pools.items():
            answer = answers[k, recent]
            squares = np.array([np.square(points - center).sum(axis=1) for center in answer["center"] / scale])
            labels, nearest = squares.argmin(axis=0), squares.min(axis=0)
            errors = answer["radius"] / (np.bincount(labels, np.sqrt(nearest)) / np.bincount(labels)) - 1
            central = KMeans(k, n_init=10, random_state=0).fit(points).inertia_
            cells += [f"{nearest.sum() / central:.3f}", f"{errors[np.abs(errors).argmax()]:+.1%}"]
        row(k, *cells)


def shifting(dim=8, rows=6000):
    random = np.random.default_rng(0)
    old, new = random.uniform(-30, 30, (2, 3, dim))
    periods = [
        [each[random.integers(3, size=rows)] + random.normal(size=(rows, dim)) for _ in range(PEERS)]
        for each in (old, new)
    ]
    table("Horizon", "k", "Old clusters found", "Their share", "New clusters found", "Their share")
    with tree(dim=dim) as peers:
        ask = two_periods(peers, *periods)
        for name, k, recent in (("Short", 3, True), ("Short", 6, True), ("Long", 6, False)):
            answer, cells = ask(k, recent), []
            for centers in (old, new):
                near = np.linalg.norm(answer["center"][:, None] - centers, axis=2) < 2
                cells += [f"{near.any(axis=0).sum()} of 3", f"{answer['share'][near.any(axis=1)].sum():.0%}"]
            row(name, k, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", choices=["compiling", "beijing", "shifting"])
    arguments = parser.parse_args()
    if arguments.only == "beijing" and not arguments.folder:
        parser.error("beijing needs FOLDER")
    if arguments.only in (None, "compiling"):
        compiling()
    if arguments.only in (None, "beijing") and arguments.folder:
        print("\nCost over that of scikit-learn's k-means on the same points, and the error of a radius.\n")
        beijing(arguments.folder)
    if arguments.only in (None, "shifting"):
        print()
        shifting()


if __name__ == "__main__":
    main()
