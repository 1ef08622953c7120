"""What settings cost a month on the wire, from a replay of the samples, beside what the rivals cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peerd.core.settings import Settings
from peerd.numerics import Floats
from peerd.sim import wire
from peerd.sim.figures import HEARTBEATS, Run
from peerd.sim.meter import speakers
from peerd.sim.replay import replay
from peerd.sim.rivals.best import Progress, silent
from peerd.sim.scenario import Scenario
from peerd.sim.truth import stay
from peerd.sim.workloads import Workload
from peerd.wire.overhead import MONTH, every_point

REPLAYED_ROWS = 400_000  # Over all peers: about half a minute's work.
LEAST_TAUS = 5  # A shorter replay ends before its first rebuilds.
LEAST_WINDOWS = 3  # Replayed, where the samples have them, however many rows that is.


@dataclass(frozen=True)
class Cost:
    """Bytes a month on one link, both ways, averaged over the links."""

    peers: int
    heartbeats: float
    wire: dict[str, wire.Cost]  # By the keys of `wire.LABELS`.
    run: Run | None  # None if the samples are too short to replay. Then peerd's cost is its heartbeats alone.


def monthly(
    samples: Sequence[Floats], peers: int, settings: Settings, rate: float, progress: Progress = silent
) -> Cost:
    """For two peers or more, and no fewer than there are samples."""
    held = stay(settings, rate)
    rows = held + max(REPLAYED_ROWS // peers, LEAST_WINDOWS * held, round(2 * rate * LEAST_TAUS * settings.tau))
    # A peer whose sample has ended would send nothing, which a live one does not. So stop when half have ended.
    rows = min(rows, sorted(len(samples[peer % len(samples)]) for peer in range(peers))[peers // 2])
    if rows - held < max(held / 2, rate * LEAST_TAUS * settings.tau):
        heartbeats = sum(end.cost * MONTH / end.interval for end in speakers(settings, rate))
        costs = {
            "month": wire.Cost(heartbeats, settings.bucket + settings.tau),
            "every_point": wire.Cost(every_point(settings.dim, rate, settings.bucket), settings.bucket),
        }
        return Cost(peers, heartbeats, costs, None)

    scenario = Scenario(Workload(_streams(samples, peers, rows)), settings, rate)
    run = replay(scenario, watch=lambda share, meter: progress("replaying", share))
    return Cost(peers, run.month.get(HEARTBEATS, 0.0), wire.compare(scenario, run, progress), run)


def _streams(samples: Sequence[Floats], peers: int, rows: int) -> list[Floats]:
    """Up to `rows` for each peer. Where there are too few samples, further peers read them from other starting rows."""
    copies, streams = math.ceil(peers / len(samples)), []
    for peer in range(peers):
        copy, at = divmod(peer, len(samples))
        length = len(samples[at])
        positions = math.ceil(copy * length / copies) + np.arange(min(rows, length))
        streams.append(samples[at][positions % length])
    return streams
