"""A few weighted points that stand for many. Their weights always add up to the weight of what they stand for."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from peerd.numerics import Floats, Indices, Rows
from peerd.numerics.adding import by_label
from peerd.numerics.assign import Centroids
from peerd.numerics.distances import TRUSTED, Distances, chunks, squared_norms
from peerd.numerics.scales import scaled

ROUNDS = 3  # Each round of seeds sees which points the seeds before left far away.
THINNED = 16  # Points a cell that are worth assigning. A larger window is thinned to this first.
# A point is remote if it is this many times further from its seed than four in five points are from theirs.
REMOTE, USUAL = 4.0, 0.8
REMOTE_ROWS = 0.25  # The share of a sample that remote points may take.
MANY_DIMENSIONS = 32
MOST_REFINED = 1024  # Cells. Refining compares every point with every cell.
HELD_VALUES = 1 << 21  # Offsets are kept if they are no more than this, and else worked out a block at a time.
PROBES = 32  # Rows whose nearest neighbours show how fine a sample is.

Offsets = Callable[[slice | Indices], Floats]


class Cells(NamedTuple):
    """Groups of points, each as its mean, its weight, and its points' root-mean-square distance from that mean."""

    centers: Floats
    weights: Floats
    radii: Floats

    @classmethod
    def of(cls, points: Rows, weights: Floats | None = None) -> "Cells":
        """A cell for each point."""
        return cls(
            np.asarray(points, float), np.ones(len(points)) if weights is None else weights, np.zeros(len(points))
        )

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def rows(self, chosen: Indices) -> "Cells":
        return Cells(*(column[chosen] for column in self))


def uniform(points: Rows, weights: Floats, size: int, rng: np.random.Generator) -> Cells:
    """The paper's sample: drawn with replacement, in proportion to weight. A point drawn twice is listed once."""
    if len(points) <= size:
        return Cells.of(points, weights)
    counts = rng.multinomial(size, weights / weights.sum())
    return Cells.of(points[counts > 0], counts[counts > 0] * (weights.sum() / size))


def condense_points(points: Rows, scale: Floats | None, size: int, rng: np.random.Generator) -> Cells:
    """`condense` for a window, in scaled units. It is copied once, or thinned if it has many points."""
    weights = np.ones(len(points))
    if len(points) > 4 * THINNED * size:
        points, weights = _thin(points, scale, THINNED * size, rng)
    copy = points.copy() if scale is None else points / scale  # New points may overwrite the window meanwhile.
    cells = condense(Cells(cast(Floats, copy), weights, np.zeros(len(copy))), size, rng)  # It may stay float32.
    return cells._replace(centers=np.asarray(cells.centers, float))


def condense(cells: Cells, size: int, rng: np.random.Generator) -> Cells:
    """At most `size` cells.

    A remote point joins no cell, since one wild reading would drag the cell's mean anywhere. Remote points are kept as
    they are or, if they are many, sampled evenly by their distance.
    """
    if len(cells.weights) <= size:
        return cells
    spare = int(REMOTE_ROWS * size)
    labels, squares = _partition(cells, size, spare, rng)
    remote = squares > _remote_beyond(squares, cells.weights)
    room = size - len(np.unique(labels[~remote]))
    if not (remote.any() and room):
        return _refined(cells, np.arange(len(labels)), labels)
    near, far = np.flatnonzero(~remote), np.flatnonzero(remote)
    outwards = far[np.argsort(squares[far])]
    return Cells.joined([_refined(cells, near, labels[near]), _evenly(cells.rows(outwards), room)])


