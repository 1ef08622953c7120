"""What a peer has to ask of the root. It asks until it is heard, since a change of the tree can lose a question."""

import math
from collections.abc import Callable

from peerd.core.context import Context
from peerd.core.models.questions import RebuildQuestion, Rebuilt
from peerd.core.questions.waves import Waves

RETRY_SECONDS = 2.0


class Pleas:
    """Holds one plea at a time."""

    def __init__(self, context: Context, waves: Waves, wake: Callable[[], None]) -> None:
        self._context, self._waves, self._wake = context, waves, wake
        self._ask_at = math.inf
        self.pending: RebuildQuestion | None = None

    @property
    def merging(self) -> bool:
        """Whether this peer holds a model that the root has yet to supersede."""
        return self.pending is not None and self.pending.cause == "merge"

    def make(self, plea: RebuildQuestion | None) -> None:
        """Put this plea, or none, in the place of the last."""
        self.pending, self._ask_at = plea, self._context.now

    def poll(self) -> float:
        """Returns when to poll again."""
        if (plea := self.pending) and self._context.now >= self._ask_at:
            self._ask_at = math.inf
            self._waves.start(plea, lambda _, answer: self._heard(plea, answer))
        return self._ask_at if self.pending else math.inf

    def _heard(self, plea: RebuildQuestion, answer: Rebuilt | None) -> None:
        """A merge is over only when the new model has come. If that did not come ahead of the answer, it was lost."""
        if plea is self.pending:
            self.pending = None if answer and not self.merging else plea
            self._ask_at = self._context.now + RETRY_SECONDS
            self._wake()
