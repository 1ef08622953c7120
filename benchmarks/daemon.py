"""What a peer costs and how soon it answers, measured on real processes.

    python -m benchmarks.daemon [FOLDER]

FOLDER holds the twelve station files of the Beijing Multi-Site Air Quality data. With it, the demo's models are also
held against scikit-learn's.
"""

import argparse
import itertools
import json
import selectors
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.tables import row, table
from peerd import Client
from peerd.runtime.address import Address
from tests.peers import PEERD, PeerProcess, free_address, peerd, request, wait_for

REPEATS = 5
BEIJING_FIELDS = "PM2.5,PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,WSPM"
random = np.random.default_rng(0)


@contextmanager
def network():
    """Gives `launch(**settings)`, whose peers share a key, and a scratch folder."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, numbers = Path(name), itertools.count()
        peerd("keygen", folder / "key")

        def launch(**settings):
            peer = PeerProcess(folder / f"{next(numbers)}.log", key_file=folder / "key", **settings)
            stack.callback(peer.kill)
            return peer

        yield launch, folder


def clusters(count, dim, k):
    centers = np.random.default_rng(1).uniform(-30, 30, (k, dim))
    return centers[random.integers(k, size=count)] + random.standard_normal((count, dim))


def send(peer, points):
    with Client(peer.ingest) as client:
        client.send(points)


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def seconds(times):
    return f"{statistics.median(times):.2f} s (slowest {max(times):.2f})"


def starting_and_stopping():
    yield "`peerd --help`", seconds([timed(lambda: peerd("--help")) for _ in range(REPEATS)]), "0.3 s"

    def healthy(address):
        with suppress(OSError):
            return request(address, "/healthz")

    starts, stops = [], []
    with network() as (launch, folder):
        for _ in range(REPEATS):
            address, began = free_address(), time.perf_counter()
            peer = launch(dim=2, http=address, state_dir=folder / "state")
            wait_for(lambda address=address: healthy(address))
            starts.append(time.perf_counter() - began)
            with Client(peer.ingest) as client, socket.create_connection(Address.parse(address)) as events:
                events.sendall(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
                client.send(clusters(2000, 2, 8))
                stops.append(timed(peer.stop))
    yield "Start until `/healthz` answers", seconds(starts), "1 s"
    yield "SIGTERM until exit, with clients and a checkpoint", seconds(stops), "2 s"

    firsts = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        with subprocess.Popen([*PEERD, "demo"], stdout=subprocess.PIPE, text=True) as demo:
            next(line for line in demo.stdout if line.startswith("kmeans:"))
            firsts.append(time.perf_counter() - began)
            demo.terminate()
            demo.communicate()
    yield "`peerd demo` until its first k-means model", seconds(firsts), "5 s"


def idling_and_shifting(count=8, idle=20):
    def centers(status):
        return np.array([status["mean"]["center"], *(each["center"] for each in status["kmeans"]["centroids"])])

    def all_near(offset):
        statuses = [peer.status() for peer in peers]
        return all(status["kmeans"]["version"] and np.abs(centers(status) - offset).max() < 50 for status in statuses)

    with network() as (launch, _):
        root = launch(dim=2, tier=0)
        peers = [root, *(launch(dim=2, join=root.listen) for _ in range(count - 1))]
        wait_for(lambda: root.status()["peers"] == count)
        times = []
        for offset in range(0, 1000 * (REPEATS + 1), 1000):
            began = time.perf_counter()
            for peer in peers:
                send(peer, clusters(2000, 2, 8) + offset)
            wait_for(lambda offset=offset: all_near(offset))
            times.append(time.perf_counter() - began)
            time.sleep(2)
        yield f"A large shift until all {count} peers have new models, τ = 1 s", seconds(times[1:]), "2 s"

        process = psutil.Process(root.process.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(idle)
        share = (sum(process.cpu_times()[:2]) - before) / idle
        yield (
            f"Idle root with {count - 1} children over TLS: memory",
            f"{process.memory_info().rss / 1e6:.0f} MB",
            "90 MB",
        )
        yield "The same: share of a core", f"{share:.1%}", "1%"


@contextmanager
def tapped(address):
    """An address that relays one link to `address`, and the times at which bytes came back from there."""
    heard = []

    def relay():
        with listener.accept()[0] as near, socket.create_connection(Address.parse(address)) as far:
            selector = selectors.DefaultSelector()
            for one, other in ((near, far), (far, near)):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                selector.register(one, selectors.EVENT_READ, other)
            with suppress(OSError):
                while data := (ready := selector.select()[0][0]).fileobj.recv(1 << 16):
                    ready.data.sendall(data)
                    if ready.fileobj is far:
                        heard.append(time.perf_counter())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", heard


def rebuilding(dim, k, window=1_000_000, heartbeat=0.2):
    """The worst waits while a window fills, is rebuilt over and is saved."""

    def refill(offset):
        send(root, points + offset)
        root.post("/rebuild")
        time.sleep(2.5)  # Past the next checkpoint.

    with network() as (launch, folder), ThreadPoolExecutor(1) as pool:
        shape = {"dim": dim, "k": k, "heartbeat": heartbeat}
        root = launch(**shape, window=window, state_dir=folder / "state", checkpoint_interval="2s")
        with tapped(root.listen) as (address, heard):
            child = launch(**shape, parent=address)
            wait_for(lambda: child.status()["peers"] == 2)
            points, waits = clusters(window, dim, k), []
            heard.clear()
            for offset in (0, 10, 20):
                work = pool.submit(refill, offset)
                while not work.done():
                    waits.append(timed(root.status))
                    time.sleep(0.005)
                work.result()
            assert not child.log("left")
            what = f"Rebuilding a million points, {dim} dimensions, k = {k}"
            yield f"{what}: slowest `/status`", f"{max(waits) * 1000:.0f} ms", "100 ms"
            yield f"{what}: latest heartbeat", f"{(np.diff(heard).max() - heartbeat) * 1000:.0f} ms", "100 ms"


def beijing(folder, window=720, k=6):
    import pandas
    from sklearn.cluster import KMeans

    files = sorted(folder.glob("*.csv*"))
    arguments = ["demo", *files, f"--fields={BEIJING_FIELDS}", "--standardize", f"--k={k}", f"--window={window}"]
    statuses = json.loads(peerd(*arguments, "--json", check=True).stdout)
    assert all(status["kmeans"]["centroids"] == statuses[0]["kmeans"]["centroids"] for status in statuses)
    scale, mean = np.array(statuses[0]["scale"]), statuses[0]["mean"]
    pooled = np.concatenate([pandas.read_csv(file)[BEIJING_FIELDS.split(",")].dropna()[-window:] for file in files])
    pooled /= scale
    central = KMeans(k, n_init=10, random_state=0).fit(pooled).inertia_

    def cost_ratio(status):
        centers = np.array([centroid["center"] for centroid in status["kmeans"]["centroids"]]) / scale
        return f"{np.square(pooled[:, None] - centers).sum(axis=2).min(axis=1).sum() / central:.3f}"

    error = np.linalg.norm(mean["center"] / scale - pooled.mean(axis=0)) / mean["epsilon"]
    yield f"Demo on {len(statuses)} Beijing files: the mean's error", f"{error:.3f} ε", "1 ε"
    yield "The same: k-means cost over scikit-learn's", cost_ratio(statuses[0]), "1.10"
    with subprocess.Popen(
        [*PEERD, *arguments, "--rate=1e4"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as demo:
        try:
            address = demo.stdout.readline().split("/")[2]
            next(line for line in demo.stdout if line.startswith("Every row"))
            yield "The same after `POST /rebuild`", cost_ratio(request(address, "/rebuild", b"")[1]), "1.02"
        finally:
            demo.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    parts = [starting_and_stopping(), idling_and_shifting(), rebuilding(2, 8), rebuilding(16, 16)]
    table("What", f"Measured (times: median of {REPEATS})", "At most")
    for cells in itertools.chain(*parts, beijing(folder) if folder else []):
        row(*cells)


if __name__ == "__main__":
    main()
