"""Which centroid is nearest to each point.

A point's score for a centroid is its squared distance less its own squared norm, which is one matrix product. Many
points are first scored in float32, at twice the speed. Those for which two centroids come within rounding of each other
are scored again in float64. So the first step changes no label, unless between centroids that are equally near.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.distances import TRUSTED, Distances, chunks, middle, squared_norms
from peerd.numerics.float32 import Float32Frame, padded
from peerd.numerics.scales import scaled

FAR = 1e3  # Centroids are far from the origin when their median's squared norm is this many times their variance.
# With fewer arithmetic steps or fewer points, the further NumPy calls that float32 needs cost more than they save.
MANY_STEPS, MANY_POINTS = 1 << 17, 128
# Of the squared norms, and times the root of the dimensions: several times what float32 does to a score.
SCORE_ERROR = 4 * float(np.finfo(np.float32).eps)
FLOAT32_NORMS = (1e-24, 1e24)  # Of the centroids' largest squared norm. Beyond it, float32 underflows or overflows.


class Labeller:
    """For two or more centroids in scaled units, and a chunk of points in the user's units at a time.

    >>> Labeller(np.array([[0.0], [2.0]])).label(np.array([[0.5], [1.5]])).tolist()
    [0, 1]
    """

    def __init__(self, centers: Floats, scale: Floats | None = None) -> None:
        self._centers, self._scale = centers, scale
        k, dim = centers.shape
        # Moving the origin costs a pass over the points, so it stays put unless the centroids are far from it.
        median = middle(centers)
        self._origin = median if median @ median > FAR * squared_norms(centers - median).mean() else None
        self._shifted = centers if self._origin is None else centers - median
        self._slopes = -2 * self._shifted.T
        self._bias = squared_norms(self._shifted)
        self._largest_norm = float(self._bias.max())
        self._many = (
            max(MANY_STEPS / (k * (dim + 16)), MANY_POINTS)
            if FLOAT32_NORMS[0] < self._largest_norm < FLOAT32_NORMS[1]
            else math.inf
        )

    @cached_property
    def frame(self) -> Float32Frame:
        return Float32Frame(self._centers, self._scale, self._origin)

    def label(self, points: Rows, converted: Rows | None = None) -> Indices:
        """`converted` is the same points in `frame`, if the caller has them."""
        if len(points) < self._many or not self.frame.usable:
            return self._settle(points)
        with np.errstate(over="ignore", invalid="ignore"):  # A score that overflows leaves its point with no winner.
            labels, doubtful = self._sift(self.frame.convert(points) if converted is None else converted)
        if len(doubtful):
            labels[doubtful] = self._settle(points[doubtful])
        return labels

    def _sift(self, points: Rows) -> tuple[Indices, Indices]:
        """Labels from float32, and the places of the points that had no clear winner."""
        slopes, bias, names = self._narrow
        rounding = SCORE_ERROR * math.sqrt(points.shape[1] + 4)
        scores = (slopes @ points.T)[: len(bias)]
        scores += bias
        best = scores.min(axis=0)
        winners = (scores <= best + rounding * (np.abs(best) + self._largest_norm)).view(np.uint8)
        # Where there is one winner, this sum is its label.
        labels: Indices = (winners * names).sum(axis=0, dtype=names.dtype).astype(np.intp)
        return labels, np.flatnonzero(winners.sum(axis=0, dtype=names.dtype) != 1)

    def _settle(self, points: Rows) -> Indices:
        points = scaled(points, self._scale)
        if self._crowded:
            scores = self._crowded.to(points)
        else:
            scores = (points if self._origin is None else points - self._origin).dot(self._slopes)
            scores += self._bias
        labels: Indices = scores.argmin(axis=1)
        return labels

    @cached_property
    def _narrow(self) -> tuple[Rows, Rows, NDArray[np.unsignedinteger[Any]]]:
        """Slopes, bias and label with a row for each centroid, since NumPy is slow along short rows."""
        k = len(self._bias)
        names = np.arange(k, dtype=np.min_scalar_type(k))
        slopes = np.zeros((padded(k), len(self._slopes)), np.float32)
        slopes[:k] = self._slopes.T
        return slopes, self._bias[:, None].astype(np.float32), names[:, None]

    @cached_property
    def _crowded(self) -> Distances | None:
        """The slower way, if some two centroids are too close for scores to tell them apart."""
        for part in chunks(len(self._bias), len(self._bias)):
            both = self._bias[part, None] + self._bias
            close = both + self._shifted[part] @ self._slopes < TRUSTED * both
            np.fill_diagonal(close[:, part], False)
            if close.any():
                return Distances(self._centers)
        return None
