"""What the two rules have in common. A rule lives as long as one model that waves built, or one threshold."""

import math
from abc import ABC, abstractmethod

import numpy as np

from peerd import limits
from peerd.core.context import Context
from peerd.core.thresholding.ledger import Ledger, applied
from peerd.core.thresholding.zones import SafeZone
from peerd.core.tree.links import Link
from peerd.core.tree.tree import Tree
from peerd.errors import ProtocolError
from peerd.numerics import Floats
from peerd.wire.messages import Report, RuleMessage


class Rule(ABC):
    def __init__(self, context: Context, tree: Tree, monitor: int, zone: SafeZone) -> None:
        self._context = context
        self._links = tree.links
        self._position = tree.position
        self._monitor = monitor
        self.zone = zone
        self.ledgers: dict[Link, Ledger] = {}
        self._received: Floats = np.zeros(zone.shape)
        self.knowledge: Floats = self._received
        self.alerting = False
        self.stable = False  # The alert has lasted τ. At the root, that calls for a new model.

    def open(self, ledger: Ledger, start: Floats | None) -> None:
        """Take up a link. `start` has the vectors of the peers below it, from a wave. With none it begins at zero."""
        up, down = self._warm(start) if start is not None else (np.zeros(self.zone.shape),) * 2
        ledger.sent, ledger.received = (up, down) if ledger.link is self._position.parent else (down, up)
        self.ledgers[ledger.link] = ledger
        self._ledgers_changed()

    def close(self, link: Link) -> None:
        if self.ledgers.pop(link, None):
            self._ledgers_changed()

    def receive(self, ledger: Ledger, message: RuleMessage) -> None:
        if not isinstance(message, Report):
            raise ProtocolError("it sent a message that belongs to another rule")
        received = applied(ledger.received, message, self.zone)
        if not np.abs(received).max() <= limits.MAX_SUM:
            raise ProtocolError("a report holds a sum that no window can have")
        ledger.received = received
        self._ledgers_changed()

    @abstractmethod
    def check(self, local: Floats) -> float:
        """Send the reports that are due, and set the alert. Returns when to check again if nothing changes."""

    def ride(self) -> None:
        """Send a report that would soon be due, if a packet has just left for the parent."""
        return

    @abstractmethod
    def misfit(self) -> float:
        """The length of the average that this peer holds against ε."""

    @abstractmethod
    def _warm(self, subtree: Floats) -> tuple[Floats, Floats]:
        """The vectors that went up and came down a link, such that a model that fits begins in silence."""

    def _ledgers_changed(self) -> None:
        self._received = sum((ledger.received for ledger in self.ledgers.values()), np.zeros(self.zone.shape))

    def _may_send(self, ledger: Ledger) -> float:
        """When the link can next take a report. Draining a congested link prompts a check of its own."""
        return math.inf if ledger.congested else ledger.bucket.opens
