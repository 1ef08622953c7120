"""The cluster key: a private key and its self-signed certificate, which every peer both presents and demands.

A key file may hold several keys, one after another. Two peers use any key that both have, so a key can be replaced one
peer at a time. No message quotes the file.
"""

import hashlib
import os
import re
import secrets
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from peerd import limits
from peerd.errors import ConfigError, PeerdError

FINGERPRINT_BYTES = 8

_KEY = re.compile(
    r"(-----BEGIN PRIVATE KEY-----[^-]{1,400}-----END PRIVATE KEY-----)\s*"
    r"(-----BEGIN CERTIFICATE-----[^-]{1,2000}-----END CERTIFICATE-----)"
)


@dataclass(frozen=True)
class Key:
    fingerprint: bytes  # Of the certificate, so it is no secret.
    dialling: ssl.SSLContext
    listening: ssl.SSLContext


def write_key(path: Path) -> bytes:
    """Writes a new key where no file is, and returns its fingerprint."""
    pem = _generate()
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(pem)
    except FileExistsError as error:
        raise PeerdError(f"{path} exists, and a key is never overwritten. Name another file.") from error
    except OSError as error:
        raise PeerdError(f"cannot write {path}: {error.strerror}") from error
    return read_keys(path)[0].fingerprint


def read_keys(path: Path) -> list[Key]:
    try:
        text = path.read_text("ascii", errors="replace")
    except OSError as error:
        raise ConfigError(f"cannot read the key file {path}: {error.strerror}") from error
    blocks = _KEY.findall(text)
    if len(blocks) > limits.MAX_KEYS:
        raise ConfigError(f"{path} holds {len(blocks)} keys. Keep at most {limits.MAX_KEYS}.")
    unusable = ConfigError(f"{path} is not a cluster key, or is damaged. Make one with `peerd keygen FILE`.")
    if not blocks or 2 * len(blocks) != text.count("-----BEGIN"):
        raise unusable
    try:
        return [_load(private, certificate) for private, certificate in blocks]
    except (ssl.SSLError, ValueError, TypeError):
        raise unusable from None


def _load(private: str, certificate: str) -> Key:
    def context(protocol: ssl._SSLMethod) -> ssl.SSLContext:
        result = ssl.SSLContext(protocol)
        result.minimum_version = ssl.TLSVersion.TLSv1_3
        result.check_hostname = False  # Having the key is a peer's whole identity.
        result.verify_mode = ssl.CERT_REQUIRED
        result.load_verify_locations(cadata=certificate)
        with _as_file(certificate) as certificate_file, _as_file(private) as private_file:
            result.load_cert_chain(certificate_file, private_file)
        return result

    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest()[:FINGERPRINT_BYTES]
    key = Key(fingerprint, context(ssl.PROTOCOL_TLS_CLIENT), context(ssl.PROTOCOL_TLS_SERVER))
    key.listening.num_tickets = 0  # Sessions are never resumed, and each ticket would carry the certificate.
    return key


@contextmanager
def _as_file(text: str) -> Iterator[str]:
    """`ssl` reads keys only from paths. A pipe has one, and keeps the key off the disk, except on Windows."""
    if sys.platform == "win32":
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, "key")).write_text(text + "\n")
            yield str(path)
        return
    reader, writer = os.pipe()
    try:
        with os.fdopen(writer, "w") as file:
            file.write(text + "\n")
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)


def _generate() -> bytes:
    # A running peer has no use for this library, which would add to its memory.
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    private = Ed25519PrivateKey.generate()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"peerd {secrets.token_hex(8)}")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=private.public_key(),
        serial_number=x509.random_serial_number(),
        # Valid at any time that a device's clock may show.
        not_valid_before=datetime(1950, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC),
    ).sign(private, None)
    pem = private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return pem + certificate.public_bytes(Encoding.PEM)
