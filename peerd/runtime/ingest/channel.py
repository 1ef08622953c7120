"""One sender's connection, as the bytes that the sender meant: in the clear, or through TLS.

A channel reads only when asked, so a handshake too is done in its connection's turns.
"""

import asyncio
import re
import socket
import ssl
from contextlib import suppress

from peerd.errors import InputError
from peerd.runtime.logs import log
from peerd.runtime.tls.certificate import Certificate
from peerd.runtime.tls.session import HANDSHAKE, Session

_CLIENT_HELLO = re.compile(HANDSHAKE + rb"\x03[\0-\x03]..\x01", re.DOTALL)
_PROBE_SECONDS = 60  # Of silence, before TCP asks whether the sender's machine is still there.


class Channel:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.opening = b""  # The first byte that came in the clear.

    def configure(self) -> None:
        self.socket.setblocking(False)
        if self.socket.family in (socket.AF_INET, socket.AF_INET6):
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if hasattr(socket, "TCP_KEEPIDLE"):
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _PROBE_SECONDS)

    @property
    def established(self) -> bool:
        return True

    @property
    def ended(self) -> bool:
        """Whether `read` has the end to tell, though the socket shows nothing."""
        return False

    def has_data(self) -> bool:
        with suppress(BlockingIOError):
            self.socket.recv(1, socket.MSG_PEEK)
            return True
        return False

    def read(self, size: int) -> bytes | None:
        """What has arrived: None for nothing yet, and no bytes once the sender has shut its side."""
        if (data := self._receive(size)) and not self.opening:
            self.opening = data[:1]
            if _CLIENT_HELLO.match(data):
                raise InputError("the sender speaks TLS, and this socket does not")
        return data

    async def flush(self) -> None:
        """Send what the last `read` has left to say."""

    async def write(self, data: bytes) -> None:
        await asyncio.get_running_loop().sock_sendall(self.socket, data)

    async def shut(self) -> None:
        self.socket.shutdown(socket.SHUT_WR)

    def _receive(self, size: int) -> bytes | None:
        try:
            return self.socket.recv(size)
        except BlockingIOError:
            return None


class TlsChannel(Channel):
    """A sender that does not speak TLS is refused in the clear. One that does may end with TLS's farewell or TCP's."""

    def __init__(self, sock: socket.socket, certificate: Certificate) -> None:
        super().__init__(sock)
        self._certificate = certificate
        self._session: Session | None = None  # From the sender's first byte.

    @property
    def established(self) -> bool:
        return bool(self._session and self._session.established)

    @property
    def ended(self) -> bool:
        return bool(self._session and self._session.ended)

    def read(self, size: int) -> bytes | None:
        if self.ended:
            return b""
        if (data := self._receive(size)) is None:
            return None
        if not data:
            if not (self._session and self._session.established):
                raise ConnectionResetError  # As a health check does.
            if self._session.in_record:
                raise InputError("the connection ended in the middle of a TLS record")
            return b""
        if self._session is None:
            if not data.startswith(HANDSHAKE):
                self.opening = data[:1]
                raise InputError("this socket speaks TLS; write its address as tls://HOST:PORT")
            self._session = Session(self._certificate.context())
        try:
            return self._session.decrypt(data) or None
        except ssl.SSLError as error:
            log.debug("TLS with a sender failed: %s", error.reason)
            self.socket.send(self._session.replies())
            raise

    async def flush(self) -> None:
        if self._session and (replies := self._session.replies()):
            await super().write(replies)

    async def write(self, data: bytes) -> None:
        await super().write(self._session.encrypt(data) if self._session else data)

    async def shut(self) -> None:
        if self._session:
            await super().write(self._session.farewell())
        await super().shut()
