"""What clusters look like apart from where they are, and whether that has changed.

Lloyd steps only follow the optimum that they are in. A change of profile is the sign that another may now be better.
"""

import math
from dataclasses import dataclass

import numpy as np

from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.assign import COST, COUNT, DISTANCE

STARVED = 0.2  # Of a cluster's former share.
SPLIT = 0.5  # A cluster whose radius has grown by this share may have moved away or become two.
# These two are coarse, for sums that are estimates or that come from data on the move.
RESHAPED = 0.15  # The change in the whole radius, as a share of it.
SPLIT_MATTERS = 0.01  # The share of the whole radius that a split must add.
# These are fine, for exact sums.
COSTLY = 0.04  # A change in the whole radius by this share changes the cost by twice that.
TELLING = 0.07  # A change in the whole radius by this many standard deviations of a point's distance.
SWOLLEN = 1.6  # The factor by which a cluster's share has changed...
SWOLLEN_SHARE = 0.03  # ...if that is at least this share of all points.
TINY = 0.003  # Clusters under this share are, as a rule, wild readings that were too many to leave out.
SIGMAS = 3.0  # A change within this many standard errors may be chance.


@dataclass(frozen=True, slots=True)
class Profile:
    counts: Floats
    radii: Floats
    outliers: float  # Their number.
    deviations: Floats | None = None  # Of each cluster's distances. A model does not keep them.

    @classmethod
    def of(cls, sums: Floats, k: int) -> "Profile":
        counts = np.maximum(sums[:k, COUNT], 0)
        radii, squares = (sums[:k, column] / np.maximum(counts, 1e-9) for column in (DISTANCE, COST))
        return cls(counts, radii, float(sums[k:, COUNT].sum()), np.sqrt(np.maximum(squares - radii**2, 0)))

    @classmethod
    def of_model(cls, model: Model) -> "Profile":
        return cls(model.shares * model.points * (1 - model.outliers), model.radii, model.outliers * model.points)

    @property
    def shares(self) -> Floats:
        shares: Floats = self.counts / max(self.counts.sum(), 1e-9)
        return shares

    @property
    def radius(self) -> float:
        return float(self.shares @ self.radii)

    @property
    def points(self) -> float:
        return float(self.counts.sum() + self.outliers)


def reshaped(before: Profile, after: Profile, outliers: float, error: float = 0.0) -> bool:
    """Whether clusters have spread, shrunk or starved much, or over the share `outliers` are outliers.

    The radii of `before` may be off by `error`.
    """
    if len(before.counts) != len(after.counts) or after.outliers > max(outliers * after.points, 0.5):
        return True
    growth = after.radii - before.radii
    starved = after.shares <= STARVED * before.shares
    split = (growth > SPLIT * before.radii + error) & (growth * after.shares > SPLIT_MATTERS * before.radius)
    return bool(abs(growth @ after.shares) > RESHAPED * before.radius + error or starved.any() or split.any())


def jumped(profile: Profile, steps: Floats, error: float) -> bool:
    """Whether one of these Lloyd steps is too long to come from the blur of a sample. Small clusters do not count."""
    far = np.linalg.norm(steps, axis=1) > SPLIT * profile.radii + error
    return bool((far & (profile.shares > SWOLLEN_SHARE) & (profile.counts > 10)).any())


def vanished(before: Profile, after: Profile, model: Model) -> bool:
    """Whether a cluster has lost nearly all its points.

    By luck, one window can lose all but two of a dozen, or all of a few. For a tiny cluster a few are all that it has.
    """
    expected = before.shares * after.points
    telling = (expected >= 5) | ((before.counts > 0) & (model.shares < TINY))
    return bool((telling & (after.counts <= np.maximum(STARVED * expected - 2, 0))).any())


def changed(before: Profile, after: Profile, model: Model, *, surely: bool) -> bool:
    """Whether clusters under `model` differ enough to call for a search. With `surely`, chance must be ruled out."""
    if len(before.counts) != len(after.counts) or not before.counts.any() or not after.counts.any():
        return after.points > 0
    assert after.deviations is not None
    chance = SIGMAS * math.sqrt(1 / before.points + 1 / after.points)  # In standard deviations of one point.
    shares, radius = after.shares, before.radius
    deviation = math.sqrt(shares @ (after.deviations**2 + (after.radii - after.radius) ** 2))

    outliers, earlier = after.outliers / after.points, before.outliers / before.points
    crowded = outliers > model.parameters.outliers and outliers - earlier > (
        chance * math.sqrt(outliers) if surely else 0
    )

    # Wild readings that took centroids have become few enough to leave out.
    tiny = model.shares < TINY
    wild, wild_before = ((each.counts[tiny].sum() + each.outliers) / each.points for each in (after, before))
    ebbed = tiny.any() and wild <= model.parameters.outliers < wild_before

    # Centroids fit the n points that placed them better than they fit later ones, by about k in n.
    growth = after.radius - radius
    growth = abs(growth) - (radius * len(shares) / max(model.points, 1) if growth > 0 else 0)
    spread = growth > max(max(TELLING, chance) * deviation, 1e-3 * radius) or (growth > COSTLY * radius and not surely)

    least, most = np.minimum(shares, before.shares), np.maximum(shares, before.shares)
    swollen = (most > SWOLLEN * least) & (most - least > np.maximum(SWOLLEN_SHARE, chance * np.sqrt(most)))

    growths = np.abs(after.radii - before.radii)
    counts = np.maximum(np.minimum(before.counts, after.counts), 1e-9)
    sure = growths > SIGMAS * np.maximum(after.deviations, deviation) * np.sqrt(2 / counts)
    split = sure & ((growths * shares > COSTLY / 2 * radius) | (growths > SPLIT * (radius + before.radii)))
    return bool(crowded or ebbed or spread or swollen.any() or split.any()) or vanished(before, after, model)
