"""Questions that any peer can put to the tree without touching the models: who is there, and its micro-clusters."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from peerd.core.context import Context
from peerd.core.snapshot import Clusters
from peerd.core.tree.links import Link
from peerd.core.tree.position import Position
from peerd.numerics import kmeans
from peerd.numerics.assign import COUNT, DISTANCE, Centroids
from peerd.wire.messages import Entry, Roster, Sample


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


def group(sample: Sample | None, k: int, dim: int, rng: np.random.Generator) -> Clusters:
    """Weighted k-means over a sample of micro-clusters."""
    if sample is None or not len(sample.points):
        return Clusters(sample.peers if sample else 0, 0.0, np.zeros((0, dim)), np.zeros(0), np.zeros(0))
    points, weights = sample.points.astype(float), sample.weights.astype(float)
    centers = kmeans.search(points, weights, k, None, rng)
    table = Centroids(centers).sums(points, weights)
    totals = table[:, COUNT]
    return Clusters(sample.peers, float(totals.sum()), centers, totals / totals.sum(), table[:, DISTANCE] / totals)
