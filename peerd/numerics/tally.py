"""A window's table of sums about fixed centroids, kept up to date in batches.

The ring is cut into blocks, and a block that changed is summed afresh. Nothing is ever subtracted, so a huge value
leaves no trace once it has left the window, and a point that came and went between two updates is never assigned.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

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
    def __init__(self, window: Window, centers: Floats) -> None:
        self._window = window
        self._centroids = Centroids(centers)
        k, dim = centers.shape
        # This size balances summing one block against adding up all of them.
        self._size = max(2 * math.isqrt(window.capacity), 8 * k)
        self._blocks = np.zeros((-(-window.capacity // self._size), k, dim + 3))
        self._block_work = self._size * (k + 16) * (dim + 4)
        self._start = self._end = window.start

    @property
    def stale(self) -> bool:
        return self._end != self._window.end or self._start != self._window.start

    def update(self) -> Update:
        """Plan the next update. It must have run before another is planned.

        Points that arrive meanwhile may show in its result. Their blocks are stale again, so the next update is right.
        """
        window = self._window
        changed, held = self._blocks_of(max(self._end, window.start), window.end), None
        # In a full ring, every point that left was overwritten by one that came.
        if len(window) < window.capacity:
            changed |= self._blocks_of(self._start, min(window.start, self._end))
            held = window.spans(window.start, window.end)
        self._start, self._end = window.start, window.end

        def run() -> Floats:
            for block in changed:
                self._blocks[block] = self._centroids.sums(self._points(block, held))
            table: Floats = np.add.reduce(self._blocks)
            return table

        return Update(len(changed) * self._block_work + self._blocks.size, run)

    def _blocks_of(self, lo: int, hi: int) -> set[int]:
        blocks: set[int] = set()
        if lo < hi:
            for span in self._window.spans(lo, hi):
                blocks.update(range(span.start // self._size, (span.stop - 1) // self._size + 1))
        return blocks

    def _points(self, block: int, held: list[slice] | None) -> Floats:
        ring, lo, hi = self._window.ring, block * self._size, (block + 1) * self._size
        if held is None:
            return ring[lo:hi]
        parts = [ring[max(lo, span.start) : min(hi, span.stop)] for span in held]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
