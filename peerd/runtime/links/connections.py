"""Connections to other peers: accepting, dialling, the preamble, TLS and frames.

The node hears of a link only once it is ready for frames. Without a key, no link leaves loopback. A link's send queue
is bounded, and so are the number of links and the time that one may take to open or close.
"""

import asyncio
import itertools
import socket
import ssl
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from peerd import limits
from peerd.core.effects import Send
from peerd.core.events import Refused
from peerd.core.inputs import Closed, Congested, DialEnded, Input, Opened, Received, Receiving
from peerd.errors import ConfigError, ProtocolError
from peerd.runtime.address import Address
from peerd.runtime.links.preamble import Preamble
from peerd.runtime.links.refusals import Unreachable
from peerd.runtime.links.tls import Key
from peerd.runtime.sockets import Record, cause, resolve, socket_address
from peerd.wire.framing import FrameReader, encode
from peerd.wire.messages import PROTOCOL_VERSION

ACCEPT_PAUSE_SECONDS = 0.1  # After the system refuses to accept, as when it is out of descriptors.


@dataclass
class Traffic:
    messages_sent: int = 0
    heartbeats_sent: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


class Links:
    """`give` takes inputs for the node. Only a failure to reach a `configured` address is worth telling of."""

    def __init__(
        self,
        keys: Sequence[Key],
        configured: Collection[str],
        give: Callable[[Input], None],
        refuse: Callable[[Refused], None],
    ) -> None:
        self.traffic = Traffic()
        self.open: dict[int, Link] = {}
        self.give = give
        self.refuse = refuse
        self._keys = {key.fingerprint: key for key in keys}
        self._preamble = Preamble(PROTOCOL_VERSION, tuple(self._keys))
        self._configured = configured
        self._numbers = itertools.count()
        self._opening = 0

    def send(self, effect: Send) -> None:
        link = self.open.get(effect.link)
        if link and link.write(encode(effect.message)):
            if effect.upkeep:
                self.traffic.heartbeats_sent += 1
            else:
                self.traffic.messages_sent += 1

    def close(self, number: int) -> None:
        if link := self.open.get(number):
            link.close()

    def abort(self) -> None:
        for link in list(self.open.values()):
            link.abort("this peer is stopping")

    async def accept(self, listener: socket.socket) -> None:
        async with asyncio.TaskGroup() as greetings:
            while True:
                try:
                    sock, name = await asyncio.get_running_loop().sock_accept(listener)
                except OSError as error:
                    self.refuse(Refused("a caller", cause(error)))
                    await asyncio.sleep(ACCEPT_PAUSE_SECONDS)
                    continue
                greetings.create_task(self._answer(sock, socket_address(name)))
                await asyncio.sleep(0)  # A flood of callers must not keep the loop to itself.

    async def dial(self, address: str) -> None:
        deadline = asyncio.get_running_loop().time() + limits.HANDSHAKE_SECONDS
        reached = [False]
        try:
            async with asyncio.timeout_at(deadline):
                records = await resolve(Address.parse(address))
        except ConfigError:
            self.refuse(Refused(address, "it is not an address"))
        except OSError as error:
            self._unreachable(address, f"the name does not resolve ({cause(error)})")
        else:
            reached = await asyncio.gather(*(self._call(address, record, deadline) for record in records))
        self.give(DialEnded(address, failed=not all(reached)))

    async def _answer(self, sock: socket.socket, remote: Address) -> None:
        # Health checks and port scans come and go without a word.
        with sock, suppress(OSError):
            try:
                async with asyncio.timeout(limits.HANDSHAKE_SECONDS):
                    await self._open(sock, remote)
            except ProtocolError as error:
                self.refuse(Refused(remote.host, str(error)))

    async def _call(self, address: str, record: Record, deadline: float) -> bool:
        try:
            with socket.socket(record.family) as sock:
                async with asyncio.timeout_at(deadline):
                    await self._open(sock, record.address, address, record)
        except ProtocolError as error:
            self.refuse(Refused(address, str(error)))
        except OSError as error:
            self._unreachable(address, cause(error))
        else:
            return True
        return False

    def _unreachable(self, address: str, reason: str) -> None:
        if address in self._configured:
            self.refuse(Unreachable(address, f"{reason}; still trying"))

    async def _open(
        self, sock: socket.socket, remote: Address, dialled: str | None = None, record: Record | None = None
    ) -> None:
        if not self._keys and not remote.loopback:
            raise ProtocolError("it is not on loopback, and this peer has no --key-file")
        if len(self.open) + self._opening >= limits.MAX_LINKS:
            raise ProtocolError(f"this peer already has {limits.MAX_LINKS} links")
        self._opening += 1
        try:
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            key = await self._greet(sock, record)
            await _start(Link(self, Opened(next(self._numbers), remote.host, dialled)), sock, key)
        finally:
            self._opening -= 1

    async def _greet(self, sock: socket.socket, record: Record | None) -> Key | None:
        loop, ours = asyncio.get_running_loop(), self._preamble.encode()
        if record:
            await loop.sock_connect(sock, record.target)
            await loop.sock_sendall(sock, ours)
        theirs = await Preamble.read(sock)
        if not record:
            await loop.sock_sendall(sock, ours)
        self.traffic.bytes_sent += len(ours)
        self.traffic.bytes_received += len(theirs.encode())
        fingerprint = self._preamble.agree(theirs)
        return None if fingerprint is None else self._keys[fingerprint]


