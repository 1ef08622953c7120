"""The symmetric rule: the paper's Algorithm 3.1, under which every peer learns which side of ε the average is on.

A link is quiet while its agreement and withheld vector both lie in the ball, or both in the peer's half-space: the
first, in an order that all peers share, that holds any of its agreements. A peer that has neither floods: it passes on
all that it knows. When every link is quiet, the convexity lemma makes every peer's alert right.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peerd.core.context import Context
from peerd.core.thresholding.ledger import Ledger, applied, named
from peerd.core.thresholding.rule import Rule
from peerd.core.thresholding.zones import SafeZone
from peerd.core.timers import Debounce
from peerd.core.tree.links import Link
from peerd.core.tree.tree import Tree
from peerd.errors import ProtocolError
from peerd.numerics import Floats
from peerd.wire.arrays import expect, narrow
from peerd.wire.messages import SERIALS, Direction, Report, RuleMessage, Stable

Flags = NDArray[np.bool_]

PLANE_DIRECTIONS = 16  # Leaves a ring 2% of ε wide between the ball and the half-spaces.
# Neighbours can average each other ever closer to the ball's surface and never settle. A link that has needed this many
# reports on unchanged data floods instead, and floods always end on a tree.
LONGEST_STREAK = 16


@dataclass(slots=True)
class _Talk:
    """What one link's reports have shown, beyond the ledger."""

    sent: int = 0
    seen: int = 0
    sent_at: float | None = None  # Of the last report, until one has crossed it.
    streak: int = 0  # Reports since the local data changed.
    stable: bool = False  # A child's bit, or the last bit sent to the parent.


