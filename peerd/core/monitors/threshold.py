"""The threshold monitor: is the global mean further than a threshold from a reference point?

There is nothing to rebuild; the flag is the output. It is None when this peer cannot tell, so that it never says
"all is well" without grounds.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, cast

import numpy as np

from peerd import limits
from peerd.core import hints
from peerd.core.events import Event
from peerd.core.local import Local
from peerd.core.models.mean import MeanMonitor
from peerd.core.models.messages import MEAN
from peerd.core.monitors.monitor import Monitor
from peerd.core.questions.waves import Waves
from peerd.core.snapshot import Measure, timestamp
from peerd.core.thresholding.ledger import Ledger
from peerd.core.thresholding.symmetric import Symmetric
from peerd.core.thresholding.zones import SafeZone
from peerd.core.tree.attendance import ABSENCE_SECONDS
from peerd.errors import ProtocolError
from peerd.model import Positive, Share, check_scale
from peerd.numerics import Floats
from peerd.numerics.assign import Centroids, offsets_and_counts
from peerd.numerics.scales import as_scale, divisors_of, scaled
from peerd.numerics.statistics import ClusterSums
from peerd.wire.messages import MonitorMessage, Part, Point


class Limit(Part, frozen=True):
    threshold: Positive
    reference: Point  # In the user's units.
    scale: Point | None  # Empty for 1 in every field. None until the root has measured it.


class Watch(MonitorMessage, frozen=True, tag=11):
    """Starts the threshold monitor on a link, with the root's settings."""

    limit: Limit | None
    alpha: Share


@dataclass(frozen=True, slots=True)
class ThresholdChanged(Event):
    exceeded: bool | None

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        verdict = {True: "is exceeded", False: "is not exceeded", None: "cannot be judged"}[self.exceeded]
        return {"type": "threshold", "message": f"the threshold {verdict}", "exceeded": self.exceeded}

    @property
    def alarming(self) -> bool:
        return bool(self.exceeded)


@dataclass(frozen=True, slots=True)
class LimitChanged(Event):
    """The flag now answers another question, because the root's settings differ from those of the last root."""

    limit: Limit
    previous: Limit

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        changes = [
            f"its {name} from {before!r:.100} to {after!r:.100}"
            for name in ("threshold", "reference")
            if (before := getattr(self.previous, name)) != (after := getattr(self.limit, name))
        ]
        message = f"with the root, the threshold monitor changed {' and '.join(changes)}"
        return {
            "type": "limit",
            "message": message,
            "threshold": self.limit.threshold,
            "reference": list(self.limit.reference),
        }

    @property
    def alarming(self) -> bool:
        return True


class ThresholdStatus(TypedDict):
    exceeded: bool | None
    since: str
    threshold: float
    reference: list[float]
    distance: float | None


@dataclass(frozen=True, slots=True)
class ThresholdView:
    exceeded: bool | None
    since: float  # Wall time.
    threshold: float
    reference: tuple[float, ...]
    distance: float | None  # Of the mean from the reference, in scaled units. It is an estimate.

    def status(self) -> ThresholdStatus:
        return ThresholdStatus(
            exceeded=self.exceeded,
            since=timestamp(self.since),
            threshold=self.threshold,
            reference=list(self.reference),
            distance=self.distance,
        )

    def measures(self) -> Iterator[Measure]:
        yield Measure("threshold_known", "0 while the threshold cannot be judged.", self.exceeded is not None)
        yield Measure("threshold_exceeded", "1 while the threshold is exceeded.", self.exceeded)
        yield Measure("threshold_distance", "About how far the mean is from the reference.", self.distance)


class _Ball(SafeZone):
    def vectors(self, sums: Floats) -> Floats:
        return offsets_and_counts(sums)


