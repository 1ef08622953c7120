"""What the questions for a sample share: each peer merges the samples that it gets, and cuts them back to size."""

from collections.abc import Callable, Collection
from typing import Annotated, ClassVar, NamedTuple, Protocol

import numpy as np
from msgspec import Meta

from peerd import limits
from peerd.core.effects import Lane
from peerd.core.local import Local
from peerd.core.questions.question import Answers, Question
from peerd.errors import ProtocolError
from peerd.model import Count, Length, to_supersede
from peerd.numerics import sampling
from peerd.numerics.sampling import Cells
from peerd.wire.arrays import Array, Packed, expect, narrow
from peerd.wire.messages import Result

MAX_WEIGHT = 1e30  # Times the square of any length, it stays far from overflow.


class Sample(Result, frozen=True, tag=1):
    peers: Count
    version: Count
    points: Packed
    weights: Array
    radii: Array | None = None  # None if each row is a single point.
    error: Length = 0.0  # How far rounding has moved a row, at most.

    def cells(self, dim: int) -> Cells:
        points = self.points.points(dim)
        radii = np.zeros(len(points)) if self.radii is None else expect(self.radii, len(points))
        return Cells(points, expect(self.weights, len(points)), radii)


class Covering(Protocol):
    @property
    def peers(self) -> int: ...
    @property
    def version(self) -> int: ...


class Coverage(NamedTuple):
    """How many peers an answer covers, and the highest model version among them."""

    peers: int
    version: int

    @classmethod
    def of(cls, parts: Collection[Covering]) -> "Coverage":
        peers = min(sum(part.peers for part in parts), limits.MAX_COUNT)
        return cls(peers, max(to_supersede(part.version) for part in parts))


class SamplingQuestion(Question[Sample], frozen=True):
    result = Sample
    lane: ClassVar[Lane] = "search"

    size: Annotated[int, Meta(ge=1, le=limits.MAX_SAMPLE_VALUES)]  # The most rows in an answer.

    def reduced(self, cells: Cells, rng: np.random.Generator) -> Cells:
        """At most `size` rows that stand for these."""
        return sampling.condense(cells, self.size, rng)

    def work(self, rows: int, dim: int) -> float:
        """About how many arithmetic steps it takes to reduce so many rows."""
        return rows * (dim + 4)

    def tolerance(self, cells: Cells) -> float:
        """How far rounding may move a row."""
        return 0.0

    def pack(self, cells: Cells) -> Packed:
        return Packed.of(cells.centers, self.tolerance(cells))

    def packed(self, cells: Cells, coverage: Coverage, error: float = 0.0) -> Sample:
        """`error` is how far earlier rounding has moved the rows."""
        points = self.pack(cells)
        radii = narrow(cells.radii, 1e-3 * (cells.radii + cells.radii.mean())) if cells.radii.any() else None
        weights = narrow(cells.weights, np.where(cells.weights % 1, 1e-3 * cells.weights, 0))
        return Sample(*coverage, points, weights, radii, error + points.error(cells.centers))

    def receive(self, local: Local) -> None:
        if self.size * local.window.dim > limits.MAX_SAMPLE_VALUES:
            raise ProtocolError("a wave asks for too large a sample")

    def check(self, local: Local, answer: Sample) -> None:
        points, weights, radii = answer.cells(local.window.dim)
        if len(points) > self.size:
            raise ProtocolError("its sample is larger than was asked")
        lengths = max(np.abs(points).max(initial=0), radii.max(initial=0), answer.error)
        if lengths > limits.MAX_LENGTH or not ((weights > 0) & (weights < MAX_WEIGHT) & (radii >= 0)).all():
            raise ProtocolError("its sample cannot come from any points")

    def merge(self, local: Local, wave: int, answers: Answers[Sample], done: Callable[[Sample], None]) -> None:
        samples, dim = list(answers.values()), local.window.dim
        if len(samples) == 1:
            done(samples[0])
            return
        rng = local.context.job_rng()

        def run() -> Sample:
            cells = self.reduced(Cells.joined([sample.cells(dim) for sample in samples]), rng)
            return self.packed(cells, Coverage.of(samples), max(sample.error for sample in samples))

        local.context.compute(self.work(sum(len(sample.weights) for sample in samples), dim), run, done, self.lane)
