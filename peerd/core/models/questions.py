"""What the root asks in order to make a model, and what a peer asks of the root."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Protocol, cast

import numpy as np
from msgspec import Meta

from peerd import limits
from peerd.core.local import Local
from peerd.core.models.messages import KMEANS, MEAN, ModelMonitorNumber
from peerd.core.questions.question import Answers, Question
from peerd.core.questions.samples import Coverage, Sample, SamplingQuestion
from peerd.core.tree.links import Link
from peerd.errors import ProtocolError
from peerd.model import Count, Length, Model, Positive, check_scale
from peerd.numerics import Floats, sampling
from peerd.numerics.assign import COST, COUNT, DISTANCE, Centroids, moved
from peerd.numerics.sampling import Cells
from peerd.numerics.scales import scaled
from peerd.numerics.statistics import ClusterSums
from peerd.wire.arrays import Array, Packed, expect, narrow
from peerd.wire.messages import Result

RELATIVE_ROUNDING = 1e-3  # Of a cluster's own size, which after a shift may be far under the asker's tolerance.
SAMPLE_ROUNDING = 0.5  # Of the distance between neighbouring rows.
LEAST_ROWS = 16  # However few of all the points a subtree holds, it may hold clusters of its own.


class Sums(Result, frozen=True, tag=0):
    """For each centroid, the number of points, and a row of their mean offset, mean distance and RMS distance.

    If the question has a reach, `counts` ends with the number of outliers.
    """

    peers: Annotated[int, Meta(ge=1, le=limits.MAX_COUNT)]
    version: Count  # The highest that the wave met.
    counts: Annotated[tuple[Count, ...], Meta(max_length=limits.MAX_K + 1)]
    means: Array

    @classmethod
    def of(cls, table: Floats, k: int, coverage: Coverage, tolerance: float = 0.0) -> "Sums":
        counts = table[:, COUNT]
        means = np.delete(table[:k], COUNT, axis=1) / np.maximum(counts[:k], 1)[:, None]
        means[:, COST] = np.sqrt(means[:, COST])
        if tolerance:
            means = narrow(means, np.minimum(tolerance, RELATIVE_ROUNDING * means[:, DISTANCE + 1, None]))
        return cls(*coverage, tuple(min(int(count), limits.MAX_COUNT) for count in counts.tolist()), means)

    @classmethod
    def merged(cls, parts: list["Sums"], tolerance: float) -> "Sums":
        table = np.sum([part.table() for part in parts], axis=0)
        return cls.of(table, len(parts[0].means), Coverage.of(parts), tolerance)

    def table(self) -> Floats:
        k, counts = len(self.means), np.array(self.counts, dtype=float)
        table = np.zeros((len(counts), self.means.shape[1] + 1))
        table[:k, :COUNT], table[:k, COST] = self.means[:, :-1], self.means[:, -1].astype(float) ** 2
        table[:, COUNT] = 1
        table *= counts[:, None]
        return table

    def check(self, k: int, rows: int, dim: int) -> None:
        means = expect(self.means, k, dim + 2)
        if len(self.counts) != rows or means[:, -2:].min() < 0 or np.abs(means).max() > limits.MAX_LENGTH:
            raise ProtocolError("its sums cannot come from any points")


@dataclass(frozen=True, slots=True)
class SumsWave:
    """A sums wave as this peer saw it: the answers that came in, and the one that went out."""

    centers: Floats
    parts: Answers[Sums]
    total: Sums

    def table(self, sums: Sums, centers: Floats) -> Floats:
        """One of the answers, moved to other centres."""
        return moved(sums.table(), centers - self.centers)

    def through(self, child: Link | None) -> Sums | None:
        """What came over a child's link or, with None, what went to the parent."""
        return self.total if child is None else self.parts.get(child)


class Rebuilt(Result, frozen=True, tag=3):
    built: bool


