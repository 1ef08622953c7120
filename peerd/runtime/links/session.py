"""TLS for one connection, in memory.

The event loop's own TLS shows nothing of a record until all of it has come. On a slow link that takes longer than a
neighbour may stay silent, so the connection reads the socket itself, and sees every packet arrive.
"""

import asyncio
import socket
import ssl
from contextlib import suppress

from peerd.errors import ProtocolError
from peerd.runtime.links.tls import Key
from peerd.wire.overhead import RECORD


class Session:
    def __init__(self, key: Key, dialled: bool) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        context = key.dialling if dialled else key.listening
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=not dialled)
        self.in_record = False  # Whether the last bytes that came are still waiting to be decrypted.

    async def shake_hands(self, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while not self._advance():
            await loop.sock_sendall(sock, self._outgoing.read())
            if not (data := await loop.sock_recv(sock, RECORD)):
                raise ConnectionResetError
            self._incoming.write(data)
        await loop.sock_sendall(sock, self._outgoing.read())
        self.in_record = self._incoming.pending > 0

    def encrypt(self, plain: bytes | bytearray) -> bytes:
        records, view = [], memoryview(plain)
        for start in range(0, len(view), RECORD):  # TLS's buffer would keep the size of the largest frame for ever.
            self._tls.write(view[start : start + RECORD])
            records.append(self._outgoing.read())
        return b"".join(records)

    def decrypt(self, data: bytes) -> bytes:
        """The contents of the records that `data` completes. Raises ssl.SSLError if one has been tampered with."""
        self._incoming.write(data)
        pieces = []
        with suppress(ssl.SSLWantReadError):
            while self._incoming.pending:
                self.in_record = True
                if not (piece := self._tls.read(RECORD)):
                    break  # The other end has ended the session, and will close the connection.
                pieces.append(piece)
                self.in_record = False
        return b"".join(pieces)

    def _advance(self) -> bool:
        """Take the handshake as far as the bytes received allow. Returns whether it is complete."""
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        except ssl.SSLError as error:
            raise ProtocolError(f"it did not prove that it has the key ({error.reason})") from error
        return True
