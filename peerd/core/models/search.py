"""Finding centroids, and the reach beyond which a point is an outlier, in a sample of all windows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peerd.model import LEAST_EPSILON, ROUNDING_MARGIN, Model, Parameters
from peerd.numerics import Floats
from peerd.numerics.assign import COST, COUNT, DISTANCE, Centroids
from peerd.numerics.kmeans import Problem
from peerd.numerics.matching import gaps
from peerd.numerics.sampling import Cells, condense, quantile

REACH_RADII = 5.0  # The least reach. A normal cluster has under one point in 10,000 beyond it.
REACH_MARGIN = 1.1  # A longer reach gets this much more than the sample asks for, since its cells blur distances.
# A cluster that has a centroid keeps it down to this part of the share that may be left out, if it stands apart from
# its neighbours by this many of its radii. Otherwise a cluster of about that share would come and go with every search.
SHELTERED_SHARE, SHELTERED_GAP = 0.3, 6.0
# In over this many dimensions a cell is still mostly noise, and a search misses a faint new topic one time in four.
# So the model is also sought so many times in a few large cells for each centroid, which average the noise away.
WIDE, COARSE_SEARCHES, COARSE_CELLS = 64, 3, 4


class Found(NamedTuple):
    centers: Floats
    reach: float | None
    sums: Floats  # Over the sample, without the offsets.


def search(
    cells: Cells, parameters: Parameters, previous: Model | None, error: float, rng: np.random.Generator
) -> Found:
    """`error` is how far rounding has moved the cells. `previous` must have the sample's scale."""
    k, budget = parameters.k, _budget(cells, parameters)
    problem = Problem(cells, k, rng, budget, _sheltered(cells, parameters, previous))
    centers = problem.search(previous.centers if previous else None)
    if previous and cells.centers.shape[1] > WIDE:
        coarse = (condense(cells, COARSE_CELLS * max(k, 8), rng) for _ in range(COARSE_SEARCHES))
        candidates = [Problem(each, k, rng, budget).search(centers) for each in coarse]
        centers = problem.descend(min(map(problem.lloyd, [centers, *candidates]), key=lambda found: found.cost).centers)
    return _measured(cells, parameters, centers, error)


def descend(
    cells: Cells, parameters: Parameters, previous: Model | None, error: float, rng: np.random.Generator
) -> Found:
    """The paper's search: Lloyd's algorithm once, from the current centroids."""
    problem = Problem(cells, parameters.k, rng, _budget(cells, parameters))
    return _measured(cells, parameters, problem.descend(previous.centers if previous else None), error)


def least_reach(centers: Floats, radius: float, parameters: Parameters) -> float:
    """It is never within a fixed ε, nor within the rounding error of the centres."""
    rounding = ROUNDING_MARGIN * float(np.spacing(np.abs(centers).max())) * math.sqrt(centers.shape[1])
    return max(REACH_RADII * radius, 2 * (parameters.epsilon or 0), rounding, LEAST_EPSILON)


def _budget(cells: Cells, parameters: Parameters) -> float:
    return math.floor(parameters.outliers * float(cells.weights.sum()) * (1 + 1e-6))


def _measured(cells: Cells, parameters: Parameters, centers: Floats, error: float) -> Found:
    labels, distances = Centroids(centers).nearest(cells.centers)
    distances, weights, reach = np.hypot(distances, cells.radii), cells.weights, None
    if parameters.outliers:
        furthest = quantile(distances, weights, 1 - _budget(cells, parameters) / weights.sum())
        within = distances <= furthest
        radius = float(np.average(distances[within], weights=weights[within]))
        reach = max(least_reach(centers, radius, parameters), REACH_MARGIN * furthest) + 2 * error
        labels = np.where(distances > reach, len(centers), labels)
    sums = np.zeros((len(centers) + (reach is not None), centers.shape[1] + 3))
    for column, power in ((COUNT, 0), (DISTANCE, 1), (COST, 2)):
        sums[:, column] = np.bincount(labels, weights * distances**power, len(sums))
    return Found(centers, reach, sums)


def _sheltered(cells: Cells, parameters: Parameters, previous: Model | None) -> NDArray[np.bool_] | None:
    """The rows of small clusters that have a centroid and are to keep it."""
    if previous is None or previous.reach is None or not parameters.outliers:
        return None
    labels, distances = Centroids(previous.centers).nearest(cells.centers)
    within = np.hypot(distances, cells.radii) <= 2 * previous.reach
    shares = np.bincount(labels, cells.weights * within, len(previous.ids)) / cells.weights.sum()
    small = (shares >= SHELTERED_SHARE * parameters.outliers) & (shares <= 2 * parameters.outliers)
    apart = gaps(previous.centers) > SHELTERED_GAP * previous.radii
    sheltered: NDArray[np.bool_] = (small & apart)[labels] & within
    return sheltered
