"""The ingest socket.

Connections take turns, and the event loop runs between any two turns, so a flood slows neither another sender nor the
rest of the peer. Bytes stay in the kernel until their connection's turn: a sender that is too fast is slowed down, and
a connection holds little more than its one unfinished line or value. A batch reaches the sink before any receipt counts
it.
"""

import asyncio
import errno
import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from peerd import limits
from peerd.errors import PeerdError
from peerd.points.batch import Batch
from peerd.points.schema import Schema
from peerd.points.stream import Stream
from peerd.runtime.address import UNIX, Address, unix_socket
from peerd.runtime.sockets import bound, cause, listen

log = logging.getLogger(__name__)

_READ_BYTES = 1 << 20
_ALL_READ_BYTES = 1 << 24  # What was read waits for further turns, so with many connections each reads less.
_LINGER_SECONDS = 1.0  # Closing on unread bytes resets the connection, which can destroy a refusal's receipt.
_DRAIN_SECONDS = 0.5  # At shutdown, for what has already arrived.
_PROBE_SECONDS = 60  # Of silence, before TCP asks whether the sender's machine is still there.


class IngestServer:
    """`sink` gets every batch, and returns what became of it. Its points may be float32, read-only, or none at all."""

    def __init__(self, schema: Schema, window: int, sink: Callable[[Batch], Batch], token: str | None = None) -> None:
        self.address = ""  # Once started, with the port that the system chose for port 0.
        self._new_stream = partial(Stream, schema, window, sink, token=token)
        self._sink = sink
        self._listener: socket.socket | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: set[asyncio.Future[None]] = set()
        self._turn = asyncio.Lock()
        self._connections = 0
        self._buffered = 0
        self._closing = False

    @property
    def connections(self) -> int:
        return self._connections

    async def start(self, address: str, *, movable: bool = False) -> None:
        """Listen on HOST:PORT or unix:PATH. If the port is taken, a `movable` server takes any that is free."""
        if address.startswith(UNIX):
            self._listener, self.address = _listen_unix(Path(address.removeprefix(UNIX))), address
        else:
            self._listener = await listen(Address.parse(address), "ingest", movable=movable)
            self.address = str(bound(self._listener))
        self._own(asyncio.create_task(self._accept(self._listener)))

    async def close(self) -> None:
        if self._listener is None or self._closing:
            return
        self._closing = True
        for waiter in self._waiting:
            _wake(waiter)
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._tasks and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait(self._tasks, timeout=left)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._listener.close()
        if self.address.startswith(UNIX):
            Path(self.address.removeprefix(UNIX)).unlink(missing_ok=True)

    def _own(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = listener.accept()
            except BlockingIOError:
                if not await self._readable(listener):
                    return
            except OSError as error:  # As a rule, no file descriptor is left. Callers wait in the backlog.
                log.warning("cannot accept an ingest connection: %s", error.strerror)
                await asyncio.sleep(1)
            else:
                self._own(asyncio.create_task(self._serve(connection)))
                await asyncio.sleep(0)

    async def _serve(self, connection: socket.socket) -> None:
        stream = self._new_stream()
        self._connections += 1
        try:
            with connection, suppress(OSError):  # A reset: only the unfinished line is lost, and it was not accepted.
                _configure(connection)
                if self._connections > limits.MAX_INGEST_CONNECTIONS:
                    await self._refuse(connection, stream)
                elif not await self._read(connection, stream):
                    return
                async with asyncio.timeout(_LINGER_SECONDS if stream.failure else None):
                    await _send_receipt(connection, stream)
                    connection.shutdown(socket.SHUT_WR)
                    while stream.failure and await self._readable(connection) and connection.recv(_READ_BYTES):
                        pass
        finally:
            self._connections -= 1

    async def _refuse(self, connection: socket.socket, stream: Stream) -> None:
        """The first byte says which format the refusal should have."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                if await self._readable(connection):
                    stream.note_format(connection.recv(1))
        stream.fail(f"the peer has {limits.MAX_INGEST_CONNECTIONS} ingest connections, and takes no more")

    async def _read(self, connection: socket.socket, stream: Stream) -> bool:
        """Read until the stream ends or fails. False if the peer stops first."""
        held = 0
        try:
            async with asyncio.timeout(None if stream.admitted else limits.TOKEN_SECONDS) as token_due:
                while not stream.failure:
                    if not await self._readable(connection) and not _has_data(connection):
                        return False
                    ended = await self._take_turn(connection, stream)
                    self._buffered += stream.buffered - held
                    held = stream.buffered
                    if ended:
                        break
                    if stream.admitted and token_due.when() is not None:
                        token_due.reschedule(None)
                    # Small lines are spared, so that a few hoarders cannot get everyone else refused.
                    fair = limits.MAX_INGEST_BUFFERED_BYTES // limits.MAX_INGEST_CONNECTIONS
                    if self._buffered > limits.MAX_INGEST_BUFFERED_BYTES and held > fair:
                        self._sink(stream.fail("the peer holds too many unfinished records; send shorter ones"))
        except TimeoutError:
            if stream.admitted:
                raise
            stream.fail(f"no token came within {limits.TOKEN_SECONDS:g} s")
        finally:
            self._buffered -= held
        return True

    async def _take_turn(self, connection: socket.socket, stream: Stream) -> bool:
        """Read what has arrived, or a share of it. True once the sender has shut its side."""
        batches: Iterator[Batch] | None = None
        ended = False
        while True:
            async with self._turn:
                if batches is None:
                    try:
                        data = connection.recv(min(_READ_BYTES, _ALL_READ_BYTES // self._connections))
                    except BlockingIOError:
                        return False
                    ended = not data
                    batches = stream.end() if ended else stream.feed(data)
                stopped_at = self._deliver(batches)
                await asyncio.sleep(0)  # With the lock held, so that one turn runs in each pass of the loop.
            if stopped_at is None:
                return ended
            if stopped_at.asks:
                await _send_receipt(connection, stream)  # A sender that asks and never reads waits here.

    def _deliver(self, batches: Iterator[Batch]) -> Batch | None:
        """Pass batches on until one asks for a receipt or the turn is over, and return that one."""
        deadline = time.perf_counter() + limits.TURN_SECONDS
        for batch in batches:
            if batch.asks or time.perf_counter() > deadline:
                return batch
        return None

    async def _readable(self, sock: socket.socket) -> bool:
        """Wait for something to read. False, at once, when the peer is stopping."""
        if self._closing:
            return False
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._waiting.add(waiter)
        loop.add_reader(sock.fileno(), _wake, waiter)
        try:
            await waiter
        finally:
            loop.remove_reader(sock.fileno())
            self._waiting.discard(waiter)
        return True


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def _has_data(connection: socket.socket) -> bool:
    with suppress(BlockingIOError):
        connection.recv(1, socket.MSG_PEEK)
        return True
    return False


async def _send_receipt(connection: socket.socket, stream: Stream) -> None:
    await asyncio.get_running_loop().sock_sendall(connection, stream.encoded_receipt())


def _configure(connection: socket.socket) -> None:
    connection.setblocking(False)
    if connection.family in (socket.AF_INET, socket.AF_INET6):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _PROBE_SECONDS)


def _listen_unix(path: Path) -> socket.socket:
    listener = unix_socket()
    listener.setblocking(False)
    try:
        with unix_socket() as probe:
            probe.setblocking(False)
            if path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED:  # Left by a killed peer.
                path.unlink()
        listener.bind(str(path))
    except OSError as error:
        listener.close()
        raise PeerdError(f"cannot listen on {UNIX}{path}: {cause(error)}. Set --ingest to another.") from error
    listener.listen(limits.MAX_INGEST_CONNECTIONS)
    return listener
