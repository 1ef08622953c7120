"""Trimmed, weighted k-means on a sample. With fewer than k distinct points there are fewer centroids.

Trimming leaves a given weight out of the cost: that of the rows which lie furthest from their centroids.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peerd.numerics import Floats, Indices
from peerd.numerics.distances import Distances, squared_norms
from peerd.numerics.sampling import Cells

MAX_STEPS = 100
SETTLED = 1e-4  # Lloyd's algorithm stops once a step saves less than this share of the cost.
STARTS = 9
# The part of the budget that each start trims while it seeds. Trimming all of it hides clusters that are hardly larger.
SEEDING = 1.0, 0.5, 0.0
SWAP_CANDIDATES = 16
SWAP_PATIENCE = 4
LOYALTY = 0.005  # Fresh centroids must be this much cheaper than the current ones, whose ids users rely on.


@dataclass(frozen=True, slots=True)
class Solution:
    centers: Floats
    cost: float
    kept: Floats  # Each row's weight after trimming.


def trim(squares: Floats, weights: Floats, budget: float) -> Floats:
    """The weights, less `budget` taken from the rows with the largest `squares`. A row at distance 0 is never trimmed.

    >>> trim(np.array([1.0, 9.0, 4.0]), np.array([5.0, 1.0, 5.0]), 3).tolist()
    [5.0, 0.0, 3.0]
    """
    if budget <= 0:
        return weights
    most = min(math.ceil(budget / weights.min()), len(squares))
    order = np.argpartition(squares, -most)[-most:]
    order = order[np.argsort(-squares[order])]
    order = order[squares[order] > 0]
    kept = weights.copy()
    kept[order] = np.clip(np.cumsum(weights[order]) - budget, 0, weights[order])
    return kept


class Problem:
    """k centroids for `cells`, with a weight of `budget` left out. The rows marked in `sheltered` are not trimmed."""

    def __init__(
        self,
        cells: Cells,
        k: int,
        rng: np.random.Generator,
        budget: float = 0,
        sheltered: NDArray[np.bool_] | None = None,
    ) -> None:
        self._points, self._weights, self._spreads = cells.centers, cells.weights, cells.radii**2
        self._k, self._rng, self._budget = k, rng, budget
        self._exposed = 1.0 if sheltered is None else ~sheltered
        self._distances = Distances(self._points)

    def search(self, current: Floats | None = None) -> Floats:
        """The best centroids found from the current ones and from k-means++ starts, each improved by swaps."""
        best = self._swap(
            min(
                (self._settle(None, SEEDING[start % len(SEEDING)]) for start in range(STARTS)),
                key=lambda found: found.cost,
            )
        )
        if current is not None and len(current) <= self._k:
            kept = self._swap(self._settle(current))
            if kept.cost <= best.cost * (1 + LOYALTY):
                best = kept
        return self._occupied(best.centers)

    def descend(self, current: Floats | None = None) -> Floats:
        """The paper's search: Lloyd's algorithm once, from the current centroids."""
        return self._occupied(self._settle(current if current is None else current[: self._k]).centers)

    def lloyd(self, centers: Floats) -> Solution:
        """Lloyd's algorithm. A centroid with no points stays where it is.

        The cost is that of the rows' centres alone. Their spread adds nearly the same to every solution.
        """
        rows = np.arange(len(self._points))
        for _ in range(MAX_STEPS):
            labels = self._distances.to(centers).argmin(axis=0)
            offsets = self._points - centers.take(labels, axis=0)
            squares = squared_norms(offsets)
            kept = self._trim(squares)
            members = np.zeros((len(centers), len(rows)))
            members[labels, rows] = kept
            totals = members.sum(axis=1)
            shift = members @ offsets / np.where(totals > 0, totals, 1)[:, None]
            centers = centers + shift
            cost, saved = float(kept @ squares), float(totals @ squared_norms(shift))
            if saved <= cost * SETTLED:
                break
        return Solution(centers, max(cost - saved, 0), kept)

    def _trim(self, squares: Floats, part: float = 1.0) -> Floats:
        return trim((squares + self._spreads) * self._exposed, self._weights, part * self._budget)

    def _occupied(self, centers: Floats) -> Floats:
        squares = self._distances.to(centers)
        return centers[np.bincount(squares.argmin(axis=0), self._trim(squares.min(axis=0)), len(centers)) > 0]

    def _settle(self, centers: Floats | None, part: float = 1.0) -> Solution:
        """Fill up to k centroids by greedy k-means++, trimming this `part` of the budget, and run Lloyd's algorithm."""
        centers = self._points[self._pick(self._weights, 1)] if centers is None else self._occupied(centers)
        nearest = self._distances.to(centers).min(axis=0)
        while len(centers) < self._k and (odds := (kept := self._trim(nearest, part)) * nearest).any():
            candidates = self._points[self._pick(odds, 2 + int(2 * math.log(self._k)))]
            outcomes = np.minimum(self._distances.to(candidates), nearest)
            best = (outcomes @ kept).argmin()
            centers, nearest = np.vstack([centers, candidates[best]]), outcomes[best]
        return self.lloyd(centers)

    def _swap(self, solution: Solution) -> Solution:
        """Move one centroid at a time to where it is needed more: the way out of the local optima that Lloyd keeps."""
        failures = 0
        while failures < SWAP_PATIENCE and len(solution.centers) > 1:
            squares, kept = self._distances.to(solution.centers), solution.kept
            own = squares.argmin(axis=0), np.arange(len(self._points))
            nearest, members = squares[own], np.zeros_like(squares)
            squares[own], members[own] = np.inf, kept
            second = squares.min(axis=0)
            if not (odds := kept * nearest).any():
                break
            candidates = self._points[self._pick(odds, SWAP_CANDIDATES)]
            to_candidates = self._distances.to(candidates)
            with_all, without_own = np.minimum(to_candidates, nearest), np.minimum(to_candidates, second)
            costs = (with_all @ kept)[:, None] + (without_own - with_all) @ members.T
            candidate, dropped = divmod(int(np.argmin(costs)), len(squares))
            centers = solution.centers.copy()
            centers[dropped] = candidates[candidate]
            trial = self.lloyd(centers)
            if trial.cost < solution.cost * (1 - LOYALTY):
                solution, failures = trial, 0
            else:
                failures += 1
        return solution

    def _pick(self, odds: Floats, count: int) -> Indices:
        bounds = np.cumsum(odds)
        picks: Indices = np.searchsorted(bounds, (1 - self._rng.random(count)) * bounds[-1])
        return picks
