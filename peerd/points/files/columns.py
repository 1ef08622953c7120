"""Which of a file's columns, or of its records' keys, are the fields."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from peerd import limits
from peerd.errors import InputError
from peerd.points.files.options import ReadOptions
from peerd.points.records import find, leaves
from peerd.points.schema import TWICE, are_unnamed, default_fields, listing
from peerd.points.values import number


def pick_columns(
    options: ReadOptions, names: Sequence[str], numeric: Sequence[int], width: int
) -> tuple[tuple[str, ...], dict[int, int]]:
    """The fields, and the column of each of the schema's `names`. `numeric` are the columns that hold numbers."""
    fields, columns = options.fields, options.columns
    found = options.names.find(names)
    if twice := [str(options.names.wanted[index]) for index, column in found.items() if column == TWICE]:
        raise InputError(f"two columns are named {listing(twice[:1])}. Pick one with --columns.")
    extras = {index - len(options.keys): column for index, column in found.items() if index >= len(options.keys)}
    lacking = [name for index, name in enumerate(options.keys) if index not in found]
    by_name = options.vector_field or (fields and not are_unnamed(fields) and any(map(_is_word, names)))
    if columns:
        if max(columns) >= width:
            raise InputError(f"--columns picks column {max(columns) + 1}, and there are only {width}")
    elif len(lacking) < len(options.keys) and (options.hold or not lacking):
        return fields, found
    elif by_name:
        present = f"there are {listing([name for name in names if name])}" if names else "it has no header"
        raise InputError(f"no column is named {listing(lacking)}; {present}. Pick with --fields or --columns.")
    else:
        # A column with no name under a header is an index, as pandas and R write it.
        columns = tuple(at for at in numeric if (not names or any(names[at : at + 1])) and at not in extras.values())
        if not names and len(fields) == width:
            columns = tuple(range(width))
        _check_count([names[column] if names else str(column + 1) for column in columns], fields)
    places = dict(enumerate(columns)) | {len(columns) + index: column for index, column in extras.items()}
    return fields or _distinct([names[column] if column < len(names) else "" for column in columns]), places


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """
    >>> _distinct(["W", "V", "W", ""])
    ('W', 'V', 'W_2', 'x3')
    """
    found: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name, default in zip(names, default_fields(len(names)), strict=True):
        unique = name = name or default
        while unique in found:
            repeats[name] += 1
            unique = f"{name}_{repeats[name] + 1}"
        found[unique] = None
    return tuple(found)


def pick_keys(options: ReadOptions, records: Sequence[dict[Any, Any]]) -> tuple[str, ...]:
    """The fields as the records spell them. With no names to go by, the keys that most records have a number for."""
    fields = options.fields
    if options.vector_field:
        return vector_fields(options, [find(options.names, record).get(0) for record in records])
    flat = [{path: value for path, _, value in leaves(record)} for record in records]
    if fields and (not are_unnamed(fields) or any(options.named(record) == len(fields) for record in flat)):
        return fields
    extras = replace(options, fields=()).names
    # Keys at the top come first. A string of digits is an identifier as a rule, so strings come last.
    for kinds, among in ((float | int, records), (float | int, flat), (str, records)):
        numeric = [
            [key for key, value in record.items() if isinstance(value, kinds) and number(str(value)) is not None]
            for record in among
        ]
        numeric = [[key for key in keys if not extras.find([key, key.rpartition(".")[2]])] for keys in numeric]
        if any(numeric):
            break
    seen = dict.fromkeys(key for keys in numeric for key in keys)
    common = Counter(frozenset(record.keys() & seen) for record in among if record.keys() & seen)
    usual = seen if options.hold or not common else common.most_common(1)[0][0]
    _check_count(found := tuple(key for key in seen if key in usual), fields)
    return found


def vector_fields(options: ReadOptions, vectors: Sequence[Any]) -> tuple[str, ...]:
    """Unless they are given, as many fields as most of the vectors have values."""
    lengths = Counter(len(vector) for vector in vectors if isinstance(vector, list) and vector)
    if not options.fields and not lengths:
        raise InputError(f"its first records have no list of numbers named {listing(options.keys)}")
    _check_count(fields := options.fields or default_fields(lengths.most_common(1)[0][0]), ())
    return fields


def _is_word(name: str) -> bool:
    return bool(name) and number(name) is None


def _check_count(found: Sequence[str], fields: tuple[str, ...]) -> None:
    remedy = "Pick with --fields, --columns or --vector-field."
    if not found:
        raise InputError(f"no column of numbers was found in its first lines. {remedy}")
    if fields and len(found) != len(fields):
        problem = f"it has {len(found)} columns of numbers ({listing(found)}), and a point needs {len(fields)}"
        raise InputError(f"{problem}. {remedy}")
    if len(found) > limits.MAX_DIM:
        raise InputError(f"it has {len(found)} columns of numbers, and a point may have {limits.MAX_DIM}")
