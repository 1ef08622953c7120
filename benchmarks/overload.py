"""A real peer under clients that do not read, do not finish, or never stop: its peak memory and its slowest `/healthz`.

Each mix gets a new peer with a child and a baseline. Meanwhile an ordinary client asks for the status and a prediction.
A busy machine adds to time on the clock, so the table also has the most processor time that the peer spent during one
`/healthz`. With `--largest`, the largest allowed `/predict` comes first and its answer stays unread, and at the end it
is sent again while the others are still connected.
"""

import argparse
import asyncio
import gzip
import http.client
import io
import itertools
import json
import re
import ssl
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.tables import bold, row, table
from peerd import limits
from peerd.runtime.sockets import allow_descriptors
from tests.peers import PEERD, PeerProcess, wait_for

MOST_MB, MOST_SECONDS = 500, 0.25
CROWD = limits.MAX_HTTP_CONNECTIONS - 12
READS = "/status /centroids /drift /sites?top=1000 /examples?n=1000 /baseline /history /metrics /tree /dashboard/state"
READS = [*READS.split(), "/dashboard/scores", "/events?after=0", "/microclusters", "/clusters", "/"]
GZIP = "Content-Encoding: gzip\r\n"
ON_ASYNCIO = "import runpy, sys; sys.modules['uvloop'] = None; runpy.run_module('peerd.cli', run_name='__main__')"


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def post(path, body=b"", headers="", missing=0):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(body) + missing}\r\n\r\n"
    return head.encode() + body


def frame(points):
    return struct.pack(">BIb", 0xC9, points.size * 4, 1) + points.astype("<f4").tobytes()


def npy(rows, dim):
    np.save(file := io.BytesIO(), np.ones((rows, dim)))
    return file.getvalue()