class Holder(Protocol):
    """What these questions need of the monitor that they name."""

    model: Model | None

    @property
    def version(self) -> int: ...
    def rebuilding(self) -> None: ...
    def reviewing(self) -> None: ...
    def answered(self, number: int, wave: SumsWave) -> None: ...
    def asked(self, question: "RebuildQuestion", done: Callable[[Rebuilt | None], None]) -> None: ...


def _holder(local: Local, number: int) -> Holder:
    return cast(Holder, local.monitors[number])


class RebuildQuestion(Question[Rebuilt], frozen=True, tag=4):
    """Asks the root for a new model. A request or a merge is answered when that is out, and any other cause at once.

    `divergent` is a model that the new one must supersede. With `insists`, it also hands down its ids and its scale.
    """

    result = Rebuilt
    route = "to the root"

    monitor: ModelMonitorNumber
    cause: Literal["request", "merge", "size", "refresh", "review"]
    divergent: Model | None = None
    insists: bool = False

    def receive(self, local: Local) -> None:
        if self.divergent:
            self.divergent.check(local.window.dim)

    def answer(self, local: Local, done: Callable[[Rebuilt | None], None]) -> None:
        if local.tree.position.parent:
            done(None)
        else:
            _holder(local, self.monitor).asked(self, done)


REBUILDS = (
    RebuildQuestion(MEAN, "request"),
    RebuildQuestion(KMEANS, "request"),
)  # The mean first: it measures the scale.


class SumsQuestion(Question[Sums], frozen=True, tag=0):
    """One exact Lloyd step over every window."""

    result = Sums
    route = "from the root"

    monitor: ModelMonitorNumber
    centers: Packed
    tolerance: Length  # How far a value in the answer may be rounded.
    reach: Positive | None = None
    scale: Array | None = None

    def receive(self, local: Local) -> None:
        centers = self.centers.points(local.window.dim)
        if not 0 < len(centers) <= limits.MAX_K or centers.size > limits.MAX_MODEL_VALUES:
            raise ProtocolError("a wave asks about no centroids, or too many")
        check_scale(self.scale, local.window.dim)
        _holder(local, self.monitor).rebuilding()

    def answer(self, local: Local, done: Callable[[Sums | None], None]) -> None:
        centers, coverage = self.centers.points(local.window.dim), Coverage(1, _holder(local, self.monitor).version)
        _sum(local, centers, self.reach, self.scale, lambda table: done(Sums.of(table, len(centers), coverage)))

    def check(self, local: Local, answer: Sums) -> None:
        k = len(self.centers.offsets)
        answer.check(k, k + (self.reach is not None), local.window.dim)

    def merge(self, local: Local, wave: int, answers: Answers[Sums], done: Callable[[Sums], None]) -> None:
        total = Sums.merged(list(answers.values()), self.tolerance)
        _holder(local, self.monitor).answered(wave, SumsWave(self.centers.points(local.window.dim), answers, total))
        done(total)


class ProfileQuestion(Question[Sums], frozen=True, tag=5):
    """The sums under the present k-means model, without the offsets. Only peers that hold this version answer."""

    result = Sums
    route = "from the root"
    monitor: ClassVar[int] = KMEANS

    version: Count
    k: Annotated[int, Meta(ge=1, le=limits.MAX_K)]
    trimmed: bool

    def answer(self, local: Local, done: Callable[[Sums | None], None]) -> None:
        holder = _holder(local, self.monitor)
        if (model := holder.model) is None or self != self.about(model):
            done(None)
            return
        holder.reviewing()
        coverage = Coverage(1, holder.version)
        _sum(
            local,
            model.centers,
            model.reach,
            model.scale,
            lambda table: done(Sums.of(table[:, DISTANCE:], self.k, coverage)),
        )

    def check(self, local: Local, answer: Sums) -> None:
        answer.check(self.k, self.k + self.trimmed, 0)

    def merge(self, local: Local, wave: int, answers: Answers[Sums], done: Callable[[Sums], None]) -> None:
        done(Sums.merged(list(answers.values()), math.inf))

    @classmethod
    def about(cls, model: Model) -> "ProfileQuestion":
        return cls(model.version, len(model.ids), model.reach is not None)


