"""peerd and its rivals on one footing: bytes at the IP layer for one link and a month, and how late each sees a jump.

Each rival keeps its connection open as cheaply as that can be done, with TCP's own keepalives.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from peerd import limits
from peerd.numerics import Floats
from peerd.sim.figures import Run
from peerd.sim.rivals.best import Best, Progress, silent
from peerd.sim.rivals.periodic import periodic
from peerd.sim.rivals.timer import Timer
from peerd.sim.scenario import Scenario
from peerd.wire.overhead import KEEPALIVE, MONTH, every_point, monthly, wire_bytes

BATCH_SECONDS = 900
BATCHES = 24  # Only this many batches are compressed. Their average size stands for that of all.
COMPRESSED_VALUES = 1 << 15  # Of a batch. Deflate looks back only 32 KB, so the rest would shrink alike.
LABELS = {
    "month": "peerd",
    "every_point": "every point",
    "batched": "compressed batches every 15 minutes",
    "timer": "a timer at its best period",
    "timer_at_peerd_delay": "a timer at peerd's delay",
}


class Cost(NamedTuple):
    month: float  # Bytes on one link, both ways.
    delay: float  # The longest, in seconds, from a jump in a window until the place that builds models knows of it.


def compare(
    scenario: Scenario, run: Run, progress: Progress = silent, timers: Mapping[str, Best] | None = None
) -> dict[str, Cost]:
    """By the keys of `LABELS`. `timers` are each monitor's periodic runs, if a full search has been made for them."""
    settings, rate, climb = scenario.settings, scenario.rate, run.depth * scenario.delay
    own = Cost(sum(run.month.values()), settings.bucket + settings.tau + climb)
    if scenario.peers == 1:
        return dict.fromkeys(LABELS, own)
    timers = timers or {
        name: periodic(scenario, name, figures.out_of_tolerance, figures.cost_ratio, progress, quick=True)
        for name, figures in run.models.items()
    }
    # A timer gains nothing by asking more often than rows come.
    period = max(own.delay - climb, 1 / rate)
    round_bytes = Timer(scenario, list(run.models)[-1]).cheapest_round() / (scenario.peers - 1)
    return {
        "month": own,
        "every_point": Cost(every_point(settings.dim, rate, settings.bucket), settings.bucket + scenario.delay),
        "batched": Cost(batched(scenario.workload.streams, rate), BATCH_SECONDS + scenario.delay),
        "timer": _best_timer(scenario, timers, climb),
        "timer_at_peerd_delay": Cost(monthly(round_bytes, period), period + climb),
    }


def summary(costs: Mapping[str, Cost], run: Run) -> dict[str, Any]:
    """The `wire` of `peerd simulate --json`."""
    return {
        **{name: round(cost.month) for name, cost in costs.items()},
        "delay_seconds": {"peerd" if name == "month" else name: cost.delay for name, cost in costs.items()},
        "kinds": {kind: round(size) for kind, size in run.month.items()},
    }


def batched(streams: Sequence[Floats], rate: float) -> float:
    """Each batch is deflated in whichever layout comes out smallest: by column, by byte of a float32, or as text."""
    rows = max(round(BATCH_SECONDS * rate), 1)
    sizes = []
    for number in range(BATCHES):
        stream = streams[number % len(streams)]
        count = min(rows, len(stream), max(COMPRESSED_VALUES // stream.shape[1], 1))
        start = (len(stream) - count) * number // BATCHES
        columns = np.ascontiguousarray(stream[start : start + count].T, np.float32)
        planes = columns.view(np.uint8).reshape(-1, 4).T
        text = ",".join(f"{value:.7g}" for value in columns.ravel().tolist()).encode()
        smallest = min(
            len(zlib.compress(data, 9, -zlib.MAX_WBITS)) for data in (columns.tobytes(), planes.tobytes(), text)
        )
        sizes.append(wire_bytes(math.ceil(smallest * rows / max(count, 1))))
    return monthly(sum(sizes) / len(sizes), max(BATCH_SECONDS, 1 / rate))


def _best_timer(scenario: Scenario, timers: Mapping[str, Best], climb: float) -> Cost:
    """The cheaper of a timer for each model, and one for k-means whose sums give the mean for nothing."""
    best = [min(each.entries, key=lambda entry: entry.wire_bytes) for each in timers.values() if each.entries]
    # A timer that never had to fire within the run has shown only that its period may be longer than the run.
    period = min((entry.settings["period"] for entry in best), default=scenario.seconds)
    if not any(entry.wire_bytes for entry in best):
        return Cost(KEEPALIVE * MONTH / limits.LONGEST_HEARTBEAT, period + climb)
    sent = sum(entry.wire_bytes for entry in best)
    if best[-1].wire_bytes:
        sent = min(sent, best[-1].wire_bytes * best[-1].settings["period"] / period)
    return Cost(monthly(sent / (scenario.peers - 1) * period / scenario.seconds, period), period + climb)
