"""Points a second through each way into a real peer, beside a rival fed the same bytes in the same run.

A figure is the best of three timings, from the first byte to the receipt. With `--cpu` it counts the processor time of
the receiver instead, which a busy machine disturbs less. The sender keeps to one core and the receiver to another, or
figures would swing by half with the scheduler's choice. `benchmarks.crowd` has many senders at once.
"""

import argparse
import http.client
import json
import math
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import msgpack
import numpy as np
import psutil

import peerd
from benchmarks.tables import bold, row, table
from peerd.points.generate import Clusters
from tests.peers import PeerProcess, wait_for

SHAPES = [(2, 8), (16, 16), (54, 7), (384, 32)]
BATCH_ROWS = [1024, 4096, 16384, 65536]
LARGE_WINDOW_VALUES = 1 << 25  # Enough that neither clock ticks nor cold caches decide the figure.
SECONDS = 0.25  # Of a timing. Three outlast a rebuild, which shares the peer's core.
SENDER, RECEIVER = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
ONE_THREAD = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def running_peer(**settings):
    with tempfile.TemporaryDirectory() as folder:
        peer = PeerProcess(Path(folder, "log"), env=ONE_THREAD, **settings)
        try:
            yield peer
        finally:
            peer.kill()


def sample(dim, k, rows):
    return Clusters(dim, k, site=0).points(rows, now=0)


def frame(points):
    return struct.pack(">BIb", 0xC9, points.size * 4, 1) + points.astype("<f4").tobytes()


def encode(form, points):
    rows = points.tolist()
    if form == "msgpack":
        return b"".join(map(msgpack.packb, rows))
    if form == "objects":
        rows = [{f"x{index}": value for index, value in enumerate(each)} for each in rows]
    return "".join((",".join(map(str, each)) if form == "csv" else json.dumps(each)) + "\n" for each in rows).encode()


def spoil(data):
    """Every hundredth line gets a word for its last value."""
    lines = data.splitlines()
    for index in range(50, len(lines), 100):
        lines[index] = lines[index].rpartition(b",")[0] + (b', "NA"]' if data.startswith(b"[") else b",NA")
    return b"\n".join(lines) + b"\n"


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)))


def through_socket(address, data, repeats, opening=b""):
    """How many points were accepted."""
    with connect(address) as connection:
        connection.sendall(opening)
        for _ in range(repeats):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        answer = connection.makefile("rb").read()
    return (json.loads(answer) if answer.startswith(b"{") else msgpack.unpackb(answer))["accepted"]


def post(connection, path, parts):
    connection.request("POST", path, parts, {"Content-Length": sum(map(len, parts))})
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return response.read()


def cpu_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


