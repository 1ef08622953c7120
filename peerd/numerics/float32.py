"""Points and centroids in float32, where arithmetic is twice as fast, with a bound on what the rounding costs."""

import math

import numpy as np

from peerd.numerics import Floats, Rows
from peerd.numerics.distances import squared_norms

ROUNDING = 1.5 * float(np.finfo(np.float32).eps)  # Of a value that is shifted and scaled: three half steps.
SCALES = (1e-20, 1e20)  # Beyond them, a value that counts after scaling may not fit float32 before it.


class Float32Frame:
    """Scaled units about an `origin`. Far from it float32 has no digits left for the distance to a centroid.

    >>> frame = Float32Frame(np.array([[1e9 + 1]]), scale=np.array([2.0]), origin=np.array([1e9]))
    >>> frame.centers.tolist(), frame.convert(np.array([[2e9 + 3]])).tolist()
    ([[1.0]], [[1.5]])
    """

    def __init__(self, centers: Floats, scale: Floats | None, origin: Floats | None) -> None:
        shifted = centers if origin is None else centers - origin
        self.usable = scale is None or SCALES[0] < scale.min() <= scale.max() < SCALES[1]
        self._origin = origin if origin is None or scale is None else origin * scale
        with np.errstate(over="ignore"):
            self.centers: Rows = shifted.astype(np.float32)
            self._factors = None if scale is None else (1 / scale).astype(np.float32)
        self._centers_error = _longest(self.centers - shifted)
        self._points_error = ROUNDING * _longest(shifted)
        if origin is not None and scale is not None:
            self._points_error += float(np.finfo(float).eps) * _longest(origin[None])

    def convert(self, points: Rows) -> Rows:
        """From the user's units. What is too large becomes infinite, with NumPy's warning."""
        if self._origin is not None:
            points = points - as_rows(self._origin, len(points))
        points = points.astype(np.float32, copy=False)
        return points if self._factors is None else points * as_rows(self._factors, len(points))

    def error(self, points: Rows) -> float:
        """How far rounding may move one of these points against a centroid, besides `ROUNDING` of their distance."""
        as_they_are = points.dtype == np.float32 and self._origin is None and self._factors is None
        return self._centers_error + (0 if as_they_are else self._points_error)


def as_rows(vector: Rows, count: int) -> Rows:
    """Copies of the vector. NumPy goes through two arrays of one shape several times faster than it broadcasts."""
    return vector[None].take(np.zeros(count, np.intp), axis=0)


def padded(count: int) -> int:
    """A matrix product with 8 rows takes little over half as long as one with 7, so zeros are worth adding."""
    return count + -count % 8 if count > 4 else count


def _longest(rows: Rows) -> float:
    return math.sqrt(squared_norms(rows).max())
