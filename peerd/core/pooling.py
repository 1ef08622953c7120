"""The outline of a wave that returns a sample: each peer pools the samples that it gets, and cuts them back to size."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from peerd import limits
from peerd.core.context import Context
from peerd.core.tree.links import Link
from peerd.errors import ProtocolError
from peerd.model import to_outbid
from peerd.numerics import Floats, Rows
from peerd.wire.arrays import expect
from peerd.wire.messages import Sample, Sums

MAX_WEIGHT = 1e30  # Times the square of any length, it stays far from overflow.

Pool = Callable[[], tuple[Rows, Floats]]  # Gives rows and their weights. It copies them, so a job calls it.


class Coverage(NamedTuple):
    """How many peers an answer covers, and the highest model version among them."""

    peers: int
    version: int

    @classmethod
    def of(cls, parts: Collection[Sums | Sample]) -> "Coverage":
        peers = min(sum(part.peers for part in parts), limits.MAX_COUNT)
        return cls(peers, max(to_outbid(part.version) for part in parts))


class PoolingWave(ABC):
    kind = Sample

    def __init__(self, context: Context, size: int, width: int) -> None:
        """A sample has at most `size` rows, of `width` values each."""
        if size * context.settings.dim > limits.MAX_SAMPLE_VALUES:
            raise ProtocolError("a wave asks for too large a sample")
        self._context, self._size, self._width = context, size, width

    def check(self, part: Sample) -> None:
        rows = expect(part.points, -1, self._width)
        weights = expect(part.weights, len(rows))
        if len(rows) > self._size:
            raise ProtocolError("its sample is larger than was asked")
        if np.abs(rows).max(initial=0) > limits.MAX_LENGTH or not ((weights > 0) & (weights < MAX_WEIGHT)).all():
            raise ProtocolError("its sample cannot come from any points")

    def merge(self, parts: dict[Link | None, Sample], done: Callable[[Sample], None]) -> None:
        samples = list(parts.values())

        def pool() -> tuple[Floats, Floats]:
            rows = np.concatenate([sample.points for sample in samples], dtype=float)
            return rows, np.concatenate([sample.weights for sample in samples], dtype=float)

        if len(samples) == 1:
            done(samples[0])
        else:
            self._reduce(pool, sum(len(sample.points) for sample in samples), Coverage.of(samples), done)

    @abstractmethod
    def _reduce(self, pool: Pool, rows: int, coverage: Coverage, done: Callable[[Sample], None]) -> None:
        """Make one sample of a pool that has this many `rows`."""
