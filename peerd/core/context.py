"""What the parts of one node share: the settings, the time, the random numbers, and the effects gathered so far."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from peerd import limits
from peerd.core.effects import Effect, Lane, RunJob
from peerd.core.settings import Settings

T = TypeVar("T")


class Context:
    def __init__(self, settings: Settings, now: float, wall: float, rng: np.random.Generator) -> None:
        self.settings = settings
        self.now = now
        self.wall_offset = wall - now
        self.rng = rng
        self.id = int(rng.integers(limits.MAX_COUNT))
        self.effects: list[Effect] = []
        self._jobs: dict[int, tuple[Callable[[Any], None], Lane]] = {}
        self._bulky: deque[Callable[[], None]] = deque()
        self._next_job = 0

    @property
    def wall(self) -> float:
        return self.now + self.wall_offset

    def job_rng(self) -> np.random.Generator:
        """A generator for one job, which runs on another thread."""
        return np.random.default_rng(self.rng.integers(1 << 63))

    def compute(self, work: float, run: Callable[[], T], then: Callable[[T], None], lane: Lane = "sums") -> None:
        """Call `then(run())`: at once if `work` arithmetic steps are few, else when the driver has run the job."""
        if work <= limits.INLINE_WORK:
            then(run())
            return
        self._next_job += 1
        self._jobs[self._next_job] = then, lane
        self.effects.append(RunJob(self._next_job, run, lane))

    def when_free(self, values: int, start: Callable[[], None]) -> None:
        """Call `start`, which copies so many values for a job in the search lane. Many wait until that lane is free.

        Otherwise every job in its queue would hold a copy of the window.
        """
        if values <= limits.INLINE_WORK:
            start()
        else:
            self._bulky.append(start)
            self._start_bulky()

    def job_done(self, job: int, result: object) -> None:
        self._jobs.pop(job)[0](result)
        self._start_bulky()

    def _start_bulky(self) -> None:
        while self._bulky and all(lane != "search" for _, lane in self._jobs.values()):
            self._bulky.popleft()()