def most_predictions(dim):
    rows = min(limits.MAX_PREDICTIONS, (limits.MAX_BODY_BYTES - (1 << 16)) // (4 * dim))
    block = frame(np.ones((min(rows, (1 << 18) // dim), dim)) / 3)
    return block * (rows // ((1 << 18) // dim))


# A kind of client is a list of (door, bytes). Each sends its bytes, and then neither reads nor closes.


def predictions(dim, count=40):
    return [("http", post("/predict?model=baseline", gzip.compress(most_predictions(dim)), GZIP))] * count


def statuses(dim, count=100):
    return [("http", get("/status") * 8)] * count


def blank_lines(dim, count=1):
    member = gzip.compress(b"\n" * (1 << 26))
    return [("http", post(path, member * 32, GZIP)) for path in ("/points", "/predict")] * count


def short_lines(dim, count=CROWD):
    return [("http", post("/points", b"10,20\nab\n" * (1 << 20)))] * count


def every_route(dim, count=CROWD):
    requests = [*map(get, READS), post("/rebuild"), post("/baseline/draft"), post("/predict", frame(np.ones((9, dim))))]
    return [("http", requests[at % len(requests)] * 200) for at in range(count)]


def unfinished_bodies(dim, count=CROWD):
    line = b",".join([b"1"] * dim) + b"\n"
    requests = [
        post("/points", npy(((60 << 20) // 8) // dim, dim), missing=1),
        post("/points", gzip.compress(line * ((15 << 20) // len(line)))[:-8], GZIP, missing=8),
        post("/predict", b"1" * (limits.MAX_LINE_BYTES - 1), missing=1),
        post("/baseline", b" " * (limits.MAX_BASELINE_BYTES - 1), missing=1),
        get("/status")[:-2] + b"".join(b"X-%d: %b\r\n" % (number, b"x" * 8000) for number in range(100)),
    ]
    return [("http", requests[at % len(requests)]) for at in range(count)]


def unfinished_values(dim, count=limits.MAX_INGEST_CONNECTIONS - 8):
    size = limits.MAX_VALUE_BYTES - 16
    starts = [
        b"\xdd" + struct.pack(">I", size) + bytes(size - 1),
        b"1" * (limits.MAX_LINE_BYTES - 1),
        b"1" * 120_000,
        frame(np.ones(((1 << 17) // dim, dim)))[:-1],
    ]
    return [("ingest", starts[at * len(starts) // count]) for at in range(count)]


def everything(dim):
    kinds = {predictions: 40, statuses: 100, blank_lines: 5, short_lines: 50, every_route: 200, unfinished_bodies: 100}
    return [*itertools.chain(*(kind(dim, count) for kind, count in kinds.items())), *unfinished_values(dim)]


MIXES = {
    "predictions": (predictions, {"dim": 2}),
    "statuses": (statuses, {"dim": 8192}),
    "statuses-k64": (statuses, {"dim": 8192, "k": 64}),
    "blank-lines": (blank_lines, {"dim": 2}),
    "short-lines": (short_lines, {"dim": 2}),
    "routes": (every_route, {"dim": 16, "microclusters": True}),
    "routes-wide": (every_route, {"dim": 8192}),
    "unfinished-bodies": (unfinished_bodies, {"dim": 2}),
    "unfinished-values": (unfinished_values, {"dim": 2}),
    "everything": (everything, {"dim": 2}),
    "everything-wide": (everything, {"dim": 8192}),
}


def trusting(certificate):
    return certificate and ssl.create_default_context(cafile=certificate)


def connect(address, tls):
    address = address.removeprefix("https://")
    web = http.client.HTTPSConnection(address, context=tls) if tls else http.client.HTTPConnection(address)
    web.timeout = 90
    return closing(web)


def call(address, tls, path, body=None):
    """(status code, body). The code is 0 if the connection failed."""
    with connect(address, tls) as web, suppress(OSError, http.client.HTTPException):
        web.request("GET" if body is None else "POST", path, body)
        response = web.getresponse()
        return response.status, response.read()
    return 0, b""


def probe(address, certificate, pid, seconds):
    """The slowest `/healthz`, on the clock and in the peer's processor time."""
    peer, tls, ends, worst = psutil.Process(pid), trusting(certificate), time.monotonic() + seconds, np.zeros(2)
    while time.monotonic() < ends:
        began = np.array([time.monotonic(), sum(peer.cpu_times()[:2])])
        healthy = call(address, tls, "/healthz")[0] == 200
        worst = np.maximum(worst, [time.monotonic(), sum(peer.cpu_times()[:2])] - began if healthy else np.inf)
        time.sleep(0.02)
    return worst


def ordinary(address, certificate, dim, seconds, largest):
    """Its status codes, its longest wait, and the code of the largest request."""
    tls, ends, codes, worst = trusting(certificate), time.monotonic() + seconds, Counter(), 0.0
    for path, body in itertools.cycle([("/status", None), ("/predict", frame(np.ones((10, dim))))]):
        time.sleep(0.2)
        if (began := time.monotonic()) > ends:
            break
        codes[call(address, tls, path, body)[0]] += 1
        worst = max(worst, time.monotonic() - began)
    return codes, worst, call(address, tls, "/predict?model=baseline", most_predictions(dim))[0] if largest else None


async def hog(address, tls, data):
    with suppress(OSError):
        _, writer = await asyncio.open_connection(*address.rpartition("/")[2].split(":"), ssl=tls, limit=1024)
        try:
            writer.transport.pause_reading()
            for start in range(0, len(data), 1 << 16):
                writer.write(data[start : start + (1 << 16)])
                await writer.drain()
                await asyncio.sleep(0)
            await asyncio.Event().wait()
        finally:
            writer.transport.abort()


async def crowd(peer, tls, clients, others):
    hogs = [asyncio.create_task(hog(peer.addresses[door], tls, data)) for door, data in clients]
    results = await asyncio.gather(*map(asyncio.wrap_future, others))
    for task in hogs:
        task.cancel()
    return results


def make_certificate(folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=peerd"
    options = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    return {"tls_cert_file": certificate, "tls_key_file": key}


def megabytes(peer, key):
    return int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{peer.process.pid}/status").read_text())[1]) * 1024 / 1e6


def measure(name, arguments, pool, stack):
    make, settings = MIXES[name]
    folder, dim = Path(stack.enter_context(tempfile.TemporaryDirectory())), settings["dim"]
    secured = make_certificate(folder) if arguments.tls else {}
    command = [sys.executable, "-c", ON_ASYNCIO] if arguments.asyncio else PEERD
    peer = PeerProcess(folder / "peer.log", command=command, **settings, **secured)
    stack.callback(peer.kill)
    child = PeerProcess(folder / "child.log", join=peer.listen, **settings)
    stack.callback(child.kill)
    tls = trusting(certificate := secured.get("tls_cert_file"))
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, dim)) + rng.integers(8, size=(2000, 1)) * 5
    wait_for(lambda: child.status()["peers"] == 2)
    for path, body in [
        *(("/points", frame(part)) for part in np.split(points, 10)),
        ("/rebuild", b""),
        ("/baseline", b""),
    ]:
        code, answer = call(peer.http, tls, path, body)
        assert code == 200, answer
    if "microclusters" in settings:
        wait_for(lambda: call(peer.http, tls, "/clusters")[0] == 200, 200)
    clients, before = make(dim), megabytes(peer, "VmRSS")
    Path(f"/proc/{peer.process.pid}/clear_refs").write_text("5")  # The peak starts afresh.
    if arguments.largest:
        first = stack.enter_context(connect(peer.http, tls))
        first.request("POST", "/predict?model=baseline", most_predictions(dim))
        assert stack.enter_context(first.getresponse()).status == 200
    others = (
        pool.submit(probe, peer.http, certificate, peer.process.pid, arguments.seconds),
        pool.submit(ordinary, peer.http, certificate, dim, arguments.seconds, arguments.largest),
    )
    (slowest, spent), (codes, waited, largest) = asyncio.run(crowd(peer, tls, clients, others))
    peak, errors = megabytes(peer, "VmHWM"), [record for record in peer.log() if record["level"] == "error"]
    row(
        name,
        f"{before:.0f}",
        bold(f"{peak:.0f}", peak > MOST_MB),
        bold(f"{slowest:.2f}", slowest > MOST_SECONDS),
        bold(f"{spent:.2f}", spent > MOST_SECONDS),
        bold(f"{codes[200]} of {codes.total()}, {codes[503]} refused, {waited:.1f} s", set(codes) != {200}),
        bold("" if largest is None else largest, largest not in (None, 200)),
        bold("lost" if peer.log("left") else "kept", bool(peer.log("left"))),
    )
    assert not errors, json.dumps(errors[0], indent=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mixes", nargs="*", help=f"some of: {', '.join(MIXES)}")
    parser.add_argument("--seconds", type=float, default=12, help="for each mix")
    parser.add_argument("--largest", action="store_true", help="begin and end with the largest allowed /predict")
    parser.add_argument("--tls", action="store_true")
    parser.add_argument("--asyncio", action="store_true", help="run the peer without uvloop")
    arguments = parser.parse_args()
    allow_descriptors()
    table("Mix", "MB before", "Peak MB", "/healthz, s", "Its CPU, s", "Ordinary answers", "Largest", "Child")
    with ProcessPoolExecutor(2) as pool:
        for name in arguments.mixes or MIXES:
            with ExitStack() as stack:
                measure(name, arguments, pool, stack)


if __name__ == "__main__":
    main()
