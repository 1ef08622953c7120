"""Gauges turn a window's table of sums into weighted vectors, and measure those against ε.

A vector's *strain* is at most 1 when it fits. Every gauge's fitting vectors form a convex cone, so a sum of vectors
that fit also fits, which is all that the paper's lemma needs.
"""

import math

import numpy as np

from peerd.core.weighing import WEIGHT, FreeWeights, TiedWeights
from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT, DISTANCE, OFFSET
from peerd.numerics.distances import squared_norms

LEAST_SHARE = 0.25  # Of 1/k. Smaller clusters are weighed as if they were this large, or their noise would rule.
SWELL = 0.3  # A share that changes by 1 counts as a move of this many radii.
# A split strains by about 2/√k radii times the spread, so few clusters need little of it.
LEAST_SPREAD = 0.35
FULL_SPREAD_K = 32
FEW_VALUES = 256  # Under this many, plain Python is quicker than NumPy.


class Gauge:
    """An instance for each centre, on x − centre: the paper's form, and that of the threshold monitor."""

    weighing = FreeWeights()

    def __init__(self, centers: Floats, epsilon: float) -> None:
        self.centers = centers
        self.epsilon = epsilon
        self.shape = (len(centers), centers.shape[1] + 1)
        self.units: Floats = np.ones((len(centers), 1))  # Evens out the components before a report is rounded.

    def vectors(self, table: Floats) -> Floats:
        vectors = table[:, : DISTANCE + 1].copy()  # The offsets, and a column to hold the weight.
        vectors[:, WEIGHT] = table[:, COUNT]
        return vectors

    def view(self, vectors: Floats) -> Floats:
        """Each instance's sum, in a space where all directions weigh alike."""
        return vectors[:, :-1]

    def strains(self, vectors: Floats) -> Floats:
        """‖m‖ / (ε·w) for each row."""
        pairs = zip(np.sqrt(squared_norms(vectors[:, :-1])).tolist(), vectors[:, WEIGHT].tolist(), strict=True)
        return np.array([_ratio(length, self.epsilon * weight) for length, weight in pairs])

    def strain(self, vectors: Floats) -> float:
        return float(self.strains(vectors).max())


class OverallGauge(Gauge):
    """One instance for the whole model. Each cluster has a block of three parts, summed over points:

    - x − centroid over its own, so that the strain tells how far a Lloyd step would move the centroids;
    - spread · (‖x − centroid‖ − its radius) over its own, for a cluster that splits or spreads;
    - swell · (1 if in the cluster, else 0, − its share) over all, for one that swells or shrinks.

    With u a cluster's weight and w the whole weight, vectors fit when Σ ‖block‖² / u ≤ ε²·w. Half of u is the weight
    held in that cluster here, which puts a site's room where its points are. Half is w times the model's share, which
    leaves room for points that come to a cluster or leave it.

    The spread is too weak to notice data that only tightens, which would leave the radius, and an ε that follows it,
    several times too large. So vectors must also have lost no more than ε·w of summed distance against the model's
    radius. That is a half-space, so what fits is still a convex cone.

    A row of the ledger is the plain sums behind a block: of offsets from `base`'s centroid, of distances and of points.
    Its weight is *tied* to the points, by one factor for all rows. So a ledger outlives a nudge, which only changes how
    it is read.
    """

    weighing = TiedWeights()

    def __init__(self, base: Model, model: Model) -> None:
        super().__init__(model.centers, model.epsilon)
        k, dim = model.centers.shape
        self.shape = (k, dim + 3)
        self.units = units(base)
        self._view_units = units(model)
        self._model = model
        self._clusters = np.column_stack([model.radii, model.shares, _least_shares(model)]).tolist()
        self._radius = model.radius
        self._spread, self._swell = _factors(model)
        self._shift = model.centers - base.centers
        self._moved = bool(self._shift.any())

    def vectors(self, table: Floats) -> Floats:
        vectors = table.copy()
        vectors[:, WEIGHT] = table[:, COUNT]
        if self._moved:
            vectors[:, OFFSET] += table[:, COUNT, None] * self._shift
        return vectors

    def table(self, vectors: Floats) -> Floats:
        """The table of sums that `vectors` stand for, with their weights in place of its cost."""
        table = vectors.copy()
        table[:, OFFSET] -= table[:, COUNT, None] * self._shift
        return table

    def view(self, vectors: Floats) -> Floats:
        blocks, counts = self.table(vectors)[:, :-1], vectors[:, COUNT]
        distances, members = blocks[:, -2:].T
        distances -= counts * self._model.radii
        members -= counts.sum() * self._model.shares
        view: Floats = (blocks * self._view_units).reshape(1, -1)
        return view

    def strains(self, vectors: Floats) -> Floats:
        return np.full(len(vectors), self.strain(vectors))

    def strain(self, vectors: Floats) -> float:
        # This runs for every batch of points, and on a few rows plain Python is quicker than NumPy.
        offsets = vectors[:, OFFSET] - vectors[:, COUNT, None] * self._shift if self._moved else vectors[:, OFFSET]
        distances, counts, held = vectors[:, DISTANCE:].T.tolist()
        points, weight, total = sum(counts), sum(held), 0.0
        parts = (offsets if offsets.size < FEW_VALUES else np.sqrt(squared_norms(offsets))[:, None]).tolist()
        rows = zip(parts, distances, counts, held, self._clusters, strict=True)
        for offset, distance, count, own, (radius, share, least) in rows:
            block = math.hypot(
                self._spread * (distance - count * radius), self._swell * (count - points * share), *offset
            )
            room = own + weight * least
            total += 2 * block * block / room if room > 0 else _ratio(block, room)
        if weight <= 0:
            return 0.0 if weight == total == 0 else math.inf
        tightened = points * self._radius - sum(distances)
        return max(math.sqrt(total / weight), tightened / weight) / self.epsilon


class ViewGauge(Gauge):
    """The overall fit as one vector in a round ball, for the symmetric rule, whose half-spaces need that."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.centers, model.epsilon)
        self._overall = OverallGauge(model, model)
        self.shape = (1, self._overall.units.size + 1)
        self.units = np.ones((1, 1))

    def vectors(self, table: Floats) -> Floats:
        return np.append(self._overall.view(table), table[:, COUNT].sum())[None]


def units(model: Model) -> Floats:
    """What a cluster's offset, distance and count are multiplied by, so that all weigh alike."""
    factors = np.array([*[1.0] * model.centers.shape[1], *_factors(model)], dtype=np.float64)
    roots: Floats = np.sqrt(_least_shares(model))
    return factors / roots[:, None]


def _least_shares(model: Model) -> Floats:
    return np.maximum(model.shares, LEAST_SHARE / len(model.shares))


def _factors(model: Model) -> tuple[float, float]:
    """Spread and swell."""
    spread = min(max(math.sqrt(len(model.ids) / FULL_SPREAD_K), LEAST_SPREAD), 1.0)
    return spread, SWELL * model.epsilon / model.terms.tolerance


def _ratio(amount: float, room: float) -> float:
    if room > 0:
        return amount / room
    return 0.0 if amount == room == 0 else math.inf
