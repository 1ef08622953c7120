"""What a decoded record means: the fields in order, or an object that has them somewhere among its keys."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from peerd import limits
from peerd.points.batch import Fault, Record
from peerd.points.schema import TWICE, Memo, Names, Schema
from peerd.points.values import MISSING, BadValueError, is_marker, to_label, to_number, to_time

ABSENT = object()  # In place of a value that the record does not have, as opposed to one that it has as null.
TOO_DEEP = Fault(f"nested more than {limits.MAX_NESTING} deep")
NOT_A_RECORD = Fault("neither an array of numbers nor an object of fields")
NO_FIELD = Fault("it has none of the peer's fields")
LONGEST_LIST = 64  # Whose items have paths. A longer one is a vector, and nobody names its items.

_SEVERAL = object()
_FLOAT = frozenset({float})
_REALS = frozenset({float, int, bool})
_SCALARS = _REALS | {str, type(None)}


def wrong_length(found: int, expected: int) -> Fault:
    return Fault(f"expected {expected} value{'s' * (expected != 1)}, found {found}")


def split_vector(cell: str) -> list[str]:
    return re.split(r"\s*[,;]\s*|\s+", cell.strip("[]{}() \t"))


def _vector_in(cell: str) -> Sequence[object]:
    try:
        return msgspec.json.decode(cell, type=list[float]) or split_vector(cell)
    except msgspec.DecodeError:
        return split_vector(cell)


class RecordReader:
    """For one sender or file, within which a field must keep its unit."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.units: dict[str, str] = {}

    def copy(self) -> "RecordReader":
        twin = RecordReader(self.schema)
        twin.units.update(self.units)
        return twin

    def read(self, value: object, label: object = None, time: object = None) -> Record:
        """The `label` and `time` come from around the record, and hold unless it has its own."""
        schema = self.schema
        if isinstance(value, dict):
            found, count = find(schema.names, value), len(schema.keys)
            label, time = found.pop(count, label), found.pop(count + 1, time if schema.time_field else None)
            if schema.hold and not found:
                return self.row(NO_FIELD, label)
            # Without `hold`, a record that has few keys lacks one of the first few fields, and that settles it.
            indexes = range(count if schema.hold else min(count, len(found) + 1))
            return self.named([found.get(index, ABSENT) for index in indexes], label, time)
        if isinstance(value, Fault) or not isinstance(value, list | tuple | np.ndarray):
            return self.row(value if isinstance(value, Fault) else NOT_A_RECORD, label)
        # Fluentd sends [time, record] or [tag, time, record].
        if 2 <= len(value) <= 3 and isinstance(value[-1], dict) and dict not in map(type, value[:-1]):
            return self.read(value[-1], label, _event_time(value[-2]))
        return self.row(value if len(value) == schema.dim else wrong_length(len(value), schema.dim), label, time)

    def named(self, values: Sequence[Any], label: object, time: object, marks: str = ".,") -> Record:
        """From a value for each of the schema's `keys`."""
        if not (name := self.schema.vector_field):
            return self.row(values, label, time, marks)
        vector = values[0]
        if isinstance(vector, str) and not is_marker(vector):  # As a cell of a table has it.
            vector = _vector_in(vector)
        if not (isinstance(vector, list | tuple) or np.ndim(vector) == 1):
            problem = MISSING if vector is ABSENT or is_marker(vector) else "is not one list of numbers"
            return self.row(Fault(problem, name), label)
        if len(vector) != self.schema.dim:
            return self.row(Fault(f"has {len(vector)} values, and a point needs {self.schema.dim}", name), label)
        return self.row(vector, label, time)

    def row(self, values: Any, label: object = None, time: object = None, marks: str = ".,") -> Record:
        """From a value for each field, or a Fault. A rejected record keeps its label."""
        name, text = self.schema.label_field or "the label", None
        try:
            text = None if label is None else to_label(_only(label))
            name = self.schema.time_field or "the time"
            seconds = math.nan if time is None else to_time(_only(time))
        except BadValueError as error:
            return Record(Fault(str(error), name), text)
        if isinstance(values, Fault):
            return Record(values, text, seconds)
        floats = values.dtype.kind == "f" if isinstance(values, np.ndarray) else _FLOAT.issuperset(map(type, values))
        return Record(values if floats and not self.schema.hold else self._numbers(values, marks), text, seconds)

    def _numbers(self, values: Sequence[Any], marks: str) -> list[float] | Fault:
        if marks[0] == "." and (plain := _plain(values)):
            return plain
        numbers, faults = [], []
        for name, value in zip(self.schema.fields, values, strict=False):
            try:
                if value is ABSENT and self.schema.hold:
                    numbers.append(math.nan)
                    continue
                found, unit = to_number(value if type(value) is str else _reading(value), marks)
                if unit and unit != self.units.setdefault(name, unit):
                    raise BadValueError(f"changes its unit from {self.units[name]} to {unit}")
                numbers.append(found)
            except BadValueError as error:
                if not self.schema.hold:
                    return Fault(str(error), name)
                faults.append((str(error), name))
        return Fault(*faults[0], tuple(name for _, name in faults)) if faults else numbers


def _plain(values: Sequence[Any]) -> list[float] | None:
    """The numbers, if none needs a closer look."""
    kinds = set(map(type, values))
    if not (kinds <= _REALS or (kinds == {str} and "_" not in "".join(values))):
        return None
    try:
        numbers = list(map(float, values))
    except (ValueError, OverflowError):
        return None
    return None if math.isnan(sum(numbers)) else numbers


