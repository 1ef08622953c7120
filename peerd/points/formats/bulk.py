"""Runs of records that are alike, decoded by msgspec into a type of their shape. What does not fit ends a run."""

import json
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat, starmap, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from peerd.numerics import Rows
from peerd.points.batch import Record
from peerd.points.formats.messages import may_be_deep, parse_json
from peerd.points.records import LONGEST_LIST, RecordReader, find, unwrap
from peerd.points.schema import Names, Schema

UNDECODABLE = (msgspec.DecodeError, ValueError, TypeError, RecursionError, OverflowError)

_MAX_KEYS = 512  # msgspec looks a key up by scanning the fields, which only pays while they are few.
_MAX_OBJECTS, _MAX_BYTES = 64, 1 << 14  # Of an outline. Each object becomes a class, and the latest outlines are kept.
_UNWANTED = str | float | bool | list[str | float | bool | None] | None


class _Decoder(NamedTuple):
    decode: Callable[[str], Any]
    take: Callable[[Any], tuple[Any, ...]]  # The wanted values, from what was decoded.


def json_run(lines: Sequence[str], records: RecordReader) -> Rows | list[Record]:
    """The leading lines that are arrays of numbers, or objects that have all that is wanted where the first has it."""
    schema = records.schema
    if not lines[0].startswith("{"):
        return as_rows(leading(array_decoder(msgspec.json.Decoder, schema.dim), lines), schema.dim)
    found = _objects(lines, schema)
    if schema.plain:
        return as_rows(found, schema.dim)
    rows = as_rows([each[0] if schema.vector_field else each[: schema.dim] for each in found], schema.dim)
    labels = [each[len(schema.keys)] for each in found] if schema.label_field else repeat(None)
    times = [each[-1] for each in found] if schema.time_field else repeat(None)
    return list(map(records.row, rows, labels, times))


def leading(decode: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """The items up to the first that does not decode."""
    decoded: list[Any] = []
    with suppress(*UNDECODABLE):
        decoded.extend(map(decode, items))  # It keeps what came before an error.
    return decoded


def as_rows(records: Iterable[Sequence[float]], dim: int) -> Rows:
    """This takes half the time of `numpy.array`."""
    return np.frombuffer(b"".join(starmap(struct.Struct(f"{dim}d").pack, records))).reshape(-1, dim)


@lru_cache(16)
def array_decoder(kind: Callable[..., Any], dim: int) -> Any:
    return kind(tuple.__class_getitem__((float,) * dim)).decode


def _objects(lines: Sequence[str], schema: Schema) -> list[tuple[Any, ...]]:
    """The value of each wanted name in the leading lines."""
    wanted, length = tuple(schema.names.wanted), schema.dim if schema.vector_field else 0
    if (found := _decoder(wanted, length, None)) and leading(found.decode, lines[:1]):
        if may_be_deep("".join(lines), len(lines) * (1 + bool(length))):
            lines = list(takewhile(lambda line: not may_be_deep(line), lines))
    else:
        first = parse_json(lines[0])
        outline = json.dumps(_outline(first, ""))
        single = isinstance(first, dict) and unwrap(first)[0] is first
        small = outline.count("{") <= _MAX_OBJECTS and len(outline) <= _MAX_BYTES
        found = _decoder(wanted, length, outline) if single and small else None
    return list(map(found.take, leading(found.decode, lines))) if found else []


def _outline(value: Any, path: str) -> Any:
    """With each value replaced by its place.

    >>> _outline({"a": 1, "b": [2, {"c": 3}]}, "")
    {'a': '.f0', 'b': ['.f1.f0', {'c': '.f1.f1.f0'}]}
    """
    if type(value) is dict:
        return {key: _outline(inner, f"{path}.f{at}") for at, (key, inner) in enumerate(value.items())}
    opens = type(value) is list and 0 < len(value) <= LONGEST_LIST
    return [_outline(inner, f"{path}.f{at}") for at, inner in enumerate(value)] if opens else path


@lru_cache(64)
def _decoder(wanted: tuple[str | None, ...], vector_length: int, encoded: str | None) -> _Decoder | None:
    """The names are sought once, in the `encoded` outline.

    With none, they are exact names at the top. Those always win, so any other key can be passed over.
    """
    if len(wanted) > _MAX_KEYS + 2:
        return None
    names, kinds = Names(wanted), {}
    outline = json.loads(encoded) if encoded else _outline(dict.fromkeys(names.exact), "")
    value = tuple.__class_getitem__((float,) * vector_length) if vector_length else float
    for index, place in sorted(find(names, outline).items()):
        kind = value if index < len(wanted) - 2 else str | int | float
        if isinstance(place, dict) and kind is float:
            place = place.get("value")
        elif isinstance(place, list) and isinstance(place[0], str):
            place = place[0].rpartition(".")[0]
        if isinstance(place, str):
            kinds[place] = kind
    # One name may be absent or unclear, or stand for an item of a list that another stands for.
    if len(kinds) < len(list(filter(None, wanted))) or any(place.rpartition(".")[0] in kinds for place in kinds):
        return None
    get = attrgetter(*(place[1:] for place in kinds))
    take = msgspec.structs.astuple if not encoded else get if len(kinds) > 1 else lambda record: (get(record),)
    try:
        return _Decoder(msgspec.json.Decoder(_type(outline, "", kinds, closed=bool(encoded))).decode, take)
    except ValueError:  # msgspec takes no key with a quote or a control character.
        return None


def _type(outline: Any, path: str, wanted: dict[str, Any], closed: bool = True) -> Any:
    """A key that is not wanted may be absent. A `closed` type refuses a new one, since a name might fit it too."""
    if path in wanted or isinstance(outline, str):
        return wanted.get(path, _UNWANTED)
    needed = {place.removeprefix(path + ".").partition(".")[0] for place in wanted if place.startswith(path + ".")}
    listed = isinstance(outline, list)
    if listed and not needed:  # Its length may change, as that of the gateways that heard a device does.
        merged = {key: inner for item in outline if isinstance(item, dict) for key, inner in item.items()}
        return list.__class_getitem__(_type(merged, path, {})) if merged else _UNWANTED
    items = {f"f{at}": item for at, item in enumerate(enumerate(outline) if listed else outline.items())}
    kinds = [(name, _type(inner, f"{path}.{name}", wanted)) for name, (_, inner) in items.items()]
    fields: list[Any] = [(name, kind) if listed or name in needed else (name, kind, None) for name, kind in kinds]
    names = {name: str(key) for name, (key, _) in items.items()}
    return msgspec.defstruct(
        "Part", fields, rename=names, array_like=listed, kw_only=True, forbid_unknown_fields=closed, gc=False
    )
