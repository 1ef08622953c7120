"""How far a model is off, worked out from the streams alone and never from what the protocol believes.

Time counts in ticks: at tick t every peer has read its row t, and none the next. A peer whose stream has ended keeps
its window, as a daemon does. Sums are only ever added to, so a wild reading leaves no trace outside its stay.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from peerd.core.settings import Settings
from peerd.numerics import Floats, Indices, kmeans
from peerd.numerics.assign import COST, Centroids
from peerd.numerics.distances import squared_norms
from peerd.numerics.sampling import importance

CHECKPOINTS = 31  # A prime, so that they fall at all stages of equal epochs.
SEARCHED_POINTS = 2000
SEARCHES = 2
TABLE_VALUES = 1 << 22  # Of the running sums held at once.


class Truth:
    def __init__(self, streams: Sequence[Floats], scale: Sequence[float], window: int, age: int | None = None) -> None:
        """A row leaves when `window` more have followed it at its peer, or after `age` ticks."""
        lengths = np.array([len(stream) for stream in streams])
        self.age = age
        self.ticks = int(lengths.max())
        self.start = min(window, age or window)  # The first tick that counts, and the usual stay of a row.
        entered = np.concatenate([np.arange(length) for length in lengths])
        pushed_out = np.where(entered + window < np.repeat(lengths, lengths), entered + window, self.ticks)
        order = np.argsort(entered, kind="stable")
        self._points = np.concatenate(streams, dtype=float)[order]
        self._points /= np.array(scale)
        self._entered = entered[order]
        self._left = np.minimum(pushed_out, entered + (age or self.ticks))[order]
        self._lingering = np.flatnonzero(self._left > self._entered + self.start)  # The last rows of streams that end.
        self.counted_points = int((entered >= self.start).sum())
        spacing = (self.ticks - self.start) / CHECKPOINTS
        self.checkpoints = sorted({self.start + int((i + 0.5) * spacing) for i in range(CHECKPOINTS)})
        self._central: dict[tuple[int, int], float] = {}

    @classmethod
    def of(cls, streams: Sequence[Floats], settings: Settings, rate: float) -> "Truth":
        age = None if settings.max_age is None else max(round(settings.max_age * rate), 1)
        return cls(streams, settings.divisors, settings.window, age)

    def points(self, tick: int) -> Floats:
        """Every window's points, in scaled units."""
        return self._points[self._held(tick, tick + 1)]

    def off(self, centers: Floats, first: int, end: int) -> Iterator[Floats]:
        """From tick `first` to `end`, in pieces: how far one Lloyd step would move `centers`, as a root mean square."""
        centroids = Centroids(centers)
        piece = max(min(self.start, TABLE_VALUES // centers.size), 1)
        for lo in range(first, end, piece):
            yield self._off(centroids, lo, min(lo + piece, end))

    def cost_ratio(self, centers: Floats, k: int, tick: int) -> float | None:
        """The cost of `centers` over that of central k-means. None if that is 0: k points or fewer differ."""
        points = self.points(tick)
        if (k, tick) not in self._central:
            self._central[k, tick] = central_cost(points, k, np.random.default_rng(tick))
        best = self._central[k, tick]
        return float(Centroids(centers).sums(points)[:, COST].sum() / best) if best else None

    def _held(self, first: int, end: int) -> Indices:
        """The rows that are in some window at some tick from `first` to `end`."""
        lo, hi = np.searchsorted(self._entered, [first - self.start + 1, end])
        older = self._lingering[: np.searchsorted(self._lingering, lo)]
        return np.concatenate([older[self._left[older] > first], np.arange(lo, hi)])

    def _off(self, centroids: Centroids, first: int, end: int) -> Floats:
        """The span is at most one stay, so a row is either there at its first tick, or enters and stays to its last."""
        rows, span, k = self._held(first, end), end - first, len(centroids.centers)
        points, entered = self._points.take(rows, axis=0), self._entered[rows]
        labels, _ = centroids.nearest(points)
        points -= centroids.centers.take(labels, axis=0)
        # Slot i holds the rows whose last tick here is i, and slot span + i those that enter at i. Sums of the first
        # kind run backwards and of the second forwards, so nothing is subtracted.
        slots = np.where(entered > first, span + entered, np.minimum(self._left[rows], end) - 1) - first
        cells = slots * k + labels
        sums = np.stack([np.bincount(cells, column, 2 * span * k) for column in (None, *points.T)], dtype=float)
        leaving, entering = sums.reshape(-1, 2, span, k).swapaxes(0, 1)
        present = np.cumsum(leaving[:, ::-1], axis=1)[:, ::-1] + np.cumsum(entering, axis=1)
        counts, squares = present[0], np.square(present[1:]).sum(axis=0)
        off: Floats = np.sqrt((squares / np.maximum(counts, 1)).sum(axis=1) / np.maximum(counts.sum(axis=1), 1))
        return off


def central_cost(points: Floats, k: int, rng: np.random.Generator) -> float:
    """The least k-means cost found: searches on samples that favour far points, then Lloyd's algorithm on all."""
    if len(np.unique(points[:, :1])) <= k and len(np.unique(points, axis=0)) <= k:
        return 0.0
    ones = np.ones(len(points))
    far = squared_norms(points - points.mean(axis=0))
    odds = np.minimum(max(SEARCHED_POINTS, 20 * k) * importance(ones, far), 1)

    def attempt() -> float:
        drawn = rng.random(len(points)) < odds
        centers = kmeans.lloyd(points, ones, kmeans.search(points[drawn], 1 / odds[drawn], k, None, rng)).centers
        return float(Centroids(centers).sums(points)[:, COST].sum())

    return min(attempt() for _ in range(SEARCHES))
