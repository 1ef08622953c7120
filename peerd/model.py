"""The model that all peers share: centroids with stable ids, in scaled units. The mean is a model with one centroid."""

import itertools
import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from peerd import limits
from peerd.errors import ProtocolError
from peerd.numerics import Floats
from peerd.numerics.matching import gaps, match

MAX_MAGNITUDE = 1e100  # Of any float that travels: above any sum of scaled values, and safe to square.
LEAST_EPSILON = 1e-90  # For points that are all at the origin. Safe to square, and to divide by.
SUM_ROUNDING = 1e-13  # Of the radius: well over what summing a window in float64 can be off.
ROUNDING_MARGIN = 16  # How many times ε must exceed the centroids' rounding error.
OUTLIER_HEADROOM = 2  # Between rebuilds, the outliers may grow to this many times the share that the settings allow.

RuleName = Literal["rootward", "symmetric"]
Fit = Literal["overall", "each"]
Reason = Literal["first", "drift", "size", "vanished", "merge", "settings", "refresh", "request"]

Count = Annotated[int, Meta(ge=0, le=limits.MAX_COUNT)]
Share = Annotated[float, Meta(gt=0, le=1)]
Length = Annotated[float, Meta(ge=0, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Meta(gt=0, le=MAX_MAGNITUDE)]
WallTime = Annotated[float, Meta(ge=-1e10, le=1e11)]  # Unix time, within the years that a date can show.


class Parameters(Struct, frozen=True, array_like=True):
    """The settings that shape a model. The root's hold for the whole tree."""

    k: Annotated[int, Meta(ge=0, le=limits.MAX_K)] = 8
    tolerance: Positive = 0.25
    epsilon: Positive | None = None
    rule: RuleName = "rootward"
    alpha: Share = 0.5
    fit: Fit = "overall"
    outliers: Annotated[float, Meta(ge=0, le=limits.MAX_OUTLIERS)] = 0.01
    standardize: bool = False

    @property
    def searches(self) -> bool:
        """Whether there are several optima to choose from. A plain mean has only one."""
        return self.k > 1 or self.outliers > 0


class Model(Struct, frozen=True, array_like=True, eq=False):
    """Row j of `centers`, `radii` and `shares` describes the cluster `ids[j]`."""

    version: Count
    builder: Count
    built_at: WallTime
    reason: Reason
    misfit: Length  # How far off the root found the model before this one.
    peers: Count
    points: Count
    parameters: Parameters
    epsilon: Positive
    ids: tuple[Count, ...]
    next_id: Count
    centers: Floats
    radii: Floats
    shares: Floats  # Of the points that are no outliers.
    scale: Floats | None = None  # What the fields were divided by.
    scale_points: Count = 0  # How many points the scale was measured on. 0: it was given.
    reach: Positive | None = None  # A point further from its centroid is an outlier. None: no point is.
    outliers: Annotated[float, Meta(ge=0, le=1)] = 0.0  # Their share of all points.
    deviation: Length = 0.0  # The standard deviation of a point's distance from its centroid.
    searched: bool = False  # The centroids come straight from a search, and not from Lloyd steps since one.

    @property
    def key(self) -> tuple[int, int]:
        """Both sides of a partition can build the same version, so the builder is part of a model's identity."""
        return self.version, self.builder

    @property
    def radius(self) -> float:
        """The mean distance from a point to its centroid."""
        return math.fsum(self.radii * self.shares)

    @property
    def positions(self) -> Floats:
        """The centres in the user's units."""
        return self.centers if self.scale is None else self.centers * self.scale

    def rescaled(self, scale: Floats | None) -> "Model":
        """The same clusters under another scale. Lengths are only estimates, from the fields' mean factor."""
        if same_scale(scale, self.scale):
            return self
        factors = (1 if self.scale is None else self.scale) / (np.ones(1) if scale is None else scale)
        factor = math.sqrt(np.mean(factors**2))
        reach = self.reach and self.reach * factor
        centers, radii, epsilon = self.centers * factors, self.radii * factor, self.epsilon * factor
        return replace(self, scale=scale, centers=centers, radii=radii, epsilon=epsilon, reach=reach)

    def check(self, dim: int, like: "Model | None" = None) -> None:
        """Raise ProtocolError unless the parts of a model from elsewhere fit together, and have the shape of `like`."""
        like = like or self
        k = len(like.ids)
        arrays = self.centers, self.radii, self.shares
        if not (
            0 < k == len(self.ids) <= self.parameters.k
            and [array.shape for array in arrays] == [(k, dim), (k,), (k,)]
            and all(array.dtype == float for array in arrays)
            and min(self.radii.min(), self.shares.min()) >= 0
            and max(np.abs(self.centers).max(), self.radii.max()) <= limits.MAX_LENGTH
            and abs(self.shares.sum() - 1) < 1e-6
            and (self.reach is None) == (like.reach is None) == (self.parameters.outliers == 0)
            and 0 <= self.outliers <= self.parameters.outliers
        ):
            raise ProtocolError("a model's parts do not fit together")
        check_scale(self.scale, dim)


def check_scale(scale: Floats | None, dim: int) -> None:
    """Raise ProtocolError unless a scale from elsewhere is one that the settings would allow."""
    if scale is not None and not (scale.shape == (dim,) and scale.dtype == float and scale.min() >= limits.MIN_SCALE):
        raise ProtocolError("its scale does not fit the fields")


def same_scale(one: Floats | None, other: Floats | None) -> bool:
    return one is other or (one is not None and other is not None and np.array_equal(one, other))


def epsilon_for(parameters: Parameters, centers: Floats, radii: Floats, shares: Floats) -> float:
    """ε as the parameters set it, but never under what rounding the centroids and the sums can cost."""
    grains = np.spacing(np.abs(centers).max(axis=1)) * math.sqrt(centers.shape[1])
    # A cluster of identical points has an exact centroid, so one wild reading with its own cluster adds nothing here.
    rounding = math.sqrt(math.fsum(shares * np.minimum(grains, radii) ** 2))
    radius = math.fsum(radii * shares)
    least = max(ROUNDING_MARGIN * rounding, SUM_ROUNDING * radius, float(grains.min()), LEAST_EPSILON)
    return min(max(parameters.epsilon or parameters.tolerance * radius, least), MAX_MAGNITUDE)


def to_supersede(version: int) -> int:
    """What the next version must be above. Only a faulty peer can bring on the last one; counting then starts over."""
    return version % limits.MAX_COUNT


def inherit_ids(previous: Model | None, centers: Floats, next_id: int) -> tuple[tuple[int, ...], int]:
    """Ids for new centroids, and the next free id.

    A centroid keeps its id if it has moved less than half the way to what was its nearest neighbour.
    """
    if next_id + len(centers) > limits.MAX_COUNT:  # As for versions.
        previous, next_id = None, 0
    pairs = match(previous.centers, gaps(previous.centers) / 2, centers) if previous else {}
    fresh = itertools.count(next_id)
    ids = tuple(previous.ids[pairs[row]] if previous and row in pairs else next(fresh) for row in range(len(centers)))
    return ids, next(fresh)
