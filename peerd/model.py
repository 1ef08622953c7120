"""The model that all peers share: centroids with stable ids, in scaled units. The mean is a model with one centroid."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from peerd import limits
from peerd.numerics import Floats

RuleName = Literal["rootward", "symmetric"]
Fit = Literal["overall", "each"]
Reason = Literal["first", "drift", "size", "vanished", "merge", "settings", "refresh", "request"]

Count = Annotated[int, Meta(ge=0, le=1 << 53)]
Share = Annotated[float, Meta(gt=0, le=1)]
Length = Annotated[float, Meta(ge=0, le=1e100)]
Positive = Annotated[float, Meta(gt=0, le=1e100)]
WallTime = Annotated[float, Meta(ge=-1e10, le=1e11)]


class Terms(Struct, frozen=True, array_like=True):
    """The settings that shape a model. The root's hold for the whole tree."""

    k: Annotated[int, Meta(ge=0, le=limits.MAX_K)] = 8
    tolerance: Positive = 0.25
    epsilon: Positive | None = None
    rule: RuleName = "rootward"
    alpha: Share = 0.5
    fit: Fit = "overall"


class Model(Struct, frozen=True, array_like=True, eq=False):
    """Row j of `centers`, `radii` and `shares` describes the cluster `ids[j]`."""

    version: Count
    builder: Count
    built_at: WallTime
    reason: Reason
    misfit: Length  # How far off the root found the model before this one.
    peers: Count
    points: Count
    terms: Terms
    epsilon: Positive
    ids: tuple[Count, ...]
    next_id: Count
    centers: Floats
    radii: Floats
    shares: Floats

    @property
    def key(self) -> tuple[int, int]:
        """Both sides of a partition can build the same version, so the builder is part of a model's identity."""
        return self.version, self.builder

    @property
    def radius(self) -> float:
        """The mean distance from a point to its centroid."""
        return float(np.dot(self.radii, self.shares))
