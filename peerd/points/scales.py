"""Divisors that put every field on the same footing: its standard deviation, without its wild readings."""

import math
from collections.abc import Iterable

import numpy as np

from peerd import limits
from peerd.numerics import Floats, Rows

_WILD = 10  # A reading is wild this many times further from the median than nine in ten of the others.
_FEW = 10  # So many readings may be wild even where nearly all others equal the median.
_SAMPLE_VALUES = 1 << 22


def scaled(points: Rows, scale: Floats) -> Rows:
    """In scaled units. Where that changes nothing they are not copied, and float32 stays float32."""
    return points if (scale == 1).all() else points / scale


def standardize(points: Rows | Iterable[Rows]) -> tuple[float, ...]:
    """A divisor for each field, to four digits, from an (n, d) array or chunks of one. A constant field gets 1.

    >>> standardize(np.array([[-2, 7], [2, 7]] * 50 + [[9e29, 9e29]]))
    (2.0, 1.0)
    """
    sample = _sample([points] if isinstance(points, np.ndarray) else points)
    return tuple(_divisor(values.astype(float)) for values in sample.T)


def _divisor(values: Rows) -> float:
    median = np.median(values)
    distances = np.abs(values - median)
    # Readings at the median say nothing of the range: a rain gauge reads 0 on most days.
    apart = np.sort(distances[distances > 1e-14 * abs(median)])
    doubted = max(len(apart) // 10, min(_FEW, math.ceil(len(values) / 100))) if len(values) > 4 else 0
    if len(apart) <= doubted:
        return 1.0
    spread = np.std(values[distances <= _WILD * apart[-1 - doubted]] - median)
    return min(max(float(f"{spread:.4g}"), limits.MIN_SCALE), limits.MAX_VALUE) if spread else 1.0


def _sample(chunks: Iterable[Rows]) -> Rows:
    """Every row, or a uniform sample of bounded size that is the same each time."""
    random = np.random.default_rng(0)
    kept: list[Rows] = []
    share, size = 1.0, 0
    for chunk in chunks:
        kept.append(chunk if share == 1 else chunk[random.random(len(chunk)) < share])
        size += kept[-1].size
        while size > _SAMPLE_VALUES:
            kept = [rows[random.random(len(rows)) < 0.5] for rows in kept]
            share, size = share / 2, sum(rows.size for rows in kept)
    return np.concatenate(kept)
