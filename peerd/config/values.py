"""The kinds of value that settings have. Each reads both the text of a flag and the native value of TOML or Python."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from peerd import limits
from peerd.runtime.address import HTTP_PORT, INGEST_PORT, PEER_PORT, TLS, UNIX, Address
from peerd.runtime.durations import seconds
from peerd.runtime.ingest.topics import Subscription
from peerd.runtime.lists import items, markers, path, ranges
from peerd.runtime.notices import addresses

NONE = ("none", "off")


def _host(text: str) -> str:
    try:
        host = Address.parse(text).host
    except ValueError:
        raise ValueError(f"{text!r} is not a host name; write it like peers.example.com") from None
    return f"[{host}]" if ":" in host else host


def _none(value: Any) -> Any:
    return None if isinstance(value, str) and value.lower() in NONE else value


def _listening(port: int, text: str) -> str:
    if text == UNIX:
        raise ValueError(f"{text!r} names no path")
    if text.startswith((TLS, "https://")):
        raise ValueError("write HOST:PORT alone; TLS for ingest and HTTP comes with tls_cert_file and tls_key_file")
    return text if port == INGEST_PORT and text.startswith(UNIX) else str(Address.parse(text, port))


def _reachable(port: int, text: str) -> str:
    address = Address.parse(text, port)
    if address.wildcard:
        raise ValueError(f"{text!r} names no host that a peer could dial")
    return str(address)


def _topic(url: str) -> str:
    Subscription.parse(url)
    return url


Off = BeforeValidator(_none)
Auto = BeforeValidator(lambda value: None if isinstance(value, str) and value.lower() == "auto" else value)
Listed = BeforeValidator(items)

Duration = Annotated[float, Field(ge=0, le=limits.MAX_SECONDS), BeforeValidator(seconds)]
Interval = Annotated[float, Field(ge=0.001, le=limits.MAX_SECONDS), BeforeValidator(seconds)]
Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_NAME_CHARS)]
Number = Annotated[float, Field(ge=-limits.MAX_VALUE, le=limits.MAX_VALUE)]
Size = Annotated[float, Field(ge=limits.MIN_SCALE, le=limits.MAX_VALUE)]
Markers = Annotated[tuple[float, ...], BeforeValidator(markers)]
Ranges = Annotated[dict[str, tuple[float, float]], BeforeValidator(ranges)]
File = Annotated[Path, BeforeValidator(path)]
Host = Annotated[Name, AfterValidator(_host)]
Receivers = Annotated[tuple[str, ...], BeforeValidator(addresses.read)]
Topic = Annotated[str, AfterValidator(_topic)]

ListenAddress = Annotated[str, AfterValidator(partial(_listening, PEER_PORT))]
IngestAddress = Annotated[str, AfterValidator(partial(_listening, INGEST_PORT))]
HttpAddress = Annotated[str, AfterValidator(partial(_listening, HTTP_PORT))]
PeerAddress = Annotated[str, AfterValidator(partial(_reachable, PEER_PORT))]
OwnAddress = Annotated[str, AfterValidator(partial(_reachable, 0))]  # Port 0: the one that the peer listens on.
