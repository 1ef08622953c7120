"""What monitors and questions may use of the peer that they run on."""

from collections.abc import Callable
from dataclasses import dataclass, field

from peerd.core.context import Context
from peerd.core.passes import Passes
from peerd.core.tree.tree import Tree
from peerd.numerics import Floats
from peerd.numerics.window import Window

# Given a horizon, it returns centres in the user's units, weights and scaled root-mean-square radii, or else None.
MicroclusterSource = Callable[[float | None], tuple[Floats, Floats, Floats] | None]

PAUSE_GAPS = 3
IDLE_SECONDS = 600.0
IDLE_GAPS = 10  # A stream with one reading an hour is not idle after ten minutes.


class Pulse:
    """When points last came, and when their absence becomes worth a hint."""

    def __init__(self, now: float) -> None:
        self.last = now
        self._gap = 0.0

    def beat(self, now: float) -> None:
        self._gap, self.last = max(now - self.last, 0.9 * self._gap), now

    def paused_at(self, least: float) -> float:
        """When the stream will have paused, if it stays silent for `least` seconds too."""
        return self.last + max(PAUSE_GAPS * self._gap, least)

    @property
    def idle_at(self) -> float:
        return self.last + max(IDLE_SECONDS, IDLE_GAPS * self._gap)


@dataclass(slots=True)
class Scale:
    """The divisors in force: those of the mean's model, once there is one. None stands for 1 in every field."""

    present: Floats | None
    measured: bool = False


@dataclass(frozen=True, slots=True)
class Local:
    context: Context
    tree: Tree
    window: Window
    passes: Passes
    pulse: Pulse
    scale: Scale
    microclusters: MicroclusterSource | None = None
    monitors: dict[int, object] = field(default_factory=dict)  # By their numbers on the wire.
