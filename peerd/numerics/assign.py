"""Points to their nearest centroids.

The quick way, ‖x‖² − 2·x·c + ‖c‖² by one matrix product, cancels when points are close together and far from the
origin. So it is taken about the centroids' median, and wherever it could still mislead, plain differences replace it.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from peerd.numerics import Floats, Indices

CHUNK_VALUES = 1 << 16  # Temporaries of this size stay in the cache.
TRUSTED = 1e-9  # A squared distance under this share of the squared norms has lost too many digits to compare.
SHARP = 1e-6  # Over this share, it is good enough to report.
WIDE = 12  # With this many dimensions it pays to sum whole rows, and take the centroids off afterwards.

# The columns of a table of sums, which has a row for each centroid. Tables about the same centroids add up.
OFFSET = slice(0, -3)  # The sum of x − centroid.
DISTANCE = -3
COUNT = -2
COST = -1  # The sum of squared distances.


def squared_norms(rows: Floats) -> Floats:
    norms: Floats = np.vecdot(rows, rows)
    return norms


def chunks(rows: int, width: int) -> Iterator[slice]:
    size = max(CHUNK_VALUES // width, 64)
    return (slice(lo, lo + size) for lo in range(0, rows, size))


def middle(points: Floats) -> Floats:
    """A median of each column: an origin that a few wild rows do not move."""
    half = len(points) // 2
    median: Floats = np.partition(points, half, axis=0)[half]
    return median


class Distances:
    """Squared distances from fixed points to any others, each right to about seven digits."""

    def __init__(self, points: Floats, origin: Floats | None = None) -> None:
        self._points = points
        self._origin = middle(points) if origin is None else origin
        self._shifted = points - self._origin
        self._norms = squared_norms(self._shifted)

    def to(self, others: Floats) -> Floats:
        """A row for each of `others`, a column for each fixed point."""
        shifted = others - self._origin
        norms = squared_norms(shifted)[:, None] + self._norms
        squares: Floats = (-2 * shifted) @ self._shifted.T
        squares += norms
        doubtful = np.flatnonzero(squares < TRUSTED * norms)
        for part in chunks(len(doubtful), others.shape[1]):
            rows, columns = np.divmod(doubtful[part], len(self._points))
            squares[rows, columns] = squared_norms(others[rows] - self._points[columns])
        return squares


class Centroids:
    """Centroids made ready for assigning many points.

    >>> labels, distances = Centroids(np.array([[0.0, 0.0], [10.0, 0.0]])).nearest(np.array([[7.0, 4.0]]))
    >>> labels.tolist(), distances.tolist()
    ([1], [5.0])
    """

    def __init__(self, centers: Floats) -> None:
        self.centers = centers
        self._k, self._dim = centers.shape
        self._ones = np.ones(self._dim)
        # Moving the origin costs a pass over the points, so it stays put unless the centroids are far from it.
        median = middle(centers)
        far = self._k == 1 or median @ median > 1e3 * squared_norms(centers - median).mean()
        self._origin = median if far else None
        self._shifted = shifted = centers - median if far else centers
        self._slopes = -2 * shifted.T
        self._bias = squared_norms(shifted)
        self._crowded = any(self._confusable(part) for part in chunks(self._k, self._k))

    @cached_property
    def _identity(self) -> Floats:
        return np.eye(self._k)

    def nearest(self, points: Floats) -> tuple[Indices, Floats]:
        """Each point's centroid, and its distance from it."""
        labels = np.empty(len(points), dtype=np.intp)
        squares = np.empty(len(points))
        for part in chunks(len(points), self._k + self._dim):
            labels[part], squares[part], _ = self._measure(points[part])
        return labels, np.sqrt(squares)

    def sums(self, points: Floats, weights: Floats | None = None) -> Floats:
        """The table of sums over `points`."""
        if len(points) * (self._k + self._dim) <= CHUNK_VALUES:
            return self._sums(points, weights)
        table = np.zeros((self._k, self._dim + 3))
        for part in chunks(len(points), self._k + self._dim):
            table += self._sums(points[part], None if weights is None else weights[part])
        return table

    def _confusable(self, part: slice) -> bool:
        """Whether the quick way cannot tell one of these centroids from some other."""
        both = self._bias[part, None] + self._bias
        close = both + self._shifted[part] @ self._slopes < TRUSTED * both
        np.fill_diagonal(close[:, part], False)
        return bool(close.any())

    def _label(self, points: Floats) -> tuple[Indices, Floats, Floats]:
        """The labels, the points about the origin in use, and their squared distances less their squared norms."""
        shifted = points if self._origin is None else points - self._origin
        scores = shifted.dot(self._slopes)
        scores += self._bias
        labels = (Distances(self.centers).to(points) if self._crowded else scores).argmin(axis=1)
        return labels, shifted, scores

    def _measure(self, points: Floats) -> tuple[Indices, Floats, Floats | None]:
        """The labels, the squared distances, and the points about the origin in use if that cost them few digits."""
        labels, shifted, scores = self._label(points)
        norms = squared_norms(shifted)
        squares = norms + scores.take(labels + self._k * np.arange(len(points)))
        doubtful = np.flatnonzero(squares <= SHARP * norms)
        squares[doubtful] = squared_norms(points[doubtful] - self.centers[labels[doubtful]])
        return labels, squares, None if len(doubtful) else shifted

    def _sums(self, points: Floats, weights: Floats | None) -> Floats:
        if self._dim >= WIDE and points.size >= CHUNK_VALUES // 16 and weights is None:
            labels, squares, shifted = self._measure(points)
            if shifted is not None:
                members = self._identity.take(labels, axis=0).T
                rest = members @ np.array([np.sqrt(squares), np.ones(len(points)), squares]).T
                return np.hstack([members @ shifted - rest[:, COUNT, None] * self._shifted, rest])

        # One column a point: NumPy is slow along short rows.
        terms = np.empty((self._dim + 3, len(points)))
        offsets = terms[OFFSET]
        terms[COUNT] = 1
        if self._k == 1:
            members, own = terms[COUNT, None], self.centers
        else:
            labels = self._label(points)[0]
            members, own = self._identity.take(labels, axis=1), self.centers.take(labels, axis=0)
        np.subtract(points.T, own.T, offsets)
        np.sqrt(self._ones.dot(offsets * offsets, terms[COST]), terms[DISTANCE])
        table: Floats = (members if weights is None else members * weights).dot(terms.T)
        return table


def steps(table: Floats) -> Floats:
    """How one Lloyd step would move each centroid."""
    counts = table[:, COUNT, None]
    return table[:, OFFSET] / np.where(counts > 0, counts, 1)


def step_size(table: Floats) -> float:
    """The root-mean-square, over all points, of the distance that one Lloyd step would move their centroid."""
    return float(np.sqrt(squared_norms(steps(table)) @ table[:, COUNT] / table[:, COUNT].sum()))


def moved(table: Floats, shift: Floats) -> Floats:
    """The same points' sums after their centroids move by `shift`.

    The distances are an estimate, scaled as the root of the cost is. The rest is exact while no point changes cluster.
    """
    result = table.copy()
    counts, cost = table[:, COUNT], table[:, COST]
    result[:, OFFSET] -= counts[:, None] * shift
    result[:, COST] = np.maximum(cost + counts * squared_norms(shift) - 2 * (table[:, OFFSET] * shift).sum(axis=1), 0)
    result[:, DISTANCE] *= np.sqrt(result[:, COST] / np.where(cost > 0, cost, 1))
    return result