def find(names: Names, record: dict[Any, Any]) -> dict[int, Any]:
    """By the index of each wanted name, its value: under a key at the top, a path, or a path's end.

    Only the keys decide, so records that have the same keys share one search.
    """
    keys: list[object] = []
    values: list[Any] = []
    _flatten(record, keys, values, 0)
    if len(keys) > 2 * limits.MAX_DIM:  # They would not be remembered.
        return _search(names, record)
    if names.plans is None:
        names.plans = Memo(partial(_plan, names))
    plan = names.plans[tuple(keys)]
    values.append(_SEVERAL)  # At the position TWICE.
    return {index: values[position] for index, position in plan.items()}


class _Opens(NamedTuple):
    """Among the keys, this says that those which follow are inside the value at a position."""

    position: int
    kind: type


def _flatten(value: Any, keys: list[object], values: list[Any], depth: int) -> None:
    own, items = (value, value.values()) if isinstance(value, dict) else (range(len(value)), value)
    start = len(values)
    keys += own
    values += items
    if depth < limits.MAX_NESTING and not _SCALARS.issuperset(map(type, items)):
        for position, inner in enumerate(items, start):
            if isinstance(inner, dict) or (isinstance(inner, list) and len(inner) <= LONGEST_LIST):
                keys.append(_Opens(position, dict if isinstance(inner, dict) else list))
                _flatten(inner, keys, values, depth + 1)


def _plan(names: Names, keys: Sequence[object]) -> dict[int, int]:
    """The position of each wanted name's value, as found in a record whose values are their own positions."""
    record: Any = {}
    homes: list[tuple[Any, object]] = []
    inside, opened = record, {id(_SEVERAL): TWICE}
    for key in keys:
        if type(key) is _Opens:
            outside, name = homes[key.position]
            inside = outside[name] = key.kind()
            opened[id(inside)] = key.position
        else:
            if type(inside) is list:
                inside.append(None)
            inside[key] = len(homes)
            homes.append((inside, key))
    return {index: at if type(at) is int else opened[id(at)] for index, at in _search(names, record).items()}


def _search(names: Names, record: dict[Any, Any]) -> dict[int, Any]:
    found: dict[int, Any] = {}
    for keys, values in _places(record, names.path_lengths):
        for index, position in names.recall(keys).items():
            found.setdefault(index, _SEVERAL if position == TWICE else values[position])
        if len(found) == len(names.exact):
            break
    return found


def _places(record: dict[Any, Any], counts: Sequence[int]) -> Iterator[tuple[tuple[str, ...], Sequence[Any]]]:
    """Names and their values, in the order of search. An object counts last, since the field may be inside it.

    A name may be the end of a path. `counts` says how many keys long such names are.
    """
    keys, values = tuple(map(str, record)), list(record.values())
    kinds = set(map(type, values))
    if dict not in kinds:
        yield keys, values
    if (dict in kinds or list in kinds) and (found := list(leaves(record))):
        paths, last_keys, inner = zip(*found, strict=True)
        yield tuple(path if path == key else "" for path, key in zip(paths, last_keys, strict=True)), inner
        yield paths, inner
        for count in counts:
            yield tuple(".".join(path.split(".")[-count:]) for path in paths), inner
        yield from ((last_keys, inner), (keys, values))


def leaves(value: dict[Any, Any] | list[Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, str, Any]]:
    """The path, key and value of all that could be a field.

    >>> [path for path, _, _ in leaves({"a": {"b": 1, "c": [2]}, "d": {"value": 3}})]
    ['a.b', 'a.c', 'a.c.0', 'd', 'd.value']
    """
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        path = f"{prefix}{key}"[: 2 * limits.MAX_NAME_CHARS]
        if not isinstance(inner, dict) or "value" in inner:
            yield path, str(key), inner
        opens = isinstance(inner, dict) or (isinstance(inner, list) and len(inner) <= LONGEST_LIST)
        if opens and depth < limits.MAX_NESTING:
            yield from leaves(inner, path + ".", depth + 1)


def _only(value: object) -> object:
    if value is _SEVERAL:
        raise BadValueError("fits several keys; give its exact name, or its path as in BME280.Temperature")
    return value


def _reading(value: object) -> object:
    if isinstance(value, dict) and "value" not in value:
        raise BadValueError("is an object; give the path of a number in it, as in BME280.Temperature")
    return value["value"] if isinstance(value, dict) else None if value is ABSENT else _only(value)


def _event_time(value: Any) -> object:
    """Fluent Bit puts the time in a list with metadata, and may write it as an extension that opens with seconds."""
    value = value[0] if isinstance(value, list) and value else value
    return int.from_bytes(value.data[:4]) if hasattr(value, "code") else value


def unwrap(value: object) -> Sequence[object]:
    """The records in a value: an array of them, a batch as Telegraf wraps it, or the value itself."""
    if isinstance(value, dict) and len(value) == 1 and isinstance(batch := value.get("metrics"), list):
        return batch if batch and isinstance(batch[0], dict) else [value]
    if type(value) is list and 2 <= len(value) <= 3 and type(value[0]) is str and type(value[1]) is list:
        return unwrap(value[1])  # Fluent's [tag, events, options].
    if type(value) is list and value and type(value[0]) in (dict, list) and type(value[-1]) is type(value[0]):
        return value
    return [value]


def nests_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)]
    return True
