"""What settings cost a month on the wire, from a replay of the samples, beside sending every point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peerd.core.settings import Settings
from peerd.numerics import Floats
from peerd.sim.figures import Run
from peerd.sim.meter import HEARTBEAT_BYTES
from peerd.sim.replay import replay
from peerd.sim.rivals.best import Progress, silent
from peerd.sim.rivals.central import frame_bytes, rows_a_frame
from peerd.sim.scenario import Scenario
from peerd.sim.workloads import Workload

MONTH = 30 * 86400
TLS_RECORD = 22  # TLS 1.3: a header of 5 bytes, the content type and a tag of 16.
PACKET = 52  # IPv4 and TCP with timestamps. Each packet is taken to draw an acknowledgement of the same size.
SEGMENT = 1448
REPLAYED_ROWS = 400_000  # Over all peers: about half a minute's work.
LEAST_TAUS = 5  # A shorter replay ends before its first rebuilds.
LEAST_WINDOWS = 3  # Replayed, where the samples have them, however many rows that is.


@dataclass(frozen=True)
class Cost:
    """Bytes a month on one link, both ways, averaged over the links."""

    peers: int
    models: float  # Reports, waves and the tree's upkeep.
    heartbeats: float
    every_point: float
    run: Run | None  # None if the samples are too short to replay. Then only heartbeats are counted.

    @property
    def total(self) -> float:
        return self.models + self.heartbeats


def on_the_wire(frames: float, size: float) -> float:
    """
    >>> on_the_wire(1, 3)
    129
    """
    return size + frames * TLS_RECORD + (frames + frames * (size // max(frames, 1) // SEGMENT)) * 2 * PACKET


def monthly(
    samples: Sequence[Floats], peers: int, settings: Settings, rate: float, progress: Progress = silent
) -> Cost:
    """For two peers or more, and no fewer than there are samples."""
    batch = rows_a_frame(rate, settings.bucket)
    every_point = on_the_wire(1, frame_bytes(batch, settings.dim)) * MONTH * rate / batch
    heartbeat = on_the_wire(1, HEARTBEAT_BYTES)
    held = min(settings.window, round(rate * settings.max_age) if settings.max_age else settings.window)
    rows = held + max(REPLAYED_ROWS // peers, LEAST_WINDOWS * held, round(2 * rate * LEAST_TAUS * settings.tau))
    # A peer whose sample has ended would send nothing, which a live one does not. So stop when half have ended.
    rows = min(rows, sorted(len(samples[peer % len(samples)]) for peer in range(peers))[peers // 2])
    if rows - held < max(held / 2, rate * LEAST_TAUS * settings.tau):
        return Cost(peers, 0.0, 2 * heartbeat * MONTH / settings.heartbeat, every_point, None)

    scenario = Scenario(Workload(_streams(samples, peers, rows)), settings, rate)
    run = replay(scenario, watch=lambda share, meter: progress("replaying", share))
    accounts = [run.tree, *(each.traffic for each in (*run.models.values(), run.threshold) if each)]
    sent = sum(on_the_wire(*kind) for traffic in accounts for kind in traffic.kinds.values())
    link_months = (peers - 1) / MONTH
    live_seconds = run.points / peers / rate
    beats = run.heartbeats * heartbeat / run.seconds
    return Cost(peers, sent / live_seconds / link_months, beats / link_months, every_point, run)


def _streams(samples: Sequence[Floats], peers: int, rows: int) -> list[Floats]:
    """Up to `rows` for each peer. Where there are too few samples, further peers read them from other starting rows."""
    copies, streams = math.ceil(peers / len(samples)), []
    for peer in range(peers):
        copy, at = divmod(peer, len(samples))
        length = len(samples[at])
        positions = math.ceil(copy * length / copies) + np.arange(min(rows, length))
        streams.append(samples[at][positions % length])
    return streams
