"""Who may use HTTP.

With a token, whoever shows it. Without one, any program that reaches the port, but no web page from elsewhere: a
browser names such a page in `Origin`, and one that has pointed its own name at this machine shows that name in `Host`.
"""

import asyncio
import hmac
import socket
from base64 import b64decode
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from peerd import limits
from peerd.errors import ConfigError
from peerd.runtime.address import Address, as_ip
from peerd.runtime.http.answers import Refusal

OPEN_ROUTES = ("/healthz", "/readyz")
PRIVATE_SUFFIXES = (".svc", ".cluster.local", ".internal")  # No stranger can register a name under these.
BUSY = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\nThis peer has too many HTTP connections.\n"


class Guard:
    def __init__(self, token: str | None, address: Address, hosts: Iterable[str]) -> None:
        self._token = token
        self._loopback = address.loopback
        self._hosts = {_plain(host) for host in (*hosts, address.host, socket.gethostname())}
        self._unproven: dict[web.RequestHandler, asyncio.TimerHandle] = {}

    def connections(self, server: web.Server) -> Callable[[], asyncio.BaseProtocol]:
        """A protocol factory that bounds the connections, and the time that one may take to be let in."""

        def connect() -> asyncio.BaseProtocol:
            if len(server.connections) >= limits.MAX_HTTP_CONNECTIONS:
                return Busy()
            handler = server()
            self._unproven[handler] = asyncio.get_running_loop().call_later(limits.TOKEN_SECONDS, self._drop, handler)
            return handler

        return connect

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in OPEN_ROUTES:
            self._check_origin(request)
            if self._token is None:
                self._check_host(request.host)
            elif not hmac.compare_digest(_shown_token(request), self._token.encode()):
                reason = "this peer needs its token: send `Authorization: Bearer TOKEN`, or use --token-file"
                reason += ". In a browser, sign in with it as the password"
                raise Refusal(401, reason, {"WWW-Authenticate": 'Basic realm="peerd", charset="UTF-8"'})
        let_in = self._token is None or request.path not in OPEN_ROUTES
        if let_in and (timer := self._unproven.pop(request.protocol, None)):
            timer.cancel()
        return await handler(request)

    def _drop(self, handler: web.RequestHandler) -> None:
        del self._unproven[handler]
        handler.force_close()

    def _check_origin(self, request: web.Request) -> None:
        headers = request.headers
        origin = headers.get("Origin")
        foreign = origin is not None and origin.partition("://")[2].lower() != request.host.lower()
        # Images and scripts are fetched with no Origin. Following a link to the dashboard is fine.
        embedded = headers.get("Sec-Fetch-Site", "").endswith("-site") and headers.get("Sec-Fetch-Dest") != "document"
        if foreign or embedded:
            raise Refusal(403, "requests from other web pages are refused")

    def _check_host(self, header: str) -> None:
        with suppress(ConfigError):
            address = Address.parse(header)
            host = _plain(address.host)
            private = not self._loopback and ("." not in host or host.endswith(PRIVATE_SUFFIXES))
            if as_ip(host) or address.loopback or private or host in self._hosts:
                return
        raise Refusal(403, "this peer does not answer to that host name; add it to --allow-hosts, or set a token")


class Busy(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).write(BUSY)
        transport.close()


def _plain(host: str) -> str:
    return host.lower().removesuffix(".")


def _shown_token(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode(errors="replace")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return b""
