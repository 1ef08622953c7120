"""The rootward rule: the paper's convexity lemma, applied towards the root alone.

A parent sends nothing, so

    the sum over all windows = the root's knowledge + every other peer's withheld vector.

A peer reports when its withheld vector leaves the safe zone. So while no report is due or under way and the root has no
alert, the global sum is in the zone. That holds for any ledger values that both ends of a link agree on, which leaves
the rule free to choose how much weight to pass up, when to report early, and how finely to round.
"""

import math

import numpy as np

from peerd.core import tuning
from peerd.core.context import Context
from peerd.core.thresholding.ledger import Ledger, applied, named
from peerd.core.thresholding.rule import Rule
from peerd.core.thresholding.weights import WEIGHT, weighed
from peerd.core.thresholding.zones import SafeZone
from peerd.core.timers import Debounce
from peerd.core.tree.position import differs
from peerd.core.tree.tree import Tree
from peerd.errors import ProtocolError
from peerd.numerics import Floats, Indices
from peerd.wire.arrays import FINE, narrow, quantize
from peerd.wire.messages import Report, RuleMessage

SURGE = 2.0  # A violation this large is no drift. If it passes soon, its reports are taken back.
SURGE_TAUS = 2  # For how many τ after its last report a surge can be taken back.
FILLING = 1.02  # A child whose weight changes by this factor has taken in another window.
COARSE_ERROR, FINE_ERROR = 0.3, 0.1  # The shares of the safe zone that rounding a report may use.
WEIGHT_ERROR = 0.025  # The share of the withheld weight that rounding the weight may use.
STALE = 2.0  # The weight passed up is renewed once it is off by this factor.
NO_WEIGHT = 0.01  # Rounding can leave this much weight of an empty subtree.
MOST_VIOLATION = 1e9  # It stands in for the infinite violation of a sum with no weight.


