"""What one request of each route costs a real peer, at the usual size and with many labels or fields.

A cell has the peer's processor time in ms, the most of it that one `/healthz` had to wait for meanwhile, and the MB by
which its memory rose.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import peerd
from benchmarks.overload import call, connect, megabytes
from benchmarks.tables import bold, row, table
from tests.peers import PeerProcess

SHAPES = {  # Labels, fields and the window.
    "usual": (50, 16, 2000),
    "5,000 labels": (5000, 16, 200_000),
    "30,000 labels": (30_000, 16, 1_200_000),
    "768 fields": (50, 768, 2000),
    "8,192 fields": (50, 8192, 2000),
}
READS = "/status /drift /sites /sites?top=1000 /examples /baseline /history /metrics /dashboard/state"


def cpu_seconds(peer):
    return time.clock_gettime(~peer.process.pid << 3 | 2)  # Linux's clock for another process.


def rest(peer):
    before = -1
    while (now := cpu_seconds(peer)) - before > 0.02:
        before = now
        time.sleep(0.5)


def cost(peer, path, body=None):
    rest(peer)
    Path(f"/proc/{peer.process.pid}/clear_refs").write_text("5")
    held, began, stall = megabytes(peer, "VmRSS"), cpu_seconds(peer), 0.0
    with ThreadPoolExecutor(1) as pool, connect(peer.http, None) as web:
        asking = pool.submit(call, peer.http, None, path, body)
        while not asking.done():
            asked = cpu_seconds(peer)
            web.request("GET", "/healthz")
            web.getresponse().read()
            stall = max(stall, cpu_seconds(peer) - asked)
            time.sleep(0.01)
    assert asking.result()[0] == 200, asking.result()
    cell = f"{1000 * (cpu_seconds(peer) - began):.0f}, {1000 * stall:.0f}, {megabytes(peer, 'VmHWM') - held:.0f}"
    return bold(cell, stall > 0.25)


def costs(labels, dim, window):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(window, dim)) + rng.integers(8, size=(window, 1)) * 5).astype("f4")
    with tempfile.TemporaryDirectory() as folder:
        peer = PeerProcess(Path(folder, "log"), dim=dim, window=window)
        try:
            with peerd.Client(peer.ingest) as client:
                client.send(points, labels=[f"site-{at % labels}" for at in range(window)])
            yield "POST /rebuild", cost(peer, "/rebuild", b"")
            yield "/sites with no baseline", cost(peer, "/sites")
            yield "POST /baseline", cost(peer, "/baseline", b"")
            yield (
                "POST /baseline with a file",
                cost(peer, "/baseline", call(peer.http, None, "/baseline/draft", b"")[1]),
            )
            yield from ((path, cost(peer, path)) for path in READS.split())
        finally:
            peer.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"some of: {'; '.join(SHAPES)}")
    shapes = parser.parse_args().shapes or SHAPES
    columns = [dict(costs(*SHAPES[shape])) for shape in shapes]
    table("Route", *shapes)
    for route in columns[0]:
        row(route, *(column[route] for column in columns))


if __name__ == "__main__":
    main()
