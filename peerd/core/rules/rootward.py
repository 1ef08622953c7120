"""The rootward rule: the paper's convexity lemma, applied towards the root alone.

A parent sends nothing, so

    the sum over all windows = the root's knowledge + every other peer's withheld vector.

A peer reports only when its withheld vector leaves the ball. So while no report is due or under way and the root has no
alert, the global average is in the ball. That holds for any ledger values that both ends of a link agree on, which
leaves the rule free to choose how much weight to pass up, what to leave withheld, and how finely to round.
"""

import math

import numpy as np

from peerd.core.bucket import Spell
from peerd.core.context import Context
from peerd.core.gauge import Gauge
from peerd.core.ledger import Ledger, applied
from peerd.core.rules.rule import Rule
from peerd.core.tree.position import differs
from peerd.core.tree.tree import Tree
from peerd.errors import ProtocolError
from peerd.numerics import Floats, Indices
from peerd.wire.arrays import narrow, quantize
from peerd.wire.messages import Monitor, Report, RuleMessage

# Weight kept is room to drift. Beyond the root's reserve a leaf passes up this share, which the next peers mostly keep.
RELAY = 0.08
# What a report leaves withheld, as a share of the room. Noise swings back, so leave some of it unreported. A trend goes
# on, so report ahead of it, as far as this excess points the way that the last one did.
LEAVE = 0.4
LEAD = 1.2
SURGE = 2.0  # An excess of this many times the room is no drift. It is reported whole, and taken back if it passes.
ROUNDING = 0.1  # The share of the room that rounding a report may use.


