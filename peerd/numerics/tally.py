"""A window's table of sums about fixed centroids, kept up to date in batches.

The ring is cut into blocks, and a block that changed is summed afresh. Nothing is ever subtracted, so a huge value
leaves no trace once it has left the window, and a point that came and went between two updates is never assigned.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from peerd.numerics import Floats
from peerd.numerics.assign import Centroids
from peerd.numerics.window import Window


@dataclass(slots=True)
class Update:
    """`run` gives the window's table, and may be called on another thread. `work` estimates its arithmetic steps."""

    work: int
    run: Callable[[], Floats]


class Tally:
    """A point's part in the table is right to within the length `slack`."""

    def __init__(self, window: Window, centers: Floats, slack: float = 0.0) -> None:
        self._window = window
        self._centroids = Centroids(centers, slack)
        k, dim = centers.shape
        # This size balances summing one block against adding up all of them.
        self._size = max(2 * math.isqrt(window.capacity), 8 * k)
        self._blocks = np.zeros((-(-window.capacity // self._size), k, dim + 3))
        self._run = max(self._centroids.chunk // self._size, 1)  # Blocks that are best summed in one step.
        self._block_work = self._size * (k + 16) * (dim + 4)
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
            return Update(self._block_work + self._blocks.size, partial(self._sum_one, block))

        changed, held = self._blocks_of(max(self._end, window.start), window.end), [slice(0, window.capacity)]
        if not full:
            changed += self._blocks_of(self._start, min(window.start, self._end))
            held = window.spans(window.start, window.end)
        self._start, self._end = window.start, window.end

        def run() -> Floats:
            for first, stop in changed:
                self._sum(first, stop, held)
            table: Floats = np.add.reduce(self._blocks)
            return table

        return Update(sum(stop - first for first, stop in changed) * self._block_work + self._blocks.size, run)

    def _sum_one(self, block: int) -> Floats:
        """The usual update on a slow stream, in as few steps as can be."""
        rows = self._window.ring[block * self._size : (block + 1) * self._size]
        self._blocks[block] = self._centroids.tables(rows, 1)
        table: Floats = np.add.reduce(self._blocks)
        return table

    def _blocks_of(self, lo: int, hi: int) -> list[tuple[int, int]]:
        """The ranges of blocks that hold positions `lo` to `hi`."""
        spans = self._window.spans(lo, hi) if lo < hi else []
        return [(span.start // self._size, -(-span.stop // self._size)) for span in spans]

    def _sum(self, first: int, stop: int, held: list[slice]) -> None:
        """Sum a range of blocks afresh, over the rows that are `held`."""
        self._blocks[first:stop] = 0
        for span in held:
            lo, hi = max(span.start, first * self._size), min(span.stop, stop * self._size)
            while lo < hi:  # Several whole blocks at once, or a part of one.
                block, into = divmod(lo, self._size)
                count = 1 if into else min((hi - lo) // self._size, self._run) or 1
                rows = self._window.ring[lo : min(hi, (block + count) * self._size)]
                blocks = self._blocks[block : block + count]
                blocks += self._centroids.tables(rows, count)
                lo += len(rows)
