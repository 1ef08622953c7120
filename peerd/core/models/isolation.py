"""A lone peer that is cut off keeps the fleet's model for a while. Its own points alone would give it other ids."""

import math

from peerd.core.local import Local

KEEP_SECONDS = 600.0


class Isolation:
    def __init__(self, local: Local) -> None:
        self._local = local
        self._began: tuple[float, int] | None = None  # The time, and the window's end, when the peer was cut off.
        self.shared = False  # The model is the fleet's, and not one that this peer made by itself.

    def note(self) -> None:
        """Call it when the tree or `shared` has changed."""
        cut_off = self.shared and self._local.tree.attendance.lack == "isolated"
        self._began = (self._began or (self._local.context.now, self._local.window.end)) if cut_off else None

    @property
    def keeps(self) -> bool:
        """Whether to keep the model. That lasts for `KEEP_SECONDS`, and until the window has turned over."""
        if self._began is None:
            return False
        time, end = self._began
        return self._local.context.now < time + KEEP_SECONDS or self._local.window.start < end

    @property
    def due(self) -> float:
        """When the time runs out, if it has not yet."""
        ends = self._began[0] + KEEP_SECONDS if self._began else math.inf
        return ends if ends > self._local.context.now else math.inf
