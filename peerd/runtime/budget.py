"""The memory that clients can make a peer hold, and who waits when it runs short.

A claim may be as large as what is still free (Choudhury and Hahne's dynamic threshold), so many large claims leave room
for a smaller one. One claim at a time may have any size, so that the largest allowed request always gets through. The
others wait in line, and while any does, clients that hold memory and do nothing lose their claims.
"""

import asyncio
import time
from collections.abc import Awaitable
from typing import Self, TypeVar

from peerd import limits
from peerd.errors import BusyError

T = TypeVar("T")

SMALL_BYTES = 1 << 14  # A claim of this size never waits and is never lost. The limits on connections bound their sum.
PROGRESS_BYTES = 1 << 16  # A client that moves fewer in `limits.STALL_SECONDS` counts as stalled.
SWELLING = 16  # Short lines take this many times their bytes while they are being read.
LEAST_PORTION, MOST_PORTION = 1 << 12, 1 << 20
REVIEW_SECONDS = 0.02
LAST_IN_LINE = 6  # Times the usual wait. Refusing the last claim would make room for nobody, so it waits longer.
NO_ROOM = "the peer holds too many unfinished requests and unread answers; try again, or send less at a time"


class Budget:
    def __init__(self, size: int) -> None:
        self.free = size  # The claim that is exempt does not count.
        self._exempt: Claim | None = None
        self._line: dict[Claim, tuple[float, asyncio.Future[bool]]] = {}  # With the time at which each joined it.
        self._idle: dict[asyncio.Timeout, tuple[Claim, float]] = {}  # With the time from which each is stalled.
        self._review: asyncio.TimerHandle | None = None

    @property
    def portion(self) -> int:
        """How many bytes to take on in one step. Even with their swelling, they leave half of the free room."""
        return min(max(self.free // (2 * SWELLING), LEAST_PORTION), MOST_PORTION)

    def _admit(self, claim: "Claim") -> bool:
        if claim.size <= max(self.free, SMALL_BYTES) or claim is self._exempt:
            return True
        if self._exempt is None and next(iter(self._line), claim) is claim:
            self._exempt = claim
            self.free += claim.size
        return claim is self._exempt

    async def _wait(self, claim: "Claim") -> None:
        loop = asyncio.get_running_loop()
        _, admitted = self._line[claim] = time.monotonic(), loop.create_future()
        self._review = self._review or loop.call_later(REVIEW_SECONDS, self._look_over)
        try:
            if not await admitted:
                raise BusyError(NO_ROOM)
        finally:
            self._line.pop(claim, None)

    def _look_over(self) -> None:
        now, loop, last = time.monotonic(), asyncio.get_running_loop(), next(reversed(self._line), None)
        for claim, (since, admitted) in list(self._line.items()):
            if admitted.cancelled():
                pass
            elif self._admit(claim):
                admitted.set_result(True)
            elif now - since > limits.ROOM_SECONDS * (LAST_IN_LINE if claim is last else 1):
                admitted.set_result(False)
            else:
                continue
            del self._line[claim]
        for timeout, (claim, stalled) in self._idle.items() if self._line else ():
            if now > stalled and claim.size > SMALL_BYTES and timeout.when() is None:
                timeout.reschedule(loop.time())
        self._review = loop.call_later(REVIEW_SECONDS, self._look_over) if self._line else None


class Claim:
    """The bytes held for one request, connection or answer. They are given back at the end of its `with` block."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.note(0)

    def note(self, size: int) -> None:
        """Say how much is held, without waiting. It suits a claim that shrinks, or that grows by one portion."""
        budget = self.budget
        if budget._exempt is not self:
            budget.free -= size - self.size
        elif size <= max(budget.free // 2, SMALL_BYTES):
            budget._exempt = None
            budget.free -= size
        self.size = size

    async def hold(self, size: int) -> None:
        """Say how much is held, and wait until there is room for it. Raises BusyError if that takes too long."""
        self.note(size)
        if not self.budget._admit(self):
            await self.budget._wait(self)


class Progress:
    """Whether one client of a claim keeps its bytes moving."""

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._waited = 0.0
        self._moved = 0

    def moved(self, count: int) -> None:
        self._moved += count
        if self._moved >= PROGRESS_BYTES:
            self._moved, self._waited = 0, 0.0

    async def wait(self, client: Awaitable[T]) -> T:
        """Wait for the client to send or read. Raises BusyError if it has stalled, and others need the memory."""
        if self._claim.size <= SMALL_BYTES:
            return await client
        idle, began, timeout = self._claim.budget._idle, time.monotonic(), asyncio.timeout(None)
        try:
            async with timeout:
                idle[timeout] = self._claim, began + limits.STALL_SECONDS - self._waited
                return await client
        except TimeoutError:
            if timeout.expired():
                raise BusyError(NO_ROOM) from None
            raise
        finally:
            del idle[timeout]
            self._waited += time.monotonic() - began
