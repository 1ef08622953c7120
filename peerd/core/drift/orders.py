"""Which baseline is in force. An *order* sets or removes one, and the highest order spreads over every link.

An order from a command is *firm*, and later firm orders outrank earlier ones. The `baseline` setting makes only a
tentative order, since a peer with no state cannot know whether the cluster has dropped that file already. Orders list
the baselines that have been in force. A tentative order that is outranked becomes firm, unless it is on that list or is
the older of the two. A peer's rank only rises, so all the peers of a tree end with one order.
"""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from peerd import limits
from peerd.core.drift.baseline import Baseline
from peerd.core.local import Local
from peerd.core.tree.links import Link
from peerd.errors import ConfigError, ProtocolError
from peerd.model import Count
from peerd.wire.messages import NeighbourMessage, Part

Digest = Annotated[bytes, Meta(max_length=32)]


class Stamp(Part, frozen=True):
    firm: bool
    time: Count  # Milliseconds of wall time, or more if that would not be after the order before.
    issuer: Count

    @property
    def rank(self) -> tuple[bool, int, int]:
        """Of two tentative orders the earlier ranks higher, so that it is the later one that becomes firm."""
        return self.firm, self.time if self.firm else -self.time, self.issuer


class Order(Struct, frozen=True):
    stamp: Stamp
    baseline: Baseline | None
    known: Annotated[tuple[Digest, ...], Meta(max_length=limits.BASELINES_IN_MIND)]  # The latest, its own, is last.


class Holds(NeighbourMessage, frozen=True, tag=21):
    """A peer with an order opens each link with this, so that a baseline travels only to a peer that lacks it."""

    stamp: Stamp | None


class Ordered(NeighbourMessage, frozen=True, tag=22):
    order: Order


class Orders:
    def __init__(self, local: Local, monitor: int, changed: Callable[[], None]) -> None:
        self._context, self._tree, self._monitor, self._changed = local.context, local.tree, monitor, changed
        self.order: Order | None = None

    def start(self, saved: Order | None) -> None:
        """Take up the checkpoint's order, or else the setting's baseline if that is new to this peer."""
        known, own = saved.known if saved else (), self._context.settings.baseline
        if own and own.digest() not in known:
            self._adopt(Order(self._stamp(False, saved), own, _joined(known, (own.digest(),))))
        elif saved:
            self._adopt(saved)

    def issue(self, baseline: Baseline | None) -> None:
        self._adopt(Order(self._stamp(True, self.order), baseline, (baseline.digest(),) if baseline else ()))

    def attached(self, link: Link) -> None:
        if self.order:
            self._tree.links.send(link, Holds(self._monitor, self.order.stamp))

    def compare(self, link: Link, theirs: Stamp | None) -> None:
        own = self.order
        if own and (theirs is None or theirs.rank < own.stamp.rank):
            self._tree.links.send(link, Ordered(self._monitor, own))
        elif theirs and own is None:  # A peer with an order has told of it already.
            self._tree.links.send(link, Holds(self._monitor, None))

    def receive(self, link: Link, order: Order) -> None:
        own = self.order
        if own and order.stamp.rank <= own.stamp.rank:
            self.compare(link, order.stamp)  # The sender may have had no order when the link opened.
            return
        check(order.baseline, self._context.settings.fields, self._context.settings.normalize)
        tentative = own and own.baseline and not own.stamp.firm and own.baseline.digest() not in order.known
        if own and tentative and own.stamp.time > order.stamp.time:
            self._adopt(Order(replace(own.stamp, firm=True), own.baseline, _joined(order.known, own.known)))
        else:
            self._adopt(order, link)

    def _stamp(self, firm: bool, before: Order | None) -> Stamp:
        time = max(int(1000 * self._context.wall), before.stamp.time + 1 if before else 0)
        return Stamp(firm, min(time, limits.MAX_COUNT), self._context.id)

    def _adopt(self, order: Order, source: Link | None = None) -> None:
        self.order = replace(order, known=_joined(self.order.known if self.order else (), order.known))
        for link in self._tree.position.neighbours:
            if link is not source:
                self._tree.links.send(link, Ordered(self._monitor, self.order))
        self._changed()


def check(baseline: Baseline | None, fields: tuple[str, ...], normalize: bool) -> None:
    """For a baseline that another peer sent."""
    try:
        if baseline:
            baseline.check(fields, normalize)
    except ConfigError as error:
        raise ProtocolError(str(error)) from None


def _joined(earlier: tuple[bytes, ...], later: tuple[bytes, ...]) -> tuple[bytes, ...]:
    return (*(digest for digest in earlier if digest not in later), *later)[-limits.BASELINES_IN_MIND :]
