"""The experiments of Wolff, Bhaduri and Kargupta again: plots into docs/paper/, and their figures as tables.

python -m benchmarks.paper           50 peers and four epochs, in minutes
python -m benchmarks.paper --full    the paper's 1,000 peers and ten epochs, in hours
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.tables import titled
from peerd.sim import workloads
from peerd.sim.figures import steady_ticks
from peerd.sim.replay import replay
from peerd.sim.rivals.paper import AS_PUBLISHED, FREE
from peerd.sim.scenario import Scenario

# A second stands for 1,000 of the paper's time units. It gives no data rate: this is one point a default bucket.
RATE = 2.0
DELAY = 1.1
ALPHA = 0.1
RAW = 0.001  # A τ so short that the flag is the paper's alert.


@dataclass(frozen=True)
class Trial:
    monitor: str
    peers: int
    epochs: int
    epoch: int = 6  # In windows.
    variance: float = 1.0
    window: int = 50
    epsilon: float = 2.0
    bucket: float = 0.5
    tau: float = 2.0
    sample: int = 1000


LABELS = {
    "variance": "variance, × the default",
    "window": "window, points",
    "epsilon": "ε",
    "bucket": "L, seconds",
    "peers": "peers",
    "tau": "τ, seconds",
    "epoch": "epoch, windows",
    "sample": "sample, points",
}
# A picture: its monitor, and a column for each setting that varies.
PICTURES = {
    "threshold": (
        "threshold",
        {
            "variance": (0.25, 1, 2, 4),
            "window": (25, 50, 100, 200),
            "epsilon": (0.5, 1, 2, 3),
            "bucket": (0.125, 0.5, 2, 8),
        },
    ),
    "peers": ("threshold", {"peers": (30, 100, 300, 3000)}),
    "mean": ("mean", {"tau": (0.5, 2, 8), "epoch": (3, 6, 12), "epsilon": (1, 2, 3)}),
    "kmeans": ("kmeans", {"sample": (50, 200, 1000, 5000)}),
}


def measure(trial):
    """(quality, cost, further figures), each a dict; and the CPU seconds."""
    began = time.process_time()
    size = workloads.Size(trial.peers, trial.epochs * trial.epoch * trial.window, trial.window, 2)
    # Points change cluster as the mean moves, so it takes a longer shift to put a centroid ε off.
    shift = workloads.PAPER_SHIFT * (2 if trial.monitor == "kmeans" else 1)
    workload = workloads.paper(size, np.random.default_rng(0), trial.variance**0.5, trial.epochs, shift)
    settings = {
        "tau": trial.tau,
        "epsilon": trial.epsilon,
        "sample": trial.sample,
        "k": 2 * (trial.monitor == "kmeans"),
    }
    if trial.monitor == "threshold":
        settings |= {"tau": RAW, "threshold": trial.epsilon, "epsilon": 1e9}  # The mean monitor has nothing to say.
    network = {"rate": RATE, "delay": DELAY, "tree": "internet", "bucket": trial.bucket, "alpha": ALPHA}
    run = replay(Scenario.of(workload, **AS_PUBLISHED, **network, **settings), free=FREE)

    figures = run.threshold or run.models[trial.monitor]
    per_bucket = figures.traffic.per_tick * RATE * trial.bucket / trial.peers
    steady = steady_ticks([change - trial.window for change in workload.changes], size.rows)
    cost = {"overall": per_bucket.mean(), "steady": per_bucket[steady].mean()}
    if run.threshold:
        errors = run.threshold.measures(steady)
        quality = {name.replace("_", " "): 100 * errors[name] for name in ("false_positives", "false_negatives")}
        further = {}
    else:
        quality = {"overall": figures.off.mean(), "steady": figures.off[steady].mean()}
        further = {"rebuilds an epoch change": figures.rebuilds / (trial.epochs - 1)}
        further |= {"cost ratio": figures.cost_ratio} if figures.cost_ratio else {}
    return (quality, cost, further), time.process_time() - began


def trials(monitor, setting, values, full):
    base = Trial(monitor, peers=1000, epochs=10) if full else Trial(monitor, peers=50, epochs=4)
    if setting == "peers" and not full:
        base = replace(base, epochs=2, epoch=5)
    return [replace(base, **{setting: value}) for value in values]


def draw(path, monitor, columns):
    """`columns` maps each setting to {its value: figures}."""
    figure = Figure(figsize=(3 * len(columns) + 0.6, 4.8), layout="constrained")
    grid = figure.subplots(2, len(columns), sharex="col", squeeze=False)
    for panels, (setting, results) in zip(grid.T, columns.items(), strict=True):
        for part, axes in enumerate(panels):
            for name in next(iter(results.values()))[part]:
                axes.plot(
                    list(results), [each[part][name] for each in results.values()], "o-", label=name, markersize=4
                )
            axes.set_xscale("log")
            axes.set_xticks(list(results), [f"{value:,g}" for value in results])
            axes.xaxis.set_minor_locator(NullLocator())
            axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
        panels[1].set_xlabel(LABELS[setting])
    grid[0, 0].set_ylabel("% of peers, steady periods" if monitor == "threshold" else "distance off")
    grid[1, 0].set_ylabel("messages a peer and L")
    for axes in grid[:, 0]:
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=75, pil_kwargs={"optimize": True})


def print_table(title, monitor, columns):
    quality, cost, further = next(iter(next(iter(columns.values())).values()))
    unit = "{}, %" if monitor == "threshold" else "off, {}"
    header = ["Setting", *map(unit.format, quality), *map("cost, {}".format, cost), *further]
    lines = [
        [f"{LABELS[setting]}: {value:,g}", *(f"{figure:.3f}" for part in parts for figure in part.values())]
        for setting, results in columns.items()
        for value, parts in results.items()
    ]
    titled(title, header, lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--only", choices=PICTURES, action="append", help="one picture; may be repeated")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "paper")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    plans = {
        name: {setting: trials(monitor, setting, values, arguments.full) for setting, values in sweeps.items()}
        for name, (monitor, sweeps) in PICTURES.items()
        if name in (arguments.only or PICTURES)
    }
    wanted = dict.fromkeys(trial for plan in plans.values() for column in plan.values() for trial in column)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        futures = {trial: pool.submit(measure, trial) for trial in sorted(wanted, key=lambda trial: -trial.peers)}
        for name, plan in sorted(plans.items(), key=lambda item: item[0] == "peers"):
            monitor = PICTURES[name][0]
            columns = {
                setting: {getattr(trial, setting): futures[trial].result()[0] for trial in column}
                for setting, column in plan.items()
            }
            draw(arguments.out / f"{name}.png", monitor, columns)
            print_table(name, monitor, columns)
    print(f"\n{sum(future.result()[1] for future in futures.values()):.0f} s of CPU")


if __name__ == "__main__":
    main()
