"""A peer's own answers to the questions that any peer may ask.

It works on one question about the window at a time, so a crowd of them holds one copy of it, and delays a rebuild by
one job. Like questions that wait together get one answer, which is begun after the last of them came.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from peerd.core.local import Local
from peerd.core.questions.question import Question
from peerd.wire.messages import Result


class Answering:
    def __init__(self, local: Local, answered: Callable[[int, Result | None], None]) -> None:
        self._local, self._answered = local, answered
        # By what they read and by wave. What is being read now is listed, even if nothing waits for it.
        self._waiting: dict[str, dict[int, tuple[bytes, Question[Any]]]] = {}

    def add(self, wave: int, question: Question[Any]) -> None:
        if (waiting := self._waiting.get(question.reads)) is not None:
            waiting[wave] = question.key(), question
        else:
            self._waiting[question.reads] = {}
            question.answer(self._local, partial(self._finished, question.reads, [wave]))

    def remove(self, wave: int, question: Question[Any]) -> None:
        self._waiting.get(question.reads, {}).pop(wave, None)

    def _finished(self, reads: str, waves: list[int], result: Result | None) -> None:
        for wave in waves:
            self._answered(wave, result)
        if not (waiting := self._waiting[reads]):
            del self._waiting[reads]
            return
        first, question = next(iter(waiting.values()))
        alike = [wave for wave, (key, _) in waiting.items() if key == first]
        for wave in alike:
            del waiting[wave]
        question.answer(self._local, partial(self._finished, reads, alike))