def spacing(points: Floats) -> float:
    """The usual distance from a row to the nearest other, which is the finest detail that the rows can show."""
    if len(points) < 2:
        return 0.0
    squares = Distances(points).to(points[:: -(-len(points) // PROBES)])
    return math.sqrt(np.median(np.partition(squares, 1, axis=1)[:, 1]))


def quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value with at least `share` of the weight at or below it."""
    order = np.argsort(values)
    within = np.cumsum(weights[order])
    return float(values[order[min(np.searchsorted(within, share * within[-1] * (1 - 1e-12)), len(order) - 1)]])


def _remote_beyond(squares: Floats, weights: Floats) -> float:
    return REMOTE**2 * quantile(squares, weights, USUAL)


def _partition(cells: Cells, size: int, spare: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Each row's seed, and its points' mean squared distance from it. Up to `spare` rows are left for remote points.

    Seeds are drawn by distance, so a far cluster gets one. The odds stop growing where a point becomes remote, or wild
    readings would take every seed. The first √size seeds part the points into regions, and a later seed competes only
    in its own, so the work grows with the root of the size.
    """
    points = cells.centers
    first = points[_draw(cells.weights, math.isqrt(size - spare), rng)].astype(float)
    labels, distances = Centroids(first).nearest(points)
    order = by_label(labels, len(first))
    weights, spreads, labels, norms = (
        cells.weights[order],
        cells.radii[order] ** 2,
        labels[order],
        distances[order] ** 2,
    )
    bounds, offsets = np.searchsorted(labels, np.arange(len(first) + 1)), _offsets(points, order, first, labels)

    squares, count = norms, len(first)
    for rounds_left in range(ROUNDS, 0, -1):
        limit = _remote_beyond(squares + spreads, weights)
        if rounds_left == 1:
            spare = min(spare, int((squares + spreads > limit).sum()))
        odds = weights * (np.minimum(squares, limit) if limit else squares > 0)
        seeds = np.sort(_draw(odds, (size - spare - count) // rounds_left, rng))
        nearest, closer = _nearest_in_region(offsets, norms, bounds, seeds)
        # A tight group far from its region's first seed has lost its digits in the offsets.
        lost = closer < TRUSTED * norms
        nearest[seeds], closer[seeds], lost[seeds] = np.arange(len(seeds)), 0, False
        if lost.any():
            nearest[lost], distances = Centroids(points[order[seeds]].astype(float)).nearest(points[order[lost]])
            closer[lost] = distances**2
        labels = np.where(closer < squares, nearest + count, labels)
        squares, count = np.minimum(closer, squares), count + len(seeds)

    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return labels[places], (squares + spreads)[places]


def _evenly(cells: Cells, size: int) -> Cells:
    """At most `size` of the rows, at even steps of weight."""
    if len(cells.weights) <= size:
        return cells
    within = np.cumsum(cells.weights)
    step = within[-1] / size
    chosen, times = np.unique(np.searchsorted(within, (np.arange(size) + 0.5) * step), return_counts=True)
    return cells.rows(chosen)._replace(weights=times * step)


def _nearest_in_region(offsets: Offsets, norms: Floats, bounds: Indices, seeds: Indices) -> tuple[Indices, Floats]:
    """Each point's nearest seed and squared distance from it, which is infinite if its region has none.

    `offsets` are from the regions' first seeds, and have the squared `norms`. Region r is the rows from `bounds[r]` to
    `bounds[r + 1]`, and `seeds` are ascending rows.
    """
    slopes, bias = -2 * offsets(seeds).T, norms[seeds]
    nearest, scores = np.zeros(len(norms), dtype=np.intp), np.full(len(norms), np.inf)
    regions = zip(pairwise(bounds.tolist()), pairwise(np.searchsorted(seeds, bounds).tolist()), strict=True)
    for (lo, hi), (first, stop) in regions:
        for part in chunks(hi, stop - first + len(slopes), lo) if first < stop else ():
            table = offsets(part).dot(slopes[:, first:stop])
            table += bias[first:stop]
            best = table.argmin(axis=1)
            nearest[part], scores[part] = best + first, table[np.arange(len(best)), best]
    return nearest, np.maximum(scores + norms, 0)


def _refined(cells: Cells, rows: Indices, labels: Indices) -> Cells:
    """The cells that the labels of these rows make.

    In many dimensions a single seed is mostly noise, and its cell mixes clusters. One Lloyd step parts them again.
    """
    merged = _merged(cells, rows, labels)
    if cells.centers.shape[1] < MANY_DIMENSIONS or len(merged.weights) > MOST_REFINED:
        return merged
    labels = Centroids(merged.centers).nearest(cells.centers)[0][rows]
    del merged  # In many dimensions it is large.
    return _merged(cells, rows, labels)


def _merged(cells: Cells, rows: Indices, labels: Indices) -> Cells:
    """One cell for each label that occurs."""
    labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
    totals = np.bincount(labels, cells.weights[rows]).astype(float)
    # Offsets from one of the cell's points keep their digits where the points themselves are far from the origin.
    anchors = np.empty(len(totals), dtype=np.intp)
    anchors[labels] = rows
    centers = cells.centers.take(anchors, axis=0).astype(float, copy=False)
    order = by_label(labels, len(totals))
    rows, labels = rows[order], labels[order]
    shares, shift, squares = cells.weights[rows] / totals[labels], np.zeros(centers.shape), np.zeros(len(totals))
    for part in chunks(len(rows), centers.shape[1]):
        offsets, own = _less(cells.centers, rows[part], centers, labels[part]), labels[part]
        starts, present = np.searchsorted(own, np.arange(own[0], own[-1] + 1)), slice(own[0], own[-1] + 1)
        spreads = squared_norms(offsets) + cells.radii[rows[part]] ** 2
        squares[present] += np.add.reduceat(shares[part] * spreads, starts)
        offsets *= shares[part, None]
        shift[present] += np.add.reduceat(offsets, starts)
    centers += shift
    return Cells(centers, totals, np.sqrt(np.maximum(squares - squared_norms(shift), 0)))


def _offsets(points: Rows, rows: Indices, centers: Floats, labels: Indices) -> Offsets:
    """Gives any part of `_less`."""
    if points.size <= HELD_VALUES:
        return _less(points, rows, centers, labels).__getitem__
    return lambda part: _less(points, rows[part], centers, labels[part])


def _less(points: Rows, rows: Indices, centers: Floats, labels: Indices) -> Floats:
    """Those rows, each less the centre of its label."""
    offsets = centers.take(labels, axis=0)
    np.subtract(points.take(rows, axis=0), offsets, offsets)
    return offsets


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


def _thin(points: Rows, scale: Floats | None, size: int, rng: np.random.Generator) -> tuple[Rows, Floats]:
    """Keep about `size` points, far ones more surely, and weigh each by how unlikely it was to be kept."""
    landmarks = np.asarray(scaled(points[rng.integers(len(points), size=32)], scale), float)
    distances = Centroids(landmarks, scale=scale).nearest(points)[1]
    odds = importance(np.ones(len(points)), distances**2)
    chance = np.minimum(odds * (size / odds.sum()), 1)
    kept = rng.random(len(points)) < chance
    return points[kept], len(points) / chance[kept] / (1 / chance[kept]).sum()
