"""The plain bytes that open a connection, so that both ends can say why it cannot be used.

Each end sends `peerd`, a byte for its protocol version, a byte for its number of keys, and their fingerprints. The
dialler goes first. This layout is the same in every version of the protocol. Nothing in it is trusted: it only chooses
the key that TLS then proves.
"""

import asyncio
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from peerd.errors import ProtocolError
from peerd.runtime.links.tls import FINGERPRINT_BYTES

MAGIC = b"peerd"


@dataclass(frozen=True)
class Preamble:
    version: int
    fingerprints: tuple[bytes, ...]

    def encode(self) -> bytes:
        return MAGIC + bytes([self.version, len(self.fingerprints)]) + b"".join(self.fingerprints)

    @classmethod
    async def read(cls, sock: socket.socket) -> "Preamble":
        if await _read(sock, len(MAGIC)) != MAGIC:
            raise ProtocolError("it does not speak the protocol between peers; is the port an ingest or HTTP one?")
        version, count = await _read(sock, 2)
        return cls(version, tuple([await _read(sock, FINGERPRINT_BYTES) for _ in range(count)]))

    def agree(self, other: "Preamble") -> bytes | None:
        """The fingerprint of the key that both ends will use, or None if neither has one."""
        if other.version != self.version:
            raise ProtocolError(f"it speaks protocol version {other.version}, and this peer version {self.version}")
        shared = set(self.fingerprints) & set(other.fingerprints)
        if not shared and (self.fingerprints or other.fingerprints):
            raise ProtocolError(
                f"it has {_describe(other.fingerprints)}, and this peer has {_describe(self.fingerprints)}; "
                "give both the same --key-file"
            )
        return min(shared, default=None)


def _describe(fingerprints: Sequence[bytes]) -> str:
    return "key " + " and ".join(each.hex() for each in fingerprints[:3]) if fingerprints else "no key"


async def _read(sock: socket.socket, size: int) -> bytes:
    """Exactly `size` bytes. What follows them stays in the socket, for TLS or the frame reader."""
    data = b""
    while len(data) < size:
        piece = await asyncio.get_running_loop().sock_recv(sock, size - len(data))
        if not piece:
            raise ConnectionResetError
        data += piece
    return data
