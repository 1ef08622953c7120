"""What a run comes to: each monitor's traffic, and its error as the truth has it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peerd.model import Model
from peerd.numerics import Floats
from peerd.sim.meter import HEARTBEAT_BYTES, Account
from peerd.sim.scenario import Scenario

STEADY = 0.8  # The last part of each epoch, which the paper takes to be free of the change that began it.
HEARTBEATS = "heartbeats"  # Their kind in `Run.month`.
Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Traffic:
    kinds: dict[str, tuple[int, int]]  # Messages and bytes.
    heartbeats: int  # How many the links would carry if these were their only messages.
    per_tick: Floats = field(repr=False)

    @classmethod
    def of(cls, account: Account, now: float) -> "Traffic":
        kinds = {kind: (count, account.bytes[kind]) for kind, count in account.messages.most_common()}
        return cls(kinds, account.silences.heartbeats(now), account.per_tick)

    @property
    def messages(self) -> int:
        return sum(messages for messages, _ in self.kinds.values())

    @property
    def bytes(self) -> int:
        return sum(size for _, size in self.kinds.values())

    def summary(self) -> dict[str, Any]:
        return {
            "messages": self.messages,
            "bytes": self.bytes,
            "bytes_with_heartbeats": self.bytes + HEARTBEAT_BYTES * self.heartbeats,
            "kinds": {kind: {"messages": messages, "bytes": size} for kind, (messages, size) in self.kinds.items()},
        }


class Score:
    """Holds the root's models against the truth, as one follows another."""

    def __init__(self, scenario: Scenario, k: int) -> None:
        self._truth, self._k, self._outliers = scenario.truth, k, scenario.settings.parameters.outliers
        self._reached = scenario.truth.start
        ticks = scenario.truth.counted_ticks
        self.off: Floats = np.full(ticks, np.nan)  # Where there is no model.
        self.epsilon: Floats = np.full(ticks, np.nan)
        self.misses = 0
        self._checks: list[tuple[Model, int]] = []

    def stood(self, model: Model | None, end: int, allowed: float = np.inf) -> None:
        """`model` stood until tick `end`. Stops short once more than `allowed` ticks are out of tolerance."""
        first, end = self._reached, min(end, self._truth.ticks)
        self._reached = max(first, end)
        if model is None:
            self.misses += self._reached - first
            return
        self._checks += [(model, tick) for tick in self._truth.checkpoints if first <= tick < end]
        at = first - self._truth.start
        for off in self._truth.off(model, first, end):
            self.off[at : at + len(off)], self.epsilon[at : at + len(off)] = off, model.epsilon
            self.misses += int((off > model.epsilon).sum())
            at += len(off)
            if self.misses > allowed:
                return

    def cost_ratios(self) -> list[float]:
        ratios = (self._truth.cost_ratio(model, self._k, self._outliers, tick) for model, tick in self._checks)
        return [ratio for ratio in ratios if ratio is not None]


@dataclass(frozen=True, eq=False)
class ModelFigures:
    traffic: Traffic
    rebuilds: int  # New versions, nudges among them.
    out_of_tolerance: float
    cost_ratio: float | None  # None for the mean.
    centers: Floats | None = field(repr=False)  # The last model's, in the user's units.
    off: Floats = field(repr=False)  # At each tick that counts.
    epsilon: Floats = field(repr=False)
    cost_ratio_95: float | None = None  # The 95th percentile, where `cost_ratio` is the average.

    @classmethod
    def of(
        cls, scenario: Scenario, name: str, traffic: Traffic, rebuilds: int, score: Score, last: Model | None
    ) -> "ModelFigures":
        centers = last.positions if last else None
        ratios = score.cost_ratios() if name == "kmeans" else []
        ratio, high = (float(np.mean(ratios)), float(np.percentile(ratios, 95))) if ratios else (None, None)
        return cls(traffic, rebuilds, score.misses / len(score.off), ratio, centers, score.off, score.epsilon, high)

    def summary(self, name: str) -> dict[str, Any]:
        center = None if self.centers is None else self.centers[0].tolist()
        own = (
            {"center": center}
            if name == "mean"
            else {"cost_ratio": self.cost_ratio, "cost_ratio_95": self.cost_ratio_95}
        )
        return {**self.traffic.summary(), "rebuilds": self.rebuilds, "out_of_tolerance": self.out_of_tolerance, **own}


@dataclass(frozen=True, eq=False)
class ThresholdFigures:
    """The paper's measures. A peer that cannot tell counts as not flagging."""

    traffic: Traffic
    threshold: float
    distance: Floats = field(repr=False)  # Of the true mean from the reference, at each tick that counts.
    flagging: Floats = field(repr=False)  # The share of peers.
    steady: Flags = field(repr=False)
    buckets_per_tick: float  # Bucket intervals in a tick, over all peers.

    def measures(self, ticks: Flags) -> dict[str, float | None]:
        """False positives are a share of the peer-time under the threshold, and false negatives of that over it."""
        over = self.distance > self.threshold
        return {
            "false_positives": _mean(self.flagging[ticks & ~over]),
            "false_negatives": _mean(1 - self.flagging[ticks & over]),
            "messages_per_bucket": _mean(self.traffic.per_tick[ticks] / self.buckets_per_tick),
        }

    def summary(self) -> dict[str, Any]:
        overall = self.measures(np.ones_like(self.steady))
        return {**self.traffic.summary(), **overall, "steady": self.measures(self.steady)}


@dataclass(frozen=True, eq=False)
class DriftFigures:
    """The flag is the root's. A tick is the number of a row in the streams, from 0."""

    traffic: Traffic
    rose: list[int]
    fell: list[int]

    def summary(self) -> dict[str, Any]:
        return {**self.traffic.summary(), "rose": self.rose, "fell": self.fell}


@dataclass(frozen=True, eq=False)
class Run:
    peers: int
    points: int
    seconds: float
    depth: int
    heartbeats: int
    month: dict[str, float]  # Bytes at the IP layer for one link and a month, both ways, by kind of message.
    tree: Traffic
    models: dict[str, ModelFigures]
    threshold: ThresholdFigures | None
    drift: DriftFigures | None
    traffic: dict[str, Traffic]  # Of every monitor.

    def summary(self) -> dict[str, Any]:
        """The object that `peerd simulate --json` prints."""
        tree = self.tree.summary()
        del tree["bytes_with_heartbeats"]
        return {
            "peers": self.peers,
            "points": self.points,
            "seconds": self.seconds,
            "heartbeats": self.heartbeats,
            "heartbeat_bytes": self.heartbeats * HEARTBEAT_BYTES,
            "tree": {"depth": self.depth, **tree},
            **{name: traffic.summary() if traffic.messages else None for name, traffic in self.traffic.items()},
            **{name: figures.summary(name) for name, figures in self.models.items()},
            "threshold": self.threshold.summary() if self.threshold else None,
            "drift": self.drift.summary() if self.drift else None,
        }


def steady_ticks(changes: Sequence[int], ticks: int) -> Flags:
    """
    >>> steady_ticks([5], 15).astype(int).tolist()
    [0, 1, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]
    """
    steady = np.zeros(ticks, dtype=bool)
    for lo, hi in itertools.pairwise([0, *(tick for tick in changes if 0 < tick < ticks), ticks]):
        steady[hi - int(STEADY * (hi - lo)) : hi] = True
    return steady


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None
