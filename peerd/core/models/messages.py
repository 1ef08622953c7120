"""The messages that take a model, and the root's opinion of it, from a parent to its child."""

from typing import Annotated, Final, Literal

from msgspec import Meta

from peerd.model import Count, Model, WallTime
from peerd.wire.arrays import Array, Step
from peerd.wire.messages import MonitorMessage

MEAN: Final = 0
KMEANS: Final = 1
ModelMonitorNumber = Literal[0, 1]

MAX_MISFIT = 1000

Opinion = Literal["fitting", "alerting", "rebuilding", "stale"]


class Install(MonitorMessage, frozen=True, tag=12):
    """Starts a link's ledger for a model.

    `base` is the last model that waves built, and `nudged` the present one if it differs. `wave` names the sums that
    both ends start from; without it they start from zero. A child that has just joined is told in `holders` how many
    peers held the model before it came.
    """

    base: Model | None
    wave: Count | None = None
    nudged: Model | None = None
    holders: Count | None = None


class Nudge(MonitorMessage, frozen=True, tag=13):
    """The next model, as the last one plus `values` whole steps. The ledgers carry on."""

    values: Array
    step: Step
    built_at: WallTime
    misfit: Annotated[int, Meta(ge=0, le=MAX_MISFIT)]  # In hundredths of the last model's ε.
    outliers: Annotated[int, Meta(ge=0, le=100)]  # In hundredths of the share that the settings allow.


class Verdict(MonitorMessage, frozen=True, tag=20):
    """What the root makes of the model. A new model implies "fitting", and a rebuild's wave implies "rebuilding"."""

    opinion: Opinion
