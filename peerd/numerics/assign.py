"""Points to their nearest centroids, and each cluster's sums.

Distances and sums come from plain differences, x − centroid, so they keep their digits far from the origin.
"""

from functools import cached_property

import numpy as np

from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.distances import chunk_rows, chunks, squared_norms
from peerd.numerics.labels import Labeller

FEW_VALUES = 1 << 12  # On fewer, the number of NumPy calls counts for more than their arithmetic.
NARROW_ROWS = 8  # Dimensions. Along rows shorter than this, NumPy is so slow that turning them into columns pays...
LONG_ROWS = 64  # ...and along rows this long, a dot product for each pays.
FLOAT32_ERROR = 1e-5  # About the most that float32 adds to a sum, as a share of the distances summed.
LEAST_SLACK = 1e-15  # Lengths much under this have squares that float32 takes for 0.
MOST_FLOAT32_REACH = 1e18  # The square of a longer distance overflows in float32, which would make an outlier of it.

# The columns of a table of sums. It has a row for each centroid and, where there is a reach, a last row that only
# counts the outliers. Tables about the same centroids add up.
OFFSET = slice(0, -3)  # The sum of x − centroid.
DISTANCE = -3
COUNT = -2
COST = -1  # The sum of squared distances.


class Centroids:
    """Centroids made ready for assigning many points.

    `slack` is the length by which a point's part in a table of sums may be off. Where it allows, float32 points are
    summed in float32. A point further than `reach` from its centroid is an outlier, and adds to no centroid's sums.

    >>> labels, distances = Centroids(np.array([[0.0, 0.0], [10.0, 0.0]])).nearest(np.array([[7.0, 4.0]]))
    >>> labels.tolist(), distances.tolist()
    ([1], [5.0])
    """

    def __init__(self, centers: Floats, slack: float = 0.0, reach: float | None = None) -> None:
        self.centers = centers
        self.reach = reach
        self.shape = (len(centers) + (reach is not None), centers.shape[1] + 3)  # Of a table of sums.
        self._k, self._dim = centers.shape
        self._slack = slack
        self._labeller = Labeller(centers) if self._k > 1 else None
        self._wide = _Adder(centers, reach)
        self.chunk = chunk_rows(self._k + self._dim)  # How many points are best taken at once.

    def nearest(self, points: Rows) -> tuple[Indices, Floats]:
        """Each point's centroid, and its distance from it."""
        labels = np.empty(len(points), dtype=np.intp)
        squares = np.empty(len(points))
        for part in chunks(len(points), self._k + self._dim):
            labels[part] = self._labeller.label(points[part]) if self._labeller else 0
            squares[part] = self._wide.differences(points[part], labels[part])[1]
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

    def _tables(self, points: Rows, runs: int, weights: Floats | None) -> Rows:
        labels = self._labeller.label(points) if self._labeller else None
        if points.size >= FEW_VALUES and points.dtype == np.float32 and self._narrow:
            with np.errstate(over="ignore", invalid="ignore"):  # What overflows fails the test.
                tables = self._narrow.add_up(points, labels, runs, weights)
                if (FLOAT32_ERROR * tables[..., DISTANCE] <= self._slack / 2 * tables[..., COUNT]).all():
                    return tables
        return self._wide.add_up(points, labels, runs, weights)

    @cached_property
    def _narrow(self) -> "_Adder | None":
        """None if rounding the centroids would take more than its half of the slack."""
        with np.errstate(over="ignore"):
            rounded = self.centers.astype(np.float32)
        fits = self._slack > LEAST_SLACK and squared_norms(rounded - self.centers).max() <= (self._slack / 2) ** 2
        return _Adder(rounded, self.reach) if fits and (self.reach or 0) < MOST_FLOAT32_REACH else None


class _Adder:
    """Sums over labelled points, in the centroids' type. With one centroid there need be no labels."""

    def __init__(self, centers: Rows, reach: float | None) -> None:
        self._centers = centers
        self._reach = reach
        self._k, self._dim = centers.shape
        self._ones = np.ones(self._dim, centers.dtype)

    @cached_property
    def _identity(self) -> Rows:
        return np.eye(self._k + (self._reach is not None), dtype=self._centers.dtype)

    def differences(self, points: Rows, labels: Indices | None) -> tuple[Rows, Rows]:
        """Each point less its centroid, and the squared norms of those."""
        offsets = self._centers.take(np.zeros(len(points), dtype=np.intp) if labels is None else labels, axis=0)
        np.subtract(points, offsets, offsets)
        return offsets, squared_norms(offsets) if self._dim >= LONG_ROWS else np.square(offsets) @ self._ones

    def add_up(self, points: Rows, labels: Indices | None, runs: int, weights: Floats | None) -> Rows:
        """`terms` is what each point adds to a table, in a column of its own. Long offsets stay in rows, apart."""
        apart = self._dim >= NARROW_ROWS and points.size >= FEW_VALUES
        terms = np.empty((3 if apart else self._dim + 3, len(points)), self._centers.dtype)
        if apart:
            offsets, terms[COST] = self.differences(points, labels)
        else:
            own = self._centers if labels is None else self._centers.take(labels, axis=0)
            offsets = np.subtract(points.T, own.T, terms[OFFSET])
            self._ones.dot(offsets * offsets, terms[COST])
        np.sqrt(terms[COST], terms[DISTANCE])
        terms[COUNT] = 1

        if self._reach is not None:
            labels = np.zeros(len(points), dtype=np.intp) if labels is None else labels
            if terms[DISTANCE].max(initial=0) > self._reach:
                far = terms[DISTANCE] > self._reach
                labels = np.where(far, self._k, labels)
                terms[: DISTANCE + 1, far] = terms[COST, far] = 0
                if apart:
                    offsets[far] = 0

        members = terms[COUNT, :, None] if labels is None else self._identity.take(labels, axis=0)
        if weights is not None:
            members = members * weights[:, None]
        tables = _products(terms, members, runs)
        return np.concatenate([_products(offsets.T, members, runs), tables], axis=2) if apart else tables


def _products(terms: Rows, members: Rows, runs: int) -> Rows:
    """For each run of points, a row for each cluster with the sum of its members' terms."""
    if runs == 1:
        table: Rows = terms.dot(members).T
        return table[None]
    by_run = terms.reshape(len(terms), runs, -1).swapaxes(0, 1) @ members.reshape(runs, -1, members.shape[1])
    return by_run.swapaxes(1, 2)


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