async def _start(link: "Link", sock: socket.socket, key: Key | None) -> None:
    """Hands a copy of the socket to a transport, so that the caller closes its own whatever happens."""
    loop = asyncio.get_running_loop()
    try:
        if link.opened.dialled is None:
            await loop.connect_accepted_socket(lambda: link, sock.dup(), ssl=key.listening if key else None)
        elif key:
            await loop.create_connection(lambda: link, sock=sock.dup(), ssl=key.dialling, server_hostname="")
        else:
            await loop.create_connection(lambda: link, sock=sock.dup())
    except ssl.SSLError as error:
        raise ProtocolError(f"it did not prove that it has the key ({error.reason})") from error


class Link(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, links: Links, opened: Opened) -> None:
        self.opened = opened
        self._links = links
        self._number = opened.link
        self._reader = FrameReader()
        self._reason: str | None = None
        self._linger: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._links.open[self._number] = self
        self._links.give(self.opened)

    def data_received(self, data: bytes) -> None:
        if self._transport.is_closing():
            return
        self._links.traffic.bytes_received += len(data)
        try:
            messages = self._reader.feed(data)
        except ProtocolError as error:
            self._links.refuse(Refused(self.opened.dialled or self.opened.host, str(error)))
            self.abort(str(error))
            return
        for message in messages:
            self._links.give(Received(self._number, message))
        if not messages:
            self._links.give(Receiving(self._number))

    def pause_writing(self) -> None:
        self._links.give(Congested(self._number, True))

    def resume_writing(self) -> None:
        self._links.give(Congested(self._number, False))

    def connection_lost(self, exc: Exception | None) -> None:
        if self._linger:
            self._linger.cancel()
        if self._links.open.pop(self._number, None):
            reason = self._reason or (cause(exc) if isinstance(exc, OSError) else None)
            self._links.give(Closed(self._number, reason) if reason else Closed(self._number))

    def write(self, frame: bytes) -> bool:
        if self._transport.is_closing():
            return False
        if self._transport.get_write_buffer_size() + len(frame) > limits.MAX_SEND_QUEUE_BYTES:
            self.abort(f"it is not reading, and over {limits.MAX_SEND_QUEUE_BYTES} bytes wait for it")
            return False
        self._transport.write(frame)
        self._links.traffic.bytes_sent += len(frame)
        return True

    def close(self) -> None:
        """Sends what is queued, unless the other end does not take it in time."""
        if not self._transport.is_closing():
            self._transport.close()
            self._linger = asyncio.get_running_loop().call_later(limits.HANDSHAKE_SECONDS, self._transport.abort)

    def abort(self, reason: str) -> None:
        self._reason = reason
        self._transport.abort()
