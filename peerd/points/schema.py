"""What a point must be, and how names in the data are matched to its fields."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Schema:
    fields: tuple[str, ...]
    missing: tuple[float, ...] = ()  # Values that mean "no reading".
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # Both ends are valid.
    normalize: bool = False  # Points are scaled to unit length once they have passed those checks.

    @property
    def dim(self) -> int:
        return len(self.fields)


def default_fields(dim: int) -> tuple[str, ...]:
    """The names of fields that were only counted."""
    return tuple(f"x{index}" for index in range(dim))


def are_unnamed(fields: Sequence[str]) -> bool:
    return tuple(fields) == default_fields(len(fields))


def fold(name: str) -> str:
    """A name without its letter case and word breaks.

    >>> fold(" Temp Max") == fold("temp_max") == fold("TempMax")
    True
    """
    return re.sub(r"[\s_]+|(?<=\w)-(?=[^\W\d])", "", unicodedata.normalize("NFKC", name)).casefold()


TWICE = -1  # What `locate` gives for a field that several names fit equally well.


def locate(fields: Sequence[str], names: Iterable[str]) -> list[int | None]:
    """The position of each field among `names`. The exact spelling wins, and no name serves two fields.

    >>> locate(["t", "T", "rh", "co"], ["RH", "T", "CO", "Co"])
    [None, 1, 0, -1]
    """
    wanted = set(fields)
    exact: dict[str, int] = {}
    loose: dict[str, int] = {}
    for position, name in enumerate(names):
        found, key = (exact, name) if name in wanted else (loose, fold(name))
        found[key] = TWICE if key in found else position
    return [exact[name] if name in exact else loose.pop(fold(name), None) for name in fields]


def locate_surely(fields: Sequence[str], names: Iterable[str]) -> list[int | None]:
    """The same, with None also for a field that several names fit."""
    return [None if place == TWICE else place for place in locate(fields, names)]


def listing(names: Sequence[str], most: int = 20, chars: int = 60) -> str:
    """Names for a message: on one line, with control characters made visible."""
    shown = ", ".join(repr(name[:chars])[1:-1] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
