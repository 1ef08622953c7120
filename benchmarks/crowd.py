"""A real peer with many senders at once: a thousand connections, and how others fare beside a flood."""

import http.client
import json
import resource
import socket
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import psutil

from benchmarks.ingest import connect, cpu_seconds, encode, frame, running_peer, sample
from benchmarks.tables import row, table

DIM, K = 16, 16
ROWS = 1_000_000
FLOOD_SECONDS = 3


def connections(count):
    """The same rows in all, a hundred at a time from each connection in turn."""
    data = encode("csv", sample(DIM, K, 100).round(4))
    with running_peer(dim=DIM, k=K) as peer, ExitStack() as stack:
        sockets = [stack.enter_context(connect(peer.ingest)) for _ in range(count)]
        began, cpu = time.perf_counter(), cpu_seconds(peer.process.pid)
        for _ in range(ROWS // 100 // count):
            for connection in sockets:
                connection.sendall(data)
        memory = psutil.Process(peer.process.pid).memory_info().rss
        for connection in sockets:
            connection.shutdown(socket.SHUT_WR)
        assert sum(json.load(connection.makefile())["accepted"] for connection in sockets) == ROWS
        seconds, cpu = time.perf_counter() - began, cpu_seconds(peer.process.pid) - cpu
    row(f"{count:,}", f"{seconds:.2f} s", f"{cpu:.2f} s", f"{memory / 1e6:.0f} MB")


@contextmanager
def flood(address, data, count):
    stop = threading.Event()

    def pour():
        with connect(address) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 18)
            while not stop.is_set():
                connection.sendall(data)

    threads = [threading.Thread(target=pour) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def beside_a_flood(name, data, count=1):
    with running_peer(dim=DIM, k=K) as peer, connect(peer.ingest) as other, flood(peer.ingest, data, count):
        statuses, receipts = [], []
        with closing(http.client.HTTPConnection(peer.http)) as web:
            deadline = time.perf_counter() + FLOOD_SECONDS
            while (began := time.perf_counter()) < deadline:
                web.request("GET", "/status")
                web.getresponse().read()
                statuses.append((answered := time.perf_counter()) - began)
                other.sendall(frame(np.zeros((1, DIM))) + b"\xc0")
                other.recv(1 << 16)
                receipts.append(time.perf_counter() - answered)
    cells = [f"{value * 1e3:.1f} ms" for times in (statuses, receipts) for value in np.percentile(times, [50, 99])]
    row(name, *cells)


def main():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    print(f"{ROWS:,} CSV rows of {DIM} values.\n")
    table("Connections", "Time", "Peer's processor time", "Peer's memory")
    for count in (1, 100, 1000):
        connections(count)
    print()
    table("Flood", "`/status`, median", "99th percentile", "Another sender's receipt, median", "99th percentile")
    points = sample(DIM, K, 4096)
    beside_a_flood("Binary batches", frame(points))
    for form, name in [("csv", "CSV"), ("objects", "JSON objects"), ("msgpack", "Single msgpack points")]:
        beside_a_flood(name, encode(form, points.round(4)))
    beside_a_flood("CSV on 10 connections", encode("csv", points.round(4)), 10)
    beside_a_flood("Only bad lines", b"?\n" * 10_000)


if __name__ == "__main__":
    main()
