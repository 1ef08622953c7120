"""`peerd feed` on 100 MB of CSV, from its start to the peer's receipt, beside `pandas.read_csv` alone on that file.

pandas is timed on one thread, as `feed` has, and also as it comes, on every core. Each figure is the
best of three timings. pandas is already imported, while `feed` pays for starting Python.
"""

import json
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.ingest import ONE_THREAD, SHAPES, encode, running_peer, sample, spoil
from benchmarks.tables import row, table
from tests.peers import peerd

FILE_BYTES = 100_000_000


def files():
    for dim, k in SHAPES:
        points = sample(dim, k, (1 << 18) // dim)
        header = ",".join(f"x{index}" for index in range(dim)).encode()
        yield f"{dim} columns, 4 decimals", dim, k, header, encode("csv", points.round(4)), {}
        if dim == 16:
            yield "16 columns, all digits", dim, k, header, encode("csv", points), {}
            lines = spoil(encode("csv", points.round(2))).splitlines()
            rows = b"".join(b'2027-01-02 05:00:00,"north",%b\r\n' % line for line in lines)
            saved = [text.replace(b",", b";").replace(b".", b",") for text in (b"time,site," + header, rows)]
            yield "16 and two of text, decimal commas, 1% `NA`", dim, k, *saved, {"sep": ";", "decimal": ","}


def timed(work):
    """(the fewest seconds, the result)"""
    runs = []
    for _ in range(3):
        began = time.perf_counter()
        result = work()
        runs.append((time.perf_counter() - began, result))
    return min(runs)


def compare(path, dim, k, options):
    every_core, rows = timed(lambda: len(pd.read_csv(path, **options)))
    with pd.option_context("mode.max_threads", 1):
        one_thread, _ = timed(lambda: len(pd.read_csv(path, **options)))
    with running_peer(dim=dim, k=k) as peer:
        # An installed package has its bytecode, so let the first run write it whatever the shell says.
        env = ONE_THREAD | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(path.parent)}
        ours, output = timed(lambda: peerd("feed", path, "--to", peer.ingest, env=env).stdout)
    receipt = json.loads(output)
    assert receipt["accepted"] + receipt["skipped"] == rows
    return f"{ours:.2f} s", *(f"{theirs / ours:.2f}× ({theirs:.2f} s)" for theirs in (one_thread, every_core))


def main():
    table("File", "`peerd feed`", "Speed over `read_csv` on one thread", "On every core")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "points.csv")
        for name, dim, k, header, rows, options in files():
            path.write_bytes(header + b"\n" + rows * round(FILE_BYTES / len(rows)))
            row(name, *compare(path, dim, k, options))


if __name__ == "__main__":
    main()
