"""A few weighted points that stand for many. Their weights always add up to the weight of what they stand for."""

import numpy as np

from peerd.numerics import Floats, Indices
from peerd.numerics.assign import Centroids

ROUNDS = 3  # Each round of seeds sees which points the rounds before left far away.
THINNED = 16  # Points a cell that are worth assigning. A larger window is thinned to this first.


def uniform(points: Floats, weights: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The paper's sample: drawn with replacement, in proportion to weight. A point drawn twice is listed once."""
    if len(points) <= size:
        return points.copy(), weights
    counts = rng.multinomial(size, weights / weights.sum())
    return points[counts > 0], counts[counts > 0] * (weights.sum() / size)


def condense(points: Floats, weights: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """At most `size` cells, each as its mean and weight."""
    if len(points) <= size:
        return points.copy(), weights
    if len(points) > 4 * THINNED * size:
        points, weights = _thin(points, weights, THINNED * size, rng)
    return means(points, weights, cells(points, weights, size, rng))


def cells(points: Floats, weights: Floats, size: int, rng: np.random.Generator) -> Indices:
    """Each point's cell, of at most `size`, none empty. Seeds are drawn by distance, so a far cluster gets one."""
    seeds = _draw(weights, -(-size // ROUNDS), rng)
    labels, distances = Centroids(points[seeds]).nearest(points)
    for rounds_left in range(ROUNDS - 1, 0, -1):
        more = _draw(weights * distances**2, (size - len(seeds)) // rounds_left, rng)
        if len(more):
            nearest, closer = Centroids(points[more]).nearest(points)
            labels = np.where(closer < distances, nearest + len(seeds), labels)
            distances = np.minimum(closer, distances)
            seeds = np.concatenate([seeds, more])
    return np.unique(labels, return_inverse=True)[1]


def means(points: Floats, weights: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """Each cell's mean and weight."""
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    # Offsets from one of the cell's points keep their digits where the points themselves are far from the origin.
    anchors = points[order[starts]]
    offsets = (points - anchors[labels]) * weights[:, None]
    totals = np.add.reduceat(weights[order], starts)
    return anchors + np.add.reduceat(offsets[order], starts) / totals[:, None], totals


def importance(weights: Floats, squares: Floats) -> Floats:
    """Odds of being drawn that favour far points: each one's share of the weight, plus its share of the cost."""
    cost = weights * squares
    odds: Floats = weights / weights.sum() + cost / (cost.sum() or 1)
    return odds


def _draw(odds: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Up to `count` different indices, by a race of exponential clocks."""
    runners = np.flatnonzero(odds > 0)
    if len(runners) <= count:
        return runners
    times = np.log(rng.exponential(size=len(runners))) - np.log(odds[runners])
    return runners[np.argpartition(times, count)[:count]]


def _thin(points: Floats, weights: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Keep about `size` points, far ones more surely, and weigh each by how unlikely it was to be kept."""
    _, distances = Centroids(points[rng.integers(len(points), size=32)]).nearest(points)
    odds = importance(weights, distances**2)
    chance = np.minimum(odds * (size / odds.sum()), 1)
    kept = rng.random(len(points)) < chance
    heavier = weights[kept] / chance[kept]
    return points[kept], heavier * (weights.sum() / heavier.sum())
