"""What callers hand to the tree is checked whole, before any of it is used."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from peerd.errors import ConfigError, InputError
from peerd.limits import MAX_VALUE, MIN_SCALE
from peerd.numerics import Floats

MAX_COORDINATE = MAX_VALUE / MIN_SCALE  # Any point that a peer accepts, once scaled.
MIN_WEIGHT = 1e-3  # A weight counts points. A far smaller one would pass for faded as it arrived.


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise ConfigError(f"{name} must be from {low:g} to {high:g}, not {value}")


def check_count(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, Integral):
        raise ConfigError(f"{name} must be a whole number, not {value!r}")
    check_range(name, value, low, high)


def check_points(points: ArrayLike, dim: int) -> Floats:
    """One point or many, as rows."""
    array = _numbers("points", points)
    if array.shape in ((dim,), (0,)):
        array = array.reshape(-1, dim)
    if array.ndim != 2 or array.shape[1] != dim:
        raise InputError(f"points must have the shape (n, {dim}), not {array.shape}")
    _check_values("point", array, -MAX_COORDINATE, MAX_COORDINATE)
    return array


def check_weights(weights: ArrayLike, count: int) -> Floats:
    array = _numbers("weights", weights)
    if array.shape != (count,):
        raise InputError(f"weights must have the shape ({count},), one for each point, not {array.shape}")
    _check_values("weight", array, MIN_WEIGHT, MAX_VALUE)
    return array


def check_scale(scale: ArrayLike, dim: int) -> Floats:
    """A copy that cannot be changed."""
    array = _numbers("scale", scale).copy()
    if array.shape != (dim,) or not ((array >= MIN_SCALE) & (array <= MAX_VALUE)).all():
        raise InputError(f"scale must be {dim} numbers from {MIN_SCALE:g} to {MAX_VALUE:g}")
    array.flags.writeable = False
    return array


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _check_values(name: str, array: Floats, low: float, high: float) -> None:
    if array.size and not (array.min() >= low and array.max() <= high):
        where = tuple(np.argwhere(~((array >= low) & (array <= high)))[0])
        raise InputError(
            f"{name} {where[0]} holds {array[where]}, which is not a number from {low:g} to {high:g}; nothing was added"
        )
