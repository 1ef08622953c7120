"""How a connection to a peer fails, and what a caller may conclude from it."""

import socket
import ssl

from peerd.errors import PeerdError
from peerd.runtime.tls.trust import complaint


class LostError(PeerdError):
    """The connection broke, so what was sent since the last receipt may or may not have arrived."""


class UnreachableError(PeerdError):
    """No connection was made, so nothing was sent."""


class TlsError(UnreachableError):
    """The handshake failed in a way that waiting will not mend."""


def unreachable(address: str, error: Exception) -> UnreachableError:
    if problem := complaint(error):
        return TlsError(f"cannot reach {address}: {problem}")
    return UnreachableError(f"cannot reach {address}: {cause(error)}. Is a peer running there?")


def cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLEOFError):
        return "the connection closed"
    if isinstance(error, TimeoutError):
        return "timed out"
    return str(getattr(error, "strerror", None) or error).lower()


def is_stale(sock: socket.socket) -> bool:
    """Whether the peer has closed the connection since its last answer. It sends nothing else unasked."""
    timeout = sock.gettimeout()
    sock.setblocking(False)
    try:
        sock.recv(1)
    except OSError as error:
        return not isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    finally:
        sock.settimeout(timeout)
    return True
