"""Which new centroids are the old ones, moved."""

import lap
import numpy as np

from peerd.numerics import Floats
from peerd.numerics.distances import Distances


def match(old: Floats, reach: Floats, new: Floats) -> dict[int, int]:
    """Pair rows of `new` with rows of `old` at the least total distance. No pair is further apart than `reach[old]`.

    >>> match(np.array([[0.0], [10.0]]), np.array([2.0, 2.0]), np.array([[11.0], [50.0]]))
    {0: 1}
    """
    distances = np.sqrt(Distances(old).to(new))
    near, reach = distances <= reach, np.minimum(reach, 2 * distances.max())
    # All pairs out of reach cost the same, or one far newcomer would shift a whole chain of clusters that stayed put.
    costs = np.where(near, distances / np.maximum(reach, np.finfo(float).tiny).clip(distances), 1.0 + 1e-6)
    _, columns, _ = lap.lapjv(costs, extend_cost=True)
    return {row: int(column) for row, column in enumerate(columns) if column >= 0 and near[row, column]}


def gaps(centers: Floats) -> Floats:
    """Each centroid's distance from the nearest other. For a centroid that is alone, it is infinite."""
    squares = Distances(centers).to(centers)
    np.fill_diagonal(squares, np.inf)
    lengths: Floats = np.sqrt(squares.min(axis=1))
    return lengths
