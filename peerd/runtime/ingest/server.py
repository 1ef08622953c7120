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
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from peerd import limits
from peerd.errors import BusyError, InputError, PeerdError
from peerd.points.batch import Batch
from peerd.points.schema import Schema
from peerd.points.stream import Stream
from peerd.runtime.address import TLS, UNIX, Address, unix_socket
from peerd.runtime.budget import SWELLING, Budget, Claim, Progress
from peerd.runtime.ingest.channel import Channel, TlsChannel
from peerd.runtime.ingest.faults import Faults
from peerd.runtime.sockets import bound, cause, listen
from peerd.runtime.tls.certificate import Certificate

log = logging.getLogger(__name__)

_DISCARD_BYTES = 1 << 20
_LINGER_SECONDS = 1.0  # Closing on unread bytes resets the connection, which can destroy a refusal's receipt.
_DRAIN_SECONDS = 0.5  # At shutdown, for what has already arrived.


class IngestServer:
    """`sink` gets every batch, and returns what became of it. Its points may be float32, read-only, or none at all."""

    def __init__(
        self,
        schema: Schema,
        window: int,
        sink: Callable[[Batch], Batch],
        budget: Budget,
        token: str | None = None,
        certificate: Certificate | None = None,
    ) -> None:
        self.address = ""  # Once started, with the port that the system chose for port 0.
        self._new_stream = partial(Stream, schema, window, sink, token=token)
        self._sink, self._budget, self._certificate = sink, budget, certificate
        self._listener: socket.socket | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: set[asyncio.Future[None]] = set()
        self._turn = asyncio.Lock()
        self._connections = 0
        self._faults = Faults()
        self._closing = False

    @property
    def connections(self) -> int:
        return self._connections

    async def start(self, address: str, *, movable: bool = False) -> None:
        """Listen on HOST:PORT or unix:PATH. If the port is taken, a `movable` server takes any that is free."""
        if sys.platform == "win32" and isinstance(asyncio.get_running_loop(), asyncio.ProactorEventLoop):
            raise PeerdError("on Windows, ingest needs an asyncio.SelectorEventLoop; use one, or set ingest to none")
        if address.startswith(UNIX):
            self._listener, self.address = _listen_unix(Path(address.removeprefix(UNIX))), address
            self._certificate = None  # Nothing on such a socket crosses a network.
        else:
            self._listener = await listen(Address.parse(address), "ingest", movable=movable)
            self.address = f"{TLS if self._certificate else ''}{bound(self._listener)}"
        self._accepting = asyncio.create_task(self._accept(self._listener))
        self._own(self._accepting)

    async def watch(self) -> None:
        """Raises a fault that has stopped the server from accepting, so that no peer runs on with this door shut."""
        await asyncio.shield(self._accepting)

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
        channel = TlsChannel(connection, self._certificate) if self._certificate else Channel(connection)
        self._connections += 1
        try:
            with connection, suppress(OSError):  # A reset: only the unfinished line is lost, and it was not accepted.
                channel.configure()
                crowded = self._connections > limits.MAX_INGEST_CONNECTIONS
                if not await (self._refuse if crowded else self._read)(channel, stream):
                    return
                async with asyncio.timeout(_LINGER_SECONDS if stream.failure else limits.UNREAD_SECONDS):
                    await channel.write(stream.encoded_receipt())
                    await channel.shut()
                    while stream.failure and await self._readable(connection) and connection.recv(_DISCARD_BYTES):
                        pass
        finally:
            self._connections -= 1

    async def _refuse(self, channel: Channel, stream: Stream) -> bool:
        """The first byte says which format the refusal should have. False if the sender cannot be told."""
        if not channel.established:
            return False  # Handshakes beyond the limit would take time and memory without bound.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                if await self._readable(channel.socket):
                    stream.note_format(channel.read(1) or b"")
        stream.fail(f"the peer has {limits.MAX_INGEST_CONNECTIONS} ingest connections, and takes no more")
        return True

    async def _read(self, channel: Channel, stream: Stream) -> bool:
        """Read until the stream ends or fails. False if the peer stops first."""
        try:
            with Claim(self._budget) as claim:
                progress = Progress(claim)
                async with asyncio.timeout(limits.TOKEN_SECONDS) as proof_due:
                    while not stream.failure:
                        if stream.admitted and channel.established and proof_due.when() is not None:
                            proof_due.reschedule(None)
                        if not (
                            channel.ended or await progress.wait(self._readable(channel.socket)) or channel.has_data()
                        ):
                            return False
                        if await self._take_turn(channel, stream, claim, progress):
                            break
                        await claim.hold(stream.buffered)
        except TimeoutError:
            if not proof_due.expired():
                raise
            missing = "token" if channel.established else "TLS handshake"
            stream.fail(f"no {missing} came within {limits.TOKEN_SECONDS:g} s")
        except (BusyError, InputError) as error:
            if not channel.established:
                stream.note_format(channel.opening)
            with suppress(PeerdError):  # The peer has stopped.
                self._sink(stream.fail(str(error)))
        except OSError:
            raise
        except Exception as error:
            stream.fail(self._faults.note(error))
        return True

    async def _take_turn(self, channel: Channel, stream: Stream, claim: Claim, progress: Progress) -> bool:
        """Read what has arrived, or a share of it. True once the sender has shut its side."""
        batches: Iterator[Batch] | None = None
        data: bytes | None = None
        while True:
            async with self._turn:
                if batches is None:
                    data = channel.read(self._budget.portion)
                    batches = iter(()) if data is None else stream.feed(data) if data else stream.end()
                    progress.moved(len(data or b""))
                    claim.note(stream.buffered + SWELLING * len(data or b""))
                stopped_at = self._deliver(stream, batches)
                await asyncio.sleep(0)  # With the lock held, so that one turn runs in each pass of the loop.
            if stopped_at is None:
                await channel.flush()
                return data == b""
            if stopped_at.asks:  # A sender that asks and never reads waits here.
                await progress.wait(channel.write(stream.encoded_receipt()))

    def _deliver(self, stream: Stream, batches: Iterator[Batch]) -> Batch | None:
        """Pass batches on until one asks for a receipt or the turn is over, and return that one."""
        deadline = time.perf_counter() + limits.TURN_SECONDS
        try:
            for batch in batches:
                if batch.asks or time.perf_counter() > deadline:
                    return batch
        except PeerdError as error:
            stream.fail(str(error))
        except Exception as error:  # Here even an OSError is no news of the connection.
            stream.fail(self._faults.note(error))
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
