"""The questions of this peer's users. Each is asked until it has a whole answer, time runs out, or its user leaves."""

import math
from dataclasses import dataclass
from typing import Any

from peerd import limits
from peerd.core.context import Context
from peerd.core.effects import Answer
from peerd.core.questions.question import Question
from peerd.core.questions.waves import Waves

FIRST_PAUSE_SECONDS = 0.5  # At most. Each further pause may be twice as long.
LONGEST_PAUSE_SECONDS = 2.0


@dataclass(slots=True)
class _Asked:
    question: Question[Any]
    deadline: float
    due: float = math.inf  # When to ask again. It is infinite while a wave is out.
    failures: int = 0


class Asks:
    def __init__(self, context: Context, waves: Waves) -> None:
        self._context, self._waves = context, waves
        self._asked: dict[int, _Asked] = {}
        self.due = math.inf

    def ask(self, request: int, question: Question[Any]) -> None:
        self._asked[request] = _Asked(question, self._context.now + limits.ASK_SECONDS)
        self._start(request)

    def abandon(self, request: int) -> None:
        if asked := self._asked.pop(request, None):
            self._waves.abandon(asked.question)

    def poll(self) -> None:
        for request in [request for request, asked in self._asked.items() if asked.due <= self._context.now]:
            self._start(request)
        self.due = min((asked.due for asked in self._asked.values()), default=math.inf)

    def _start(self, request: int) -> None:
        asked = self._asked[request]
        asked.due = math.inf
        self._waves.start(asked.question, lambda _, result: self._ended(request, asked, result))

    def _ended(self, request: int, asked: _Asked, result: object) -> None:
        if self._asked.get(request) is not asked:
            return
        if result is None and self._context.now < asked.deadline:
            # Peers that were turned away together must not come back together.
            longest = min(FIRST_PAUSE_SECONDS * 2**asked.failures, LONGEST_PAUSE_SECONDS)
            asked.failures += 1
            asked.due = self._context.now + self._context.rng.uniform(FIRST_PAUSE_SECONDS / 2, longest)
            self.due = min(self.due, asked.due)
        else:
            del self._asked[request]
            self._context.effects.append(Answer(request, result))
