"""Requests take turns at the event loop, so that a crowd of them delays neither `/healthz` nor the rest of the peer."""

import asyncio
import time

from aiohttp import web

from peerd import limits

LONG_SECONDS = 0.01  # After a pass of the loop that took so long, the next turn waits...
REST_SECONDS = 0.002  # ...for this long, which is many passes. A new connection needs several to get its answer.
QUICK_BYTES = 1 << 12  # A body up to this long is read in one step.


class Turns:
    """A turn is `limits.TURN_SECONDS` for whoever can use it, and one step more."""

    def __init__(self) -> None:
        self._next, self._next_long = asyncio.Lock(), asyncio.Lock()
        self._ends = 0.0
        self._overran = False

    async def take(self) -> None:
        if time.perf_counter() > self._ends:
            async with self._next:
                await asyncio.sleep(REST_SECONDS if self._overran else 0)
            self._ends, self._overran = time.perf_counter() + limits.TURN_SECONDS, False
            asyncio.get_running_loop().call_soon(self._note)

    async def take_long(self) -> None:
        """For a step of a long body or answer. All of those together hold one place in the line."""
        if time.perf_counter() > self._ends:
            async with self._next_long:
                await self.take()

    def _note(self) -> None:
        self._overran = time.perf_counter() > self._ends + LONG_SECONDS


def is_quick(request: web.Request) -> bool:
    """Whether it has a small body or none."""
    length = request.content_length
    return (
        not request.body_exists
        if length is None
        else length <= QUICK_BYTES and "Content-Encoding" not in request.headers
    )


TURNS = web.AppKey("turns", Turns)
