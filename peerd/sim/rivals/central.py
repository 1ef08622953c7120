"""Sending every point to one place, as cheaply as that can be done.

The place is one of the peers, and its own points do not travel. The others reach it in one hop, as float32, with the
rows of one bucket interval in one frame. Nothing comes back, and there are no heartbeats.
"""

import numpy as np

from peerd.sim.figures import ModelFigures, Traffic
from peerd.sim.rivals.best import Best, Entry
from peerd.sim.scenario import Scenario
from peerd.wire.overhead import frame_bytes, rows_a_frame


def _traffic(scenario: Scenario) -> Traffic:
    start = scenario.truth.start
    batch, dim = rows_a_frame(scenario.rate, scenario.settings.bucket), scenario.settings.dim
    per_tick, size = np.zeros(scenario.truth.counted_ticks), 0
    for stream in scenario.workload.streams[1:]:
        rows = max(len(stream) - start, 0)
        per_tick[:rows:batch] += 1
        whole, rest = divmod(rows, batch)
        size += whole * frame_bytes(min(batch, rows), dim) + frame_bytes(rest, dim)
    return Traffic({"points": (int(per_tick.sum()), size)}, 0, per_tick)


def central(scenario: Scenario, monitor: str) -> Best:
    """It holds the windows that error is measured against, so by definition it has none."""
    truth, traffic = scenario.truth, _traffic(scenario)
    last = truth.points(truth.ticks - 1)
    mean = last.mean(axis=0, keepdims=True) if monitor == "mean" else None
    none = np.zeros_like(traffic.per_tick)
    return Best(monitor, [Entry({}, ModelFigures(traffic, 0, 0.0, 1.0 if mean is None else None, mean, none, none))])
