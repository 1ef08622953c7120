"""The two ways in which a gauge's rows carry their weights, which are always the last column.

A report costs one weight a row if they are free, and one in all if they are tied.
"""

import math
from collections.abc import Iterable

import numpy as np

from peerd.errors import ProtocolError
from peerd.numerics import Floats, Indices
from peerd.numerics.assign import COUNT
from peerd.wire.arrays import Array, expect

WEIGHT = -1


class FreeWeights:
    """Each row has a weight of its own. In a window's rows that is the number of points."""

    def points(self, knowledge: Floats, received: Iterable[tuple[Floats, float]]) -> Floats:
        """Each row's points. `received` has each child's rows, and the share of their points that they weigh."""
        points = knowledge[:, WEIGHT].copy()
        for vectors, share in received:
            points += vectors[:, WEIGHT] * (1 / share - 1)
        return points

    def portion(self, knowledge: Floats, points: Floats, share: float) -> Floats:
        """Weights of `share` a point, or as much of that as `knowledge` has."""
        return np.minimum(points * share, knowledge[:, WEIGHT])

    def changed(self, steps: Array) -> Indices:
        """Which rows a report needs, given the whole steps that it would add to each. Any may have a new weight."""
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
    """Every row weighs its count of points times one factor, the tie."""

    def points(self, knowledge: Floats, received: Iterable[tuple[Floats, float]]) -> Floats:
        return knowledge[:, COUNT]

    def portion(self, knowledge: Floats, points: Floats, share: float) -> Floats:
        return points * min(share, _tie(knowledge))

    def changed(self, steps: Array) -> Indices:
        return np.flatnonzero(steps.any(axis=1))

    def carried(self, vectors: Floats, rows: Indices) -> Floats:
        return np.array([_tie(vectors)])

    def apply(self, before: Floats, after: Floats, rows: Indices, carried: Array | None) -> None:
        after[:, WEIGHT] = after[:, COUNT] * (_tie(before) if carried is None else _checked(carried, 1)[0])


def weighed(vectors: Floats, weights: Floats) -> Floats:
    """The same sums with other weights."""
    result = vectors.copy()
    result[:, WEIGHT] = weights
    return result


def _tie(vectors: Floats) -> float:
    points, weight = map(math.fsum, vectors[:, COUNT:].T.tolist())
    # Rounded reports leave a residue of counts where there are no points.
    return weight / points if points >= 0.5 else 0.0


def _checked(carried: Array, count: int) -> Floats:
    weights = expect(carried, count)
    if weights.min(initial=0) < 0:
        raise ProtocolError("a report has a negative weight")
    return weights