class Rootward(Rule):
    def __init__(self, context: Context, tree: Tree, monitor: Monitor, gauge: Gauge, reserve: float) -> None:
        super().__init__(context, tree, monitor, gauge)
        self._reserve = reserve
        self._excess = Spell()
        self._debt = 0.0
        self._checked = context.now
        self._ratio = 0.0
        self._heading: Floats | None = None
        self._home: Floats | None = None  # What had been sent before a surge.
        self._home_until = -math.inf

    def open(self, ledger: Ledger, start: tuple[Floats, int] | None) -> None:
        super().open(ledger, start)
        if ledger.link is self._position.parent:
            self._excess, self._debt, self._home = Spell(), 0.0, None

    def receive(self, ledger: Ledger, message: RuleMessage) -> None:
        if ledger.link is self._position.parent:
            raise ProtocolError("a parent sent a report under the rootward rule")
        super().receive(ledger, message)

    def misfit(self) -> float:
        if self._position.parent:
            return min(self._ratio, 1e100) * self.gauge.epsilon
        points = self._points()
        return float((self.gauge.lengths(self.knowledge) / np.where(points > 0, points, 1)).max())

    def check(self, local: Floats) -> float:
        now, settings, parent = self._context.now, self._context.settings, self._position.parent
        self.knowledge = local + self._received
        self.stable = self.alerting = False
        if parent is None:
            self.alerting = self.gauge.strain(self.knowledge) > 1
            # An excess held back from a parent that has gone is no alert of a root's.
            lasted = max(self._excess.note(self.alerting, now), self._position.root_since) + settings.tau
            self.stable = now >= lasted
            return math.inf if self.stable else lasted
        uplink = self.ledgers.get(parent)
        if uplink is None:
            return math.inf

        self._ratio = self.gauge.strain(self.knowledge - uplink.sent)
        due = self._excess_due()
        passed = self._surge_has_passed(uplink)
        if passed or self._weight_is_stale(uplink):
            due = now
        if due == math.inf:
            return due
        due = max(due, self._may_send(uplink))
        if due > now:
            self.alerting = True
            return due
        self._report(uplink, passed)
        return math.inf

    def _share(self, peers: int) -> float:
        """The share of its points' weight that a subtree passes up. The root gets its reserve at any depth."""
        return self._reserve + RELAY / math.sqrt(peers)

    def _warm(self, subtree: Floats, peers: int) -> tuple[Floats, Floats]:
        up = subtree.copy()
        up[:, -1] *= self._share(peers)
        return up, np.zeros_like(up)

    def _points(self) -> Floats:
        """Each instance's points in this subtree, as far as the children's weights tell."""
        points = self.knowledge[:, -1].copy()
        for link, child in self._position.children.items():
            if ledger := self.ledgers.get(link):
                points += ledger.received[:, -1] * (1 / self._share(child.census.peers) - 1)
        return points

    def _weights_to_pass(self) -> Floats:
        return np.minimum(self._points() * self._share(self._position.census.peers), self.knowledge[:, -1])

    def _weight_is_stale(self, uplink: Ledger) -> bool:
        return differs(sum(self._weights_to_pass().tolist()), sum(uplink.sent[:, -1].tolist()), 2)

    def _excess_due(self) -> float:
        """A small excess may wait for τ, a large one may not: it adds up each bucket interval until it reaches 1."""
        now, settings = self._context.now, self._context.settings
        elapsed, self._checked = now - self._checked, now
        excess, began = self._ratio - 1, self._excess.since
        if self._excess.note(excess > 0, now) == math.inf:
            return math.inf
        self._debt = excess if began == math.inf else self._debt + min(excess, 1e9) * elapsed / settings.bucket
        if self._debt >= 1 - 1e-6:
            return now
        return min(self._excess.since + settings.tau, now + settings.bucket * max((1 - self._debt) / excess, 1))

    def _surge_has_passed(self, uplink: Ledger) -> bool:
        """Without this, the last report of a short surge could leave the root with an alert that nothing clears."""
        if self._home is None or self._context.now > self._home_until:
            self._home = None
            return False
        return self.gauge.strain(self.knowledge - self._home) <= 1

    def _report(self, uplink: Ledger, go_home: bool) -> None:
        now, gauge = self._context.now, self.gauge
        wanted = self.knowledge.copy()
        wanted[:, -1] = self._weights_to_pass()
        withheld = self.knowledge - uplink.sent
        strains = gauge.strains(withheld)
        rows = np.flatnonzero(strains > 1)
        if go_home or not len(rows) or self._weight_is_stale(uplink):
            rows = np.arange(len(wanted))

        if go_home and self._home is not None:
            wanted, self._home = self._home, None
        elif self._ratio > SURGE or self._home is not None:
            if self._home is None and uplink.sent.any():
                self._home = uplink.sent
            self._home_until = now + 2 * self._context.settings.tau
        elif self._ratio > 1:
            wanted[:, :-1] -= withheld[:, :-1] * self._left(withheld, self.knowledge - wanted)[:, None]

        report, uplink.sent = self._encode(uplink, wanted, rows)
        uplink.bucket.spend(now)
        self._links.send(uplink.link, report)
        self._excess = Spell()
        self._ratio = gauge.strain(self.knowledge - uplink.sent)

    def _left(self, withheld: Floats, kept: Floats) -> Floats:
        """The share of each withheld vector to leave unreported; negative to report ahead."""
        view = self.gauge.view(withheld)
        lengths = np.maximum(np.linalg.norm(view, axis=1), 1e-300)
        heading = view / lengths[:, None]
        trend = 0.0 if self._heading is None else np.maximum((heading * self._heading).sum(axis=1), 0)
        self._heading = heading
        room = self.gauge.epsilon * kept[:, -1]
        left: Floats = (LEAVE - LEAD * trend) * np.minimum(room, lengths) / lengths
        return left

    def _encode(self, uplink: Ledger, wanted: Floats, rows: Indices) -> tuple[Report, Floats]:
        """The smallest report that leaves the withheld vectors well inside the ball, and the ledger after it."""
        gauge, sent = self.gauge, uplink.sent
        named = None if len(rows) == len(wanted) else tuple(rows.tolist())
        kept = np.maximum(self.knowledge - wanted, 0)[rows, -1]
        near = np.abs(wanted - sent)[rows, -1] <= kept * ROUNDING / 4
        weights = None if near.all() else narrow(wanted[rows, -1], kept * ROUNDING / 4)

        values, step = quantize((wanted - sent)[rows, :-1] * gauge.units)
        report = Report(self._monitor, uplink.epoch, values.ravel(), step, weights, named)
        after = applied(sent, report, gauge.units)
        fine = gauge.lengths(wanted - after)[rows] <= ROUNDING * gauge.epsilon * kept
        if not fine.all() or gauge.strains(self.knowledge - after)[rows].max() > 1:
            exact = wanted[rows]
            report = Report(self._monitor, uplink.epoch, exact[:, :-1].ravel(), None, exact[:, -1].copy(), named)
            after = applied(sent, report, gauge.units)
        return report, after
