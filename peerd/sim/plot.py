"""A run as a picture: for each monitor, its error against ε, and under that its messages over time."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from peerd.numerics import Floats
from peerd.sim.figures import Run
from peerd.sim.rivals import Comparison

POINTS = 1500  # A long run is drawn as the largest value of each stretch, so that no excess is hidden.


def save(path: Path, run: Run, comparison: Comparison) -> None:
    columns = len(run.models) + bool(run.threshold)
    figure = Figure(figsize=(6 * columns, 6), layout="constrained")
    panels = figure.subplots(2, columns, sharex=True, squeeze=False).T
    for (name, own), (error, traffic) in zip(run.models.items(), panels, strict=False):
        _draw(error, run, own.off, label="the root's model is off by")
        _draw(error, run, own.epsilon, label="ε")
        error.set_title(f"{name}: out of tolerance {own.out_of_tolerance:.2%} of the time")
        _draw(traffic, run, np.cumsum(own.traffic.per_tick), label="peerd")
        for rival, bests in comparison.items():
            _draw(traffic, run, np.cumsum(bests[name].fewest_messages.figures.traffic.per_tick), label=rival)
        if comparison:
            traffic.set_yscale("symlog", linthresh=run.peers)
    if threshold := run.threshold:
        error, traffic = panels[-1]
        _draw(error, run, threshold.distance, label="the mean's distance from the reference")
        _draw(error, run, np.full_like(threshold.distance, threshold.threshold), label="threshold")
        _draw(error, run, threshold.flagging * threshold.threshold, label="share of peers flagging × threshold")
        error.set_title("threshold")
        _draw(traffic, run, np.cumsum(threshold.traffic.per_tick), label="peerd")
    for error, traffic in panels:
        error.set(ylabel="scaled units")
        traffic.set(xlabel="seconds", ylabel="messages so far")
        for axes in (error, traffic):
            axes.set_ylim(bottom=0)
            axes.legend(fontsize="small")
    figure.savefig(path)


def _draw(axes: Axes, run: Run, values: Floats, label: str) -> None:
    firsts = np.arange(0, len(values), -(-len(values) // POINTS))
    axes.plot((firsts + 1) * run.seconds / len(values), np.fmax.reduceat(values, firsts), label=label, linewidth=1)
