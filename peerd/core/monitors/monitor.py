"""What all monitors do: keep a ledger for each neighbour, tally the window once a bucket interval, and run the rule."""

import math
from abc import ABC, abstractmethod

from peerd.core.bucket import Bucket
from peerd.core.context import Context
from peerd.core.ledger import Ledger
from peerd.core.rules.rule import Rule
from peerd.core.tree.links import Link
from peerd.core.tree.tree import Tree
from peerd.numerics import Floats
from peerd.numerics.tally import Tally
from peerd.numerics.window import Window
from peerd.wire.messages import RuleMessage


class Monitor(ABC):
    slack = 1e-3  # Of ε: how far off the window's sums may be, where that makes them quicker.

    def __init__(self, context: Context, tree: Tree, window: Window) -> None:
        self._context = context
        self._tree = tree
        self._position = tree.position
        self._window = window
        self._ledgers: dict[Link, Ledger] = {}
        self.rule: Rule | None = None
        self._tally: Tally | None = None
        self._tallying = False
        self._pace = Bucket(context.settings.bucket)
        self._table: Floats | None = None
        self._local: Floats | None = None
        self.due = context.now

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
        if self._tally and not self._tallying:
            self.due = min(self.due, self._pace.opens)

    def congested(self, link: Link, congested: bool) -> None:
        if link in self._ledgers:
            self._ledgers[link].congested = congested
            self.wake()

    def receive(self, link: Link, message: RuleMessage) -> None:
        ledger = self.rule.ledgers.get(link) if self.rule else None
        if self.rule and ledger and message.epoch == ledger.epoch:
            self.rule.receive(ledger, message)
            self.wake()

    def poll(self) -> None:
        due, tally = math.inf, self._tally
        if tally and not self._tallying and (self._local is None or tally.stale):
            if self._local is None or self._context.now >= self._pace.opens:
                self._catch_up(tally)
            else:
                due = self._pace.opens
        if self.rule and self._local is not None:
            due = min(due, self.rule.check(self._local))
        self.due = due
        due = self._decide()  # It may install a model, and so ask for another poll at once.
        self.due = min(self.due, due)

    @abstractmethod
    def _start_child(self, ledger: Ledger) -> None:
        """Tell a new child what is being monitored, and open its ledger."""

    @abstractmethod
    def _decide(self) -> float:
        """Act on the rule's alert. Returns when to be asked again."""

    def _use(self, rule: Rule | None) -> None:
        """Monitor with this rule and its present gauge. It is not consulted until the window is tallied afresh."""
        self.rule = rule
        self._tally, self._tallying, self._table, self._local = None, False, None, None
        if rule:
            self._tally = Tally(self._window, rule.gauge.centers, self.slack * rule.gauge.epsilon)
            rule.stable = rule.alerting = False
        self.wake()

    def _child_ledgers(self) -> list[Ledger]:
        return [ledger for link, ledger in self._ledgers.items() if link is not self._position.parent]

    def _catch_up(self, tally: Tally) -> None:
        def tallied(table: Floats) -> None:
            if tally is self._tally and self.rule:
                self._tallying, self._table, self._local = False, table, self.rule.gauge.vectors(table)
                self.due = self._context.now

        self._tallying = True
        if self._local is not None:  # A new model must not put the pace out of step with points that come at it.
            self._pace.spend(self._context.now)
        update = tally.update()
        self._context.compute(update.work, update.run, tallied)