class Rootward(Rule):
    def __init__(self, context: Context, tree: Tree, monitor: int, zone: SafeZone) -> None:
        super().__init__(context, tree, monitor, zone)
        self._violation = 0.0  # Of the withheld vector.
        self._excess = Debounce()
        self._debt = 0.0  # The violation beyond 1, added up over the bucket intervals until `_checked`.
        self._checked = context.now
        # `_weight_is_stale` is slow, so it remembers the weight of the knowledge for which it last said no.
        self._weighed_at: float | None = None
        self._before_surge: Floats | None = None  # The sent side of the uplink's ledger, as a surge found it.
        self._surge_until = -math.inf
        # An uplink that began at zero passes on each window's first sums whole. Were they withheld in part, the root
        # would have an alert about a model that fits, and a rebuild without a warm start would only repeat it.
        self._cold = self._filling = False

    def open(self, ledger: Ledger, start: Floats | None) -> None:
        super().open(ledger, start)
        if ledger.link is self._position.parent:
            self._excess, self._debt, self._before_surge = Debounce(), 0.0, None
            self._cold = self._filling = start is None

    def receive(self, ledger: Ledger, message: RuleMessage) -> None:
        if ledger.link is self._position.parent:
            raise ProtocolError("a parent sent a report under the rootward rule")
        before = ledger.received[:, WEIGHT].sum()
        super().receive(ledger, message)
        self._filling |= self._cold and differs(ledger.received[:, WEIGHT].sum(), before, FILLING)

    def misfit(self) -> float:
        violation = (
            self._violation if self._position.parent else self.zone.violation(weighed(self.knowledge, self._points()))
        )
        return min(violation, MOST_VIOLATION) * self.zone.epsilon

    def check(self, local: Floats) -> float:
        now, settings, parent = self._context.now, self._context.settings, self._position.parent
        self.knowledge = local + self._received
        self.stable = self.alerting = False
        if parent is None:
            self.alerting = self.zone.violation(self.knowledge) > 1
            # A new root does not count the time for which it owed its lost parent a report.
            lasted = max(self._excess.note(self.alerting, now), self._position.root_since) + settings.tau
            self.stable = now >= lasted
            return math.inf if self.stable else lasted
        uplink = self.ledgers.get(parent)
        if uplink is None:
            return math.inf

        self._violation = self.zone.violation(self.knowledge - uplink.sent)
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

    def ride(self) -> None:
        uplink = self.ledgers.get(self._position.parent) if self._position.parent else None
        ripe = self._violation > tuning.RIDE and self._before_surge is None
        if uplink and ripe and self._links.just_spoke(uplink.link) and self._may_send(uplink) <= self._context.now:
            self._report(uplink, False)

    def _warm(self, subtree: Floats) -> tuple[Floats, Floats]:
        up = subtree.copy()
        up[:, WEIGHT] *= tuning.RESERVE
        return up, np.zeros_like(up)

    def _ledgers_changed(self) -> None:
        super()._ledgers_changed()
        self._weighed_at = None

    def _points(self) -> Floats:
        """Each row's points in this subtree, as far as reports tell."""
        return self.zone.encoding.points(self.knowledge, self._received, tuning.RESERVE)

    def _fair(self) -> Floats:
        """All that this peer knows, with the weight that it should pass up."""
        return weighed(self.knowledge, self.zone.encoding.portion(self.knowledge, self._points(), tuning.RESERVE))

    def _weight_is_stale(self, uplink: Ledger) -> bool:
        weight = sum(self.knowledge[:, WEIGHT].tolist())
        if self._weighed_at is not None and abs(weight - self._weighed_at) < 1e-6:
            return False
        fair, sent = (max(vectors[:, WEIGHT].sum(), NO_WEIGHT) for vectors in (self._fair(), uplink.sent))
        stale = differs(fair, sent, STALE)
        self._weighed_at = None if stale else weight
        return stale

    def _excess_due(self) -> float:
        """When a report is due. The violation beyond 1 adds to a debt each bucket interval, so a small one may wait."""
        now, settings = self._context.now, self._context.settings
        elapsed, self._checked = now - self._checked, now
        excess, began = self._violation - 1, self._excess.since
        if self._excess.note(excess > 0, now) == math.inf:
            return math.inf
        self._debt = (
            excess if began == math.inf else self._debt + min(excess, MOST_VIOLATION) * elapsed / settings.bucket
        )
        if self._debt >= tuning.DEBT - 1e-6:  # A wait that was worked out to reach the limit may miss it by rounding.
            return now
        return min(
            self._excess.since + settings.tau, now + settings.bucket * max((tuning.DEBT - self._debt) / excess, 1)
        )

    def _surge_has_passed(self, uplink: Ledger) -> bool:
        """Without this, the last report of a short surge could leave the root with an alert that nothing clears."""
        if self._before_surge is None or self._context.now > self._surge_until:
            self._before_surge = None
            return False
        return self.zone.violation(self.knowledge - self._before_surge) <= 1

    def _report(self, uplink: Ledger, take_back: bool) -> None:
        now, zone = self._context.now, self.zone
        withheld = self.knowledge - uplink.sent
        rows = np.flatnonzero(zone.violations(withheld) > 1)
        if take_back or self._filling or not len(rows) or self._weight_is_stale(uplink):
            rows = np.arange(len(withheld))
        # Coarse rounding suits drift. Where the root's knowledge is meant to fit, it could leave a false alert.
        drifting = not (take_back or self._filling)
        wanted = self._wanted(uplink, take_back)
        coarse = self._rounded(uplink, wanted, rows, tuning.LEVELS, COARSE_ERROR) if drifting else None
        report, after = (
            coarse or self._rounded(uplink, wanted, rows, FINE, FINE_ERROR) or self._exact(uplink, wanted, rows)
        )
        if not np.array_equal(after, uplink.sent):
            uplink.sent = after
            self._links.send(uplink.link, report)
        uplink.bucket.spend(now)
        self._excess, self._weighed_at, self._filling = Debounce(), None, False
        self._violation = zone.violation(self.knowledge - after)

    def _wanted(self, uplink: Ledger, take_back: bool) -> Floats:
        """What the ledger should say was sent, once a report has gone."""
        wanted = self._fair()
        if self._filling:
            self._before_surge = None
        elif take_back and self._before_surge is not None:
            wanted, self._before_surge = self._before_surge, None
        elif self._violation > SURGE or self._before_surge is not None:
            if self._before_surge is None and uplink.sent.any():
                self._before_surge = uplink.sent
            self._surge_until = self._context.now + SURGE_TAUS * self._context.settings.tau
        return wanted

    def _rounded(
        self, uplink: Ledger, wanted: Floats, rows: Indices, levels: int, error: float
    ) -> tuple[Report, Floats] | None:
        """A report of whole steps and the ledger after it, unless rounding uses more than `error` of the zone."""
        zone, encoding, sent = self.zone, self.zone.encoding, uplink.sent
        kept = np.maximum((self.knowledge - wanted)[:, WEIGHT], 0)
        values, step = quantize(((wanted - sent)[:, :-1] * zone.units)[rows], levels)
        changed = encoding.changed(values)
        new, old, room = (encoding.carried(each, rows) for each in (wanted, sent, weighed(wanted, kept)))
        tolerance = room * WEIGHT_ERROR
        weights = None if (np.abs(new - old) <= tolerance).all() else narrow(new, tolerance)
        report = Report(self._monitor, uplink.epoch, values[changed].ravel(), step, weights, named(rows[changed]))
        after = applied(sent, report, zone)
        # Some of a zone's faces are one-sided, and the parent sees the error with the opposite sign.
        fine = np.maximum(*(zone.violations(weighed(sign * (wanted - after), kept)) for sign in (1, -1))) <= error
        fits = zone.violations(self.knowledge - after) <= 1
        return (report, after) if (fine & fits)[rows].all() else None

    def _exact(self, uplink: Ledger, wanted: Floats, rows: Indices) -> tuple[Report, Floats]:
        weights = self.zone.encoding.carried(wanted, rows)
        report = Report(self._monitor, uplink.epoch, wanted[rows, :-1].ravel(), None, weights, named(rows))
        return report, applied(uplink.sent, report, self.zone)
