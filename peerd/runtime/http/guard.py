"""Who may use HTTP.

With a token, whoever shows it. Without one, any program that reaches the port, but no web page from elsewhere: a
browser names such a page in `Origin`, and one that has pointed its own name at this machine shows that name in `Host`.
"""

import hmac
import socket
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress

from aiohttp import web

from peerd.errors import ConfigError
from peerd.runtime.address import Address, as_ip
from peerd.runtime.http.answers import Refusal

OPEN_ROUTES = ("/healthz", "/readyz")
PRIVATE_SUFFIXES = (".svc", ".cluster.local", ".internal")  # No stranger can register a name under these.


class Guard:
    def __init__(self, token: str | None, address: Address, hosts: Iterable[str]) -> None:
        self._token = token
        self._loopback = address.loopback
        self._hosts = {_plain(host) for host in (*hosts, address.host, socket.gethostname())}
        self._good_host: str | None = None  # The last, which as a rule is also the next.

    def check(self, request: web.Request) -> bool:
        """Raises a Refusal, or else returns whether the client may also use the routes that are not open."""
        if request.path in OPEN_ROUTES:
            return self._token is None
        self._check_origin(request)
        if self._token is None:
            if (host := request.host) != self._good_host:
                self._check_host(host)
                self._good_host = host
        elif not hmac.compare_digest(_shown_token(request), self._token.encode()):
            reason = "this peer needs its token: send `Authorization: Bearer TOKEN`, or use --token-file"
            reason += ". In a browser, sign in with it as the password"
            raise Refusal(401, reason, {"WWW-Authenticate": 'Basic realm="peerd", charset="UTF-8"'})
        return True

    def _check_origin(self, request: web.Request) -> None:
        headers = request.headers
        origin = headers.get("Origin")
        if origin is None and "Sec-Fetch-Site" not in headers:
            return
        schemes = ("https",) if request.secure else ("http", "https")  # A proxy may have taken TLS off.
        foreign = origin is not None and origin.lower() not in [f"{each}://{request.host.lower()}" for each in schemes]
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
