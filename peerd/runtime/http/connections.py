"""What stands between the sockets and aiohttp. It bounds the connections, and what each can make the peer hold.

aiohttp would read megabytes ahead on every connection, wait for ever on a client that does not read, and drop a request
as soon as its sender closes. Here a connection reads on only when its request has used what came before.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any, cast

from aiohttp import web

from peerd import limits

MOST_BYTES, ALL_BYTES = 1 << 19, 1 << 23  # With many connections each reads and writes less at a time...
AHEAD_BYTES = 1 << 14  # ...down to this. One that holds more, which no request has used, pauses.
START_PASSES = 8  # Of the event loop. aiohttp takes three from a request's first bytes to its handler.
ENDED_SECONDS = 0.5  # For an answer to a client that has shut its side. As a rule such a client has left.


def _refusal(status: bytes, reason: str) -> bytes:
    return b'HTTP/1.1 %b\r\nConnection: close\r\nContent-Type: application/json\r\n\r\n{"error":"%b"}\n' % (
        status,
        reason.encode(),
    )


BUSY = _refusal(b"503 Service Unavailable\r\nRetry-After: 1", "this peer has too many HTTP connections")
LONG_HEAD = _refusal(b"431 Request Header Fields Too Large", f"the headers have over {limits.MAX_HEAD_BYTES} bytes")


class Connections:
    """A factory of protocols."""

    def __init__(self, handlers: Callable[[], asyncio.Protocol]) -> None:
        self.handlers = handlers
        self.open: set[Connection] = set()
        self.unread: dict[Connection, float] = {}  # Since when each has had bytes that its client does not take.
        self.idle: dict[Connection, float] = {}  # Since when each has had no request.
        self.buffer = memoryview(bytearray(MOST_BYTES))

    def __call__(self) -> "Connection":
        return Connection(self)

    def admit(self, connection: "Connection") -> bool:
        """At the limit, a client that has stopped reading or asking gives up its place."""
        if len(self.open) >= limits.MAX_HTTP_CONNECTIONS:
            oldest = (next(iter(each.items())) for each in (self.unread, self.idle) if each)
            stalled = [other for other, since in oldest if time.monotonic() - since >= limits.STALL_SECONDS]
            if not stalled:
                return False
            stalled[0].abort()
        self.open.add(connection)
        self.idle[connection] = time.monotonic()
        return True


class Connection(asyncio.BufferedProtocol, asyncio.Protocol, asyncio.Transport):
    """The protocol of the socket's transport, and aiohttp's transport. Routes find it with `Connection.of`."""

    def __init__(self, connections: Connections) -> None:
        self._all, self._loop = connections, asyncio.get_running_loop()
        self._handler: asyncio.Protocol | None = None
        self._request: web.Request | None = None  # The one being handled.
        self._body_ended: Callable[[], bool] = lambda: True  # That of the latest request.
        self._ahead = 0  # Bytes that aiohttp may hold.
        self._awaited: int | None = None  # How much of its body the request had when it asked for more.
        self._head = 0  # Bytes of a request that has not begun.
        self._paused = self._ended = False
        self._lost: Exception | None = None
        self._timers: dict[str, asyncio.Handle] = {}
        self.finishes = False  # The request under way goes on when its client has shut its side...
        self.outlives = False  # ...and also when the connection has broken.

    @staticmethod
    def of(request: web.Request) -> "Connection":
        if (transport := request.protocol.transport) is None:
            raise ConnectionResetError
        return cast(Connection, transport)

    # For requests

    @property
    def portion(self) -> int:
        """How many bytes to read or write at a time."""
        return min(max(ALL_BYTES // (len(self._all.open) + 1), AHEAD_BYTES), MOST_BYTES)

    def begin(self, request: web.Request) -> None:
        self._request, self._body_ended, self._head = request, request.content.is_eof, 0
        self._awaited = None
        self.finishes = self.outlives = request.body_exists  # A sender need not wait for the answer.
        self._all.idle.pop(self, None)
        self._cancel("idle")
        if self._ended:
            self._allow_time()

    def end(self) -> None:
        self._request, self.finishes, self.outlives = None, False, False
        if self._handler:
            self._all.idle[self] = time.monotonic()
        if self._lost:
            self._leave(self._lost)
        elif self._paused or self._ended:
            self._cancel("ended")
            self._await_idle()

    def let_in(self) -> None:
        """The client has shown the token, or needs none."""
        self._cancel("token")

    def read_on(self) -> bool:
        """All that has come is used. False if no more will come."""
        self._ahead, self._awaited = 0, self._request.content.total_bytes if self._request else None
        if self._ended or self._lost:
            return False
        if self._paused:
            self._paused = False
            self._transport.resume_reading()
        return True

    # For the socket's transport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if not self._all.admit(self):
            self._refuse(BUSY)
            return
        self._transport.set_write_buffer_limits(1, 0)  # Any byte that the kernel does not take counts as unread.
        self._timers["token"] = self._loop.call_later(limits.TOKEN_SECONDS, self.abort)
        self._handler = self._all.handlers()
        self._handler.connection_made(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._all.buffer[: self.portion]

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(bytes(self._all.buffer[:nbytes]))

    def data_received(self, data: bytes) -> None:
        if self._handler is None:
            return
        self._ahead += len(data)
        if self._request is None and self._body_ended():
            self._head += len(data)
        self._handler.data_received(data)
        if self._ahead > AHEAD_BYTES and not (self._paused or self._is_starved()):
            self._paused = True
            self._transport.pause_reading()
            self._await_idle()

    def eof_received(self) -> bool:
        """The connection stays open, since a sender that has only shut its side may await the answer."""
        self._ended = True
        if self._request:
            self._interrupt_body()
            self._allow_time()
        self._await_idle()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        """With None, this side has closed it."""
        self._all.unread.pop(self, None)
        self._lost = exc
        if exc is None or (self._request and not self.outlives):
            self._leave(exc)
        elif self._request:
            self._interrupt_body()
        else:
            self._await_idle()

    def pause_writing(self) -> None:
        self._all.unread[self] = time.monotonic()
        self._timers["unread"] = self._loop.call_later(limits.UNREAD_SECONDS, self.abort)
        if self._handler:
            self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._all.unread.pop(self, None)
        self._cancel("unread")
        if self._handler:
            self._handler.resume_writing()
        if self._paused or self._ended:
            self._await_idle()

    # For aiohttp

    def write(self, data: "bytes | bytearray | memoryview[Any]") -> None:
        self._transport.write(data)

    def writelines(self, list_of_data: Iterable["bytes | bytearray | memoryview[Any]"]) -> None:
        self._transport.writelines(list_of_data)

    def close(self) -> None:
        self._transport.close()

    def abort(self) -> None:
        self._all.unread.pop(self, None)
        self._all.idle.pop(self, None)
        self._transport.abort()

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._transport.get_extra_info(name, default)

    def pause_reading(self) -> None:
        """The connection decides that itself."""

    def resume_reading(self) -> None:
        """The same."""

    def _await_idle(self, passes: int = START_PASSES) -> None:
        """aiohttp does not tell whether it holds another request, but if it does, that begins within a few passes."""
        self._cancel("idle")
        if self._request or self in self._all.unread or self._handler is None:
            return
        if passes:
            self._timers["idle"] = self._loop.call_soon(self._await_idle, passes - 1)
        elif self._lost:
            self._leave(self._lost)
        elif self._head > limits.MAX_HEAD_BYTES:
            self._refuse(LONG_HEAD)
        elif not self.read_on():
            self.close()

    def _is_starved(self) -> bool:
        """Whether a route waits for more of its body."""
        content = self._request.content if self._request else None
        return content is not None and not content.is_eof() and content.total_bytes == self._awaited

    def _interrupt_body(self) -> None:
        if self._request and self._is_starved():
            self._request.content.set_exception(web.RequestPayloadError())
            self._request.content.feed_eof()  # Or aiohttp would read on after the answer, and log the error.

    def _allow_time(self) -> None:
        self._timers["ended"] = self._loop.call_later(ENDED_SECONDS, self._give_up)

    def _give_up(self) -> None:
        if not self.finishes:
            self.close()

    def _refuse(self, answer: bytes) -> None:
        self._transport.write(answer)
        self.close()

    def _cancel(self, name: str) -> None:
        if timer := self._timers.pop(name, None):
            timer.cancel()

    def _leave(self, error: Exception | None) -> None:
        self._all.open.discard(self)
        self._all.idle.pop(self, None)
        for name in list(self._timers):
            self._cancel(name)
        handler, self._handler = self._handler, None
        if handler:
            handler.connection_lost(error)
