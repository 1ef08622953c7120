"""A window as it was at one moment, read by a thread while points go on arriving.

The reader and new points both go through the ring oldest first. So a row is copied only if they are about to overtake
the reader, and a save needs next to no memory unless points arrive faster than the disk takes them.
"""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Self

import numpy as np

from peerd.numerics import Rows
from peerd.numerics.window import Window

PIECE_VALUES = 1 << 18  # Copied at a time: 2 MiB, about a millisecond of the event loop.


def piece_rows(dim: int) -> int:
    return max(PIECE_VALUES // dim, 1)


class Still:
    """It is good inside its `with` block, and gives its pieces once, oldest first."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._next, self._end = window.start, window.end  # The positions that are only in the ring.
        self._copied: deque[Rows] = deque()
        self._failure: Exception | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._window.before_overwrite = self._rescue
        return self

    def __exit__(self, *_: object) -> None:
        self._give_up(InterruptedError("the save was abandoned"))

    def __iter__(self) -> Iterator[Rows]:
        while True:
            with self._lock:
                if self._failure:
                    raise self._failure
                if not self._copied and self._next == self._end:
                    return
                piece = self._copied.popleft() if self._copied else self._copy()
            yield piece

    def _rescue(self, position: int) -> None:
        try:
            with self._lock:
                while self._next < min(position, self._end):
                    self._copied.append(self._copy())
        except MemoryError as error:  # The save fails, and the points that are arriving do not.
            self._give_up(error)

    def _give_up(self, failure: Exception) -> None:
        with self._lock:
            self._failure, self._window.before_overwrite = failure, None
            self._copied.clear()

    def _copy(self) -> Rows:
        window, first = self._window, self._next
        self._next = min(first + piece_rows(window.dim), self._end)
        return np.concatenate([window.ring[span] for span in window.spans(first, self._next)])