@contextmanager
def on_core(core):
    """Processes that start meanwhile stay there."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def receiving_peer(**settings):
    with on_core(RECEIVER), running_peer(**settings) as peer, on_core(SENDER):
        yield peer


class Bench:
    def __init__(self, rival, cpu):
        self.rival = rival.pid
        self.rival_ingest, self.rival_http = (f"127.0.0.1:{port}" for port in rival.stdout.readline().split())
        self.cpu = cpu

    def rate(self, pid, work, timings=3):
        """Points a second. `work(repeats)` returns how many points it got through."""
        clock = partial(cpu_seconds, pid) if self.cpu else time.perf_counter
        repeats, rates = 1, []
        work(1)
        while len(rates) < timings:
            began = clock()
            points = work(repeats)
            if (seconds := clock() - began) >= SECONDS:
                rates.append(points / seconds)
            else:
                repeats = math.ceil(repeats * min(10, 1.3 * SECONDS / max(seconds, 1e-6)))
        return max(rates)

    def rival_rate(self, data, timings=3, **job):
        work = partial(through_socket, self.rival_ingest, data, opening=json.dumps(job).encode() + b"\n")
        return self.rate(self.rival, work, timings)

    def shape(self, dim, k):
        """(what, its target if it has one, peerd's rate, the rival's) for each row of the table."""
        points = sample(dim, k, min(BATCH_ROWS[-1], (1 << 22) // dim))
        rival = partial(self.rival_rate, dim=dim, k=k)
        sizes = [size for size in BATCH_ROWS if size <= len(points)]
        batch = max(sizes, key=lambda size: rival(frame(points[:size]), 1, form="binary", batch=size))
        data = frame(points[:batch])
        fitting = rival(data, form="binary", batch=batch)
        with receiving_peer(dim=dim, k=k) as peer:
            ours = partial(self.rate, peer.process.pid)
            raw = ours(partial(through_socket, peer.ingest, data))
            yield "Binary batches / `partial_fit`", 3, raw, fitting
            yield "The same, every point assigned", 2, self.assigned(dim, k, data, batch), fitting

            few = points[: (1 << 16) // dim]
            for form, name, target, values in [
                ("csv", "CSV lines, 4 decimals / `loadtxt`", 1, few.round(4)),
                ("csv", "CSV lines, all digits / `loadtxt`", 1, few),
                ("arrays", "JSON arrays / `json`", 2, few.round(4)),
                ("objects", "JSON objects / `json`", 2, few.round(4)),
                ("msgpack", "Single msgpack points / River", None, few[: len(few) // 16]),
            ]:
                text = encode(form, values)
                clean = ours(partial(through_socket, peer.ingest, text))
                yield name, target, clean, rival(text, form=form, batch=batch)
                if form in ("csv", "arrays") and values is not few:
                    spoilt = ours(partial(through_socket, peer.ingest, spoil(text)))
                    yield f"{name.split()[0]} with 1% bad rows / with none", None, spoilt, clean

            yield from self.other_ways(peer, data, np.resize(points.astype("f4"), ((1 << 21) // dim, dim)))
            wait_for(lambda: peer.get("/centroids")["version"])
            predict = partial(self.predictions, points[: min(16384, (1 << 20) // dim)])
            answered = predict(peer.process.pid, peer.http, "")
            for name, query in [("ids only", ""), ("ids and distances", "&distances")]:
                theirs = predict(self.rival, self.rival_http, f"?dim={dim}&k={k}{query}")
                yield f"`POST /predict` / `KMeans.predict`, {name}", 2, answered, theirs
            predict = partial(self.predictions, points[:1])
            theirs = predict(self.rival, self.rival_http, f"?dim={dim}&k={k}")
            yield "The same, one point a request, ids only", 2, predict(peer.process.pid, peer.http, ""), theirs

    def other_ways(self, peer, data, array):
        """The three take turns, since the speed of copying between cores changes from second to second."""
        with peerd.Client(peer.ingest) as client, closing(http.client.HTTPConnection(peer.http)) as web:
            ways = (
                partial(through_socket, peer.ingest, data),
                lambda repeats: sum(client.send(array)["accepted"] for _ in range(repeats)),
                lambda repeats: json.loads(post(web, "/points", [data] * repeats))["accepted"],
            )
            raw, sent, posted = np.max(
                [[self.rate(peer.process.pid, way, 1) for way in ways] for _ in range(3)], axis=0
            )
        yield "`Client.send`, 8 MB a call / the socket", 0.5, sent, raw
        yield "`POST /points` / the socket", 0.5, posted, raw

    def predictions(self, points, pid, address, query):
        body = [frame(points)]
        with closing(http.client.HTTPConnection(address)) as web:
            assert len(json.loads(post(web, "/predict" + query, body))["ids"]) == len(points)
            return self.rate(
                pid, lambda repeats: sum(len(points) for _ in range(repeats) if post(web, "/predict" + query, body))
            )

    def assigned(self, dim, k, data, batch):
        """Statistics catch up after the receipt, so each windowful is timed in processor time until the peer rests."""
        repeats = max(1, LARGE_WINDOW_VALUES // dim // batch)
        with receiving_peer(dim=dim, k=k, window=repeats * batch) as peer:
            through_socket(peer.ingest, data, repeats)
            wait_for(lambda: peer.get("/centroids")["points"] == repeats * batch)
            began = at_rest(peer.process.pid)
            for _ in range(4):
                through_socket(peer.ingest, data, repeats)
                ended = at_rest(peer.process.pid)
            return 4 * repeats * batch / (ended - began)


def at_rest(pid):
    """The process's processor time, once it has stood still for longer than a bucket interval."""
    before = None
    while before != (before := cpu_seconds(pid)):
        time.sleep(0.25)
    return before


def short(rate):
    return f"{rate / 1e6:.3g}M" if rate >= 1e6 else f"{rate / 1e3:.3g}k"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="count processor time, not time on the clock")
    parser.add_argument("--dim", type=int, choices=[dim for dim, _ in SHAPES], help="only this shape")
    arguments = parser.parse_args()
    shapes = [shape for shape in SHAPES if arguments.dim in (None, shape[0])]
    cells = {}
    command = [sys.executable, "-m", "benchmarks.ingest_rivals"]
    start = partial(subprocess.Popen, command, stdout=subprocess.PIPE, text=True, env=ONE_THREAD)
    with on_core(RECEIVER), start() as rival, on_core(SENDER):
        try:
            bench = Bench(rival, arguments.cpu)
            for shape in shapes:
                for name, target, ours, theirs in bench.shape(*shape):
                    cell = f"{ours / theirs:.2f}× ({short(ours)})"
                    cells.setdefault(name, [f"{target}×" if target else ""]).append(
                        bold(cell, ours / theirs < (target or 0))
                    )
        finally:
            rival.kill()
    print("Ratio to the rival, and peerd's points a second, at (dimensions, k).\n")
    table("peerd / rival", "Target", *shapes)
    for name, figures in cells.items():
        row(name, *figures)


if __name__ == "__main__":
    main()
