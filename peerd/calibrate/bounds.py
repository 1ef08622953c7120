"""Which of a field's sample readings are faults, and the bounds that would keep such readings out.

A rejected row is lost, while an accepted fault is only an outlier. So where a far reading may be honest, it is let in.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peerd.numerics import Floats
from peerd.numerics.scales import wild

SPANS = 20  # Bounds lie this many of the usual ranges beyond it, since samples have not seen every season.
AMOUNT = 1.6  # A field that is never negative, and whose usual readings differ by this factor, is an amount.
GROWTH = 30  # An amount, such as light or traffic, may honestly grow by this factor.
FAULT_READINGS = 30  # Fewer wild readings do not show where a fault begins.


@dataclass(frozen=True)
class Range:
    """One field over all the sites' rows, in their order."""

    wild: NDArray[np.bool_]
    faulty: NDArray[np.bool_]  # The wild readings, but for those of an amount that may be a lamp or a burst.
    bounds: tuple[float, float] | None


def field_range(sites: Sequence[Floats]) -> Range:
    """From one field's readings at each site."""
    values, lengths = np.concatenate(sites), np.array([len(each) for each in sites])
    site = np.repeat(np.arange(len(sites)), lengths)
    far = wild(values)
    # A site that always reads far from the others, and is not stuck, is a freezer among offices and not a fault.
    for apart in np.flatnonzero(np.bincount(site, far, len(sites)) > 0.95 * lengths).tolist():
        if np.ptp(np.quantile(sites[apart], [0.1, 0.9])):
            far[site == apart] = wild(sites[apart])
    usual = values[~far]
    low, high = np.quantile(usual, [0.001, 0.999]).tolist()
    amount = 0 <= AMOUNT * low <= high
    faulty = far & ((values < 0) | (values > GROWTH * high)) if amount else far
    # A field that mostly reads the same, like a rain gauge, has not shown its range.
    if low == high or np.unique(usual, return_counts=True)[1].max() > len(usual) / 2:
        return Range(far, faulty, None)

    bounds = [low - SPANS * (high - low), high + SPANS * (high - low)]
    if amount:
        bounds[1] = max(bounds[1], GROWTH * high)
    for side, (sign, edge) in enumerate([(-1, low), (1, high)]):
        beyond = far & (sign * values > sign * edge)
        if not amount and _is_fault(site[beyond], len(sites)):
            gap = float(np.quantile(sign * (values[beyond] - edge), 0.01))
            if gap > 2 * (high - low):
                bounds[side] = edge + sign * min(0.75 * gap, abs(bounds[side] - edge))
    digits = 1 - math.floor(math.log10(min(low - bounds[0], bounds[1] - high)))
    return Range(far, faulty, (round(bounds[0], digits), round(bounds[1], digits)))


def _is_fault(site: NDArray[np.intp], sites: int) -> bool:
    """Whether wild readings from these sites are many, and nearly all from a few. What most sites do is no fault."""
    worst = np.sort(np.bincount(site, minlength=sites))[::-1][: sites // 3]
    return len(site) >= FAULT_READINGS and bool(worst.sum() >= 0.9 * len(site))
