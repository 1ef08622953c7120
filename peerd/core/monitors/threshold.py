"""The threshold monitor: is the global mean further than a threshold from a reference point?

There is nothing to rebuild; the flag is the output. It is None when this peer cannot tell, so that it never says
"all is well" without grounds.
"""

import math

import numpy as np

from peerd.core.context import Context
from peerd.core.events import ThresholdChanged
from peerd.core.gauge import Gauge
from peerd.core.ledger import Ledger
from peerd.core.monitors.monitor import Monitor
from peerd.core.rules.symmetric import Symmetric
from peerd.core.snapshot import ThresholdView
from peerd.core.tree.tree import Tree
from peerd.errors import ProtocolError
from peerd.numerics.window import Window
from peerd.wire.messages import THRESHOLD, Limit, Watch


class ThresholdMonitor(Monitor):
    slack = 0.0  # The flag must be right however near the mean is to the threshold.

    def __init__(self, context: Context, tree: Tree, window: Window) -> None:
        super().__init__(context, tree, window)
        settings = context.settings
        reference = tuple(map(float, settings.reference or (0,) * settings.dim))
        limit = None if settings.threshold is None else Limit(settings.threshold, reference)
        self.own = self.watch = Watch(limit, settings.terms.alpha)
        self._exceeded: bool | None = None
        self._since = context.wall
        self._seen: bool | None = None
        self._seen_since = context.now
        self._restart()

    def view(self) -> ThresholdView | None:
        limit = self.watch.limit
        return None if limit is None else ThresholdView(self._exceeded, self._since, limit.threshold, limit.reference)

    def follow(self, watch: Watch) -> None:
        """Take the parent's word for what to monitor."""
        if watch.limit and len(watch.limit.reference) != self._window.dim:
            raise ProtocolError("its reference has another number of fields")
        assert self._position.parent
        uplink = self._ledgers[self._position.parent]
        uplink.next_epoch()
        if watch != self.watch:
            self.watch = watch
            self._restart()
        if self.rule:
            self.rule.open(uplink, None)
        self.wake()

    def tree_changed(self) -> None:
        super().tree_changed()
        if self._position.parent is None and self.watch != self.own:
            self.watch = self.own
            self._restart()

    def _restart(self) -> None:
        rule = None
        if limit := self.watch.limit:
            center = np.array([limit.reference]) / self._context.settings.divisors
            gauge = Gauge(center, limit.threshold)
            rule = Symmetric(self._context, self._tree, THRESHOLD, gauge, self.watch.alpha, rounding=0)
        self._use(rule)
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
        known = rule is not None and rule.knowledge[0, -1] > 0 and self._tree.shortfall is None
        seen = rule.alerting if rule and known else None
        if seen != self._seen:
            self._seen, self._seen_since = seen, now
        if seen == self._exceeded:
            return math.inf
        if seen is None:
            wait = 0.0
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
