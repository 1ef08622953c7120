"""Carries out a procedure: it starts each wave or job that the procedure yields, and sends back the result."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from peerd.core.context import Context
from peerd.core.effects import Lane
from peerd.core.questions.question import Question
from peerd.core.questions.waves import Waves

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Job:
    work: float
    run: Callable[[], object]
    lane: Lane = "search"


# For a question a procedure is sent the wave's id and its result, and for a job what the job returned.
Procedure = Generator[Question[Any] | Job, Any, T]


class Run(Generic[T]):
    """Calls `wake` once it is `done`, and then has the procedure's `result`."""

    result: T

    def __init__(
        self, context: Context, waves: Waves | None, procedure: Procedure[T], wake: Callable[[], None]
    ) -> None:
        self._context, self._waves, self._procedure, self._wake = context, waves, procedure, wake
        self.done = False
        self._advance(None)

    def cancel(self) -> None:
        self.done = True

    def _advance(self, result: object) -> None:
        if self.done:
            return
        try:
            step = self._procedure.send(result)
        except StopIteration as stop:
            self.done, self.result = True, stop.value
            self._wake()
            return
        if isinstance(step, Job):
            self._context.compute(step.work, step.run, self._advance, step.lane)
        else:
            assert self._waves, "only a procedure of jobs alone runs without waves"
            self._waves.start(step, lambda wave, answer: self._advance((wave, answer)))
