"""Gauges turn a window's table of sums into weighted vectors, and measure those against ε.

A ledger holds whatever vectors the gauge makes. `view` maps them, linearly, to the space where the ball is round, so
the sum of the views is the view of the sum and the convexity lemma holds there.
"""

import math

import numpy as np

from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.assign import COST, COUNT, DISTANCE, OFFSET, squared_norms

LEAST_SHARE = 0.25  # Of 1/k. Smaller clusters are weighed as if they were this large, or their noise would rule.
SWELL = 0.3


class Gauge:
    """An instance for each centre, on x − centre: the paper's form, and that of the threshold monitor."""

    def __init__(self, centers: Floats, epsilon: float, has_model: bool = True) -> None:
        self.centers = centers
        self.epsilon = epsilon
        self.has_model = has_model
        self.shape = (len(centers), centers.shape[1] + 1)
        self.units: Floats | float = 1.0  # Evens out the components before a report is rounded.

    def vectors(self, table: Floats) -> Floats:
        vectors = table[:, : DISTANCE + 1].copy()
        vectors[:, -1] = table[:, COUNT]
        return vectors

    def view(self, vectors: Floats) -> Floats:
        return vectors[:, :-1]

    def lengths(self, vectors: Floats) -> Floats:
        return np.sqrt(squared_norms(self.view(vectors)))

    def strains(self, vectors: Floats) -> Floats:
        """‖m‖ / (ε·w) for each instance: at most 1 in the ball."""
        pairs = zip(self.lengths(vectors).tolist(), vectors[:, -1].tolist(), strict=True)
        return np.array([_strain(length, self.epsilon * weight) for length, weight in pairs])

    def strain(self, vectors: Floats) -> float:
        return float(self.strains(vectors).max())


class OverallGauge(Gauge):
    """One instance for the whole model. With p a cluster's share, its block in the view has three parts:

    - (x − centroid) / √p over its points, so that the average's length is how far a Lloyd step moves the centroids;
    - spread · (‖x − centroid‖ − its radius) / √p over its points, for a cluster that splits or spreads;
    - swell · radius · (1 if in the cluster, else 0, − p) / √p over all points, for one that swells or shrinks.

    The ledger holds the plain sums behind these, taken about `base`'s centroids. So it outlives a nudge, which changes
    only the view.
    """

    def __init__(self, base: Model, model: Model) -> None:
        super().__init__(model.centers, model.epsilon)
        k, dim = model.centers.shape
        self.shape = (1, k * (dim + 2) + 1)
        self.units = weights(base).ravel()
        self._anchors = base.centers
        self._weights = weights(model)
        self._shift = np.zeros((k, dim + 2))
        self._shift[:, :dim] = model.centers - base.centers
        self._expected = self._shift.copy()
        self._expected[:, dim] = model.radii
        self._shares = model.shares

    def vectors(self, table: Floats) -> Floats:
        vectors = np.empty(self.shape)
        sums = vectors[0, :-1].reshape(self._shift.shape)
        np.multiply(table[:, COUNT, None], self._shift, out=sums)
        sums += table[:, :COST]
        vectors[0, -1] = sum(table[:, COUNT].tolist())
        return vectors

    def view(self, vectors: Floats) -> Floats:
        sums = vectors[0, :-1].reshape(self._shift.shape)
        counts = sums[:, -1:]
        view = sums - counts * self._expected
        view[:, -1] -= sum(sums[:, -1].tolist()) * self._shares
        view *= self._weights
        return view.reshape(1, -1)

    def strain(self, vectors: Floats) -> float:
        view = self.view(vectors)[0]
        return _strain(math.sqrt(view.dot(view)), self.epsilon * vectors.item(-1))

    def table(self, vectors: Floats) -> Floats:
        """The table of sums that `vectors` stand for, without its cost."""
        table = np.zeros((len(self.centers), self._shift.shape[1] + 1))
        table[:, :COST] = vectors[0, :-1].reshape(self._shift.shape)
        table[:, OFFSET] -= table[:, COUNT, None] * (self.centers - self._anchors)
        return table


class ViewGauge(Gauge):
    """The overall gauge with its view applied at once, for the symmetric rule, whose half-spaces live in that space."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.centers, model.epsilon)
        self._overall = OverallGauge(model, model)
        self.shape = self._overall.shape

    def vectors(self, table: Floats) -> Floats:
        vectors = self._overall.vectors(table)
        vectors[:, :-1] = self._overall.view(vectors)
        return vectors


def weights(model: Model) -> Floats:
    """What the overall view multiplies each cluster's offset, distance and count by."""
    k, dim = model.centers.shape
    # A split moves the view by about 2/√k radii times this, so few clusters need little of it, and it is noisy.
    spread = min(max(math.sqrt(k / 32), 0.35), 1.0)
    swell = SWELL * model.epsilon / model.terms.tolerance
    roots: Floats = np.sqrt(np.maximum(model.shares, LEAST_SHARE / k))
    return np.array([*[1.0] * dim, spread, swell], dtype=np.float64) / roots[:, None]


def _strain(length: float, room: float) -> float:
    if room > 0:
        return length / room
    return 0.0 if length == room == 0 else math.inf
