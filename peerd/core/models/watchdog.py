"""Each peer watches its own window for a change that is too small for the safe zone, and sends nothing meanwhile.

A small cluster can move or vanish, and a new topic can arrive among embeddings, without any average moving by ε. So a
peer compares its window with how it looked when the root last reviewed the network, and asks for another review once a
change has lasted. It waits until the window has turned over or the stream has paused, since a search made in the middle
of a change would have to be made again.
"""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from peerd.core import tuning
from peerd.numerics.window import Window

P = TypeVar("P", contravariant=True)
Q = TypeVar("Q")

LOOKS = 16  # In each turnover of the window. A stream has paused when the next look is overdue.
LASTING = 1.0  # Turnovers of the window for which a change must last.


class Differ(Protocol[P]):
    def __call__(self, before: P, after: P, /, *, surely: bool) -> bool: ...


class Mark(NamedTuple):
    time: float
    moves: int  # How many times a point had entered or left the window.


class Watchdog(Generic[Q]):
    def __init__(self, window: Window, look: Callable[[], Q], differ: Differ[Q], tau: float, now: float) -> None:
        self._window, self._look, self._differ, self._tau = window, look, differ, tau
        self._latest = self._looked = self._looked_before = Mark(now, 0)
        self._modelled = 0
        self.reset(None)

    def reset(self, reference: Q | None) -> None:
        """Compare with this picture from now on. With None, every window counts as changed."""
        self._reference = reference
        self._suspected: Mark | None = None
        self._paused_at = self._latest.time

    def rebase(self) -> None:
        """Compare with the window as it is now."""
        self.reset(self._look())
        self._paused_at = math.inf

    def defer(self) -> None:
        """A new model has come, so the data is still on the move."""
        self._modelled = self._latest.moves

    def due(self, now: float) -> float:
        """When to ask for a review. Call it whenever the window's sums are new, and again at that time."""
        window, turnover = self._window, 2 * max(len(self._window), 1)
        if (moves := window.start + window.end) != self._latest.moves:
            self._latest = Mark(now, moves)
            if (moves - self._looked.moves) * LOOKS >= turnover:
                self._note(self._changed(surely=True), now)
                self._looked_before, self._looked = self._looked, self._latest
            pace = (now - self._looked_before.time) / (moves - self._looked_before.moves)
            self._paused_at = now + max(self._tau, pace * turnover / LOOKS)
        if now >= self._paused_at:
            if self._changed(surely=False):
                return now
            self._suspected, self._paused_at = None, math.inf
        calm = moves - self._modelled >= tuning.REVIEW_CALM * turnover
        if self._suspected and moves - self._suspected.moves >= LASTING * turnover and calm:
            return min(self._suspected.time + self._tau, self._paused_at)
        return self._paused_at

    def _note(self, changed: bool, now: float) -> None:
        self._suspected = (self._suspected or Mark(now, self._looked.moves)) if changed else None

    def _changed(self, surely: bool) -> bool:
        if not len(self._window):
            return self._reference is not None and self._window.end > 0
        return self._reference is None or self._differ(self._reference, self._look(), surely=surely)
