"""Like requests share one piece of work, and work that nobody waits for is stopped.

A request joins only work that has not begun, so no result is older than a request for it.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from peerd import limits
from peerd.errors import BusyError

T = TypeVar("T")

CROWDED = "too many different questions of this kind are waiting; try again"


@dataclass(slots=True)
class _Shared:
    task: asyncio.Task[Any]
    held: ExitStack
    callers: int = 0


@dataclass(slots=True)
class _Line:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: dict[Hashable, _Shared] = field(default_factory=dict)  # By their arguments.


class Sharing:
    """One piece of work of each kind runs at a time. Its callers all get the same object, and must not change it."""

    def __init__(self) -> None:
        self._lines: dict[Hashable, _Line] = defaultdict(_Line)

    async def run(self, kind: Hashable, arguments: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        async with self.using(kind, arguments, lambda _: work()) as result:
            return result

    @asynccontextmanager
    async def using(
        self, kind: Hashable, arguments: Hashable, work: Callable[[ExitStack], Awaitable[T]]
    ) -> AsyncIterator[T]:
        """What `work` puts on its stack is held until the last caller has left."""
        line = self._lines[kind]
        if (shared := line.waiting.get(arguments)) is None:
            if len(line.waiting) >= limits.MAX_WAITING_QUESTIONS:
                raise BusyError(CROWDED)
            held = ExitStack()
            task = asyncio.create_task(_in_turn(line, arguments, lambda: work(held)))
            shared = line.waiting[arguments] = _Shared(task, held)
        shared.callers += 1
        try:
            await asyncio.wait([shared.task])
            yield shared.task.result()
        finally:
            shared.callers -= 1
            if not shared.callers:
                shared.task.cancel()
                shared.held.close()
                if line.waiting.get(arguments) is shared:
                    del line.waiting[arguments]


async def _in_turn(line: _Line, arguments: Hashable, work: Callable[[], Awaitable[T]]) -> T:
    try:
        async with asyncio.timeout(limits.WAVE_SECONDS):
            await line.turn.acquire()
    except TimeoutError:
        del line.waiting[arguments]
        raise BusyError(CROWDED) from None
    try:
        del line.waiting[arguments]
        return await work()
    finally:
        line.turn.release()
