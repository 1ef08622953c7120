"""The addresses in `notify`. Any part of one may be a secret, so no message here quotes more than its scheme."""

import hashlib
import logging
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from peerd import limits
from peerd.errors import ConfigError
from peerd.runtime.lists import path

WEBHOOKS = "http", "https"
_SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]{0,19}://"
_BETWEEN = re.compile(rf"\s*\n\s*|[\s,]+(?={_SCHEME})|\s*,\s*(?=@)")  # An address may hold commas of its own.


def read(value: Any) -> tuple[str, ...]:
    """Commas or line ends part the addresses, and `@FILE` stands for those in a file.

    >>> read("mailto://host?to=a,b, https://host/hook")
    ('mailto://host?to=a,b', 'https://host/hook')
    """
    given = value if isinstance(value, list | tuple) else [] if value is None else [value]
    if not all(isinstance(text, str) for text in given):
        raise ValueError("takes addresses as text")
    found = [address for item in _split(given) for address in (_in_file(item[1:]) if item[0] == "@" else [item])]
    for number, address in enumerate(found, 1):
        if not re.match(_SCHEME, address):
            raise ValueError(f"address {number} has no scheme; write it like https://HOST/PATH, or give @FILE")
        if scheme(address) in WEBHOOKS and not _has_host(address):
            raise ValueError(f"address {number} has no valid host and port")
    if len(found) > limits.MAX_NOTIFY:
        raise ValueError(f"at most {limits.MAX_NOTIFY} addresses are allowed")
    return tuple(dict.fromkeys(found))


def scheme(address: str) -> str:
    return address.partition("://")[0].lower()


def name(number: int, address: str) -> str:
    return f"notify address {number} ({scheme(address)})"


def channel(address: str) -> int:
    """What peers know an address by."""
    return int.from_bytes(hashlib.sha256(address.encode(errors="replace")).digest()[:6])


def apprise_for(number: int, address: str) -> Any:
    try:
        import apprise
    except ImportError:
        raise ConfigError(f"{name(number, address)} needs Apprise: pip install 'peerd[notify]'") from None
    logging.getLogger("apprise").disabled = True  # Its records quote addresses.
    target = apprise.Apprise()
    if not target.add(address):
        raise ConfigError(f"{name(number, address)} is not one that Apprise can use")
    return target


def _split(texts: Iterable[str]) -> list[str]:
    items = (item for text in texts for item in _BETWEEN.split(text.strip()))
    return [item for item in items if item and item.lower() not in ("none", "off")]


def _in_file(file: str) -> list[str]:
    try:
        lines = path(file).read_text("utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None
    if not (found := _split(line for line in lines if not line.lstrip().startswith("#"))):
        raise ValueError(f"{file} holds no address")
    return found


def _has_host(address: str) -> bool:
    try:
        url = urlsplit(address)
        return bool(url.hostname) and url.port != 0 and not re.search(r"\s", address)
    except ValueError:
        return False
