"""Whether the tree has the peers that the settings lead this one to expect.

When a peer leaves, those below it are cut off until they find a new parent. That moment is no shortfall: the tree is
`mending`, and the flags keep their last verdicts.
"""

import math
from typing import Literal

from peerd.core.context import Context
from peerd.core.tree.links import Link
from peerd.core.tree.position import Position
from peerd.core.tree.targets import Targets

ABSENCE_SECONDS = 2.5  # A peer that moves, or whose parent has died, is back in the tree sooner.

Shortfall = Literal["isolated", "partial"]


class Attendance:
    def __init__(self, context: Context, position: Position, targets: Targets) -> None:
        self._context, self._position, self._targets = context, position, targets
        self._complete = self.lack is None
        self.due = math.inf  # When the tree has had its time to mend.

    @property
    def expected(self) -> int | None:
        """How many peers the tree should have now. Transient ones come on top, so they cannot hide a lost one."""
        standing = self._context.settings.expect_peers
        return standing and standing + self._position.transient

    @property
    def lack(self) -> Shortfall | None:
        """At this instant, whether or not the tree is mending."""
        if self._position.peers == 1 and self._targets.expects_company:
            return "isolated"
        return "partial" if self._position.peers < (self.expected or 0) else None

    @property
    def mending(self) -> bool:
        return self.due < math.inf

    def attached(self, link: Link) -> None:
        pass

    def detached(self, link: Link) -> None:
        pass

    def tree_changed(self) -> None:
        was_complete, self._complete = self._complete, self.lack is None
        if self._complete:
            self.due = math.inf
        elif was_complete:
            self.due = self._context.now + ABSENCE_SECONDS

    def poll(self) -> None:
        self.due = math.inf
        self._position.announce()
