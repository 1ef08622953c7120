"""Squared distances between sets of points.

The quick way, ‖x‖² − 2·x·c + ‖c‖² by one matrix product, cancels when points are close together and far from the
origin. So it is taken about a median, and wherever it could still mislead, plain differences replace it.
"""

from collections.abc import Iterator

import numpy as np

from peerd.numerics import Floats, Rows

CHUNK_VALUES = 1 << 18  # Temporaries of this size stay in the cache.
TRUSTED = 1e-9  # A squared distance under this share of the squared norms has lost too many digits to compare.

_HAS_VECDOT = hasattr(np, "vecdot")  # From NumPy 2. On a few rows it takes half the time of a matrix product.


def squared_norms(rows: Rows) -> Floats:
    norms: Floats = np.vecdot(rows, rows) if _HAS_VECDOT else (rows[..., None, :] @ rows[..., None])[..., 0, 0]
    return norms


def chunk_rows(width: int) -> int:
    return max(CHUNK_VALUES // width, 64)


def chunks(stop: int, width: int, start: int = 0) -> Iterator[slice]:
    size = chunk_rows(width)
    return (slice(lo, min(lo + size, stop)) for lo in range(start, stop, size))


def middle(points: Floats) -> Floats:
    """A median of each column: an origin that a few wild rows do not move."""
    half = len(points) // 2
    median: Floats = np.partition(points, half, axis=0)[half]
    return median


class Distances:
    """Squared distances from fixed points to any others, each right to about seven digits."""

    def __init__(self, points: Floats) -> None:
        self._points = points
        self._origin = middle(points)
        shifted = points - self._origin
        # A column [−2p, ‖p‖², 1] for each point, which times [x, 1, ‖x‖²] is ‖x − p‖².
        self._terms = np.vstack([-2 * shifted.T, squared_norms(shifted), np.ones(len(points))])

    def to(self, others: Rows) -> Floats:
        """A row for each of `others`, a column for each fixed point."""
        factors = np.ones((len(others), len(self._terms)))
        norms = factors[:, -1] = squared_norms(np.subtract(others, self._origin, factors[:, :-2]))
        squares: Floats = factors @ self._terms
        doubtful = np.flatnonzero(squares <= (2 * TRUSTED * norms)[:, None])  # Points that close have like norms.
        for part in chunks(len(doubtful), others.shape[1]):
            rows, columns = np.divmod(doubtful[part], len(self._points))
            squares[rows, columns] = squared_norms(others[rows] - self._points[columns])
        return squares
