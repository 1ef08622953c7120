"""What a field's samples look like: a counter, an angle, a marker for no reading, or something that follows the day."""

import math
import re
from collections.abc import Sequence

import numpy as np

from peerd.numerics import Floats

# Where an angle starts, its full turn, and the share of the turn by which readings may stop short of an end. A compass
# of 16 points stops 6% short. Many fields that are no angles lie near ±3 or under 6, so radians must come closer.
TURNS = ((0, 360, 0.07), (-180, 360, 0.07), (0, math.tau, 0.02), (-math.pi, math.tau, 0.02))
ANGLE_NAME = re.compile(r"(?<![a-z])(wd|wdir|(wind)?dir(ection)?|heading|bearing|azimuth|angle|yaw)(?![a-z])", re.I)
CYCLE = 0.2  # In a cycle, readings a period apart correlate by this much more than those half a period apart.
LEAST_PERIOD = 4  # Rows. Fewer do not trace a cycle.


def is_counter(sites: Sequence[Floats]) -> bool:
    values = np.concatenate(sites)
    return bool(len(values) > 10 and np.ptp(values) and all((np.diff(each) >= 0).all() for each in sites))


def marker(values: Floats) -> float | None:
    """A repeated negative value far below all the others."""
    distinct, counts = np.unique(values, return_counts=True)
    found = len(distinct) > 10 and counts[0] > 2 and distinct[0] < min(0, 2 * distinct[1] - distinct[-1])
    return float(distinct[0]) if found else None


def is_angle(name: str, values: Floats) -> bool:
    """Whether the readings stay within one turn, and either crowd both its ends or have an angle's name."""
    low, high = np.quantile(values, [0.002, 0.998])
    for start, turn, short in TURNS:
        first, last = (low - start) / turn, (high - start) / turn
        if first < -1e-3 or last > 1 + 1e-3 or last - first < 0.5:
            continue
        ends = min((values < start + 0.1 * turn).mean(), (values > start + 0.9 * turn).mean())
        crowded = first <= short and last >= 1 - short and ends >= 0.02 and len(np.unique(values)) > 10
        if crowded or ANGLE_NAME.search(name):
            return True
    return False


def has_cycle(sites: Sequence[Floats], period: int) -> bool:
    """Whether the sites that have two periods of rows repeat themselves, by more than chance would."""
    sites = [each for each in sites if len(each) >= 2 * period]
    if period < LEAST_PERIOD or not sites:
        return False
    whole, half = _correlations(sites, (period, period // 2))
    return bool(whole - half > CYCLE + _chance(sites) and whole > _chance(sites))


def is_series(sites: Sequence[Floats]) -> bool:
    """Whether each reading is much like the one before, as a sensor's are and those of separate requests are not."""
    sites = [each for each in sites if len(each) > 2]
    return bool(sites and _correlations(sites, (1,))[0] > 0.5 + _chance(sites))


def _correlations(sites: Sequence[Floats], lags: Sequence[int]) -> Floats:
    """The autocorrelation at each lag, averaged over the sites. It is of ranks, which a wild reading cannot sway."""
    found = np.zeros((len(sites), len(lags)))
    for row, values in zip(found, sites, strict=True):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks = (counts.cumsum() - counts / 2)[places] - len(values) / 2
        if variance := ranks.var():
            row[:] = [(ranks[lag:] * ranks[:-lag]).mean() / variance for lag in lags]
    mean: Floats = found.mean(axis=0)
    return mean


def _chance(sites: Sequence[Floats]) -> float:
    return 4 / math.sqrt(sum(map(len, sites)))
