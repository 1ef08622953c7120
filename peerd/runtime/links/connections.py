"""Opening connections to other peers: accepting, dialling, the preamble and the TLS handshake.

The node hears of a connection, as a link, only once it is ready for frames. Without a key, no connection leaves
loopback. Their number is bounded, and each step in opening one has a deadline of its own.
"""

import asyncio
import itertools
import socket
import ssl
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from peerd import limits
from peerd.core.effects import Send
from peerd.core.events import Refused
from peerd.core.inputs import DialEnded, Opened
from peerd.errors import ConfigError, ProtocolError
from peerd.runtime.address import Address
from peerd.runtime.links.connection import Connection, Give, Traffic
from peerd.runtime.links.preamble import Preamble
from peerd.runtime.links.refusals import Unreachable
from peerd.runtime.links.tls import Key
from peerd.runtime.sockets import Record, bound, cause, resolve, socket_address
from peerd.runtime.tls.session import Session
from peerd.wire.messages import PROTOCOL_VERSION

ACCEPT_PAUSE_SECONDS = 0.1  # After the system refuses to accept, as when it is out of descriptors.


class Connections:
    """`give` takes inputs for the node. A failure to reach an address is reported only if it is a `configured` one."""

    def __init__(
        self, keys: Sequence[Key], configured: Collection[str], give: Give, refuse: Callable[[Refused], None]
    ) -> None:
        self.traffic = Traffic()
        self.open: dict[int, Connection] = {}
        self.give = give
        self.refuse = refuse
        self._keys = {key.fingerprint: key for key in keys}
        self._preamble = Preamble(PROTOCOL_VERSION, tuple(self._keys))
        self._configured = configured
        self._numbers = itertools.count()
        self._opening = 0
        self._routes: dict[tuple[Address, Address], bool] = {}  # Being opened. True: both ends are this peer.
        self._unflushed: set[Connection] = set()

    def send(self, effect: Send) -> None:
        """The frame leaves at the next `flush`."""
        if connection := self.open.get(effect.link):
            connection.queue(effect)
            self._unflushed.add(connection)

    def flush(self) -> None:
        while self._unflushed:
            self._unflushed.pop().flush()

    def close(self, number: int) -> None:
        if connection := self.open.get(number):
            connection.close()

    def abort(self) -> None:
        for connection in list(self.open.values()):
            connection.abort("this peer is stopping")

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
        reached = [False]
        try:
            async with asyncio.timeout(limits.RESOLVE_SECONDS):
                records = await resolve(Address.parse(address))
        except ConfigError:
            self.refuse(Refused(address, "it is not an address"))
        except OSError as error:
            self._unreachable(address, f"the name does not resolve ({cause(error)})")
        else:
            reached = await asyncio.gather(*(self._call(address, record) for record in records))
        self.give(DialEnded(address, failed=not all(reached)))

    async def _answer(self, sock: socket.socket, remote: Address) -> None:
        # Health checks and port scans come and go without a word.
        with sock, suppress(OSError):
            try:
                await self._open(sock, remote)
            except ProtocolError as error:
                self.refuse(Refused(remote.host, str(error)))

    async def _call(self, address: str, record: Record) -> bool:
        try:
            with socket.socket(record.family) as sock:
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
            loop = asyncio.get_running_loop()
            if record:
                async with asyncio.timeout(limits.CONNECT_SECONDS):
                    await loop.sock_connect(sock, record.target)
            with self._route(bound(sock), remote) as is_own:
                async with asyncio.timeout(limits.GREETING_SECONDS):
                    key = await self._agree_on_key(sock, dialled=record is not None)
                # A root dials its own `join` address too, which costs nothing on any link.
                traffic = Traffic() if is_own() else self.traffic
            session = await _prove(sock, key.dialling if record else key.listening) if key else None
            connection = Connection(self, Opened(next(self._numbers), remote.host, dialled), session, traffic)
            # The transport gets a copy of the socket, so that the caller closes its own whatever happens.
            await loop.connect_accepted_socket(lambda: connection, sock.dup())
        finally:
            self._opening -= 1

    @contextmanager
    def _route(self, local: Address, remote: Address) -> Iterator[Callable[[], bool]]:
        """Gives a test of whether this peer holds the other end too, which is reliable once the preamble is over."""
        self._routes[local, remote] = (remote, local) in self._routes
        if self._routes[local, remote]:
            self._routes[remote, local] = True
        try:
            yield lambda: self._routes[local, remote]
        finally:
            del self._routes[local, remote]

    async def _agree_on_key(self, sock: socket.socket, dialled: bool) -> Key | None:
        loop, ours = asyncio.get_running_loop(), self._preamble.encode()
        if dialled:
            await loop.sock_sendall(sock, ours)
        theirs = await Preamble.read(sock)
        if not dialled:
            await loop.sock_sendall(sock, ours)
        self.traffic.bytes_sent += len(ours)
        self.traffic.bytes_received += len(theirs.encode())
        fingerprint = self._preamble.agree(theirs)
        return None if fingerprint is None else self._keys[fingerprint]


async def _prove(sock: socket.socket, context: ssl.SSLContext) -> Session:
    session = Session(context)
    try:
        async with asyncio.timeout(limits.TLS_SECONDS):
            await session.shake_hands(sock)
    except ssl.SSLError as error:
        raise ProtocolError(f"it did not prove that it has the key ({error.reason})") from error
    return session
