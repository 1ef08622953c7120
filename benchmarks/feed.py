"""`peerd feed` on 100 MB of CSV, from its start to the peer's receipt, beside `pandas.read_csv` alone on that file.

Each figure is the better of two timings. pandas is already imported; `feed` pays for starting Python.
"""

import json
import resource
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.ingest import ONE_THREAD, SHAPES, encode, running_peer, sample, spoil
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
    """(seconds on the clock, processor seconds of this process and its finished children, result)"""

    def cpu():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, used = time.perf_counter(), cpu()
    result = work()
    return time.perf_counter() - began, cpu() - used, result


def compare(path, dim, k, options):
    theirs, their_cpu, rows = min(timed(lambda: len(pd.read_csv(path, **options))) for _ in range(2))
    with running_peer(dim=dim, k=k) as peer:
        # An installed package has its bytecode, so let the first run write it whatever the shell says.
        env = ONE_THREAD | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(path.parent)}
        arguments = ["feed", path, "--to", peer.ingest]
        ours, our_cpu, output = min(timed(lambda: peerd(*arguments, env=env).stdout) for _ in range(2))
    receipt = json.loads(output)
    assert receipt["accepted"] + receipt["skipped"] == rows
    return f"{ours:.2f} s | {theirs:.2f} s | {theirs / ours:.2f}× | {their_cpu / our_cpu:.2f}×"


def main():
    print("| File | `peerd feed` | `read_csv` | Speed (target 0.5×) | In processor time |")
    print("| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "points.csv")
        for name, dim, k, header, rows, options in files():
            path.write_bytes(header + b"\n" + rows * round(FILE_BYTES / len(rows)))
            print(f"| {name} | {compare(path, dim, k, options)} |")


if __name__ == "__main__":
    main()
