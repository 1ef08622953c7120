"""TLS in front of the HTTP server, which sees an ordinary connection.

It sees it from before the handshake, so its limits and deadlines cover that too. A client may shut its side, with TLS's
farewell or TCP's, and still gets its answer.
"""

import asyncio
import ssl
from collections.abc import Iterable
from typing import Any, cast

from peerd.runtime.logs import log
from peerd.runtime.tls.session import HANDSHAKE, Session

_READ_BYTES = 1 << 16  # A connection that has paused may hold this much more than it asked for.
_REASON = b'{"error": "this port speaks TLS; write its address as https://HOST:PORT"}\n'
NOT_TLS = (
    b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
) % (len(_REASON), _REASON)


class Secured(asyncio.BufferedProtocol, asyncio.Transport):
    """The protocol of the socket's transport, and the transport of the `inner` protocol."""

    _raw: asyncio.Transport

    def __init__(self, context: ssl.SSLContext, inner: asyncio.Protocol) -> None:
        self._context, self._inner = context, inner
        self._session: Session | None = None  # From the client's first byte.
        self._buffer = bytearray()
        self._refused = self._paused = self._told_end = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._raw = cast(asyncio.Transport, transport)
        self._inner.connection_made(self)

    def get_buffer(self, sizehint: int) -> bytearray:
        self._buffer = bytearray(_READ_BYTES)
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        data, self._buffer = self._buffer[:nbytes], bytearray()
        if self._refused:
            return
        if self._session is None and not data.startswith(HANDSHAKE):
            self._refused = True
            self._raw.write(NOT_TLS)
            self._raw.write_eof()  # Closing on the unread rest of the request could destroy the answer.
            return
        session = self._session = self._session or Session(self._context)
        try:
            plain = session.decrypt(data)
        except ssl.SSLError as error:
            log.debug("TLS with an HTTP client failed: %s", error.reason)
            self._raw.write(session.replies())
            self._raw.close()
            return
        if replies := session.replies():
            self._raw.write(replies)
        if plain:
            self._inner.data_received(plain)
        self._pass_on_farewell()

    def eof_received(self) -> bool:
        """The socket's end adds nothing to a farewell."""
        return bool((self._session and self._session.ended) or self._tell_end())

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def write(self, data: "bytes | bytearray | memoryview[Any]") -> None:
        """A client that is turned away before its handshake cannot be told why."""
        if self._session and self._session.established and not self.is_closing():
            self._raw.write(self._session.encrypt(data))

    def writelines(self, list_of_data: Iterable["bytes | bytearray | memoryview[Any]"]) -> None:
        for data in list_of_data:
            self.write(data)

    def close(self) -> None:
        if self._session and self._session.established and not self.is_closing():
            self._raw.write(self._session.farewell())
        self._raw.close()

    def abort(self) -> None:
        self._raw.abort()

    def is_closing(self) -> bool:
        return self._raw.is_closing()

    def pause_reading(self) -> None:
        self._paused = True
        self._raw.pause_reading()

    def resume_reading(self) -> None:
        self._paused = False
        self._raw.resume_reading()
        asyncio.get_running_loop().call_soon(self._pass_on_farewell)

    def is_reading(self) -> bool:
        return self._raw.is_reading()

    def get_write_buffer_size(self) -> int:
        return self._raw.get_write_buffer_size()

    def get_write_buffer_limits(self) -> tuple[int, int]:
        return self._raw.get_write_buffer_limits()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._raw.set_write_buffer_limits(high, low)

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._context if name == "sslcontext" else self._raw.get_extra_info(name, default)

    def _pass_on_farewell(self) -> None:
        """As on a socket, a protocol that has paused reading hears of the end only when it reads on."""
        if self._session and self._session.ended and not (self._paused or self._told_end or self.is_closing()):
            self._tell_end()

    def _tell_end(self) -> bool:
        self._told_end = True
        if not (stays_open := bool(self._inner.eof_received())):
            self.close()
        return stays_open
