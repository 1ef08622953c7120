"""A client's side of TLS: whom it trusts, and what it says when the handshake fails."""

import ssl
from functools import cached_property
from pathlib import Path

from peerd.errors import ConfigError

_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)  # OpenSSL's codes for a chain that ends at no trusted certificate.


class Trust:
    """The certificates in a file and no others, or with no file the system's."""

    def __init__(self, ca_file: str | Path | None = None) -> None:
        self.given = _context(ca_file) if ca_file else None

    @cached_property
    def context(self) -> ssl.SSLContext:
        return self.given or _context(None)


def _context(ca_file: str | Path | None) -> ssl.SSLContext:
    """From Python 3.13, `ssl.create_default_context` would refuse the CA that a plain `openssl req -x509` makes."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # So the file may hold just the peer's own certificate.
    try:
        if ca_file:
            context.load_verify_locations(Path(ca_file).expanduser())
        else:
            context.load_default_certs()
    except ssl.SSLError as error:
        raise ConfigError(f"ca_file: {ca_file} holds no certificate in PEM form, or is damaged") from error
    except OSError as error:
        raise ConfigError(f"ca_file: cannot read {ca_file}: {error.strerror}") from error
    return context


def complaint(error: Exception) -> str | None:
    """What is wrong with the other end's TLS, or None if another try may succeed."""
    if isinstance(error, ssl.SSLCertVerificationError):
        problem = f"its certificate is refused ({error.verify_message.rstrip('.')})"
        unknown = error.verify_code in _UNKNOWN_ISSUER
        return f"{problem}. Give the certificate of its issuer as --ca-file" if unknown else problem
    if not isinstance(error, ssl.SSLError) or isinstance(error, ssl.SSLEOFError | ssl.SSLSyscallError):
        return None
    if error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return "it does not speak TLS. Give the peer --tls-cert-file, or leave out --ca-file, tls:// and https://"
    return f"TLS failed ({str(error.reason).lower().replace('_', ' ')})"
