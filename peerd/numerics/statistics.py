"""A window's sufficient statistics: sums over its points, kept up to date in batches.

The ring is cut into blocks, and a block that changed is summed afresh. Nothing is ever subtracted, so a huge value
leaves no trace once it has left the window, and a point that came and went between two updates is never assigned.
"""

import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from peerd.numerics import Floats, Rows
from peerd.numerics.assign import Centroids
from peerd.numerics.window import Window


class Statistic(ABC):
    """Something that adds up over points. Its sums are an array of this `shape`."""

    def __init__(self, shape: tuple[int, int], work: int, chunk: int) -> None:
        """A point costs about `work` arithmetic steps, and `chunk` points are best summed at once."""
        self.shape, self.work, self.chunk = shape, work, chunk

    @abstractmethod
    def sums(self, points: Rows, runs: int) -> Rows:
        """The sums over each of `runs` equal runs of the points, one after another along a first axis."""

    def total(self, points: Rows) -> Floats:
        """The sums over any number of points, with temporaries no larger than a chunk."""
        total = np.zeros(self.shape)
        for lo in range(0, len(points), self.chunk):
            total += self.sums(points[lo : lo + self.chunk], 1)[0]
        return total


class ClusterSums(Statistic):
    """The table of sums that `adding` describes."""

    def __init__(self, centroids: Centroids) -> None:
        k, dim = centroids.centers.shape
        super().__init__(centroids.shape, (k + 16) * (dim + 4), centroids.chunk)
        self._centroids = centroids

    def sums(self, points: Rows, runs: int) -> Rows:
        return self._centroids.tables(points, runs)


@dataclass(slots=True)
class Update:
    """It may run on another thread. `work` estimates its arithmetic steps."""

    work: int
    steps: Iterable[int]  # Each gives a row of the ring, and on being resumed sums some rows from there.
    total: Callable[[], Floats]  # The window's sums, once the steps are done.

    def run(self) -> Floats:
        for _ in self.steps:
            pass
        return self.total()


def in_one_pass(updates: Sequence[Update]) -> list[Floats]:
    """The updates go along the ring side by side, so that each row comes from memory once and then from the cache."""
    for _ in heapq.merge(*(update.steps for update in updates)):
        pass
    return [update.total() for update in updates]


class WindowStatistics:
    def __init__(self, window: Window, statistic: Statistic) -> None:
        self._window = window
        self._statistic = statistic
        # This size balances summing one block against adding up all of them.
        self._size = max(2 * math.isqrt(window.capacity), 8 * statistic.shape[0])
        self._blocks = np.zeros((-(-window.capacity // self._size), *statistic.shape))
        self._run = max(statistic.chunk // self._size, 1)  # Blocks that are best summed in one step.
        self._block_work = self._size * statistic.work
        self._start = self._end = window.start

    @property
    def stale(self) -> bool:
        return self._end != self._window.end or self._start != self._window.start

    def update(self) -> Update:
        """Plan the next update. It must have run before another is planned.

        Points that arrive meanwhile may show in its result. Their blocks are stale again, so the next update is right.
        """
        window, size = self._window, self._size
        block, into = divmod(self._end % window.capacity, size)
        full = len(window) == window.capacity  # Then every point that left was overwritten by one that came.
        if full and window.end - self._end <= min(size, window.capacity - block * size) - into:
            self._start, self._end = window.start, window.end
            return Update(self._block_work + self._blocks.size, self._sum_one(block), self._total)

        changed, held = self._blocks_of(max(self._end, window.start), window.end), [slice(0, window.capacity)]
        if not full:
            changed += self._blocks_of(self._start, min(window.start, self._end))
            held = window.spans(window.start, window.end)
        self._start, self._end = window.start, window.end

        work = sum(stop - first for first, stop in changed) * self._block_work + self._blocks.size
        return Update(work, self._sum(sorted(changed), held), self._total)

    def _total(self) -> Floats:
        table: Floats = np.add.reduce(self._blocks)
        return table

    def _sum_one(self, block: int) -> Iterator[int]:
        """The usual update on a slow stream, in as few steps as can be."""
        yield (lo := block * self._size)
        self._blocks[block] = self._statistic.sums(self._window.ring[lo : lo + self._size], 1)

    def _blocks_of(self, lo: int, hi: int) -> list[tuple[int, int]]:
        """The ranges of blocks that hold positions `lo` to `hi`."""
        spans = self._window.spans(lo, hi) if lo < hi else []
        return [(span.start // self._size, -(-span.stop // self._size)) for span in spans]

    def _sum(self, ranges: list[tuple[int, int]], held: list[slice]) -> Iterator[int]:
        """Sum ranges of blocks afresh, over the rows that are `held`."""
        for first, stop in ranges:
            self._blocks[first:stop] = 0
            for span in held:
                lo, hi = max(span.start, first * self._size), min(span.stop, stop * self._size)
                while lo < hi:  # Several whole blocks at once, or a part of one.
                    yield lo
                    block, into = divmod(lo, self._size)
                    count = 1 if into else min((hi - lo) // self._size, self._run) or 1
                    rows = self._window.ring[lo : min(hi, (block + count) * self._size)]
                    blocks = self._blocks[block : block + count]
                    blocks += self._statistic.sums(rows, count)
                    lo += len(rows)
