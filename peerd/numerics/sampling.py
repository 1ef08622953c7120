"""A few weighted points that stand for many. Their weights always add up to the weight of what they stand for."""

import math
from itertools import pairwise

import numpy as np

from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.assign import Centroids
from peerd.numerics.distances import TRUSTED, chunks

ROUNDS = 3  # Each round of seeds sees which points the seeds before left far away.
THINNED = 16  # Points a cell that are worth assigning. A larger window is thinned to this first.


def uniform(points: Rows, weights: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The paper's sample: drawn with replacement, in proportion to weight. A point drawn twice is listed once."""
    if len(points) <= size:
        return points.astype(float), weights
    counts = rng.multinomial(size, weights / weights.sum())
    return points[counts > 0].astype(float), counts[counts > 0] * (weights.sum() / size)


def condense(points: Rows, weights: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """At most `size` cells, each as its mean and weight."""
    if len(points) <= size:
        return points.astype(float), weights
    if len(points) > 4 * THINNED * size:
        points, weights = _thin(points, weights, THINNED * size, rng)
    wide = points.astype(float, copy=False)
    return means(wide, weights, cells(wide, weights, size, rng))


def cells(points: Floats, weights: Floats, size: int, rng: np.random.Generator) -> Indices:
    """Each point's cell, of at most `size`, none empty. Seeds are drawn by distance, so a far cluster gets one.

    The first √size seeds part the points into regions, and a later seed competes only in its own. So the work grows
    with the root of the size.
    """
    first = points[_draw(weights, math.isqrt(size), rng)]
    labels, distances = Centroids(first).nearest(points)
    order, bounds, offsets = _grouped(points, labels, first)
    weights, labels, norms = weights[order], labels[order], distances[order] ** 2

    squares, count = norms, len(first)
    for rounds_left in range(ROUNDS, 0, -1):
        seeds = np.sort(_draw(weights * squares, (size - count) // rounds_left, rng))
        nearest, closer = _nearest_in_region(offsets, norms, bounds, seeds)
        # A tight group far from its region's first seed has lost its digits in the offsets.
        lost = closer < TRUSTED * norms
        nearest[seeds], closer[seeds], lost[seeds] = np.arange(len(seeds)), 0, False
        if lost.any():
            nearest[lost], distances = Centroids(points[order[seeds]]).nearest(points[order[lost]])
            closer[lost] = distances**2
        labels = np.where(closer < squares, nearest + count, labels)
        squares, count = np.minimum(closer, squares), count + len(seeds)

    numbers = np.cumsum(np.bincount(labels) > 0) - 1
    result = np.empty_like(labels)
    result[order] = numbers[labels]
    return result


def _nearest_in_region(offsets: Floats, norms: Floats, bounds: Indices, seeds: Indices) -> tuple[Indices, Floats]:
    """Each point's nearest seed and squared distance from it, which is infinite if its region has none.

    `offsets` are from the regions' first seeds, and have the squared `norms`. Region r is the rows from `bounds[r]` to
    `bounds[r + 1]`, and `seeds` are ascending rows.
    """
    slopes, bias = -2 * offsets[seeds].T, norms[seeds]
    nearest, scores = np.zeros(len(offsets), dtype=np.intp), np.full(len(offsets), np.inf)
    regions = zip(pairwise(bounds.tolist()), pairwise(np.searchsorted(seeds, bounds).tolist()), strict=True)
    for (lo, hi), (first, stop) in regions:
        for part in chunks(hi, stop - first, lo) if first < stop else ():
            table = offsets[part].dot(slopes[:, first:stop])
            table += bias[first:stop]
            best = table.argmin(axis=1)
            nearest[part], scores[part] = best + first, table[np.arange(len(best)), best]
    return nearest, np.maximum(scores + norms, 0)


def means(points: Floats, weights: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """Each cell's mean and weight."""
    totals = np.bincount(labels, weights).astype(float)
    # Offsets from one of the cell's points keep their digits where the points themselves are far from the origin.
    anchors = np.empty(len(totals), dtype=np.intp)
    anchors[labels] = np.arange(len(labels))
    centers = points.take(anchors, axis=0)
    order, bounds, offsets = _grouped(points, labels, centers)
    offsets *= (weights / totals[labels])[order, None]
    return centers + np.add.reduceat(offsets, bounds[:-1]), totals


def _grouped(points: Floats, labels: Indices, centers: Floats) -> tuple[Indices, Indices, Floats]:
    """The order that sorts the points by label, the groups' bounds in it, and the sorted points less their centres."""
    order = np.argsort(labels.astype(np.min_scalar_type(len(centers))), kind="stable")  # A radix sort, on short ones.
    in_order = labels[order]
    offsets = points.take(order, axis=0)
    offsets -= centers.take(in_order, axis=0)
    return order, np.searchsorted(in_order, np.arange(len(centers) + 1)), offsets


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


def _thin(points: Rows, weights: Floats, size: int, rng: np.random.Generator) -> tuple[Rows, Floats]:
    """Keep about `size` points, far ones more surely, and weigh each by how unlikely it was to be kept."""
    _, distances = Centroids(points[rng.integers(len(points), size=32)].astype(float)).nearest(points)
    odds = importance(weights, distances**2)
    chance = np.minimum(odds * (size / odds.sum()), 1)
    kept = rng.random(len(points)) < chance
    heavier = weights[kept] / chance[kept]
    return points[kept], heavier * (weights.sum() / heavier.sum())
