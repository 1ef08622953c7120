"""What all monitors do: keep a ledger for each neighbour, keep the window's statistics current, and run a rule.

A subclass says what to monitor by calling `_use`, tells each new child of it in `_start_child`, and acts on the rule's
alert in `_decide`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from peerd.core.local import Local
from peerd.core.questions.waves import Waves
from peerd.core.snapshot import View
from peerd.core.thresholding.ledger import Ledger
from peerd.core.thresholding.rule import Rule
from peerd.core.timers import Bucket
from peerd.core.tree.links import Link
from peerd.numerics import Floats
from peerd.numerics.statistics import Statistic, WindowStatistics
from peerd.wire.messages import MonitorMessage, RuleMessage


class Monitor(ABC):
    name: ClassVar[str]  # Its key in `/status`, in checkpoints and in the simulator's figures.
    saves: ClassVar[type | None] = None  # The msgspec type that `save` returns and `restore` takes.

    def __init__(self, local: Local, waves: Waves, number: int) -> None:
        self.number = number
        self.rule: Rule | None = None
        self.due = local.context.now
        self._local, self._waves = local, waves
        self._context, self._tree, self._position = local.context, local.tree, local.tree.position
        self._window = local.window
        self._ledgers: dict[Link, Ledger] = {}
        self._pace = Bucket(local.context.settings.bucket)
        self._statistics: WindowStatistics | None = None
        self._summing_since = math.inf  # When the job that is summing the window began.
        self._sums: Floats | None = None  # The window's sufficient statistics, once they are known.
        self._vectors: Floats | None = None  # The same, as the rule reads them.

    @abstractmethod
    def view(self) -> View | None:
        """What users see of this monitor, or None while it is off."""

    @classmethod
    def check_saved(cls, saved: Any, dim: int) -> None:
        """Raise an error if what a checkpoint holds for this monitor cannot be restored."""
        return

    def hints(self) -> Iterable[str]:
        """Sentences for the operator."""
        return ()

    def save(self) -> Any:
        """What a checkpoint should keep, or None."""
        return None

    def restore(self, saved: Any, shrunk: bool) -> None:
        """Carry on from what `save` returned in an earlier process. The window is restored, and `shrunk` if in part."""
        raise NotImplementedError

    @abstractmethod
    def _start_child(self, ledger: Ledger) -> None:
        """Tell a new child what is being monitored, and open its ledger."""

    @abstractmethod
    def _follow(self, uplink: Ledger, message: MonitorMessage) -> None:
        """Take the parent's word on what to monitor. Raise ProtocolError if the message is not for this monitor."""

    @abstractmethod
    def _decide(self) -> float:
        """Act on the rule's alert. Returns when to be asked again."""

    def attached(self, link: Link) -> None:
        self._ledgers[link] = Ledger(link, self._context.settings.bucket)
        if link is not self._position.parent:
            self._start_child(self._ledgers[link])

    def detached(self, link: Link) -> None:
        del self._ledgers[link]
        if self.rule:
            self.rule.close(link)

    def tree_changed(self) -> None:
        self.wake()

    def wake(self) -> None:
        self.due = self._context.now

    def window_changed(self) -> None:
        if self._statistics and self._summing_since == math.inf:
            self.due = min(self.due, self._pace.opens)

    def congested(self, link: Link, congested: bool) -> None:
        if link in self._ledgers:
            self._ledgers[link].congested = congested
            self.wake()

    def ride(self) -> None:
        """This peer has just sent a report or a nudge. What else it sends now shares that packet's headers."""
        if self.rule and self._vectors is not None:
            self.rule.ride()

    def receive(self, link: Link, message: MonitorMessage) -> None:
        """The message is from a neighbour in the tree, and from the parent unless it is a rule's."""
        if not isinstance(message, RuleMessage):
            self._follow(self._ledgers[link], message)
        elif self.rule and (ledger := self.rule.ledgers.get(link)) and message.epoch == ledger.epoch:
            self.rule.receive(ledger, message)
        self.wake()

    def poll(self) -> None:
        due, statistics = math.inf, self._statistics
        if statistics and self._summing_since == math.inf and (self._vectors is None or statistics.stale):
            if self._vectors is None or self._context.now >= self._pace.opens:
                self._catch_up(statistics)
            else:
                due = self._pace.opens
        if self.rule and self._vectors is not None:
            due = min(due, self.rule.check(self._vectors))
        self.due = due
        due = self._decide()  # It may call `_use`, and so ask for another poll at once.
        self.due = min(self.due, due)

    def _use(self, rule: Rule | None, statistic: Statistic | None) -> None:
        """Keep `statistic` summed, and run `rule`, if any. The rule is not consulted until the sums are known."""
        self.rule = rule
        self._statistics = WindowStatistics(self._window, statistic) if statistic else None
        self._summing_since, self._sums, self._vectors = math.inf, None, None
        if rule:
            rule.stable = rule.alerting = False
        self.wake()

    def _child_ledgers(self) -> list[Ledger]:
        return [ledger for link, ledger in self._ledgers.items() if link is not self._position.parent]

    def _catch_up(self, statistics: WindowStatistics) -> None:
        def summed(sums: Floats) -> None:
            if statistics is self._statistics:
                self._summing_since, self._sums = math.inf, sums
                self._vectors = self.rule.zone.vectors(sums) if self.rule else sums
                self.wake()

        self._summing_since = self._context.now
        if self._vectors is not None:  # A new model must not put the pace out of step with points that come at it.
            self._pace.spend(self._context.now)
        self._local.passes.run(self, statistics.update(), summed)
