"""Which of a file's columns, or of its JSON keys, are the fields."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from peerd import limits
from peerd.errors import ConfigError, InputError
from peerd.points.cells import number
from peerd.points.layout import Layout
from peerd.points.schema import TWICE, are_unnamed, default_fields, listing, locate

_MAX_COLUMN = limits.MAX_LINE_BYTES // 2


def parse_columns(text: str) -> tuple[int, ...]:
    """Positions from 1 into positions from 0.

    >>> parse_columns("1-3,12")
    (0, 1, 2, 11)
    """
    columns: list[int] = []
    for part in text.split(","):
        first, dash, last = (piece.strip() for piece in part.partition("-"))
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= _MAX_COLUMN):
            raise ConfigError(f"--columns takes positions from 1, like 1-10,12, and {part!r} is none")
        columns += range(int(first) - 1, int(last))
        if len(columns) > limits.MAX_DIM:
            raise ConfigError(f"--columns picks more than the {limits.MAX_DIM} that a point may have")
    if len(set(columns)) < len(columns):
        raise ConfigError("--columns picks a column twice")
    return tuple(columns)


def pick_columns(
    layout: Layout, fields: tuple[str, ...], columns: tuple[int, ...]
) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The fields, and the column of each."""
    names = layout.names
    width, _ = layout.shape()
    if columns:
        if max(columns) >= width:
            raise InputError(f"--columns picks column {max(columns) + 1}, and there are only {width}")
    elif layout.named is not None or (fields and not are_unnamed(fields) and any(map(_is_word, names))):
        return fields, _by_name(fields, names)
    else:
        # A column with no name under a header is an index, as pandas and R write it.
        columns = tuple(column for column in layout.numeric if not names or any(names[column : column + 1]))
        if not names and len(fields) == width:
            columns = tuple(range(width))
        _check_count([names[column] if names else str(column + 1) for column in columns], fields)
    found = tuple(names[column] for column in columns) if names else ()
    return fields or (found if len(set(found) - {""}) == len(columns) else default_fields(len(columns))), columns


def pick_keys(objects: Sequence[dict[str, Any]], fields: tuple[str, ...]) -> tuple[str, ...]:
    """The fields as the objects spell them. With no names to go by, the keys that most objects have a number for."""
    keys = list(dict.fromkeys(key for record in objects for key in record))
    places = locate(fields, keys)
    if fields and (None not in places or not are_unnamed(fields)):
        spelled = zip(fields, places, strict=True)
        return tuple(name if place is None or place == TWICE else keys[place] for name, place in spelled)
    # A string of digits is an identifier as a rule, so strings count only where there is nothing else.
    numbers = Counter(key for record in objects for key, value in record.items() if type(value) is float) or Counter(
        key
        for record in objects
        for key, value in record.items()
        if isinstance(value, str) and number(value) is not None
    )
    present = Counter(key for record in objects for key in record if numbers[key])
    common = Counter(frozenset(filter(numbers.get, record)) for record in objects if any(map(numbers.get, record)))
    usual = common.most_common(1)[0][0] if common else frozenset()
    found = tuple(key for key in present if key in usual)
    _check_count(found, fields)
    return found


def _is_word(name: str) -> bool:
    return bool(name) and number(name) is None


def _by_name(fields: tuple[str, ...], names: list[str]) -> tuple[int, ...]:
    places = locate(fields, names)
    if lacking := [name for name, place in zip(fields, places, strict=True) if place is None]:
        present = listing([name for name in names if name])
        raise InputError(
            f"no column is named {listing(lacking)}; there are {present}. Pick with --fields or --columns."
        )
    if TWICE in places:
        raise InputError(f"two columns are named {listing([fields[places.index(TWICE)]])}. Pick one with --columns.")
    return tuple(place for place in places if place is not None)


def _check_count(found: Sequence[str], fields: tuple[str, ...]) -> None:
    if not found:
        raise InputError("no column of numbers was found in its first lines")
    if fields and len(found) != len(fields):
        raise InputError(
            f"it has {len(found)} columns of numbers ({listing(found)}), and a point needs {len(fields)}. "
            "Pick with --fields or --columns."
        )
    if len(found) > limits.MAX_DIM:
        raise InputError(f"it has {len(found)} columns of numbers, and a point may have {limits.MAX_DIM}")
