"""What a point must be, and how names in the data are matched to its fields."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from peerd import limits

TWICE = -1  # The position of a wanted name that several names in the data fit equally well.
_MEMO_BYTES = 1 << 20  # The keys of hundreds of kinds of record fit, and so do those of the widest point.
_BREAKS = re.compile(r"[\s_]+|(?<=\w)-(?=[^\W\d])")


@dataclass(frozen=True)
class Schema:
    fields: tuple[str, ...] = ()
    missing: tuple[float, ...] = ()  # Values that mean "no reading".
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # Both ends are valid.
    normalize: bool = False  # Points are scaled to unit length once they have passed those checks.
    label_field: str | None = None
    time_field: str | None = None
    vector_field: str | None = None
    hold: float | None = None

    @cached_property
    def dim(self) -> int:
        return len(self.fields)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The columns or keys that hold a point's values."""
        return (self.vector_field,) if self.vector_field else self.fields

    @cached_property
    def names(self) -> "Names":
        """What is looked for in a record or a header: the `keys`, then the label, then the time."""
        return Names((*self.keys, self.label_field, self.time_field))

    @cached_property
    def for_questions(self) -> "Schema":
        """For points to predict: each stands by itself, and needs no label or time."""
        return replace(self, label_field=None, time_field=None, hold=None)

    @cached_property
    def batch_records(self) -> int:
        return min(limits.MAX_BATCH_RECORDS, limits.MAX_BATCH_VALUES // self.dim)

    @cached_property
    def searched_chars(self) -> int:
        """Of a line that may be a header or pairs. To search a megabyte for names would take half a second."""
        return (1 << 17) + limits.MAX_NAME_CHARS * self.dim

    def named(self, names: Iterable[str]) -> int:
        """How many of the `keys` are among the names."""
        return sum(index < len(self.keys) for index in self.names.recall(tuple(names)))


class Memo(dict[tuple[Any, ...], dict[int, int]]):
    """What `search` gave for the keys of recent records. One sender's records have the same keys again and again."""

    def __init__(self, search: Callable[[tuple[Any, ...]], dict[int, int]]) -> None:
        self._search = search
        self._bytes = 0

    def __missing__(self, keys: tuple[Any, ...]) -> dict[int, int]:
        found, size = self._search(keys), 512 + sum(map(sys.getsizeof, keys)) + 32 * len(keys)
        if self._bytes + size > _MEMO_BYTES:
            self.clear()
            self._bytes = 0
        if size <= _MEMO_BYTES:
            self[keys] = found
            self._bytes += size
        return found


class Names:
    """Finds wanted names among those in the data. The exact spelling wins, and no name serves twice.

    >>> Names(["t", "T", "rh", "co"]).find(["RH", "T", "CO", "Co"])
    {1: 1, 2: 0, 3: -1}
    """

    def __init__(self, wanted: Sequence[str | None]) -> None:
        self.wanted = wanted
        self.exact = {name: index for index, name in enumerate(wanted) if name is not None}
        self.folded: dict[str, list[int]] = {}
        for name, index in self.exact.items():
            self.folded.setdefault(fold(name), []).append(index)
        self.path_lengths = sorted({name.count(".") + 1 for name in self.exact} - {1}, reverse=True)
        self.recall = Memo(self.find).__getitem__
        self.plans: Memo | None = None  # For `records.find`, by the keys at every depth.

    def find(self, names: Iterable[str]) -> dict[int, int]:
        """For the index of each wanted name that is there, its position."""
        found: dict[int, int] = {}
        loose: dict[str, int] = {}
        for position, name in enumerate(names):
            if (index := self.exact.get(name)) is not None:
                found[index] = TWICE if index in found else position
            elif name and (key := fold(name)) in self.folded:
                loose[key] = TWICE if key in loose else position
        for key, position in loose.items():
            found.update([(index, position) for index in self.folded[key] if index not in found][:1])
        return found


def fold(name: str) -> str:
    """A name without its letter case and word breaks.

    >>> fold(" Temp Max") == fold("temp_max") == fold("TempMax")
    True
    """
    return _BREAKS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def default_fields(dim: int) -> tuple[str, ...]:
    """The names of fields that were only counted."""
    return tuple(f"x{index}" for index in range(dim))


def are_unnamed(fields: Sequence[str]) -> bool:
    return tuple(fields) == default_fields(len(fields))


def listing(names: Sequence[str], most: int = 20, chars: int = 60) -> str:
    """Names for a message: on one line, with control characters made visible."""
    shown = ", ".join(repr(name[:chars])[1:-1] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
