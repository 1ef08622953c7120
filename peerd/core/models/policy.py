"""What the root should do about its model: wait, nudge it, or rebuild it. The decision is a pure function."""

import math
from collections.abc import Set
from typing import Literal, NamedTuple

from peerd.core.models.messages import Opinion
from peerd.core.settings import Settings
from peerd.model import Reason

Cause = Reason | Literal["review"]  # A review looks at the network, and rebuilds only if it finds a reason.

ASKED_CAUSES: tuple[Cause, ...] = "merge", "size", "drift", "refresh"  # The first that applies is given.
# The other peers hear of an alert about a small misfit only once it has lasted this long. Most end sooner in a nudge,
# and telling of those would double the messages that a nudge costs.
QUIET_ALERT_SECONDS = 3.0


class Situation(NamedTuple):
    now: float
    points: int = 1  # In all windows, roughly.
    has_model: bool = True
    asked: Set[Cause] = frozenset()  # What peers, users or the last rebuild have asked for.
    drifted: bool = False  # The rule's alert has lasted τ.
    nudgeable: bool = False  # A nudge would mend that drift.
    outdated: bool = False  # The model's settings or scale are not the root's.
    resized: bool = False  # The model was built from far more or fewer points, or missed some peers.
    frozen: bool = False  # This peer is cut off and keeps the fleet's model, or the scale is not yet measured.
    based_at: float = 0.0  # When waves last built a model.
    pending_since: float = math.inf  # Since when there has been a cause.
    acted_at: float = -math.inf  # When the root last nudged or rebuilt.
    root_since: float = -math.inf
    futile: int = 0  # Rebuilds in a row that changed little. Each doubles the gap before the next.


class Decision(NamedTuple):
    action: Literal["wait", "nudge", "rebuild"]
    cause: Cause | None = None
    until: float = math.inf  # When to decide again, if nothing changes.


def decide(situation: Situation, settings: Settings) -> Decision:
    if "request" in situation.asked:
        return Decision("rebuild", "request")
    cause, wait = _cause(situation, settings)
    if cause is None:
        timed = settings.refresh and situation.has_model and situation.points and not situation.frozen
        return Decision("wait", None, situation.based_at + (settings.refresh or 0) if timed else math.inf)
    gap = settings.tau * 2**situation.futile if situation.has_model else 0
    due = max(
        min(situation.pending_since, situation.now) + wait,
        situation.acted_at + max(gap, settings.bucket),
        situation.root_since + settings.patience,  # A peer that has just lost its parent is likely to find another.
    )
    if situation.now < due:
        return Decision("wait", cause, due)
    return Decision("nudge" if cause == "drift" and situation.nudgeable else "rebuild", cause)


def opinion(cause: Cause | None, points: int, alert_lasted: float | None, off: bool) -> Opinion:
    """What the other peers are told while the root waits. `off` is whether it knows the model to be over ε off."""
    if not points:
        return "stale"
    if cause not in (None, "review", "refresh", "drift"):
        return "alerting"
    return "alerting" if alert_lasted is not None and (off or alert_lasted >= QUIET_ALERT_SECONDS) else "fitting"


def _cause(situation: Situation, settings: Settings) -> tuple[Cause | None, float]:
    """Why to act, and for how long that must have been so."""
    if situation.frozen or not (situation.points or "merge" in situation.asked):
        return None, 0
    if situation.asked and (asked := next((cause for cause in ASKED_CAUSES if cause in situation.asked), None)):
        return asked, 0
    if not situation.has_model:
        return "first", settings.patience
    if situation.drifted:
        return "drift", 0
    if situation.outdated:
        return "settings", settings.patience
    if situation.resized:
        return "size", settings.patience
    if settings.refresh and situation.now >= situation.based_at + settings.refresh:
        return "refresh", 0
    return ("review", settings.patience) if "review" in situation.asked else (None, 0)
