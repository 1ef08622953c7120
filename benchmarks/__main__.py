"""Runs the benchmarks behind docs/performance.md, one after another, and prints their tables.

    python -m benchmarks [DATA]

DATA holds the folder `beijing`. Without it, the demo's models are not held against scikit-learn's.
"""

import argparse
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    data = parser.parse_args().data
    for name, *arguments in (
        ["daemon", *([data / "beijing"] if data else [])],
        ["ingest"],
        ["feed"],
        ["formats"],
        ["features"],
        ["routes"],
        ["crowd"],
        ["rebuild"],
    ):
        print(f"\n## benchmarks.{name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
