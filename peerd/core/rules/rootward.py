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
from peerd.core.ledger import Ledger, applied, tie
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
LEAVE = 0.3
LEAD = 1.1
SURGE = 2.0  # An excess of this many times the room is no drift. It is reported whole, and taken back if it passes.
FILLING = 1.02  # A child's weight that changes by this factor has taken in another window.
ROUNDING = 0.1  # The share of the room that rounding a report may use.


class Rootward(Rule):
    def __init__(self, context: Context, tree: Tree, monitor: Monitor, gauge: Gauge, reserve: float) -> None:
        super().__init__(context, tree, monitor, gauge)
        self._reserve = reserve
        self._excess = Spell()
        self._debt = 0.0
        self._checked = context.now
        self._ratio = 0.0
        self._weighed_at: float | None = None  # The weight known when that passed up was last found fair.
        self._heading: Floats | None = None
        self._home: Floats | None = None  # What had been sent before a surge.
        self._home_until = -math.inf
        # An uplink that began at zero passes on each window's first sums whole. Were they withheld in part, the root
        # would have an alert about a model that fits, and a rebuild without a warm start would only repeat it.
        self._cold = self._filling = False

    def open(self, ledger: Ledger, start: tuple[Floats, int] | None) -> None:
        super().open(ledger, start)
        if ledger.link is self._position.parent:
            self._excess, self._debt, self._home = Spell(), 0.0, None
            self._cold = self._filling = start is None

    def receive(self, ledger: Ledger, message: RuleMessage) -> None:
        if ledger.link is self._position.parent:
            raise ProtocolError("a parent sent a report under the rootward rule")
        before = ledger.received[:, -1].sum()
        super().receive(ledger, message)
        self._filling |= self._cold and differs(ledger.received[:, -1].sum(), before, FILLING)

    def misfit(self) -> float:
        strain = self._ratio if self._position.parent else self.gauge.strain(_weighed(self.knowledge, self._points()))
        return min(strain, 1e9) * self.gauge.epsilon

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
        if passed or self._filling or self._weight_is_stale(uplink):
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

    def _ledgers_changed(self) -> None:
        super()._ledgers_changed()
        self._weighed_at = None

    def _points(self) -> Floats:
        """Each row's points in this subtree, as far as reports tell."""
        if self.gauge.tied:
            return self.knowledge[:, -2]
        points = self.knowledge[:, -1].copy()
        for link, child in self._position.children.items():
            if ledger := self.ledgers.get(link):
                points += ledger.received[:, -1] * (1 / self._share(child.census.peers) - 1)
        return points

    def _weights_to_pass(self) -> Floats:
        points, share = self._points(), self._share(self._position.census.peers)
        if self.gauge.tied:
            return points * min(share, tie(self.knowledge))
        return np.minimum(points * share, self.knowledge[:, -1])

    def _weight_is_stale(self, uplink: Ledger) -> bool:
        weight = sum(self.knowledge[:, -1].tolist())
        if self._weighed_at is not None and abs(weight - self._weighed_at) < 1e-6:
            return False
        stale = differs(max(self._weights_to_pass().sum(), 0.01), max(uplink.sent[:, -1].sum(), 0.01), 2)
        self._weighed_at = None if stale else weight
        return stale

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
        wanted = _weighed(self.knowledge, self._weights_to_pass())
        withheld = self.knowledge - uplink.sent
        rows = np.flatnonzero(gauge.strains(withheld) > 1)
        if go_home or self._filling or not len(rows) or self._weight_is_stale(uplink):
            rows = np.arange(len(wanted))

        if self._filling:
            self._home = None
        elif go_home and self._home is not None:
            wanted, self._home = self._home, None
        elif self._ratio > SURGE or self._home is not None:
            if self._home is None and uplink.sent.any():
                self._home = uplink.sent
            self._home_until = now + 2 * self._context.settings.tau
        elif self._ratio > 1:
            wanted[:, :-1] -= withheld[:, :-1] * self._left(withheld, (self.knowledge - wanted)[:, -1])[:, None]
            if gauge.tied:
                wanted[:, -2:] = np.maximum(wanted[:, -2, None], 0) * (1, tie(wanted))

        report, after = self._rounded(uplink, wanted, rows) or self._exact(uplink, rows)
        if not np.array_equal(after, uplink.sent):
            uplink.sent = after
            self._links.send(uplink.link, report)
        uplink.bucket.spend(now)
        self._excess, self._weighed_at, self._filling = Spell(), None, False
        self._ratio = gauge.strain(self.knowledge - after)

    def _left(self, withheld: Floats, kept: Floats) -> Floats:
        """The share of each withheld row to leave unreported; negative to report ahead."""
        view = self.gauge.view(withheld)
        heading = view / np.maximum(np.linalg.norm(view, axis=1, keepdims=True), 1e-300)
        trend = 0.0 if self._heading is None else np.maximum((heading * self._heading).sum(axis=1), 0)
        self._heading = heading
        left: Floats = (LEAVE - LEAD * trend) / np.maximum(self.gauge.strains(_weighed(withheld, kept)), 1)
        return left

    def _rounded(self, uplink: Ledger, wanted: Floats, rows: Indices) -> tuple[Report, Floats] | None:
        """A report of one byte a component and the ledger after it, unless that leaves too little room."""
        gauge, sent = self.gauge, uplink.sent
        kept = np.maximum((self.knowledge - wanted)[:, -1], 0)
        values, step = quantize(((wanted - sent)[:, :-1] * gauge.units)[rows])
        if gauge.tied:
            rows, values = rows[values.any(axis=1)], values[values.any(axis=1)]
            new, old, room = np.array([tie(wanted)]), np.array([tie(sent)]), np.array([tie(_weighed(wanted, kept))])
        else:
            new, old, room = wanted[rows, -1], sent[rows, -1], kept[rows]
        weights = None if (np.abs(new - old) <= room * ROUNDING / 4).all() else narrow(new, room * ROUNDING / 4)
        report = Report(self._monitor, uplink.epoch, values.ravel(), step, weights, _named(rows, sent))
        after = applied(sent, report, gauge)
        fine = gauge.strains(_weighed(wanted - after, kept)) <= ROUNDING
        fits = fine & (gauge.strains(self.knowledge - after) <= 1)
        return (report, after) if (fits if gauge.tied else fits[rows]).all() else None

    def _exact(self, uplink: Ledger, rows: Indices) -> tuple[Report, Floats]:
        exact = _weighed(self.knowledge, self._weights_to_pass())[rows]
        weights = np.array([tie(exact)]) if self.gauge.tied else exact[:, -1].copy()
        report = Report(self._monitor, uplink.epoch, exact[:, :-1].ravel(), None, weights, _named(rows, uplink.sent))
        return report, applied(uplink.sent, report, self.gauge)


def _weighed(vectors: Floats, weights: Floats) -> Floats:
    result = vectors.copy()
    result[:, -1] = weights
    return result


def _named(rows: Indices, vectors: Floats) -> tuple[int, ...] | None:
    return None if len(rows) == len(vectors) else tuple(rows.tolist())
