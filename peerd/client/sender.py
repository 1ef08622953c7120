"""Points to a peer's ingest socket."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import msgpack
import msgspec

from peerd import limits
from peerd.client.failures import LostError, cause, is_stale, unreachable
from peerd.errors import ConfigError, PeerdError
from peerd.points.batch import Batch
from peerd.points.formats.packed import NIL, pack
from peerd.points.receipts import Receipt, schema_of
from peerd.runtime.address import INGEST_PORT, LOOPBACK, TLS, UNIX, Address, unix_socket
from peerd.runtime.tls.trust import Trust

TIMEOUT = 30.0


class Sender:
    """One connection to an ingest socket. `receipt` is the latest that the peer has sent."""

    def __init__(
        self, address: str, token: str | None = None, timeout: float = TIMEOUT, trust: Trust | None = None
    ) -> None:
        self.address = address
        self._unpacker = msgpack.Unpacker(max_buffer_size=limits.MAX_VALUE_BYTES)
        self._socket = _connect(address, timeout, trust or Trust())
        with self._guard():
            self._socket.sendall(msgpack.packb(token) if token else b"")
            if self.confirm()["rejected"]:
                raise PeerdError(f"the peer at {address} has no token; leave it out")
        self.schema = schema_of(self.receipt)

    def write(self, batch: Batch) -> None:
        with self._guard():
            for frame in pack(batch, self.schema):
                self._socket.sendall(frame)

    def confirm(self) -> Receipt:
        """Wait until the peer has read all that was written."""
        with self._guard():
            self._socket.sendall(NIL)
            receipt = self._next_receipt()
            if receipt is None:
                raise ConnectionResetError("the connection closed")
            if "error" in receipt:
                raise PeerdError(f"the peer at {self.address} refused: {receipt['error']}")
            return receipt

    def finish(self) -> Receipt:
        """Close this side, even in the middle of a batch, and wait for the last receipt."""
        with self._guard():
            socket.socket.shutdown(self._socket, socket.SHUT_WR)  # An SSLSocket's own would stop decrypting.
            while self._next_receipt():
                pass
        self.close()
        return self.receipt

    def stale(self) -> bool:
        return is_stale(self._socket)

    def close(self) -> None:
        self._socket.close()

    def _next_receipt(self) -> Receipt | None:
        while (value := next(self._unpacker, None)) is None:
            if not (data := self._socket.recv(1 << 16)):
                return None
            self._unpacker.feed(data)
        self.receipt: Receipt = msgspec.convert(value, Receipt)
        return self.receipt

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.close()
            raise LostError(f"lost the peer at {self.address}: {cause(error)}") from error
        except (ValueError, msgpack.UnpackException, msgspec.ValidationError) as error:
            self.close()
            raise PeerdError(f"{self.address} is not a peer's ingest socket (port {INGEST_PORT} by default)") from error
        except PeerdError:
            self.close()
            raise


def _connect(address: str, timeout: float, trust: Trust) -> socket.socket:
    if "://" in address and not address.startswith((TLS, UNIX)):
        raise ConfigError(f"the ingest address must be HOST:PORT, {TLS}HOST:PORT or {UNIX}PATH")
    try:
        if not address.startswith(UNIX):
            host, port = Address.parse(address.removeprefix(TLS), INGEST_PORT)
            connection = socket.create_connection((host or LOOPBACK, port), timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            secure = trust.given or address.startswith(TLS)
            return trust.context.wrap_socket(connection, server_hostname=host or LOOPBACK) if secure else connection
        with unix_socket() as connection:
            connection.settimeout(timeout)
            connection.connect(address.removeprefix(UNIX))
            return connection.dup()
    except (OSError, UnicodeError) as error:
        raise unreachable(address, error) from error
