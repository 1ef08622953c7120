"""The kinds of value that settings have. Each reads both the text of a flag and the native value of TOML or Python."""

import csv
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from peerd import limits
from peerd.points.cells import number
from peerd.runtime.address import HTTP_PORT, INGEST_PORT, PEER_PORT, UNIX, Address
from peerd.runtime.durations import seconds


def items(value: Any) -> Any:
    """Commas or line ends part the items, and `@FILE` stands for that file's text.

    >>> items('a, b,"c,d"')
    ['a', 'b', 'c,d']
    """
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, int | float):
        return [value]
    if not isinstance(value, str):
        return value
    try:
        text = Path(value[1:]).expanduser().read_text("utf-8-sig") if value.startswith("@") else value
        rows = [row for row in csv.reader(text.splitlines(), skipinitialspace=True) if any(map(str.strip, row))]
    except OSError as error:
        raise ValueError(f"cannot read {value[1:]}: {error.strerror}") from error
    except csv.Error as error:
        raise ValueError(str(error)) from error
    return [item.strip() for row in rows for item in (row if row[-1].strip() else row[:-1])]


def ranges(value: Any) -> Any:
    """An end that is left out is open.

    >>> ranges("temperature=-40:60,rain=0:")
    {'temperature': ('-40', '60'), 'rain': ('0', 'inf')}
    """

    def ends(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        low, colon, high = text.partition(":")
        if not colon:
            raise ValueError(f"{text!r} is not a range; write it like temperature=-40:60")
        return low or "-inf", high or "inf"

    pairs = value.items() if isinstance(value, Mapping) else (str(item).rpartition("=")[::2] for item in items(value))
    return {name.strip(): ends(text) for name, text in pairs}


def markers(value: Any) -> Any:
    """Text is never a reading, so only the markers that are numbers need to be kept."""
    numbers = (number(item) if isinstance(item, str) else item for item in items(value))
    return [each for each in numbers if each is not None]


def _none(value: Any) -> Any:
    return None if isinstance(value, str) and value.lower() in ("none", "off") else value


def _listening(port: int, text: str) -> str:
    return text if port == INGEST_PORT and text.startswith(UNIX) else str(Address.parse(text, port))


def _reachable(port: int, text: str) -> str:
    address = Address.parse(text, port)
    if address.wildcard:
        raise ValueError(f"{text!r} names no host that a peer could dial")
    return str(address)


Off = BeforeValidator(_none)
Listed = BeforeValidator(items)

Duration = Annotated[float, Field(ge=0, le=limits.MAX_SECONDS), BeforeValidator(seconds)]
Interval = Annotated[float, Field(ge=0.001, le=limits.MAX_SECONDS), BeforeValidator(seconds)]
Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_NAME_CHARS)]
Number = Annotated[float, Field(ge=-limits.MAX_VALUE, le=limits.MAX_VALUE)]
Size = Annotated[float, Field(ge=limits.MIN_SCALE, le=limits.MAX_VALUE)]
Markers = Annotated[tuple[float, ...], BeforeValidator(markers)]
Ranges = Annotated[dict[str, tuple[float, float]], BeforeValidator(ranges)]
File = Annotated[Path, AfterValidator(Path.expanduser)]

ListenAddress = Annotated[str, AfterValidator(partial(_listening, PEER_PORT))]
IngestAddress = Annotated[str, AfterValidator(partial(_listening, INGEST_PORT))]
HttpAddress = Annotated[str, AfterValidator(partial(_listening, HTTP_PORT))]
PeerAddress = Annotated[str, AfterValidator(partial(_reachable, PEER_PORT))]
OwnAddress = Annotated[str, AfterValidator(partial(_reachable, 0))]  # Port 0: the one that the peer listens on.
