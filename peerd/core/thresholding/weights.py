"""The two encodings of weights, which are always the last column of a zone's rows.

A report carries a weight for each row if they are free, and one number for all rows if they share a scale.
"""

import math

import numpy as np

from peerd.errors import ProtocolError
from peerd.numerics import Floats, Indices
from peerd.numerics.assign import COUNT
from peerd.wire.arrays import Array, expect

WEIGHT = -1


class FreeWeights:
    """Each row has a weight of its own. In a window's rows that is the number of points."""

    def points(self, knowledge: Floats, received: Floats, share: float) -> Floats:
        """How many points each row stands for. What was `received` from the children weighs `share` a point."""
        points: Floats = knowledge[:, WEIGHT] + received[:, WEIGHT] * (1 / share - 1)
        return points

    def portion(self, knowledge: Floats, points: Floats, share: float) -> Floats:
        """Weights of `share` a point, or as much of that as `knowledge` has."""
        return np.minimum(points * share, knowledge[:, WEIGHT])

    def changed(self, steps: Array) -> Indices:
        """Which rows a report needs, given the steps that it would add to each. Here any row may have a new weight."""
        return np.arange(len(steps))

    def carried(self, vectors: Floats, rows: Indices) -> Floats:
        """The numbers that stand for the weights of these rows in a report."""
        weights: Floats = vectors[rows, WEIGHT]
        return weights

    def apply(self, before: Floats, after: Floats, rows: Indices, carried: Array | None) -> None:
        """Set the weights of `after`, which is `before` with a report's sums."""
        if carried is not None:
            after[rows, WEIGHT] = _checked(carried, len(rows))


class SharedScale(FreeWeights):
    """Every row weighs its count of points times one factor, which all rows share."""

    def points(self, knowledge: Floats, received: Floats, share: float) -> Floats:
        return knowledge[:, COUNT]

    def portion(self, knowledge: Floats, points: Floats, share: float) -> Floats:
        return points * min(share, _weight_per_point(knowledge))

    def changed(self, steps: Array) -> Indices:
        return np.flatnonzero(steps.any(axis=1))

    def carried(self, vectors: Floats, rows: Indices) -> Floats:
        return np.array([_weight_per_point(vectors)])

    def apply(self, before: Floats, after: Floats, rows: Indices, carried: Array | None) -> None:
        after[:, WEIGHT] = after[:, COUNT] * (_weight_per_point(before) if carried is None else _checked(carried, 1)[0])


def weighed(vectors: Floats, weights: Floats) -> Floats:
    """The same sums with other weights."""
    result = vectors.copy()
    result[:, WEIGHT] = weights
    return result


def _weight_per_point(vectors: Floats) -> float:
    points, weight = map(math.fsum, vectors[:, COUNT:].T.tolist())
    # Rounded reports leave a residue of counts where there are no points.
    return weight / points if points >= 0.5 else 0.0


def _checked(carried: Array, count: int) -> Floats:
    weights = expect(carried, count)
    if weights.min(initial=0) < 0:
        raise ProtocolError("a report has a negative weight")
    return weights
