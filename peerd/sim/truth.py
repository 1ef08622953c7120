"""How far a model is off, worked out from the streams alone and never from what the protocol believes.

Time counts in ticks: at tick t every peer has read its row t, and none the next. A peer whose stream has ended keeps
its window, as a daemon does. Sums are only ever added to, so a wild reading leaves no trace outside its stay.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from peerd.core.settings import Settings
from peerd.model import OUTLIER_HEADROOM, Model
from peerd.numerics import Floats, Indices
from peerd.numerics.assign import Centroids
from peerd.numerics.distances import squared_norms
from peerd.numerics.kmeans import Problem, trim
from peerd.numerics.sampling import Cells, importance
from peerd.numerics.scales import scaled

CHECKPOINTS = 31  # A prime, so that they fall at all stages of equal epochs.
SEARCHED_POINTS = 2000
SEARCHES = 2
TABLE_VALUES = 1 << 22  # Of the running sums held at once.


class Truth:
    def __init__(self, streams: Sequence[Floats], window: int, age: int | None = None) -> None:
        """A row leaves when `window` more have followed it at its peer, or after `age` ticks."""
        lengths = np.array([len(stream) for stream in streams])
        self.age = age
        self.ticks = int(lengths.max())
        self.start = min(window, age or window)  # The first tick that counts, and the usual stay of a row.
        self.counted_ticks = self.ticks - self.start
        entered = np.concatenate([np.arange(length) for length in lengths])
        pushed_out = np.where(entered + window < np.repeat(lengths, lengths), entered + window, self.ticks)
        order = np.argsort(entered, kind="stable")
        self._points = np.concatenate(streams, dtype=float)[order]
        self._entered = entered[order]
        self._left = np.minimum(pushed_out, entered + (age or self.ticks))[order]
        self._lingering = np.flatnonzero(self._left > self._entered + self.start)  # The last rows of streams that end.
        self.counted_points = int((entered >= self.start).sum())
        spacing = self.counted_ticks / CHECKPOINTS
        self.checkpoints = sorted({self.start + int((i + 0.5) * spacing) for i in range(CHECKPOINTS)})
        self._central: dict[object, float] = {}

    @classmethod
    def of(cls, streams: Sequence[Floats], settings: Settings, rate: float) -> "Truth":
        return cls(streams, settings.window, _age(settings, rate))

    def points(self, tick: int) -> Floats:
        """Every window's points, in the user's units."""
        return self._points[self._held(tick, tick + 1)]

    def off(self, model: Model, first: int, end: int) -> Iterator[Floats]:
        """From tick `first` to `end`, in pieces: how far one Lloyd step would move the centroids (RMS).

        Outliers add nothing to the step. If they are over their headroom, the model is as many ε off as they are over.
        """
        most = OUTLIER_HEADROOM * model.parameters.outliers
        for off, outliers in self.steps(Centroids(model.centers, reach=model.reach), model.scale, first, end):
            yield np.where(outliers > most, np.maximum(off, model.epsilon * outliers / (most or 1)), off)

    def steps(
        self, centroids: Centroids, scale: Floats | None, first: int, end: int
    ) -> Iterator[tuple[Floats, Floats]]:
        """In pieces, at each tick: the length of a Lloyd step, and the share of outliers."""
        piece = max(min(self.start, TABLE_VALUES // centroids.centers.size), 1)
        for lo in range(first, end, piece):
            yield self._step(centroids, scale, lo, min(lo + piece, end))

    def cost_ratio(self, model: Model, k: int, outliers: float, tick: int) -> float | None:
        """The model's cost over that of central k-means, each without its furthest points, a share `outliers` of all.

        None if the central cost is 0.
        """
        points = np.asarray(scaled(self.points(tick), model.scale), float)
        key = k, outliers, tick, None if model.scale is None else model.scale.tobytes()
        if key not in self._central:
            self._central[key] = central_cost(points, k, outliers, np.random.default_rng(tick))
        best = self._central[key]
        return trimmed_cost(points, model.centers, outliers) / best if best else None

    def _held(self, first: int, end: int) -> Indices:
        """The rows that are in some window at some tick from `first` to `end`."""
        lo, hi = np.searchsorted(self._entered, [first - self.start + 1, end])
        older = self._lingering[: np.searchsorted(self._lingering, lo)]
        return np.concatenate([older[self._left[older] > first], np.arange(lo, hi)])

    def _step(self, centroids: Centroids, scale: Floats | None, first: int, end: int) -> tuple[Floats, Floats]:
        """The span is at most one stay, so a row is either there at its first tick, or enters and stays to its last."""
        rows, span, k = self._held(first, end), end - first, len(centroids.centers) + 1
        points, entered = scaled(self._points.take(rows, axis=0), scale), self._entered[rows]
        labels, distances = centroids.nearest(points)
        points -= centroids.centers.take(labels, axis=0)
        far = distances > (centroids.reach or math.inf)
        labels[far], points[far] = k - 1, 0  # A last cluster counts the outliers.
        # Slot i holds the rows whose last tick here is i, and slot span + i those that enter at i. Sums of the first
        # kind run backwards and of the second forwards, so nothing is subtracted.
        slots = np.where(entered > first, span + entered, np.minimum(self._left[rows], end) - 1) - first
        cells = slots * k + labels
        sums = np.stack([np.bincount(cells, column, 2 * span * k) for column in (None, *points.T)], dtype=float)
        leaving, entering = sums.reshape(-1, 2, span, k).swapaxes(0, 1)
        present = np.cumsum(leaving[:, ::-1], axis=1)[:, ::-1] + np.cumsum(entering, axis=1)
        counts, squares = present[0], np.square(present[1:]).sum(axis=0)
        everything = np.maximum(counts.sum(axis=1), 1)
        return np.sqrt((squares / np.maximum(counts, 1)).sum(axis=1) / everything), counts[:, -1] / everything


def stay(settings: Settings, rate: float) -> int:
    """For how many ticks a row stays in its window while its stream goes on."""
    return min(settings.window, _age(settings, rate) or settings.window)


def _age(settings: Settings, rate: float) -> int | None:
    return None if settings.max_age is None else max(round(settings.max_age * rate), 1)


def trimmed_cost(points: Floats, centers: Floats, outliers: float) -> float:
    squares = Centroids(centers).nearest(points)[1] ** 2
    return float(trim(squares, np.ones(len(points)), math.floor(outliers * len(points))) @ squares)


def central_cost(points: Floats, k: int, outliers: float, rng: np.random.Generator) -> float:
    """The least trimmed cost found: searches on samples that favour far points, then Lloyd's algorithm on all."""
    if len(np.unique(points[:, :1])) <= k and len(np.unique(points, axis=0)) <= k:
        return 0.0
    far = squared_norms(points - points.mean(axis=0))
    odds = np.minimum(max(SEARCHED_POINTS, 20 * k) * importance(np.ones(len(points)), far), 1)
    budget = math.floor(outliers * len(points))
    whole = Problem(Cells.of(points), k, rng, budget)

    def attempt() -> float:
        drawn = rng.random(len(points)) < odds
        start = Problem(Cells.of(points[drawn], 1 / odds[drawn]), k, rng, budget).search()
        return trimmed_cost(points, whole.lloyd(start).centers, outliers)

    return min(attempt() for _ in range(SEARCHES))
