"""Made-up points: round clusters, one of which jumps at the start of each period.

Where the clusters are depends only on the seed and the time, so feeders that never meet agree and shift together.
"""

import time

import numpy as np

from peerd.numerics import Rows

_LANE = 14.0  # Each cluster keeps to its own stretch of the first axis. Its points have unit variance.
_JUMP = 6.0


class Clusters:
    """`site` seeds the points and this feeder's own mix of the clusters; without it they differ every time.

    >>> one, other = Clusters(2, site=1), Clusters(2, site=2)
    >>> bool((one.centers(now=0) == other.centers(now=19)).all()), one.points(5, now=0).shape
    (True, (5, 2))
    """

    def __init__(self, dim: int, count: int = 4, *, seed: int = 0, period: float = 20.0, site: int | None = None):
        self.dim = dim
        self.count = count
        self._seed = seed
        self._period = period
        self._random = np.random.default_rng(None if site is None else [seed, site])
        self._shares = self._random.dirichlet(np.full(count, 8.0))

    def centers(self, now: float | None = None) -> Rows:
        """At `now` seconds on any clock, by default the wall clock. With a period of 0 they never move."""
        shifts = int((time.time() if now is None else now) // self._period) if self._period else 0
        centers = np.empty((self.count, self.dim))
        for index in range(self.count):
            jumps = (shifts + index) // self.count
            reach = _LANE * self.count / 2
            centers[index] = np.random.default_rng([self._seed, index, jumps]).uniform(-reach, reach, self.dim)
            centers[index, 0] = _LANE * (index + 0.5) - reach + _JUMP * (jumps % 2 - 0.5)
        return centers

    def points(self, size: int, now: float | None = None) -> Rows:
        members = self._random.choice(self.count, size, p=self._shares)
        points: Rows = self.centers(now)[members] + self._random.standard_normal((size, self.dim))
        return points
