"""Network addresses as people write them: HOST:PORT, with an IPv6 host in brackets."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from peerd import limits
from peerd.errors import ConfigError

LOOPBACK = "127.0.0.1"
UNIX, TLS = "unix:", "tls://"
PEER_PORT, INGEST_PORT, HTTP_PORT = 7400, 7401, 7402

_FORM = re.compile(r"(?:\[(?P<ipv6>[^\]\s]+)\]|(?P<host>[\w.-]*))(?::(?P<port>[0-9]{1,5}))?")


class Address(NamedTuple):
    host: str  # Empty for every interface.
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int = 0) -> "Address":
        """A port alone means loopback, and a host alone the default port.

        >>> [str(Address.parse(text, 7400)) for text in ("[::1]:80", "9000", "seed", ":80")]
        ['[::1]:80', '127.0.0.1:9000', 'seed:7400', ':80']
        """
        match = _FORM.fullmatch(f"{LOOPBACK}:{text}" if text.isdecimal() else text)
        if not match or not text or len(text) > limits.MAX_NAME_CHARS - 6 or int(match["port"] or 0) > 65535:
            raise ConfigError(f"{text!r} is not an address; write HOST:PORT, or [HOST]:PORT for IPv6")
        return cls(match["ipv6"] or match["host"], int(match["port"] or default_port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def loopback(self) -> bool:
        """Judged without DNS, whose answer may change: of all names, only `localhost` and those under it count."""
        ip = as_ip(self.host)
        return ip.is_loopback if ip else f".{self.host.lower()}".endswith(".localhost")

    @property
    def wildcard(self) -> bool:
        ip = as_ip(self.host)
        return ip.is_unspecified if ip else not self.host


def unix_socket() -> socket.socket:
    if not hasattr(socket, "AF_UNIX"):
        raise ConfigError(f"this system has no {UNIX} sockets; write HOST:PORT")
    return socket.socket(socket.AF_UNIX)


def as_ip(host: str) -> IPv4Address | IPv6Address | None:
    """The host as an IP address, or None for a name. A dual-stack socket's ::ffff:a.b.c.d is a.b.c.d."""
    try:
        ip = ip_address(host)
    except ValueError:
        return None
    return getattr(ip, "ipv4_mapped", None) or ip