def _sum(
    local: Local, centers: Floats, reach: float | None, scale: Floats | None, done: Callable[[Floats], None]
) -> None:
    points, statistic = local.window.unordered(), ClusterSums(Centroids(centers, reach=reach, scale=scale))
    local.context.compute(len(points) * statistic.work, lambda: statistic.total(points), done)


class SampleQuestion(SamplingQuestion, frozen=True, tag=1):
    """Weighted points that stand for every window, for k-means to search.

    A subtree of n points answers with about `size · √(n / points)` cells, or with `size` draws if `uniform`.
    """

    route = "from the root"
    monitor: ClassVar[int] = KMEANS

    points: Count
    uniform: bool
    scale: Array | None = None

    def receive(self, local: Local) -> None:
        SamplingQuestion.receive(self, local)
        check_scale(self.scale, local.window.dim)
        _holder(local, self.monitor).rebuilding()

    def answer(self, local: Local, done: Callable[[Sample | None], None]) -> None:
        points, rng = local.window.unordered(), local.context.job_rng()
        coverage = Coverage(1, _holder(local, self.monitor).version)

        def run() -> Sample:
            if not self.uniform:
                return self.packed(
                    sampling.condense_points(points, self.scale, self._cells(len(points)), rng), coverage
                )
            drawn = sampling.uniform(points, np.ones(len(points)), self.size, rng)
            return self.packed(Cells.of(scaled(drawn.centers, self.scale), drawn.weights), coverage)

        local.context.compute(self.work(len(points), local.window.dim), run, done, self.lane)

    def work(self, rows: int, dim: int) -> float:
        return rows * (1 if self.uniform else 8 * math.isqrt(self.size)) * (dim + 4)

    def reduced(self, cells: Cells, rng: np.random.Generator) -> Cells:
        if self.uniform:
            return sampling.uniform(cells.centers, cells.weights, self.size, rng)
        return sampling.condense(cells, self._cells(cells.weights.sum()), rng)

    def tolerance(self, cells: Cells) -> float:
        # It comes from the rows themselves. The last model's ε may be far too wide for the data that is there now.
        return SAMPLE_ROUNDING * sampling.spacing(cells.centers)

    def _cells(self, points: float) -> int:
        part = min(points / self.points, 1) if self.points else 1
        return max(math.ceil(self.size * math.sqrt(part)), min(self.size, LEAST_ROWS))


class SpreadQuestion(SamplingQuestion, frozen=True, tag=6):
    """Points drawn evenly from all windows, in the user's units, from which the root measures the scale.

    A subtree of n points answers with about `size · n / points` of them.
    """

    route = "from the root"
    lane = "sums"  # The mean must not wait for a search.
    monitor: ClassVar[int] = MEAN

    points: Count

    def answer(self, local: Local, done: Callable[[Sample | None], None]) -> None:
        points, holder = local.window.unordered(), _holder(local, self.monitor)
        holder.reviewing()
        drawn = sampling.uniform(points, np.ones(len(points)), self._draws(len(points)), local.context.rng)
        done(self.packed(drawn, Coverage(1, holder.version)))

    def reduced(self, cells: Cells, rng: np.random.Generator) -> Cells:
        # The children have already drawn their shares, and drawing again would only add noise.
        return (
            cells if len(cells.weights) <= self.size else sampling.uniform(cells.centers, cells.weights, self.size, rng)
        )

    def pack(self, cells: Cells) -> Packed:
        """Each field keeps a thousandth of its own range, however small its unit is."""
        if not len(cells.weights):
            return Packed(None, cells.centers)
        low, high = np.quantile(cells.centers, [0.02, 0.98], axis=0)
        return Packed(None, narrow(cells.centers, (high - low + np.abs(cells.centers - low)) / 1000))

    def _draws(self, points: int) -> int:
        return min(max(math.ceil(self.size / 2 * points / max(self.points, 1)), LEAST_ROWS), self.size)
