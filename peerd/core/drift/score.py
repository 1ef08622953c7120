"""The drift score and its limit.

With p a group's shares now and q those of the baseline, Σ (p − q)² / q is close to the population stability index.
It is the squared length of an average over points, the *deviation*. A group's score is that, less what sampling gives.

Each group has a limit of its own, from how far it varied within the baseline. Users see one limit, that of the cells,
and each field's score is scaled so that the same limit applies. The score of the whole is the highest of any group.
"""

from statistics import NormalDist

import numpy as np

from peerd.core.drift.baseline import Baseline
from peerd.core.drift.features import Features
from peerd.numerics import Floats

LEAST_POINTS = 200  # Fewer say nothing about cells that hold a few points in a thousand.
LEAST_SHARE = 0.001  # This is added to every divisor q, so that a cell that was empty does not make one point count.
UNSEEN = 6.0  # A small baseline adds more: the share of this many of its points, which a cell may have missed.
FALSE_ALARMS = 1e-6  # The chance that sampling alone takes one measurement over the limit.
TAIL_POINTS = 3.0  # A rare cell's count has a long tail, so the limit has room for this many more points in one.
HEADROOM = 3.0  # The limit is this many times the baseline's own variation.


class Deviations:
    """Turns sums of features into deviations from what is `expected`, in which all components weigh alike."""

    def __init__(self, features: Features, expected: Floats, counted: float) -> None:
        self.features, self.expected = features, expected
        is_share = (np.arange(len(expected)) < features.cells) | features.layout.binned
        self._units = np.sqrt(np.where(is_share, expected + max(LEAST_SHARE, UNSEEN / counted), 1))
        variances = np.where(is_share, expected * (1 - expected), 1) / self._units**2
        self.freedom = np.maximum(features.by_group(variances), 1)  # Each group's degrees of freedom.
        self._rarest = np.minimum.reduceat(self._units, features.starts) ** 2

    def of(self, sums: Floats) -> Floats:
        """Along the last axis: the summed deviation, and then the number of points."""
        points = sums[..., -1:]
        return np.concatenate([(sums[..., :-1] - points * self.expected) / self._units, points], axis=-1)

    def shares(self, deviation: Floats) -> Floats:
        """The features that an average deviation stands for."""
        shares: Floats = self.expected + deviation * self._units
        return shares

    def squares(self, deviation: Floats) -> Floats:
        """Each group's squared length."""
        return self.features.by_group(deviation**2)

    def surplus(self, shares: Floats) -> Floats:
        """Along the last axis: the squared length of what these shares of the cells have over the expected."""
        cells = self.features.cells
        surplus: Floats = (((shares - self.expected[:cells]).clip(min=0) / self._units[:cells]) ** 2).sum(axis=-1)
        return surplus

    def noise(self, points: float, chance: float = FALSE_ALARMS) -> Floats:
        """The squared lengths that a random sample exceeds in any group with this chance (Wilson and Hilferty)."""
        shares = np.full(len(self.freedom), 0.5 / (len(self.freedom) - 1))
        shares[0] = 0.5
        cells, fields = (-NormalDist().inv_cdf(chance * share) for share in shares[:2])
        deviates, variance = np.where(np.arange(len(shares)), fields, cells), 2 / (9 * self.freedom)
        quantiles = self.freedom * (1 - variance + deviates * np.sqrt(variance)) ** 3
        noise: Floats = quantiles / points + (TAIL_POINTS / points) ** 2 / self._rarest
        return noise


class Scorer(Deviations):
    def __init__(self, baseline: Baseline) -> None:
        super().__init__(Features(baseline.layout), np.array(baseline.expected), baseline.counted)
        self.baseline = baseline
        self._periods = np.array([each.points for each in baseline.variation])
        self._variation = np.array([each.scores for each in baseline.variation])

    def p_values(self, distances: Floats) -> Floats:
        """The share of the baseline's points that lie at least so far from their centroid."""
        return np.interp(distances, self.baseline.layout.distances, self.baseline.p_values, right=0)

    def is_short(self, points: float) -> bool:
        """Whether the data varies by itself, and the baseline is too short to show how far in windows of this size."""
        return bool(points > self._periods[-1] and self._variation[-1].any())

    def effective(self, points: float) -> float:
        """The size of one sample that is as noisy as these points and the baseline's together."""
        return 1 / (1 / max(points, 1) + 1 / self.baseline.counted)

    def chance_squares(self, points: float) -> Floats:
        """What sampling alone gives each group, on average."""
        return self.freedom / self.effective(points)

    def limits(self, points: float, limit: float | None = None) -> Floats:
        """Each group's limit for windows of so many points. `limit` is the user's, for the cells."""
        place = np.interp(points, self._periods, np.arange(len(self._periods)))
        weights = np.maximum(1 - np.abs(np.arange(len(self._periods)) - place), 0)
        variation = weights @ self._variation * max(self._periods[0] / max(points, 1), 1)
        limits: Floats = HEADROOM * variation + self.noise(self.effective(points)) - self.chance_squares(points)
        return limits if limit is None else limits * (limit / limits[0])

    def scores(self, deviation: Floats, points: float) -> Floats:
        """Each group's score for an average deviation, scaled to the limit of the cells."""
        limits = self.limits(points)
        scores: Floats = np.maximum(self.squares(deviation) - self.chance_squares(points), 0) * limits[0] / limits
        return scores
