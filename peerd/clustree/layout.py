"""How cluster features and the tree lie in flat arrays, for the kernels and for the Python around them.

A cluster feature is one row: weight, moment, then the mean. The moment is the weighted sum of squared distances from
that mean. Unlike sums about the origin, these keep their digits however far away the data lies.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peerd.numerics import Floats

# Contiguous arrays, each with the type and the number of axes that kernels are compiled for.
Features = Annotated[Floats, np.float64, 2]
Reals = Annotated[Floats, np.float64, 1]
Table = Annotated[NDArray[np.int64], np.int64, 2]
Ints = Annotated[NDArray[np.int64], np.int64, 1]

WEIGHT, MOMENT, MEAN = range(3)

# A node's header. ENTRY_LSN is the sequence number that its parent's entry holds. Leaves are at level 0.
LOCK, SIZE, LSN, RIGHT, LEVEL, PARENT, ENTRY_LSN = range(7)
HEADER_WIDTH = 8  # One cache line.

# The tree's counters: micro-clusters and nodes in use, the last sequence number, and right links followed.
CLUSTERS, NODES, LAST_LSN, MISSED_SPLITS = range(4)

ROOT = 0  # The root never moves: when full, it hands its entries down to a new node.
FIRST_LEAF = 1  # Splits go rightwards, so the leftmost leaf stays leftmost.
NONE = -1

LANE_BITS = 4
MAX_FANOUT = 1 << LANE_BITS  # A node's entries are compared in one vector.


class Nodes(NamedTuple):
    """The shared tree. A node's lock guards its header, its entries, and what those entries hold.

    What an entry holds is a row of `clusters` and `recent` in a leaf. Elsewhere it is the child's row of `sums`, with
    its PARENT and ENTRY_LSN.
    """

    headers: Table
    entries: Table  # For each node, its child nodes or its micro-clusters.
    sums: Features  # For each node, all that lies beneath it.
    clusters: Features  # The micro-clusters.
    recent: Features  # What each has taken in since the last snapshot, unfaded.
    counters: Ints


def empty_nodes(dim: int, cap: int, fanout: int) -> Nodes:
    count = 2 * cap + 8  # The worst that a rebuild can use, and as many again for splits. Unused rows take no memory.
    return Nodes(
        headers=np.zeros((count, HEADER_WIDTH), np.int64),
        entries=np.zeros((count, fanout), np.int64),
        sums=np.zeros((count, MEAN + dim)),
        clusters=np.zeros((cap, MEAN + dim)),
        recent=np.zeros((cap, MEAN + dim)),
        counters=np.zeros(4, np.int64),
    )


class Effort(IntEnum):
    """How much the tree does for each point. All of them keep every point's weight."""

    LEAST = 0  # Merge the batch's neighbours first, then as QUICK.
    QUICK = 1  # Follow the closest entry at each level.
    NORMAL = 2  # Follow the closest few.
    EXACT = 3  # Look at every micro-cluster.


@dataclass(frozen=True)
class Microclusters:
    """Micro-clusters at one moment. A radius is the root-mean-square distance of the points from their centre."""

    centers: Floats
    weights: Floats
    radii: Floats

    def __len__(self) -> int:
        return len(self.weights)


def as_features(points: Floats, weights: Floats | float) -> Features:
    """Each point as a cluster of its own."""
    features = np.empty((len(points), MEAN + points.shape[1]))
    features[:, WEIGHT] = weights
    features[:, MOMENT] = 0
    features[:, MEAN:] = points
    return features


def spread(features: Features) -> float:
    """The mean squared distance of a point from the centre of its cluster."""
    return float(features[:, MOMENT].sum() / (features[:, WEIGHT].sum() or 1))
