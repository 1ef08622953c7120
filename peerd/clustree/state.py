"""A tree's whole state as named arrays of numbers, in the layout that docs/microclusters.md gives.

Checkpoints hold these, so a name never changes its meaning. They describe clusters, and nothing of how a tree
indexes them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from peerd.clustree.checks import MAX_COORDINATE, check_scale
from peerd.clustree.layout import MEAN, MOMENT, WEIGHT, Features
from peerd.clustree.pyramid import Snapshot
from peerd.errors import InputError
from peerd.limits import MAX_VALUE
from peerd.numerics import Floats

FORMAT = 1
SETTINGS = {"half_life": float, "resolution": float, "max_microclusters": int}

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class State:
    time: float  # Of the latest point. Minus infinity before the first.
    clocked: bool  # Whether that time came from the clock, and not from the caller.
    settings: dict[str, Any]  # Those in SETTINGS.
    clusters: Features  # Faded to `time`.
    snapshots: tuple[Snapshot, ...]
    scale: Floats  # The units of the clusters and the snapshots.

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        past = np.concatenate([self.clusters[:0], *(snapshot.features for snapshot in self.snapshots)])
        return {
            "format": np.array(FORMAT, np.int64),
            "time": np.array(self.time, np.float64),
            "clocked": np.array(self.clocked, np.int64),
            **{name: np.array(self.settings[name], kind) for name, kind in SETTINGS.items()},
            "scale": self.scale.copy(),
            **_columns("", self.clusters),
            "past_periods": np.array([(s.first, s.last) for s in self.snapshots], np.float64).reshape(-1, 2),
            "past_sizes": np.array([len(s.features) for s in self.snapshots], np.int64),
            **_columns("past_", past),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        try:
            _require(arrays["format"] == FORMAT, f"it has format {arrays['format']}, which needs a later peerd")
            time, clusters, past = float(arrays["time"]), _features("", arrays), _features("past_", arrays)
            periods, sizes = arrays["past_periods"], arrays["past_sizes"]
            _require(clusters.shape[1] == past.shape[1], "means and past_means differ in width")
            _require((sizes > 0).all() and sizes.sum() == len(past), "past_sizes do not add up to past_weights")
            _require(abs(time) <= MAX_VALUE or (time < 0 and not len(clusters)), f"its time is {time}")
            _require(((periods >= -MAX_VALUE) & (periods <= time)).all(), "past_periods are not all before its time")
            snapshots = tuple(
                Snapshot(float(first), float(last), past[end - size : end].copy())
                for (first, last), size, end in zip(periods, sizes, sizes.cumsum(), strict=True)
            )
            settings = {name: kind(arrays[name]) for name, kind in SETTINGS.items()}
            dim = clusters.shape[1] - MEAN
            scale = check_scale(arrays.get("scale", np.ones(dim)), dim)
            return cls(time, bool(arrays["clocked"]), settings, clusters, snapshots, scale)
        except KeyError as error:
            raise InputError(f"the saved tree cannot be read: an array is missing: {error}") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"the saved tree cannot be read: {error}") from None


def _columns(prefix: str, features: Features) -> dict[str, NDArray[Any]]:
    columns = {"weights": features[:, WEIGHT], "moments": features[:, MOMENT], "means": features[:, MEAN:]}
    return {prefix + name: column.copy() for name, column in columns.items()}


def _features(prefix: str, arrays: Arrays) -> Features:
    weights, moments, means = (arrays[prefix + name] for name in ("weights", "moments", "means"))
    _require((weights.ndim, moments.ndim, means.ndim) == (1, 1, 2), f"{prefix}means or their weights are misshapen")
    features = np.ascontiguousarray(np.column_stack([weights, moments, means]), np.float64)
    _require((np.abs(means) <= MAX_COORDINATE).all(), f"{prefix}means are out of range")
    positive = (weights > 0).all() and (moments >= 0).all()
    _require(positive and np.isfinite(features).all(), f"{prefix}weights or {prefix}moments are out of range")
    return features


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
