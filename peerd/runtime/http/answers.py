"""What all routes share: answers in JSON, refusals, and numbers from a query.

An answer that can be large is made by a `shared` route, or is `sent` under a claim of its own. Either way it counts
against a budget until its client has taken it.
"""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import msgspec
from aiohttp import web

from peerd.errors import BusyError
from peerd.runtime.budget import SMALL_BYTES, Budget, Claim, Progress
from peerd.runtime.http.connections import Connection
from peerd.runtime.http.turns import TURNS
from peerd.runtime.service import SERVICE

JSON = {"Content-Type": "application/json"}
UNREAD = web.AppKey("unread", Budget)


class Refusal(Exception):
    """Raised by a route to answer `{"error": reason}`."""

    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers


class Encoded(NamedTuple):
    """An answer whose bytes a route has made itself."""

    parts: Sequence[bytes | bytearray]
    headers: dict[str, str] = JSON

    @classmethod
    def of(cls, value: object) -> "Encoded":
        return cls([msgspec.json.encode(value), b"\n"])

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))


def answer(value: object, code: int = 200) -> web.Response:
    """For one that is always small."""
    return web.Response(body=msgspec.json.encode(value) + b"\n", status=code, headers=JSON)


async def shared(request: web.Request, make: Callable[..., object], *arguments: Hashable) -> web.StreamResponse:
    """Answers with what `make(*arguments)` returns or awaits: an `Encoded`, or a value to encode.

    A route makes one answer at a time. Requests with equal arguments that wait together get the same bytes.
    """
    app = request.app

    async def work(held: ExitStack) -> tuple[Encoded, Claim]:
        await app[TURNS].take()
        made = make(*arguments)
        if isinstance(made, Awaitable):
            made = await made
        await app[TURNS].take()
        made = made if isinstance(made, Encoded) else Encoded.of(made)
        claim = held.enter_context(Claim(app[UNREAD]))
        await claim.hold(made.size)
        return made, claim

    async with app[SERVICE].sharing.using(request.match_info.handler, arguments, work) as (made, claim):
        return await sent(request, made, claim)


async def sent(request: web.Request, made: Encoded, claim: Claim, code: int = 200) -> web.StreamResponse:
    """Returns when the kernel has all of a large answer, or its client has been cut off."""
    if (size := made.size) <= SMALL_BYTES:
        return web.Response(body=b"".join(made.parts), status=code, headers=made.headers)
    connection, progress, turns = Connection.of(request), Progress(claim), request.app[TURNS]
    connection.finishes = True
    response = web.StreamResponse(status=code, headers=made.headers)
    response.content_length = size
    writer = await response.prepare(request)
    assert writer
    try:
        for part in (memoryview(each) for each in made.parts if request.method != "HEAD"):
            while part:
                piece = part[: connection.portion]
                part = part[len(piece) :]
                await progress.wait(writer.write(piece))
                await progress.wait(writer.drain())
                progress.moved(len(piece))
                await turns.take(long=True)
    except BusyError:
        connection.abort()
    return response


def whole_number(request: web.Request, name: str) -> int | None:
    if not (text := request.query.get(name)):
        return None
    if not (text.isdecimal() and len(text) < 20):
        raise Refusal(400, f"{name} must be a whole number, not {text!r:.60}")
    return int(text)
