"""A peer's latest points, in the user's units.

Every point has a position that counts from the peer's start. The window holds positions `start` to `end`, and the point
at position p lives in row `p % capacity` of the ring. The ring is float32 for as long as that loses no digit.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from peerd import limits
from peerd.numerics import Floats, Rows
from peerd.numerics.sources import Sources


class Window:
    def __init__(self, capacity: int, dim: int, max_age: float | None = None) -> None:
        self.capacity = capacity
        self.dim = dim
        self.start = 0
        self.end = 0
        narrow = capacity * dim <= limits.MAX_FLOAT32_VALUES
        # The system commits its pages only as they are written.
        self.ring: Rows = np.zeros((capacity, self.dim), np.float32 if narrow else np.float64)
        self.sources = Sources(capacity)
        self.before_overwrite: Callable[[int], None] | None = None  # Told the position below which rows will be lost.
        self._max_age = max_age
        # Runs of points that leave together: (position after the last, first arrival, last arrival).
        self._runs: deque[tuple[int, float, float]] = deque()

    def __len__(self) -> int:
        return self.end - self.start

    def add(self, rows: Rows, now: float, labels: Sequence[str | None] | None = None) -> None:
        if self.before_overwrite:
            self.before_overwrite(self.end + len(rows) - self.capacity)
        count, rows = len(rows), rows[-self.capacity :]
        if rows.itemsize > self.ring.itemsize and not np.array_equal(rows, rows.astype(np.float32)):
            self._widen()
        self.end += count
        self.start = max(self.start, self.end - self.capacity)
        self.sources.write(spans := self.spans(self.end - len(rows), self.end), labels, now)
        for span in spans:
            size = span.stop - span.start
            self.ring[span], rows = rows[:size], rows[size:]

        grain = math.inf if self._max_age is None else self._max_age / limits.MAX_ARRIVALS
        first = self._runs.pop()[1] if self._runs and now - self._runs[-1][1] < grain else now
        self._runs.append((self.end, first, now))
        while self._runs and self._runs[0][0] <= self.start:
            self._runs.popleft()

    def _widen(self) -> None:
        ring = np.zeros(self.ring.shape)
        for span in self.spans(self.start, self.end):
            ring[span] = self.ring[span]
        self.ring = ring

    def next_expiry(self) -> float:
        return self._runs[0][2] + self._max_age if self._runs and self._max_age is not None else math.inf

    def expire(self, now: float) -> None:
        while self.next_expiry() <= now:
            self.start = self._runs.popleft()[0]

    def spans(self, lo: int, hi: int) -> list[slice]:
        """The ring's rows for positions `lo` to `hi`, oldest first."""
        first = lo % self.capacity
        last = first + hi - lo
        if last <= self.capacity:
            return [slice(first, last)]
        return [slice(first, self.capacity), slice(0, last - self.capacity)]

    def read(self, lo: int, hi: int) -> Floats:
        return np.concatenate([self.ring[span] for span in self.spans(lo, hi)], dtype=float)

    def recent(self, count: int) -> Floats:
        return self.read(max(self.start, self.end - count), self.end)

    def unordered(self) -> Rows:
        """Every point, without a copy where the ring allows. Later arrivals may overwrite rows of it."""
        if len(self) == self.capacity:
            return self.ring
        spans = self.spans(self.start, self.end)
        return self.ring[spans[0]] if len(spans) == 1 else self.read(self.start, self.end)

    def ages(self, now: float) -> list[tuple[int, float]]:
        """(number of points, their age) for consecutive runs, oldest first. Without `max_age` there is one run."""
        ends = [self.start, *(end for end, _, _ in self._runs)]
        return [(end - before, now - last) for before, (end, _, last) in zip(ends, self._runs, strict=False)]
