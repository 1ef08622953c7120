"""Questions that any peer can put to the tree without touching the models: who is there, and its micro-clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from msgspec.structs import replace

from peerd import limits
from peerd.core.context import Context
from peerd.core.snapshot import Clusters
from peerd.core.tree.links import Link
from peerd.core.tree.position import Position
from peerd.errors import ProtocolError
from peerd.numerics import Floats, kmeans
from peerd.numerics.assign import Centroids, squared_norms
from peerd.numerics.sampling import condense
from peerd.wire.arrays import expect, narrow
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


class MicroclustersWave:
    """A sample whose rows are a centre and then a radius, so that merging them loses none of the points' spread."""

    kind = Sample

    def __init__(self, context: Context, question: MicroclustersQuestion, source: MicroclusterSource | None) -> None:
        self._context, self._size, self._horizon, self._source = context, question.size, question.horizon, source
        if question.size * context.settings.dim > limits.MAX_SAMPLE_VALUES:
            raise ProtocolError("a wave asks for too many micro-clusters")

    def answer(self, done: Callable[[Sample | None], None]) -> None:
        if (source := self._source) is None:
            done(None)
            return
        rng = self._context.job_rng()

        def run() -> Sample | None:
            found = source(self._horizon)
            return None if found is None else _sample(1, *found, self._size, rng)

        self._context.compute(limits.INLINE_WORK + 1, Aside(run), done)

    def check(self, part: Sample) -> None:
        rows = expect(part.points, -1, self._context.settings.dim + 1)
        weights = expect(part.weights, len(rows))
        if len(rows) > self._size or (rows[:, -1] < 0).any() or not ((weights > 0) & (weights < 1e30)).all():
            raise ProtocolError("its micro-clusters are too many, or cannot come from any points")

    def merge(self, parts: dict[Link | None, Sample], done: Callable[[Sample], None]) -> None:
        samples, rng = list(parts.values()), self._context.job_rng()

        def run() -> Sample:
            rows = np.concatenate([sample.points for sample in samples], dtype=float)
            weights = np.concatenate([sample.weights for sample in samples], dtype=float)
            peers = min(sum(sample.peers for sample in samples), limits.MAX_COUNT)
            return _sample(peers, rows[:, :-1], weights, rows[:, -1], self._size, rng)

        if len(samples) == 1:
            done(samples[0])
        else:
            self._context.compute(limits.INLINE_WORK + 1, Aside(run), done)


def _sample(peers: int, centers: Floats, weights: Floats, radii: Floats, size: int, rng: np.random.Generator) -> Sample:
    if len(centers) > size:
        seeds = condense(centers, weights, size, rng)[0]
        used, cells = np.unique(Centroids(seeds).nearest(centers)[0], return_inverse=True)
        means, totals = seeds[used], np.bincount(cells, weights).astype(float)
        parts = weights / totals[cells]
        np.add.at(means, cells, (centers - means[cells]) * parts[:, None])
        radii = np.sqrt(np.bincount(cells, parts * (radii**2 + squared_norms(centers - means[cells]))))
        centers, weights = means, totals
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
