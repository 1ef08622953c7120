"""The two timers of the paper: the leaky bucket that spaces reports, and the alert that must last."""

import math


class Bucket:
    """Lets one report through, then none for `gap` seconds. A report that waits is decided afresh when it may go."""

    __slots__ = ("_gap", "opens")

    def __init__(self, gap: float) -> None:
        self._gap = gap
        self.opens = -math.inf

    def spend(self, now: float) -> None:
        # The margin keeps input that comes once a gap from missing its turn by a rounding error.
        self.opens = now + self._gap * (1 - 1e-6)

    def hold(self, until: float) -> None:
        self.opens = max(self.opens, until)


class Debounce:
    """How long a condition has held without a break.

    >>> alert = Debounce()
    >>> alert.note(True, now=5.0), alert.note(True, now=5.5), alert.note(False, now=6.0)
    (5.0, 5.0, inf)
    """

    __slots__ = ("since",)

    def __init__(self) -> None:
        self.since = math.inf

    def note(self, holds: bool, now: float) -> float:
        """Returns since when the condition has held, or infinity if it does not hold."""
        self.since = min(self.since, now) if holds else math.inf
        return self.since