class Symmetric(Rule):
    """All links are judged at once, in arrays whose axes are link, instance and component."""

    def __init__(
        self, context: Context, tree: Tree, monitor: int, zone: SafeZone, alpha: float, rounding: float, votes: bool
    ) -> None:
        """`rounding` is the share of ε·w by which a report's values may be off.

        With `votes`, each peer tells its parent whether the alert has lasted τ in all its subtree.
        """
        super().__init__(context, tree, monitor, zone)
        self._alpha = alpha
        self._votes = votes
        self._rounding = rounding
        self._talks: dict[Link, _Talk] = {}
        instances, width = zone.shape
        self._directions = np.repeat(_directions(width - 1)[None], instances, axis=0)
        self._alerts = [Debounce() for _ in range(instances)]
        self._flooding = Debounce()
        self._local: Floats | None = None
        self._ledgers_changed()

    def open(self, ledger: Ledger, start: Floats | None) -> None:
        super().open(ledger, start)
        self._talks[ledger.link] = _Talk()
        if ledger.link is not self._position.parent and self._directions[:, 0].any():
            self._links.send(ledger.link, Direction(self._monitor, ledger.epoch, self._directions[:, 0].copy()))
        elif ledger.link is self._position.parent:
            self._learn(np.zeros_like(self._directions[:, 0]))

    def close(self, link: Link) -> None:
        self._talks.pop(link, None)
        super().close(link)

    def receive(self, ledger: Ledger, message: RuleMessage) -> None:
        talk, from_parent = self._talks[ledger.link], ledger.link is self._position.parent
        match message:
            case Report():
                super().receive(ledger, message)
                talk.seen = (talk.seen + 1) % SERIALS
                if from_parent and message.seen != talk.sent and talk.sent_at is not None:
                    # Two reports that cross can undo each other for ever. The child gives way, for a random time on the
                    # scale of the round trip that the crossing has just measured.
                    now = self._context.now
                    ledger.bucket.hold(now + self._context.rng.uniform(0, 2) * (now - talk.sent_at))
                    talk.sent_at = None
            case Stable() if not from_parent:
                talk.stable = message.stable
            case Direction() if from_parent:
                vectors = expect(message.vectors, *self._directions[:, 0].shape)
                if _lengths(vectors).max() > 1 + 1e-9:
                    raise ProtocolError("a direction is longer than a unit vector")
                self._learn(vectors)
            case _:
                raise ProtocolError("a message came from the wrong end of the link")

    def misfit(self) -> float:
        weights = self.knowledge[:, -1]
        return float((_lengths(self.knowledge[:, :-1]) / np.where(weights > 0, weights, 1)).max())

    def check(self, local: Floats) -> float:
        now, tau = self._context.now, self._context.settings.tau
        if local is not self._local:
            self._local = local
            for talk in self._talks.values():
                talk.streak = 0
        self.knowledge = local + self._received
        outside = ~self._in_ball(self.knowledge)
        flags = outside.tolist()
        self.alerting = any(flags)
        lasted = min(alert.note(flag, now) for alert, flag in zip(self._alerts, flags, strict=True)) + tau
        self._note_stable(now >= lasted)
        due = lasted if lasted > now else math.inf
        if not self.ledgers:
            return due

        # Taking the agreement from the knowledge would leave a rounding residue at weight 0, and floods would not end.
        others = local + self._elsewhere
        withheld = others - self._sent
        restless = ~(self._agreed_in_ball & self._in_ball(withheld))
        floods = outside
        if self.alerting:
            quiet, floods = self._half_spaces(withheld, outside)
            restless = np.where(outside, ~quiet, restless)
        restless &= withheld.any(axis=2)

        ledgers, reported = list(self.ledgers.values()), False
        for index in np.flatnonzero(restless.any(axis=1)).tolist():
            if (opens := self._may_send(ledgers[index])) > now:
                due = min(due, opens)
            else:
                reported |= self._report(ledgers[index], others[index], restless[index], floods)
        if reported:
            self._stack()
            if self.alerting:
                due = now  # A new agreement can change which half-space is the first.
        return min(due, self._teach(floods))

    def _warm(self, subtree: Floats) -> tuple[Floats, Floats]:
        up, down = subtree.copy(), -subtree
        up[:, -1] *= self._alpha
        down[:, -1] = 0
        return up, down

    def _ledgers_changed(self) -> None:
        super()._ledgers_changed()
        self._got = np.array([ledger.received for ledger in self.ledgers.values()]).reshape(-1, *self.zone.shape)
        # For each link, what the other links brought, added in a fixed order that leaves its own out altogether.
        self._elsewhere = np.zeros_like(self._got)
        if len(self._got) > 1:
            self._elsewhere[1:] += self._got[:-1].cumsum(axis=0)
            self._elsewhere[:-1] += self._got[:0:-1].cumsum(axis=0)[::-1]
        self._stack()

    def _stack(self) -> None:
        self._sent = np.array([ledger.sent for ledger in self.ledgers.values()]).reshape(self._got.shape)
        self._agreements = self._sent + self._got
        # An empty agreement proves nothing.
        self._agreed_in_ball = self._in_ball(self._agreements) & (self._agreements[..., -1] > 0)

    def _in_ball(self, vectors: Floats) -> Flags:
        return _lengths(vectors[..., :-1]) <= self.zone.epsilon * vectors[..., -1]

    def _half_spaces(self, withheld: Floats, outside: Flags) -> tuple[Flags, Flags]:
        """Which links are quiet in the peer's half-space, and which instances have none and must flood."""
        agreements, epsilon = self._agreements, self.zone.epsilon
        weights = agreements[..., -1:]
        holds = (np.einsum("lid,iud->liu", agreements[..., :-1], self._directions) > epsilon * weights) & (weights > 0)
        held = holds.any(axis=0)
        each, first = np.arange(len(held)), held.argmax(axis=1)
        along = (withheld[..., :-1] * self._directions[each, first]).sum(axis=2)
        quiet = holds[:, each, first] & (along >= epsilon * withheld[..., -1]) & (withheld[..., -1] >= 0)
        return quiet, outside & ~held[each, first]

    def _report(self, ledger: Ledger, others: Floats, restless: Flags, floods: Flags) -> bool:
        # Unless it floods, a report makes the agreement's average that of the knowledge, and so the withheld one too.
        talk, wanted = self._talks[ledger.link], others.copy()
        shared = ~floods & (others[:, -1] > 0) & (self._alpha < 1 and talk.streak < LONGEST_STREAK)
        if shared.any():
            knowledge, received = self.knowledge[shared], ledger.received[shared]
            weights = self._alpha * others[shared, -1]
            wanted[shared] = knowledge * ((weights + received[:, -1]) / knowledge[:, -1])[:, None] - received
            wanted[shared, -1] = weights
        tolerance = self._rounding * wanted[:, -1:]
        values, weights = narrow(wanted[:, :-1], self.zone.epsilon * tolerance), narrow(wanted[:, -1:], tolerance)
        reweighed = weights[:, 0] != ledger.sent[:, -1]
        rows = np.flatnonzero(restless & (reweighed | (values != ledger.sent[:, :-1]).any(axis=1)))
        if not len(rows):
            return False

        report = Report(
            self._monitor,
            ledger.epoch,
            values[rows].ravel(),
            weights=weights[rows, 0] if reweighed[rows].any() else None,
            rows=named(rows),
            seen=talk.seen,
        )
        ledger.sent = applied(ledger.sent, report, self.zone)
        talk.sent, talk.streak = (talk.sent + 1) % SERIALS, talk.streak + 1
        self._links.send(ledger.link, report)
        ledger.bucket.spend(self._context.now)
        talk.sent_at = self._context.now
        return True

    def _note_stable(self, own: bool) -> None:
        """A model is rebuilt once every peer's alert has lasted, which goes to the root as one bit."""
        parent = self._position.parent
        self.stable = own and all(talk.stable for link, talk in self._talks.items() if link is not parent)
        if self._votes and parent in self._talks and self._talks[parent].stable != self.stable:
            self._talks[parent].stable = self.stable
            self._links.send(parent, Stable(self._monitor, self.ledgers[parent].epoch, self.stable))

    def _teach(self, floods: Flags) -> float:
        """A root that has flooded for τ knows the true average, and has all try the half-space that faces it."""
        now = self._context.now
        root_floods = self._position.parent is None and bool(floods.any())
        due = self._flooding.note(root_floods, now) + self._context.settings.tau
        if now < due:
            return due
        self._flooding = Debounce()
        vectors, sums = self._directions[:, 0].copy(), self.knowledge[floods, :-1]
        vectors[floods] = sums / _lengths(sums)[:, None]
        return now if self._learn(vectors) else math.inf

    def _learn(self, vectors: Floats) -> bool:
        if np.array_equal(vectors, self._directions[:, 0]):
            return False
        self._directions[:, 0] = vectors
        for link, ledger in self.ledgers.items():
            if link is not self._position.parent:
                self._links.send(link, Direction(self._monitor, ledger.epoch, vectors))
        return True


def _directions(dim: int) -> Floats:
    """Zeros in the place of a learned direction, then evenly spaced ones, which only the line and the plane have."""
    if dim > 2:
        return np.zeros((1, dim))
    count = 2 if dim == 1 else PLANE_DIRECTIONS
    angles = np.arange(count) * (2 * math.pi / count)
    return np.vstack([np.zeros(dim), np.column_stack([np.cos(angles), np.sin(angles)])[:, :dim]])


def _lengths(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return lengths
