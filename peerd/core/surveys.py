"""Questions that any peer can put to the tree without touching the models: who is there, and its micro-clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from msgspec.structs import replace

from peerd import limits
from peerd.core.context import Context
from peerd.core.pooling import Coverage, Pool, PoolingWave
from peerd.core.snapshot import Clusters
from peerd.core.tree.links import Link
from peerd.core.tree.position import Position
from peerd.errors import ProtocolError
from peerd.numerics import Floats, kmeans, sampling
from peerd.numerics.assign import Centroids
from peerd.numerics.distances import squared_norms
from peerd.wire.arrays import narrow
from peerd.wire.messages import Entry, MicroclustersQuestion, Roster, Sample

T = TypeVar("T")
# For a horizon: centres in scaled units, weights and root-mean-square radii. None from a peer that cannot tell.
MicroclusterSource = Callable[[float | None], tuple[Floats, Floats, Floats] | None]

ROUNDING = 1e-3  # Of the typical radius, on the wire.


@dataclass(frozen=True, slots=True)
class Aside(Generic[T]):
    """A job that may be long or may wait. A driver runs it beside those of the models, and never ahead of them."""

    run: Callable[[], T]

    def __call__(self) -> T:
        return self.run()


def compute_aside(context: Context, run: Callable[[], T], then: Callable[[T], None]) -> None:
    """Always as a job, however little there is to do."""
    context.compute(limits.INLINE_WORK + 1, Aside(run), then)


class TreeWave:
    kind = Roster

    def __init__(self, context: Context, position: Position, points: int, idle_seconds: float) -> None:
        settings, parent = context.settings, position.parent.peer if position.parent else None
        self._entry = Entry(
            name=settings.name,
            parent=parent.name if parent else None,
            points=points,
            idle_seconds=idle_seconds,
            address=settings.address,
            id=context.id,
            parent_id=parent.rank.id if parent else None,
        )

    def answer(self, done: Callable[[Roster | None], None]) -> None:
        done(Roster((self._entry,)))

    def check(self, part: Roster) -> None:
        pass

    def merge(self, parts: dict[Link | None, Roster], done: Callable[[Roster], None]) -> None:
        # A peer that listens on every interface is at whichever host its neighbour sees.
        done(
            Roster(
                tuple(
                    replace(entry, address=link.address) if link and entry.id == link.peer.rank.id else entry
                    for link, part in parts.items()
                    for entry in part.entries
                )
            )
        )


class MicroclustersWave(PoolingWave):
    """A sample whose rows are a centre and then a radius, so that merging them loses none of the points' spread."""

    def __init__(self, context: Context, question: MicroclustersQuestion, source: MicroclusterSource | None) -> None:
        super().__init__(context, question.size, context.settings.dim + 1)
        self._horizon, self._source = question.horizon, source

    def answer(self, done: Callable[[Sample | None], None]) -> None:
        if (source := self._source) is None:
            done(None)
            return
        rng = self._context.job_rng()

        def run() -> Sample | None:
            found = source(self._horizon)
            return None if found is None else _sample(1, *found, self._size, rng)

        compute_aside(self._context, run, done)

    def check(self, part: Sample) -> None:
        super().check(part)
        if (part.points[:, -1] < 0).any():
            raise ProtocolError("a micro-cluster has a negative radius")

    def _reduce(self, pool: Pool, rows: int, coverage: Coverage, done: Callable[[Sample], None]) -> None:
        rng = self._context.job_rng()

        def run() -> Sample:
            pooled, weights = pool()
            wide = np.asarray(pooled, np.float64)
            return _sample(coverage.peers, wide[:, :-1], weights, wide[:, -1], self._size, rng)

        compute_aside(self._context, run, done)


def _sample(peers: int, centers: Floats, weights: Floats, radii: Floats, size: int, rng: np.random.Generator) -> Sample:
    if len(centers) > size:
        cells = sampling.cells(centers, weights, size, rng)
        means, totals = sampling.means(centers, weights, cells)
        squares = radii**2 + squared_norms(centers - means[cells])
        centers, weights, radii = means, totals, np.sqrt(np.bincount(cells, weights * squares) / totals)
    tolerance = ROUNDING * float(np.median(radii)) if len(radii) else 0.0
    return Sample(peers, 0, narrow(np.column_stack([centers, radii]), tolerance), narrow(weights, 0))


def group(sample: Sample | None, k: int, dim: int, rng: np.random.Generator) -> Clusters:
    """Weighted k-means over a sample of micro-clusters."""
    if sample is None or not len(sample.points):
        return Clusters(sample.peers if sample else 0, 0.0, np.zeros((0, dim)), np.zeros(0), np.zeros(0))
    rows, weights = sample.points.astype(float), sample.weights.astype(float)
    points, spreads = rows[:, :dim], squared_norms(rows[:, dim:])
    centers = kmeans.search(points, weights, k, None, rng)
    labels, distances = Centroids(centers).nearest(points)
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
