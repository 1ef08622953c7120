"""Requests take turns at the event loop, so that a crowd of them delays neither `/healthz` nor the rest of the peer."""

import asyncio
import time
from collections import deque

from aiohttp import web

from peerd import limits

LONG_SECONDS = 0.01  # After a turn that took so long, the next one waits...
REST = 0.25  # ...for this share of that time. A new connection needs several passes of the loop to get its answer.
LONGEST_SECONDS = 0.2  # A turn that seems longer was one in which the process did not run.
QUICK_BYTES = 1 << 12  # A body up to this long is read in one step.


class Turns:
    """A turn is `limits.TURN_SECONDS` for whoever can use it, and one step more. A pass of the loop has at most one.

    Steps of long bodies and answers have a line of their own, and the two lines alternate.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lines: tuple[deque[asyncio.Future[None]], ...] = deque(), deque()
        self._served = 0  # The line that had the last turn.
        self._granting = False
        self._ends = 0.0

    async def take(self, long: bool = False) -> None:
        if time.perf_counter() > self._ends:
            self._lines[long].append(turn := self._loop.create_future())
            if not self._granting:
                self._granting = True
                self._loop.call_soon(self._grant)
            await turn
            self._ends = time.perf_counter() + limits.TURN_SECONDS

    def _grant(self) -> None:
        for number in (1 - self._served, self._served):
            while self._lines[number]:
                if not (turn := self._lines[number].popleft()).cancelled():
                    self._served, self._ends = number, time.perf_counter()
                    turn.set_result(None)
                    self._loop.call_soon(self._follow)
                    return
        self._granting = False

    def _follow(self) -> None:
        """Runs straight after the one whose turn it was."""
        if (overrun := time.perf_counter() - self._ends) > LONG_SECONDS:
            self._loop.call_later(REST * min(overrun, LONGEST_SECONDS), self._grant)
        else:
            self._grant()


def is_quick(request: web.Request) -> bool:
    """Whether it has a small body or none."""
    length = request.content_length
    return (
        not request.body_exists
        if length is None
        else length <= QUICK_BYTES and "Content-Encoding" not in request.headers
    )


TURNS = web.AppKey("turns", Turns)
