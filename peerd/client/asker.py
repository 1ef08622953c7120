"""Requests to a peer's HTTP address.

A plain connection serves one request, which leaves the peer's few places to others. A TLS connection is kept for the
next, since its handshake takes several times as long as a small request.
"""

import http.client
import os
import ssl
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from peerd.client.failures import is_stale, unreachable
from peerd.errors import ConfigError, PeerdError
from peerd.runtime.address import HTTP_PORT, LOOPBACK, Address
from peerd.runtime.tls.trust import Trust

REUSE_SECONDS = 4.0  # Some proxies close an idle connection after 5 s, and a request that met the close would fail.
_LET_IN = (200, 422)  # The second comes with a receipt for no point. A peer soon closes a connection that it refused.


class Kept(NamedTuple):
    connection: http.client.HTTPConnection
    process: int  # After a fork, two processes would read each other's answers.
    since: float


class Asker:
    """Threads may share one."""

    def __init__(self, address: str, token: str | None, trust: Trust) -> None:
        url = urlsplit(address if "://" in address else f"{'https' if trust.given else 'http'}://{address}")
        if url.scheme not in ("http", "https") or url.username is not None:
            raise ConfigError("the HTTP address must be HOST:PORT, or an http:// or https:// URL with no password")
        secure = url.scheme == "https"
        if trust.given and not secure:
            raise ConfigError(f"ca_file asks for TLS, and {address} for none. Write https://, or leave ca_file out.")
        proxied = url.path.strip("/") or (secure and "://" in address)
        self._address, self._prefix = address, url.path.rstrip("/")
        self._target = Address.parse(url.netloc, (443 if secure else 80) if proxied else HTTP_PORT)
        self._context = trust.context if secure else None
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._kept: list[Kept] = []
        weakref.finalize(self, _close_all, self._kept)

    def request(self, method: str, path: str, body: Iterator[bytes | memoryview] | None, timeout: float) -> Any:
        connection, keep = self._connection(timeout), False
        try:
            if connection.sock is None:
                connection.connect()
            with suppress(ConnectionError, ssl.SSLEOFError):  # A refusal may come before the whole body is sent.
                connection.request(method, self._prefix + path, body, self._headers)
            response = connection.getresponse()
            answer = msgspec.json.decode(response.read())
            keep = self._context is not None and response.status in _LET_IN and not response.will_close
        except OSError as error:
            raise unreachable(self._address, error) from error
        except (http.client.HTTPException, msgspec.DecodeError):
            answer = None
        finally:
            if keep:
                self._kept.append(Kept(connection, os.getpid(), time.monotonic()))
            else:
                connection.close()
        if not isinstance(answer, dict):
            raise PeerdError(f"{self._address} does not answer as a peer's HTTP address (port {HTTP_PORT} by default)")
        if response.status != 200 and "accepted" not in answer:
            raise PeerdError(f"{self._address} answered {response.status}: {answer.get('error', response.reason)}")
        return answer

    def close(self) -> None:
        _close_all(self._kept)

    def _connection(self, timeout: float) -> http.client.HTTPConnection:
        for connection, process, since in _taken(self._kept):
            if process == os.getpid() and time.monotonic() - since < REUSE_SECONDS and not is_stale(connection.sock):
                connection.sock.settimeout(timeout)
                return connection
            connection.close()
        host, port = self._target.host or LOOPBACK, self._target.port
        if self._context:
            return http.client.HTTPSConnection(host, port, timeout=timeout, context=self._context)
        return http.client.HTTPConnection(host, port, timeout=timeout)


def _taken(kept: list[Kept]) -> Iterator[Kept]:
    """The latest first. Each is out of the list before any other thread can have it."""
    with suppress(IndexError):
        while True:
            yield kept.pop()


def _close_all(kept: list[Kept]) -> None:
    for each in _taken(kept):
        each.connection.close()
