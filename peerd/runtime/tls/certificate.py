"""The certificate that ingest and HTTP show. No message here quotes a file.

Each new connection gets what the files hold then, and open ones carry on. While the files cannot be used, as between
the two writes of a renewal, the last good pair stays in use.
"""

import ssl
from pathlib import Path
from typing import NoReturn

from peerd.errors import ConfigError
from peerd.runtime.logs import log


class Certificate:
    def __init__(self, cert_file: Path, key_file: Path) -> None:
        self._cert_file, self._key_file = cert_file, key_file
        self._tried = self._versions()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        if (versions := self._versions()) != self._tried:
            self._tried = versions
            try:
                self._context = self._load()
            except ConfigError as error:
                log.warning("keeping the certificate in use: %s", error)
            else:
                log.info("took a new certificate from %s", self._cert_file)
        return self._context

    def _versions(self) -> object:
        try:
            facts = self._cert_file.stat(), self._key_file.stat()
        except OSError:
            return None
        return [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in facts]

    def _load(self) -> ssl.SSLContext:
        for setting, path in (("tls_cert_file", self._cert_file), ("tls_key_file", self._key_file)):
            try:
                path.open("rb").close()  # `ssl` does not say which of the two it could not read.
            except OSError as error:
                raise ConfigError(f"{setting}: cannot read {path}: {error.strerror}") from error
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.options |= ssl.OP_NO_RENEGOTIATION
        # A sender that closes with a ticket unread resets the connection, which would lose its last points.
        context.num_tickets = 0
        try:
            context.load_cert_chain(self._cert_file, self._key_file, self._refuse_password)
        except OSError as error:
            raise ConfigError(self._explain(getattr(error, "reason", None))) from error
        return context

    def _refuse_password(self) -> NoReturn:
        """OpenSSL would ask for it on the terminal."""
        raise ConfigError(f"tls_key_file: {self._key_file} is encrypted. `openssl pkey` writes it without a password.")

    def _explain(self, reason: str | None) -> str:
        if reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            return f"tls_key_file: {self._key_file} is not the key of the first certificate in {self._cert_file}"
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(self._cert_file)
        except OSError:
            return f"tls_cert_file: {self._cert_file} holds no certificate in PEM form, or is damaged"
        if reason and reason.startswith(("EE_", "CA_")):
            return f"tls_cert_file: {self._cert_file} is too weak for OpenSSL ({reason.lower().replace('_', ' ')})"
        return f"tls_key_file: {self._key_file} holds no private key in PEM form, or is damaged"
