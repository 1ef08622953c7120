"""The past in a pyramidal time frame: a snapshot of what arrived in each period, with older periods longer.

A point is in exactly one snapshot, so the recent past is a union and nothing is subtracted. A period is at most one
tick long, or 1/DETAIL of its age. The number of snapshots therefore grows with the logarithm of the time.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from peerd.clustree.layout import Features
from peerd.clustree.units import converted
from peerd.numerics import Floats

DETAIL = 8  # Snapshots for each doubling of age.
MIN_SIZE, MAX_SIZE = 32, 256  # Micro-clusters in a snapshot: enough for the tens of clusters drawn from them.
SNAPSHOT_VALUES = 1 << 15  # Between those sizes, a snapshot takes 256 KiB.


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The points that arrived from `first` to `last`, unfaded. Never changed once made."""

    first: float
    last: float
    features: Features

    def converted(self, old: Floats, new: Floats) -> "Snapshot":
        return Snapshot(self.first, self.last, converted(self.features, old, new))


class Pyramid:
    def __init__(self, resolution: float, dim: int, cap: int) -> None:
        self.resolution = resolution
        self.snapshots: tuple[Snapshot, ...] = ()
        self._size = min(cap, MAX_SIZE, max(MIN_SIZE, SNAPSHOT_VALUES // dim))
        self._changing = threading.Lock()
        self._tidying = threading.Lock()

    def tick(self, time: float) -> int:
        return int(time // self.resolution)

    def add(self, snapshot: Snapshot) -> None:
        with self._changing:
            self.snapshots += (snapshot,)

    def convert(self, old: Floats, new: Floats) -> None:
        with self._tidying, self._changing:
            self.snapshots = tuple(snapshot.converted(old, new) for snapshot in self.snapshots)

    def tidy(self, now: float, reduce: Callable[[int, Features], list[Features]]) -> None:
        """Merge the snapshots that have come to share a period. Readers and `add` do not wait for this."""
        with self._tidying:
            before, present = self.snapshots, self.tick(now)
            periods = defaultdict(list)
            for snapshot in before:
                tick = self.tick(snapshot.last)
                order = max(1, (present - tick) // DETAIL).bit_length() - 1
                periods[order, tick >> order].append(snapshot)
            after = []
            for parts in periods.values():
                if len(parts) > 1 or len(parts[0].features) > self._size:
                    (features,) = reduce(self._size, np.concatenate([part.features for part in parts]))
                    after.append(Snapshot(min(p.first for p in parts), max(p.last for p in parts), features))
                else:
                    after.append(parts[0])
            with self._changing:
                self.snapshots = (*after, *self.snapshots[len(before) :])
