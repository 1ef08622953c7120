"""One pass over the window for all the monitors that have much to sum.

One pass runs at a time, and the next takes every update that has come meanwhile. So the busier the peer is, the more
they share.
"""

import math
from collections.abc import Callable

from peerd import limits
from peerd.core.context import Context
from peerd.numerics import Floats
from peerd.numerics.statistics import Update, in_one_pass


class Passes:
    def __init__(self, context: Context) -> None:
        self.due = math.inf
        self._context = context
        self._waiting: dict[object, tuple[Update, Callable[[Floats], None]]] = {}
        self._running = False

    def run(self, owner: object, update: Update, then: Callable[[Floats], None]) -> None:
        """Call `then` with the sums, at once if they take little work. It replaces any that `owner` has waiting."""
        if update.work <= limits.INLINE_WORK:
            then(update.run())
            return
        self._waiting[owner] = update, then
        if not self._running:
            self.due = self._context.now

    def poll(self) -> None:
        updates, thens = zip(*self._waiting.values(), strict=True)
        self._waiting, self._running, self.due = {}, True, math.inf

        def finish(totals: list[Floats]) -> None:
            self._running, self.due = False, self._context.now if self._waiting else math.inf
            for then, total in zip(thens, totals, strict=True):
                then(total)

        self._context.compute(sum(update.work for update in updates), lambda: in_one_pass(updates), finish)
