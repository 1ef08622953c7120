"""Many records that name their values, read by their shapes. A shape is learnt from one record that has it.

A record that fits a shape gives exactly what it would give by itself. Any other is left to be read so.
"""

import json
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from peerd.numerics import Rows
from peerd.points.batch import Run
from peerd.points.columns import as_rows, attempt, run_of, with_nan
from peerd.points.records import LONGEST_LIST, find, unwrap
from peerd.points.schema import Names, Schema

LEAST_RUN = 8  # Fewer records are read sooner one by one.

_MOST_SHAPES, _MOST_MISSES = 16, 3  # In one run. Each shape costs every record that is still unread a try.
_MAX_KEYS = 512  # msgspec looks a key up by scanning the fields, which only pays while they are few.
_MAX_OBJECTS, _MAX_BYTES = 64, 1 << 14  # Of an outline. Each object becomes a class, and the latest outlines are kept.
_UNWANTED = str | float | bool | list[str | float | bool | None] | None


class Shape(NamedTuple):
    """`take` gives a record's wanted values, in the order of their `indexes` among the schema's `names`."""

    decode: Callable[[Any], Any]  # It raises, or gives None, for a record of another shape.
    take: Callable[[Any], Any]
    indexes: Sequence[int]
    rows: Callable[[list[Any], int], Rows] = as_rows  # From the values of so many fields for each record.


class Converter:
    """A decoder of records that are Python's objects already."""

    def __init__(self, kind: Any) -> None:
        self.decode = partial(msgspec.convert, type=kind)


def run_by_shapes(schema: Schema, records: Sequence[Any], learn: Callable[[Any], Shape | None]) -> Run:
    rows = np.full((len(records), schema.dim), math.nan)
    label, time = len(schema.keys), len(schema.keys) + 1
    extras: dict[int, Any] = {}
    unread, odd, misses = list(range(len(records))), [], 0
    for _ in range(_MOST_SHAPES):
        if len(unread) < LEAST_RUN or misses == _MOST_MISSES:
            break
        if not (shape := learn(records[unread[len(unread) * misses // _MOST_MISSES]])):
            misses += 1
            continue
        tried = records if len(unread) == len(records) else [records[at] for at in unread]
        decoded, _ = attempt(shape.decode, tried)
        found = list(map(shape.take, filter(None, decoded)))
        if len(found) == len(records):
            some, others = _columns(schema, shape, found)
            if some.shape == rows.shape:
                return run_of(some, others.get(label), others.get(time), with_nan(some))
        misses += len(found) < LEAST_RUN
        if not found:
            continue
        fits = np.fromiter(map(bool, decoded), bool, len(decoded))
        places, unread = np.array(unread)[fits], np.array(unread)[~fits].tolist()
        some, others = _columns(schema, shape, found)
        rows[places if some.shape[1] == schema.dim else np.ix_(places, shape.indexes[: some.shape[1]])] = some
        odd += places[with_nan(some)].tolist()
        for index, values in others.items():
            extras.setdefault(index, np.full(len(records), None))[places] = values
    labels, times = (extras[index].tolist() if index in extras else None for index in (label, time))
    return run_of(rows, labels, times, odd + unread)


def _columns(schema: Schema, shape: Shape, found: list[Any]) -> tuple[Rows, dict[int, list[Any]]]:
    """The fields that the shape has, and its labels and times."""
    count = sum(index < len(schema.keys) for index in shape.indexes)
    others = {index: [each[at] for each in found] for at, index in enumerate(shape.indexes) if at >= count}
    if schema.vector_field and shape.take is not tuple:
        return shape.rows([each[0] for each in found], schema.dim), others
    return shape.rows([each[:count] for each in found] if others else found, len(found[0]) - len(others)), others


def is_enough(schema: Schema, indexes: Sequence[int]) -> bool:
    """Whether a record that has only these of the schema's `names` is a good one."""
    count = sum(index < len(schema.keys) for index in indexes)
    return count == len(schema.keys) or bool(count and schema.hold)


def shape_of(schema: Schema, record: object, decoder: Callable[..., Any], closed: bool = True) -> Shape | None:
    """For a `decoder` like msgspec's. Unless it must be `closed`, it may pass over any other keys."""
    if type(record) is list and len(record) == schema.dim and not isinstance(record[-1], dict | list):
        return Shape(_array_decoder(decoder, schema.dim), tuple, range(len(schema.keys)))
    if type(record) is not dict or unwrap(record)[0] is not record or len(schema.keys) > _MAX_KEYS:
        return None
    learn = partial(_shape, decoder, tuple(schema.names.wanted), schema.dim if schema.vector_field else 0)
    at_top = all(not isinstance(record.get(name, {}), dict) for name in schema.names.exact)
    if at_top and not closed and (shape := learn(None)):
        return shape
    try:
        outline = json.dumps(_outline(record, ""))
    except TypeError:  # A key that is not from JSON may be bytes.
        return None
    shape = learn(outline) if outline.count("{") <= _MAX_OBJECTS and len(outline) <= _MAX_BYTES else None
    return shape if shape and is_enough(schema, shape.indexes) else None


@lru_cache(16)
def _array_decoder(decoder: Callable[..., Any], dim: int) -> Any:
    return decoder(tuple.__class_getitem__((float,) * dim)).decode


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
def _shape(
    decoder: Callable[..., Any], wanted: tuple[str | None, ...], vector_length: int, encoded: str | None
) -> Shape | None:
    """The names are sought once, in the `encoded` outline.

    With none, they are exact names at the top. Those always win, so any other key can be passed over.
    """
    names, kinds = Names(wanted), {}
    outline = json.loads(encoded) if encoded else _outline(dict.fromkeys(names.exact), "")
    value = tuple.__class_getitem__((float,) * vector_length) if vector_length else float
    found = dict(sorted(find(names, outline).items()))
    for index, place in found.items():
        kind = value if index < len(wanted) - 2 else str | int | float | None
        if isinstance(place, dict) and kind is float:
            place = place.get("value")
        elif isinstance(place, list) and isinstance(place[0], str):
            place = place[0].rpartition(".")[0]
        if isinstance(place, str):
            kinds[place] = kind
    # One name may be unclear, or stand for an item of a list that another stands for.
    if not kinds or len(kinds) < len(found) or any(place.rpartition(".")[0] in kinds for place in kinds):
        return None
    absent = [name for name, index in names.exact.items() if index not in found]
    if any(part.strip().isdecimal() for name in absent for part in name.split(".")):  # A longer list could have it.
        return None
    get = attrgetter(*(place[1:] for place in kinds))
    take = msgspec.structs.astuple if not encoded else get if len(kinds) > 1 else lambda record: (get(record),)
    try:
        return Shape(decoder(_type(outline, "", kinds, closed=bool(encoded))).decode, take, list(found))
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
