"""TLS for one connection, in memory.

The event loop's own TLS shows nothing of a record until all of it has come, which on a slow link takes longer than a
neighbour may stay silent. It also cannot answer a sender that has shut its side. So peerd reads the socket itself.
"""

import asyncio
import socket
import ssl
from contextlib import suppress

from peerd.wire.overhead import RECORD

HANDSHAKE = b"\x16"  # The type of the record with which every TLS client opens.


class Session:
    """It passes a record at a time through its buffers, which would keep the size of the most that they ever held."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        server = context.protocol == ssl.PROTOCOL_TLS_SERVER
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=server)
        self.established = False
        self.in_record = False  # Whether the last bytes that came are still waiting to be decrypted.
        self.ended = False  # Whether the other end has said that it sends no more. It may still read.

    async def shake_hands(self, sock: socket.socket) -> None:
        """For a caller that must know the other end before it goes on. `decrypt` shakes hands as the bytes come."""
        loop = asyncio.get_running_loop()
        while not self._advance():
            await loop.sock_sendall(sock, self.replies())
            if not (data := await loop.sock_recv(sock, RECORD)):
                raise ConnectionResetError
            self._incoming.write(data)
        await loop.sock_sendall(sock, self.replies())
        self.in_record = self._incoming.pending > 0

    def encrypt(self, plain: bytes | bytearray | memoryview) -> bytes:
        records, view = [], memoryview(plain).cast("B")
        for start in range(0, len(view), RECORD):
            self._tls.write(view[start : start + RECORD])
            records.append(self._outgoing.read())
        return b"".join(records)

    def decrypt(self, data: bytes | bytearray) -> bytes:
        """The contents of the records that `data` completes. Raises ssl.SSLError if one has been tampered with."""
        pieces, view = [], memoryview(data)
        for start in range(0, len(view) or 1, RECORD):
            if self.ended:
                break
            self._incoming.write(view[start : start + RECORD])
            with suppress(ssl.SSLWantReadError):
                while self._advance() and self._incoming.pending and not self.ended:
                    self.in_record = True
                    pieces.append(self._read())
                    self.in_record, self.ended = False, not pieces[-1]
        return b"".join(pieces)

    def replies(self) -> bytes:
        """What TLS itself has to send: its side of the handshake, or the reason why it failed."""
        return self._outgoing.read()

    def farewell(self) -> bytes:
        """The record that tells the other end that nothing was cut off."""
        with suppress(ssl.SSLError):  # It does not wait for the other end's.
            self._tls.unwrap()
        return self.replies()

    def _read(self) -> bytes:
        try:
            return self._tls.read(RECORD)
        except ssl.SSLZeroReturnError:  # The other end's farewell, after this one's.
            return b""

    def _advance(self) -> bool:
        """Take the handshake as far as the bytes received allow. Returns whether it is complete."""
        if not self.established:
            with suppress(ssl.SSLWantReadError):
                self._tls.do_handshake()
                self.established = True
        return self.established
