"""Weighted k-means on a sample. With fewer than k distinct points there are fewer centroids."""

import math
from dataclasses import dataclass

import numpy as np

from peerd.numerics import Floats, Indices
from peerd.numerics.assign import COST, COUNT, Centroids, moved, steps
from peerd.numerics.distances import Distances

MAX_STEPS = 100
SETTLED = 1e-4  # Lloyd's algorithm stops once a step saves less than this share of the cost.
STARTS = 6
SWAP_CANDIDATES = 16
SWAP_PATIENCE = 3
LOYALTY = 0.005  # Fresh centroids must be this much cheaper than the current ones, whose ids users rely on.


@dataclass(frozen=True, slots=True)
class Solution:
    centers: Floats
    cost: float


def lloyd(points: Floats, weights: Floats, centers: Floats) -> Solution:
    """Lloyd's algorithm. A centroid with no points stays where it is."""
    for _ in range(MAX_STEPS):
        table = Centroids(centers).sums(points, weights)
        shift = steps(table)
        centers = centers + shift
        before, after = table[:, COST].sum(), moved(table, shift)[:, COST].sum()
        if after >= before * (1 - SETTLED):
            break
    return Solution(centers, float(after))


def search(points: Floats, weights: Floats, k: int, current: Floats | None, rng: np.random.Generator) -> Floats:
    """The best centroids found from the current ones and from k-means++ starts, each improved by swaps."""
    problem = _Problem(points, weights, k, rng)
    best = problem.swap(min((problem.settle(None) for _ in range(STARTS)), key=lambda found: found.cost))
    if current is not None and len(current) <= k:
        kept = problem.swap(problem.settle(current))
        if kept.cost <= best.cost * (1 + LOYALTY):
            best = kept
    return problem.occupied(best.centers)


def seed(points: Floats, weights: Floats, k: int, current: Floats | None, rng: np.random.Generator) -> Floats:
    """The paper's search: Lloyd's algorithm once, from the current centroids."""
    problem = _Problem(points, weights, k, rng)
    return problem.occupied(problem.settle(current if current is None else current[:k]).centers)


class _Problem:
    def __init__(self, points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> None:
        self._points, self._weights, self._k, self._rng = points, weights, k, rng
        self._distances = Distances(points)

    def occupied(self, centers: Floats) -> Floats:
        return centers[Centroids(centers).sums(self._points, self._weights)[:, COUNT] > 0]

    def settle(self, centers: Floats | None) -> Solution:
        """Fill up to k centroids by greedy k-means++, then run Lloyd's algorithm."""
        centers = self._points[self._pick(self._weights, 1)] if centers is None else self.occupied(centers)
        nearest = self._distances.to(centers).min(axis=0)
        while len(centers) < self._k and nearest.any():
            candidates = self._points[self._pick(self._weights * nearest, 2 + int(2 * math.log(self._k)))]
            outcomes = np.minimum(self._distances.to(candidates), nearest)
            best = (outcomes @ self._weights).argmin()
            centers, nearest = np.vstack([centers, candidates[best]]), outcomes[best]
        return lloyd(self._points, self._weights, centers)

    def swap(self, solution: Solution) -> Solution:
        """Move one centroid at a time to where it is needed more: the way out of the local optima that Lloyd keeps."""
        failures = 0
        while failures < SWAP_PATIENCE and len(solution.centers) > 1:
            squares = self._distances.to(solution.centers)
            own = squares.argmin(axis=0), np.arange(len(self._points))
            nearest, members = squares[own], np.zeros_like(squares)
            squares[own], members[own] = np.inf, self._weights
            second = squares.min(axis=0)
            if not nearest.any():
                break
            candidates = self._points[self._pick(self._weights * nearest, SWAP_CANDIDATES)]
            reach = self._distances.to(candidates)
            with_all, without_own = np.minimum(reach, nearest), np.minimum(reach, second)
            costs = (with_all @ self._weights)[:, None] + (without_own - with_all) @ members.T
            candidate, dropped = divmod(int(np.argmin(costs)), len(squares))
            centers = solution.centers.copy()
            centers[dropped] = candidates[candidate]
            trial = lloyd(self._points, self._weights, centers)
            if trial.cost < solution.cost * (1 - LOYALTY):
                solution, failures = trial, 0
            else:
                failures += 1
        return solution

    def _pick(self, odds: Floats, count: int) -> Indices:
        bounds = np.cumsum(odds)
        picks: Indices = np.searchsorted(bounds, (1 - self._rng.random(count)) * bounds[-1])
        return picks
