"""How a peer answers the two waves of a rebuild: sums for given centroids, and a sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from peerd import limits
from peerd.core.context import Context
from peerd.core.pooling import Coverage, Pool, PoolingWave
from peerd.core.tree.links import Link
from peerd.errors import ProtocolError
from peerd.numerics import Floats
from peerd.numerics.assign import COST, COUNT, DISTANCE, Centroids, moved
from peerd.numerics.sampling import condense, uniform
from peerd.numerics.window import Window
from peerd.wire.arrays import expect, narrow
from peerd.wire.messages import Sample, SampleQuestion, Sums, SumsQuestion

RELATIVE_ROUNDING = 1e-3  # Of a cluster's own size, which after a shift may be far under the asker's tolerance.
LEAST_CELLS = 16  # However few of all the points a subtree holds, it may hold clusters of its own.


def table_of(sums: Sums) -> Floats:
    counts, means = np.array(sums.counts, dtype=float)[:, None], sums.means.astype(float)
    table: Floats = counts * np.hstack([means[:, :-1], np.ones_like(counts), means[:, -1:] ** 2])
    return table


@dataclass(frozen=True, slots=True)
class Answers:
    """A sums wave as this peer saw it: the answers that came in, and the one that went out."""

    centers: Floats
    parts: dict[Link | None, Sums]
    total: Sums

    def of(self, child: Link | None, centers: Floats) -> tuple[Floats, int] | None:
        """A child's sums, or with None this subtree's, moved to `centers`; and how many peers they cover."""
        sums = self.total if child is None else self.parts.get(child)
        return None if sums is None else (moved(table_of(sums), centers - self.centers), sums.peers)


class SumsWave:
    """One exact Lloyd step over every window."""

    kind = Sums

    def __init__(
        self, context: Context, window: Window, question: SumsQuestion, version: int, keep: Callable[[Answers], None]
    ) -> None:
        self._context, self._window, self._version, self._keep = context, window, version, keep
        self._tolerance = question.tolerance
        self._centers = expect(question.centers, -1, window.dim)
        if not 0 < len(self._centers) <= limits.MAX_K or self._centers.size > limits.MAX_MODEL_VALUES:
            raise ProtocolError("a wave asks about no centroids, or too many")

    def answer(self, done: Callable[[Sums | None], None]) -> None:
        points = self._window.unordered()
        self._context.compute(
            len(points) * (len(self._centers) + 16) * (self._window.dim + 4),
            lambda: Centroids(self._centers).sums(points),
            lambda table: done(_sums(table, 1, self._version, None)),
        )

    def check(self, part: Sums) -> None:
        means = expect(part.means, len(self._centers), self._window.dim + 2)
        if len(part.counts) != len(means) or means[:, -2:].min() < 0 or np.abs(means).max() > limits.MAX_LENGTH:
            raise ProtocolError("its sums cannot come from any points")

    def merge(self, parts: dict[Link | None, Sums], done: Callable[[Sums], None]) -> None:
        table = np.sum([table_of(part) for part in parts.values()], axis=0)
        total = _sums(table, *Coverage.of(parts.values()), self._tolerance)
        self._keep(Answers(self._centers, parts, total))
        done(total)


class SampleWave(PoolingWave):
    """Weighted points that stand for every window."""

    def __init__(self, context: Context, window: Window, question: SampleQuestion, version: int) -> None:
        super().__init__(context, question.size, window.dim)
        self._window, self._question, self._version = window, question, version

    def answer(self, done: Callable[[Sample | None], None]) -> None:
        points = self._window.unordered()
        self._reduce(lambda: (points, np.ones(len(points))), len(points), Coverage(1, self._version), done)

    def _reduce(self, pool: Pool, rows: int, coverage: Coverage, done: Callable[[Sample], None]) -> None:
        question, rng = self._question, self._context.job_rng()

        def run() -> Sample:
            points, weights = pool()
            if question.uniform:
                points, weights = uniform(points, weights, question.size, rng)
            else:
                part = min(weights.sum() / question.points, 1) if question.points else 1
                size = max(math.ceil(question.size * math.sqrt(part)), min(question.size, LEAST_CELLS))
                points, weights = condense(points, weights, size, rng)
            return Sample(*coverage, narrow(points, question.tolerance), narrow(weights, 0))

        self._context.compute(rows * (1 if question.uniform else question.size) * (self._width + 4), run, done)


def _sums(table: Floats, peers: int, version: int, tolerance: float | None) -> Sums:
    counts = table[:, COUNT]
    means = np.delete(table, COUNT, axis=1) / np.maximum(counts, 1)[:, None]
    means[:, COST] = np.sqrt(means[:, COST])
    if tolerance:
        means = narrow(means, np.minimum(tolerance, RELATIVE_ROUNDING * means[:, DISTANCE + 1, None]))
    return Sums(peers, version, tuple(min(int(count), limits.MAX_COUNT) for count in counts.tolist()), means)
