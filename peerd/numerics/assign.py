"""Points to their nearest centroids, and each cluster's sums.

Distances and sums come from plain differences, x − centroid, so they keep their digits far from the origin.
"""

from functools import cached_property

import numpy as np

from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.adding import COST, COUNT, DISTANCE, FEW_VALUES, NARROW_ROWS, OFFSET, Adder
from peerd.numerics.distances import chunk_rows, chunks, squared_norms
from peerd.numerics.float32 import ROUNDING, Float32Frame
from peerd.numerics.labels import Labeller
from peerd.numerics.scales import scaled

__all__ = ["COST", "COUNT", "DISTANCE", "OFFSET", "Centroids", "moved", "offsets_and_counts", "step_size", "steps"]

FLOAT32_ERROR = 1e-5  # About the most that float32 adds to a sum, as a share of the distances summed.
# Lengths much under the first have squares that float32 takes for 0, and the square of one over the second overflows.
FLOAT32_LENGTHS = (1e-15, 1e18)


class Centroids:
    """Centroids made ready for assigning many points. They are in scaled units, and points are divided by `scale`.

    `slack` is the length by which a point's part in a table of sums may be off. Where it allows, points are summed in
    float32. A point further than `reach` from its centroid is an outlier, and adds to no centroid's sums.

    >>> labels, distances = Centroids(np.array([[0.0, 0.0], [10.0, 0.0]])).nearest(np.array([[7.0, 4.0]]))
    >>> labels.tolist(), distances.tolist()
    ([1], [5.0])
    """

    def __init__(
        self, centers: Floats, slack: float = 0.0, reach: float | None = None, scale: Floats | None = None
    ) -> None:
        self.centers, self.reach = centers, reach
        self.shape = (len(centers) + (reach is not None), centers.shape[1] + 3)  # Of a table of sums.
        self._k, self._dim = centers.shape
        self._slack, self._scale = slack, scale
        self._wide = Adder(centers, reach)
        self._has_slack = slack > FLOAT32_LENGTHS[0] and (reach or 0) < FLOAT32_LENGTHS[1]
        self.chunk = chunk_rows(self._k + self._dim)  # How many points are best taken at once.

    def nearest(self, points: Rows, *, rough: bool = False) -> tuple[Indices, Floats]:
        """Each point's centroid, and its distance from it. If `rough`, that of a float32 point has five digits."""
        labels = np.empty(len(points), dtype=np.intp)
        squares = np.empty(len(points))
        rough = rough and points.dtype == np.float32 and points.size >= FEW_VALUES and self._dim >= NARROW_ROWS
        find = self._find_roughly if rough and self._frame.usable else self._find
        for part in chunks(len(points), self._k + self._dim):
            found, squares[part] = find(points[part])
            labels[part] = 0 if found is None else found
        return labels, np.sqrt(squares)

    def sums(self, points: Rows, weights: Floats | None = None) -> Floats:
        """The table of sums over `points`."""
        table = np.zeros(self.shape)
        for part in chunks(len(points), self._k + self._dim):
            table += self._tables(points[part], 1, None if weights is None else weights[part])[0]
        return table

    def tables(self, points: Rows, runs: int) -> Rows:
        """A table of sums for each of `runs` equal runs of the points. Several runs must fit one `chunk`."""
        return self.sums(points)[None] if len(points) > self.chunk else self._tables(points, runs, None)

    def _label(self, points: Rows, converted: Rows | None = None) -> Indices | None:
        return self._labeller.label(points, converted) if self._k > 1 else None

    def _find(self, points: Rows) -> tuple[Indices | None, Rows]:
        labels = self._label(points)
        return labels, self._wide.differences(scaled(points, self._scale), labels)[1]

    def _find_roughly(self, points: Rows) -> tuple[Indices | None, Rows]:
        with np.errstate(over="ignore", invalid="ignore"):
            converted = self._frame.convert(points)
            labels = self._label(points, converted)
            squares = self._narrow.differences(converted, labels)[1].astype(float)
        least = max(self._frame.error(points) / FLOAT32_ERROR, FLOAT32_LENGTHS[0]) ** 2
        if len(unsure := np.flatnonzero(~((squares > least) & (squares < np.inf)))):
            theirs = None if labels is None else labels[unsure]
            squares[unsure] = self._wide.differences(scaled(points[unsure], self._scale), theirs)[1]
        return labels, squares

    def _tables(self, points: Rows, runs: int, weights: Floats | None) -> Rows:
        """Half of the slack is for rounding the points and the centroids, and half for adding up."""
        quick = self._has_slack and points.size >= FEW_VALUES
        if quick and self._frame.usable and self._frame.error(points) <= self._slack / 2:
            with np.errstate(over="ignore", invalid="ignore"):  # What overflows fails the test.
                converted = self._frame.convert(points)
                labels = self._label(points, converted)
                tables = self._narrow.add_up(converted, labels, runs, weights)
                if (FLOAT32_ERROR * tables[..., DISTANCE] <= self._slack / 2 * tables[..., COUNT]).all():
                    return tables
        else:
            labels = self._label(points)
        return self._wide.add_up(scaled(points, self._scale), labels, runs, weights)

    @cached_property
    def _labeller(self) -> Labeller:
        return Labeller(self.centers, self._scale)

    @cached_property
    def _frame(self) -> Float32Frame:
        if self._k > 1:
            return self._labeller.frame
        far = 4 * ROUNDING * np.linalg.norm(self.centers) > self._slack
        return Float32Frame(self.centers, self._scale, self.centers[0] if far else None)

    @cached_property
    def _narrow(self) -> Adder:
        return Adder(self._frame.centers, self.reach)


def offsets_and_counts(table: Floats) -> Floats:
    """Each row's summed offsets, followed by its count."""
    return np.concatenate([table[:, OFFSET], table[:, COUNT, None]], axis=1)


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
    shift = np.vstack([shift, np.zeros((len(table) - len(shift), shift.shape[1]))])  # Outliers have no centroid.
    result[:, OFFSET] -= counts[:, None] * shift
    result[:, COST] = np.maximum(cost + counts * squared_norms(shift) - 2 * (table[:, OFFSET] * shift).sum(axis=1), 0)
    result[:, DISTANCE] *= np.sqrt(result[:, COST] / np.where(cost > 0, cost, 1))
    return result
