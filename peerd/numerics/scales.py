"""Divisors that put every field on the same footing: its standard deviation, without its wild readings.

A reading is wild if it lies far beyond nearly all the others, or if it belongs to a minority that a wide gap parts from
them, as a broken sensor's readings do. A long tail has no such gap, and a second mode is no such minority.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from peerd import limits
from peerd.numerics import Floats, Rows

_WILD = 10  # A reading is wild this many times further from the median than nearly all the others.
_GAP = 8  # A minority is wild if it starts this many times further from the median than the others end.
_STRAYS = 0.005  # This share of the readings may lie within a gap.
# Each pair is a share that may lie far out and a share that may lie beyond a gap. One pair alone would make the spread
# jump from sample to sample where a share is close to it, so the spread is the geometric mean over all of them.
_DOUBTS = np.linspace((0.05, 0.17), (0.09, 0.25), 5)
_TAIL = 6  # No reading counts for more than this many 99th percentiles, or one cloudburst would set the rain's spread.
_FEW = 10  # So many readings, up to 1% of all, may be wild even where all the others equal the median.
_VECTOR_FIELDS = 64  # So many fields of like spread are taken for one vector, whose fields share a unit.
_ROUNDING = 1e-14
_SAMPLE_VALUES = 1 << 22


def scaled(points: Rows, scale: Floats | None) -> Rows:
    """In scaled units. With no scale they are not copied, and float32 stays float32."""
    return points if scale is None else points / scale


def as_scale(setting: Iterable[float] | None) -> Floats | None:
    """A scale as the arithmetic takes it: None if it changes nothing."""
    scale = np.array(() if setting is None else tuple(setting), dtype=float)
    return None if (scale == 1).all() else scale


def divisors_of(scale: Floats | None, dim: int) -> Floats:
    return np.ones(dim) if scale is None else scale


def standardize(points: Rows | Iterable[Rows]) -> tuple[float, ...]:
    """A divisor for each field, to four digits, from an (n, d) array or chunks of one. A constant or dead field gets 1.

    >>> standardize(np.array([[-2, 7], [2, 7]] * 50 + [[9e29, 9e29]]))
    (2.0, 1.0)
    """
    return divisors(spreads(_sample([points] if isinstance(points, np.ndarray) else points)))


def divisors(spread: Floats) -> tuple[float, ...]:
    """The `scale` setting for these spreads."""
    return tuple(min(max(float(f"{each:.4g}"), limits.MIN_SCALE), limits.MAX_VALUE) if each else 1.0 for each in spread)


def spreads(points: Rows, weights: Floats | None = None) -> Floats:
    """Each field's standard deviation without its wild readings, or 0 if the field is constant or dead.

    A field that is constant but for a few readings also gets 0, so a 0 says only that these rows show no spread.

    >>> spreads(np.array([[-2, 7, 1e-30], [2, 7, 3e-30]] * 45 + [[500, 7, 0]] * 10))
    array([2., 0., 0.])
    """
    weights = np.ones(len(points)) if weights is None else np.asarray(weights, float)
    if not weights.all():
        points, weights = points[weights > 0], weights[weights > 0]
    if not len(points):
        return np.zeros(points.shape[1])
    shares = weights / weights.sum()
    found = np.array([_spread(values.astype(float), shares) for values in points.T])
    return np.where(_dead(found), 0.0, found)


def wild(values: Floats) -> NDArray[np.bool_]:
    """Which of one field's readings are wild under every one of the doubts."""
    offsets, shares = _outwards(values, np.full(len(values), 1 / len(values)))
    reach = _reaches(np.abs(offsets), shares).max()
    median = np.quantile(values, 0.5, method="inverted_cdf")
    far: NDArray[np.bool_] = np.abs(values - median) > max(reach, _ROUNDING * abs(median))
    return far


def _spread(values: Floats, shares: Floats) -> float:
    offsets, shares = _outwards(values, shares)
    distances = np.abs(offsets)
    ends, repeats = np.unique(distances.searchsorted(_reaches(distances, shares), "right"), return_counts=True)
    if not distances[-1]:
        return 0.0
    top = max(distances[shares.cumsum().searchsorted(0.99)], np.quantile(distances[distances > 0], 0.75))
    offsets, variances = offsets.clip(-_TAIL * top, _TAIL * top), []
    for end in ends:
        kept, weights = offsets[:end], shares[:end] / shares[:end].sum()
        variances.append(weights @ (kept - weights @ kept) ** 2)
    return float(np.prod(np.power(variances, repeats / repeats.sum() / 2)))


def _outwards(values: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The offsets from the median, smallest first, and their shares. An offset that is only rounding error is 0."""
    order = values.argsort()
    median = values[order[shares[order].cumsum().searchsorted(0.5 - 1e-9)]]
    offsets = np.where(np.abs(values - median) > _ROUNDING * abs(median), values - median, 0.0)
    order = np.abs(offsets).argsort()
    return offsets[order], shares[order]


def _reaches(distances: Floats, shares: Floats) -> Floats:
    """For each of the doubts, the distance beyond which a reading is wild. The distances are in ascending order."""
    rows = len(distances)
    few = min(_FEW, -(-rows // 100)) if rows > 4 else 0
    # Readings at the median say nothing of the range: a rain gauge reads 0 on most days.
    distances, within = distances[distances > 0], shares[distances > 0].cumsum()
    if len(distances) <= few:
        return np.zeros(len(_DOUBTS))
    beyond, last = within[-1] - within, len(distances) - 1
    nearly_all = np.minimum(within.searchsorted(within[-1] * (1 - _DOUBTS[:, 0])), last - few)
    reaches: Floats = _WILD * distances[nearly_all]
    across = distances[np.minimum(within.searchsorted(within + _STRAYS * within[-1]), last)]
    gaps = np.flatnonzero((across > _GAP * distances) & (within >= beyond / 2) & (np.arange(last + 1) >= _FEW))
    for index, minority in enumerate(_DOUBTS[:, 1]):
        if len(edges := gaps[beyond[gaps] <= minority]):
            reaches[index] = min(reaches[index], _GAP * distances[edges[0]])
    return reaches


def _dead(spread: Floats) -> NDArray[np.bool_]:
    """Which fields hold nothing but the rounding error of whatever computed them."""
    typical = np.median(spread)
    alike = (typical / 4 < spread) & (spread < typical * 4)
    if len(spread) >= _VECTOR_FIELDS and alike.mean() >= 0.75:
        return spread < 1e-5 * typical
    # Fields with units of their own can differ by any factor, but no unit in use makes readings this small.
    return spread < min(1e-20, 1e-15 * spread.max())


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
