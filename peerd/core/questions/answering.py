"""A peer's own answers to the questions that any peer may ask.

It works on one question of a kind at a time, so a crowd of them holds one copy of the window, and delays a rebuild by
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
        # By wave. A kind is listed while one of its questions is being answered.
        self._waiting: dict[type, dict[int, tuple[bytes, Question[Any]]]] = {}

    def add(self, wave: int, question: Question[Any]) -> None:
        if (waiting := self._waiting.get(type(question))) is not None:
            waiting[wave] = question.key(), question
        else:
            self._waiting[type(question)] = {}
            question.answer(self._local, partial(self._finished, type(question), [wave]))

    def remove(self, wave: int, question: Question[Any]) -> None:
        self._waiting.get(type(question), {}).pop(wave, None)

    def _finished(self, kind: type, waves: list[int], result: Result | None) -> None:
        for wave in waves:
            self._answered(wave, result)
        if not (waiting := self._waiting[kind]):
            del self._waiting[kind]
            return
        first, question = next(iter(waiting.values()))
        alike = [wave for wave, (key, _) in waiting.items() if key == first]
        for wave in alike:
            del waiting[wave]
        question.answer(self._local, partial(self._finished, kind, alike))
