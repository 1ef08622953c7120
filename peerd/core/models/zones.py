"""The safe zones of a model. Each reads the table of sums that `numerics.adding` describes."""

import math

import numpy as np

from peerd.core.thresholding.weights import WEIGHT, SharedScale
from peerd.core.thresholding.zones import SafeZone, ratio
from peerd.model import OUTLIER_HEADROOM, Model
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT, DISTANCE, OFFSET, offsets_and_counts
from peerd.numerics.distances import squared_norms

LEAST_SHARE = 0.25  # Of 1/k. Smaller clusters are weighed as if they were this large, or their noise would rule.
SHARE_FACTOR = 0.3  # A share that changes by 1 counts as a move of this many radii.
# A change of radius counts as a move of √(k / 32) times its size, since a cluster that splits is a smaller part of a
# larger model. The factor stays between this and 1.
LEAST_RADIUS_FACTOR = 0.35
FULL_RADIUS_FACTOR_K = 32
PLAIN_PYTHON_VALUES = 256  # Under this many, plain Python is quicker than NumPy.


class EachZone(SafeZone):
    """The paper's form: a row for each centroid, with the sum of x − centroid over its points.

    If the model has outliers, a last row has their excess over the model's share, and the weight of all points.
    """

    def __init__(self, model: Model) -> None:
        k, dim = model.centers.shape
        super().__init__((k + (model.reach is not None), dim + 1), model.epsilon)
        self._model = model

    def vectors(self, sums: Floats) -> Floats:
        vectors, model = offsets_and_counts(sums), self._model
        if model.reach is not None:
            points = sums[:, COUNT].sum()
            vectors[-1, 0] = (sums[-1, COUNT] - points * model.outliers) * _outlier_factor(model)
            vectors[-1, WEIGHT] = points
        return vectors


class OverallZone(SafeZone):
    """One test for the whole model. Each cluster has a block of three parts, summed over points:

    - x − centroid over its own points, which tells how far a Lloyd step would move the centroid;
    - ‖x − centroid‖ − its radius over its own points, which grows when the cluster splits or spreads;
    - its count less the count that its share predicts, which tells whether it has swollen or shrunk.

    With u a cluster's weight and w the whole weight, vectors fit when Σ ‖block‖² / u ≤ ε²·w. Half of u is the weight
    that this peer holds in the cluster, which puts a site's room where its points are. The other half is w times the
    model's share, which leaves room for points that come to a cluster or leave it.

    Two half-spaces complete the zone. The summed distance may fall by at most ε·w, so that ε shrinks with data that
    tightens. The outliers may grow only up to their headroom.

    A row of the ledger holds the plain sums behind a block: of offsets from `base`'s centroid, of distances and of
    points. A ledger therefore outlives a nudge, which only changes how it is read.
    """

    encoding = SharedScale()

    def __init__(self, base: Model, model: Model) -> None:
        k, dim = model.centers.shape
        super().__init__((k + (model.reach is not None), dim + 3), model.epsilon)
        self.units = _units_with_outliers(base)
        self._model = model
        self._clusters = np.column_stack([model.radii, model.shares, _least_shares(model)]).tolist()
        self._radius = model.radius
        self._radius_factor, self._share_factor = _factors(model)
        self._outlier_factor = _outlier_factor(model)
        self._shift = np.zeros((self.shape[0], dim))
        self._shift[:k] = model.centers - base.centers
        self._moved = bool(self._shift.any())

    def vectors(self, sums: Floats) -> Floats:
        vectors = sums.copy()
        vectors[:, WEIGHT] = sums[:, COUNT]
        if self._moved:
            vectors[:, OFFSET] += sums[:, COUNT, None] * self._shift
        return vectors

    def sums(self, vectors: Floats) -> Floats:
        """The table of sums that `vectors` stand for. Its last column holds their weights, and not the cost."""
        sums = vectors.copy()
        sums[:, OFFSET] -= sums[:, COUNT, None] * self._shift
        return sums

    def view(self, vectors: Floats) -> Floats:
        """All the blocks end to end, in a space where every direction weighs alike."""
        model, k = self._model, len(self._model.ids)
        blocks, counts = self.sums(vectors)[:, :-1], vectors[:k, COUNT]
        blocks[:k, -2] -= counts * model.radii
        blocks[:k, -1] -= counts.sum() * model.shares
        blocks[k:, -1] -= vectors[:, COUNT].sum() * model.outliers
        view: Floats = (blocks * _units_with_outliers(model)).reshape(1, -1)
        return view

    def violations(self, vectors: Floats) -> Floats:
        return np.full(len(vectors), self.violation(vectors))

    def violation(self, vectors: Floats) -> float:
        # This runs for every batch of points, and on a few rows plain Python is quicker than NumPy.
        offsets = vectors[:, OFFSET] - vectors[:, COUNT, None] * self._shift if self._moved else vectors[:, OFFSET]
        distances, counts, weights = vectors[:, DISTANCE:].T.tolist()
        outliers = counts.pop() if self._outlier_factor else 0.0
        points, weight, total = sum(counts), sum(weights), 0.0
        parts = (offsets if offsets.size < PLAIN_PYTHON_VALUES else np.sqrt(squared_norms(offsets))[:, None]).tolist()
        rows = zip(parts, distances, counts, weights, self._clusters, strict=False)
        for offset, distance, count, own, (radius, share, least) in rows:
            spread, swell = distance - count * radius, count - points * share
            block = math.hypot(self._radius_factor * spread, self._share_factor * swell, *offset)
            room = own + weight * least
            total += 2 * block * block / room if room > 0 else ratio(block, room)
        excess = (outliers - (points + outliers) * self._model.outliers) * self._outlier_factor
        if weight <= 0:
            return 0.0 if weight == total == 0 and excess <= 0 else math.inf
        tightened = points * self._radius - sum(distances)
        return max(math.sqrt(total / weight), tightened / weight, excess / weight) / self.epsilon


class RoundZone(SafeZone):
    """The overall fit as one vector in a round ball, which the half-spaces of the symmetric rule need."""

    def __init__(self, model: Model) -> None:
        self._overall = OverallZone(model, model)
        super().__init__((1, self._overall.units.size + 1), model.epsilon)

    def vectors(self, sums: Floats) -> Floats:
        return np.append(self._overall.view(sums), sums[:, COUNT].sum())[None]


def units(model: Model) -> Floats:
    """What each cluster's offset, distance and count are multiplied by, so that all weigh alike."""
    factors = np.array([*[1.0] * model.centers.shape[1], *_factors(model)], dtype=np.float64)
    roots: Floats = np.sqrt(_least_shares(model))
    return factors / roots[:, None]


def _units_with_outliers(model: Model) -> Floats:
    clusters = units(model)
    return (
        clusters if model.reach is None else np.vstack([clusters, np.full(clusters.shape[1], _outlier_factor(model))])
    )


def _least_shares(model: Model) -> Floats:
    return np.maximum(model.shares, LEAST_SHARE / len(model.shares))


def _factors(model: Model) -> tuple[float, float]:
    """The lengths that a change of 1 in a radius and in a share count as."""
    radius = min(max(math.sqrt(len(model.ids) / FULL_RADIUS_FACTOR_K), LEAST_RADIUS_FACTOR), 1.0)
    return radius, SHARE_FACTOR * model.epsilon / model.parameters.tolerance


def _outlier_factor(model: Model) -> float:
    """The length that a change of 1 in the outliers' share counts as. Using up their headroom then counts as ε."""
    return (
        0.0 if model.reach is None else model.epsilon / (OUTLIER_HEADROOM * model.parameters.outliers - model.outliers)
    )