class ThresholdMonitor(Monitor):
    name = "threshold"

    def __init__(self, local: Local, waves: Waves, number: int) -> None:
        super().__init__(local, waves, number)
        context = local.context
        self.watch = self._own()
        self._exceeded: bool | None = None
        self._since = context.wall
        self._seen: bool | None = None
        self._seen_since = context.now
        self._restart()

    def view(self) -> ThresholdView | None:
        if (limit := self.watch.limit) is None:
            return None
        return ThresholdView(self._exceeded, self._since, limit.threshold, limit.reference, self._distance(limit))

    def _distance(self, limit: Limit) -> float | None:
        """The mean's model is within its ε of the truth. This monitor's knowledge is only on the right side.

        So the model's distance is shown, unless it is on the other side of the threshold.
        """
        if self.rule is None or self._seen is None:
            return None
        if model := cast(MeanMonitor, self._local.monitors[MEAN]).model:
            distance = float(np.linalg.norm(scaled(model.positions - limit.reference, as_scale(limit.scale))))
            if (distance > limit.threshold) == self._seen:
                return distance
        return self.rule.misfit()

    def hints(self) -> Iterator[str]:
        own, roots = self._own().limit, self.watch.limit
        yield from hints.overruled("threshold", own and own.threshold, roots and roots.threshold)
        if own and roots:
            yield from hints.overruled("reference", own.reference, roots.reference)

    def _follow(self, uplink: Ledger, message: MonitorMessage) -> None:
        if not isinstance(message, Watch):
            raise ProtocolError("it sent the threshold monitor a message that is for another")
        if limit := message.limit:
            if len(limit.reference) != self._window.dim or np.abs(limit.reference).max() > limits.MAX_VALUE:
                raise ProtocolError("its reference does not fit the fields")
            check_scale(as_scale(limit.scale), self._window.dim)
        uplink.next_epoch()
        self._change_to(message)
        if self.rule:
            self.rule.open(uplink, None)

    def tree_changed(self) -> None:
        super().tree_changed()
        if self._position.parent is None:
            self._change_to(self._own())

    def _own(self) -> Watch:
        """What this peer would have all watch if it were the root."""
        settings, in_force = self._context.settings, self._local.scale
        if settings.threshold is None:
            return Watch(self.number, None, settings.parameters.alpha)
        scale: Point | None = settings.scale or ()
        if settings.parameters.standardize:
            scale = tuple(divisors_of(in_force.present, settings.dim).tolist()) if in_force.measured else None
        reference = tuple(map(float, settings.reference or (0,) * settings.dim))
        return Watch(self.number, Limit(settings.threshold, reference, scale), settings.parameters.alpha)

    def _change_to(self, watch: Watch) -> None:
        before, after = self.watch.limit, watch.limit
        if before and after and (before.threshold, before.reference) != (after.threshold, after.reference):
            self._context.effects.append(LimitChanged(after, before))
        if watch != self.watch:
            self.watch = watch
            self._restart()

    def _restart(self) -> None:
        rule = statistic = None
        if (limit := self.watch.limit) and limit.scale is not None:
            scale = as_scale(limit.scale)
            zone = _Ball((1, self._window.dim + 1), limit.threshold)
            rule = Symmetric(self._context, self._tree, self.number, zone, self.watch.alpha, rounding=0, votes=False)
            reference = np.asarray(scaled(np.array([limit.reference]), scale), float)
            statistic = ClusterSums(Centroids(reference, scale=scale))
        self._use(rule, statistic)
        self._seen = None
        self._set(None)
        for ledger in self._child_ledgers():
            self._start_child(ledger)

    def _start_child(self, ledger: Ledger) -> None:
        ledger.next_epoch()
        self._tree.links.send(ledger.link, self.watch)
        if self.rule:
            self.rule.open(ledger, None)

    def _decide(self) -> float:
        now, settings, rule = self._context.now, self._context.settings, self.rule
        known = rule is not None and rule.knowledge[0, -1] > 0 and self._tree.attendance.lack is None
        seen = rule.alerting if rule and known else None
        if seen != self._seen:
            self._seen, self._seen_since = seen, now
        if seen == self._exceeded:
            return math.inf
        if seen is None:
            # A peer that has lost a neighbour may know of no point until the tree has mended.
            wait = 0.0 if self._tree.shortfall else ABSENCE_SECONDS
        elif self._exceeded is None and not seen:
            wait = settings.patience  # The first all-clear need not wait out a long τ.
        else:
            wait = settings.tau
        due = self._seen_since + wait
        if now < due:
            return due
        self._set(seen)
        return math.inf

    def _set(self, exceeded: bool | None) -> None:
        if exceeded != self._exceeded:
            self._exceeded, self._since = exceeded, self._context.wall
            self._context.effects.append(ThresholdChanged(exceeded))
