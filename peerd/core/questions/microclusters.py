"""Which micro-clusters do all the peers hold?"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from peerd import limits
from peerd.core.local import Local
from peerd.core.questions.question import GivenUp
from peerd.core.questions.samples import Coverage, Sample, SamplingQuestion
from peerd.errors import BusyError
from peerd.model import Length, check_scale
from peerd.numerics import Floats
from peerd.numerics.assign import Centroids
from peerd.numerics.kmeans import Problem
from peerd.numerics.sampling import Cells
from peerd.numerics.scales import scaled
from peerd.wire.arrays import Array

WIRE_ERROR = 1e-3  # How far a centre may be rounded, as a share of the typical radius.


@dataclass(frozen=True, slots=True)
class Clusters:
    """A one-off clustering of the micro-clusters of `peers` peers. It has no rows if they hold none."""

    peers: int
    weight: float
    centers: Floats
    shares: Floats
    radii: Floats


class MicroclustersQuestion(SamplingQuestion, frozen=True, tag=3):
    """The answer is in units of the asker's `scale`. A peer that keeps no micro-clusters is not counted in it."""

    lane = "query"
    reads = "microclusters"

    horizon: Length | None
    scale: Array | None = None

    def receive(self, local: Local) -> None:
        SamplingQuestion.receive(self, local)
        check_scale(self.scale, local.window.dim)

    def crowd(self, local: Local) -> int:
        """All their replies together must fit the queue of one link, twice over."""
        reply_bytes = 8 * self.size * (local.window.dim + 2)
        return min(max(limits.MAX_SEND_QUEUE_BYTES // 2 // reply_bytes, 1), limits.MAX_WAVES)

    def answer(self, local: Local, done: Callable[[Any], None]) -> None:
        nothing = self.packed(Cells.of(np.zeros((0, local.window.dim))), Coverage(0, 0))
        if (source := local.microclusters) is None:
            done(nothing)
            return
        rng = local.context.job_rng()

        def run() -> Sample | GivenUp:
            try:
                found = source(self.horizon)
            except BusyError:
                return GivenUp()
            if found is None:
                return nothing
            centers, weights, radii = found
            cells = Cells.of(scaled(centers, self.scale), weights)._replace(radii=radii)
            return self.packed(self.reduced(cells, rng), Coverage(1, 0))

        local.context.compute(math.inf, run, done, self.lane)

    def work(self, rows: int, dim: int) -> float:
        return math.inf

    def tolerance(self, cells: Cells) -> float:
        return WIRE_ERROR * float(np.median(cells.radii)) if len(cells.radii) else 0.0


def group(sample: Sample, k: int, dim: int, rng: np.random.Generator) -> Clusters:
    """Weighted k-means over a sample of micro-clusters."""
    cells = sample.cells(dim)
    if not len(cells.weights):
        return Clusters(sample.peers, 0.0, np.zeros((0, dim)), np.zeros(0), np.zeros(0))
    centers, weights, spreads = Problem(cells, k, rng).search(), cells.weights, cells.radii**2
    labels, distances = Centroids(centers).nearest(cells.centers)
    totals = np.bincount(labels, weights)
    radii = np.bincount(labels, weights * _mean_distances(distances**2, spreads, dim)) / totals
    return Clusters(sample.peers, float(totals.sum()), centers, totals / totals.sum(), radii)


def _mean_distances(gaps: Floats, spreads: Floats, dim: int) -> Floats:
    """How far a micro-cluster's points are on average from a centroid, given its squared distance and squared radius.

    The mean square is exact. The mean is less than its root, here to second order for a round, normal micro-cluster.
    """
    squares = gaps + spreads
    own = spreads / np.where(squares > 0, squares, 1)
    means: Floats = np.sqrt(squares) * (1 - own * (2 - own) / (4 * dim))
    return means
