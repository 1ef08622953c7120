"""Labelled points to tables of sums, in whichever layout NumPy goes through fastest for their number and width.

A table holds the clusters' sufficient statistics: a row for each centroid and, where there is a reach, a last row that
only counts the outliers. Tables about the same centroids add up.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.distances import squared_norms
from peerd.numerics.float32 import as_rows, padded

FEW_VALUES = 1 << 12  # On fewer, the number of NumPy calls counts for more than their arithmetic.
NARROW_ROWS = 8  # Dimensions. Along rows shorter than this, NumPy is so slow that turning them into columns pays...
LONG_ROWS = 64  # ...and along rows this long, a dot product for each pays.
# With so many values in a run and in the centroids, a NumPy call for each cluster costs less than one product with all.
LONG_RUN, LARGE_MODEL = 1 << 16, 1 << 10

# The columns of a table.
OFFSET = slice(0, -3)  # The sum of x − centroid.
DISTANCE = -3
COUNT = -2
COST = -1  # The sum of squared distances.


class Adder:
    """It works in the centroids' type. With one centroid there need be no labels."""

    def __init__(self, centers: Rows, reach: float | None) -> None:
        self._centers = centers
        self._reach = reach
        self._k, self._dim = centers.shape
        self._ones = np.ones(self._dim, centers.dtype)

    @cached_property
    def _identity(self) -> Rows:
        return np.eye(self._k, padded(self._k), dtype=self._centers.dtype)

    def differences(self, points: Rows, labels: Indices | None) -> tuple[Rows, Rows]:
        """Each point less its centroid, and the squared norms of those."""
        own = as_rows(self._centers[0], len(points)) if labels is None else self._centers.take(labels, axis=0)
        offsets = np.subtract(points, own, own)
        return offsets, squared_norms(offsets) if self._dim >= LONG_ROWS else np.square(offsets) @ self._ones

    def add_up(self, points: Rows, labels: Indices | None, runs: int, weights: Floats | None) -> Rows:
        """A table for each of `runs` equal runs of the points.

        `terms` is what each point adds to a table, in a column of its own. Long offsets stay in rows, apart.
        """
        k, apart = self._k, self._dim >= NARROW_ROWS and points.size >= FEW_VALUES
        terms = np.empty((4 if apart else self._dim + 3, len(points)), self._centers.dtype)
        if apart:
            terms[0] = 0  # Padding. Its sums land in the last column of the offsets, which is written afterwards.
            offsets, terms[COST] = self.differences(points, labels)
        else:
            own = self._centers if labels is None else self._centers.take(labels, axis=0)
            offsets = np.subtract(points.T, own.T, terms[OFFSET])
            self._ones.dot(offsets * offsets, terms[COST])
        np.sqrt(terms[COST], terms[DISTANCE])
        terms[COUNT] = 1

        kind = terms.dtype if weights is None else float
        tables = np.zeros((runs, k + (self._reach is not None), self._dim + 3), kind)
        if self._reach is not None and not terms[DISTANCE].max(initial=0) <= self._reach:
            far = terms[DISTANCE] > self._reach
            tables[:, k, COUNT] = (far if weights is None else far * weights).reshape(runs, -1).sum(axis=1)
            terms[:, places := np.flatnonzero(far)] = 0
            if apart:
                offsets[places] = 0

        members = terms[COUNT, :, None] if labels is None else self._identity.take(labels, axis=0)
        if weights is not None:
            members = members * weights[:, None]
        tables[:, :k, -len(terms) :] = _products(terms, members, runs)[:, :k]
        if apart:
            long = points.size >= LONG_RUN * runs and self._centers.size >= LARGE_MODEL
            if long and labels is not None and weights is None:
                self._add_sorted(offsets, labels, tables)
            else:
                tables[:, :k, OFFSET] = _products(offsets.T, members, runs)[:, :k]
        return tables

    def _add_sorted(self, offsets: Rows, labels: Indices, tables: Rows) -> None:
        """A product with the members would take k times as many steps."""
        runs, height, _ = tables.shape
        groups = (labels.reshape(runs, -1) + height * np.arange(runs)[:, None]).ravel()
        order = by_label(groups, runs * height)
        offsets, ones = offsets.take(order, axis=0), np.ones(len(order), offsets.dtype)
        bounds = [0, *np.bincount(groups).cumsum().tolist()]
        for (lo, hi), row in zip(pairwise(bounds), tables.reshape(runs * height, -1)[:, OFFSET], strict=False):
            if lo < hi:
                ones[lo:hi].dot(offsets[lo:hi], row)


def by_label(labels: Indices, count: int) -> Indices:
    """The order that sorts labels below `count`. NumPy sorts short integers by radix."""
    return np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")


def _products(terms: Rows, members: Rows, runs: int) -> Rows:
    """For each run of points, a row for each cluster with the sum of its members' terms."""
    if runs == 1:
        table: Rows = terms.dot(members).T
        return table[None]
    by_run = terms.reshape(len(terms), runs, -1).swapaxes(0, 1) @ members.reshape(runs, -1, members.shape[1])
    return by_run.swapaxes(1, 2)
