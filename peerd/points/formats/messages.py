"""Lines that name their own values: JSON, InfluxDB line protocol, a topic and its payload, and `name: value` pairs."""

import json
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat, starmap, takewhile
from typing import Any, NamedTuple

import msgspec
import numpy as np
from line_protocol_parser import LineFormatError, parse_line

from peerd import limits
from peerd.numerics import Rows
from peerd.points.batch import Fault, Record
from peerd.points.records import NO_FIELD, TOO_DEEP, RecordReader, nests_too_deep
from peerd.points.schema import Schema
from peerd.points.values import number

NOT_JSON = Fault("not valid JSON, or more than one record on a line")
UNDECODABLE = (msgspec.DecodeError, ValueError, TypeError, RecursionError, OverflowError)

_ONE_VALUE = Fault("one value is no whole point; set `hold` to join the fields of several messages")
_MAX_KEYS = 512  # msgspec looks a key up by scanning the fields, which only pays while they are few.
_lenient = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 100 else float(text)).decode
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|-?(nan)\b|inf\b', re.IGNORECASE)  # As printf writes them.
_TOPIC = re.compile(r"[\w-]+/[\w/-]+ [^,;\t|]+$")
_PAIR = re.compile(
    r"(?<![\w.])([^\W\d][\w.]*+)(?: ?[(\[][^)\]]{1,8}[)\]])?\s*+[:=]\s*+"  # The name may have a unit in brackets.
    r'("[^"]*"|(?:[^\s,;|]|,(?=\d))++'  # A comma before a digit is a part of the value,
    r"(?: [^\s\d,;|:=-]{1,6}+(?![^\s,;|]|\s*[:=]))?)"  # and so is a short word that is not the next name: a unit.
)


class Message(NamedTuple):
    value: Any  # Decoded records, or a Fault.
    label: str | None = None
    time: int | None = None


def parse(line: str, schema: Schema) -> Message | None:
    """None for a line of none of these kinds.

    >>> lines = 'm,host=a x=1i 5', 'a/b {"x": 1}', "a/x 1", "x: 1 %, y=2"
    >>> [parse(line, Schema(("x",))).value for line in lines]
    [{'host': 'a', 'm': {'x': 1}}, {'topic': 'a/b', 'x': 1}, {'topic': 'a', 'x': '1'}, {'x': '1 %', 'y': '2'}]
    """
    if line.startswith(("[", "{")) and (value := parse_json(line)) is not NOT_JSON:
        return Message(value)
    topic, brace, payload = line.partition("{")
    if topic[-1:].isspace() and brace and isinstance(value := parse_json(brace + payload), dict):
        return Message({"topic": topic.strip()} | value)
    with suppress(LineFormatError, ValueError):
        if "=" in line and (point := parse_line(line)) and "=" not in point["measurement"]:
            return _measurement(schema, line, **point)
    if brace:
        return None
    pairs = _PAIR.findall(line) if ":" in line or "=" in line else []
    opens_with_pair = pairs and pairs[0][1].lstrip("-")[:1].isdecimal() and _PAIR.match(line)
    if schema.named(name for name, _ in pairs) or (opens_with_pair and not schema.fields):
        named: dict[str, Any] = {name: value.strip('"') for name, value in pairs}
        twice = schema.named(named) < sum(schema.named([name]) for name, _ in pairs)
        return Message(Fault("a field is named twice on the line") if twice else named)
    if opens_with_pair:
        return Message(NO_FIELD)
    topic, _, payload = line.replace("\t", " ").rpartition(" ")
    device, _, name = topic.removesuffix("/state").rpartition("/")
    numeric = number(payload) is not None
    if (device or numeric) and schema.named([name]):
        return one_value(schema, name, payload, device)
    if device and numeric and name[:1].isalpha() and " " not in name:
        return Message(NO_FIELD) if schema.fields else Message({name: payload})
    words = line.split()
    if _TOPIC.match(line) and not schema.named(words) and all(number(word) is None for word in words):
        return Message(NO_FIELD)  # As in `tele/plug/LWT Online`.
    return None


def one_value(schema: Schema, name: str, value: object, device: str) -> Message:
    """From a topic that stands for a field. Under `hold`, the rest of the topic keeps the devices apart."""
    if len(schema.keys) > 1 and not schema.hold:
        return Message(_ONE_VALUE)
    return Message({"topic": device, name: value}, device if schema.hold else None)


def _measurement(
    schema: Schema, line: str, measurement: str, tags: dict[str, str], fields: dict[str, Any], time: int | None
) -> Message:
    """Telegraf sends all its measurements down one stream, and those of other inputs are no fault of a field."""
    if not schema.fields:  # They will be picked in order, which the library does not keep.
        fields = dict(sorted(fields.items(), key=lambda item: max(line.find(f"{mark}{item[0]}=") for mark in " ,")))
    elif not schema.named([measurement, *tags, *fields, *(f"{measurement}.{name}" for name in fields)]):
        return Message(NO_FIELD)
    return Message(tags | {measurement: fields}, time=time)


def parse_json(line: str) -> object:
    """The line's value, or a Fault."""
    try:
        try:
            value = msgspec.json.decode(line)
        except msgspec.DecodeError:  # It takes no NaN, which must cost a record only if it is in a field.
            value = _lenient(_NOT_FINITE.sub(lambda match: match[1] or ("NaN" if match[2] else "Infinity"), line))
    except RecursionError:
        return TOO_DEEP
    except ValueError:
        return NOT_JSON
    return TOO_DEEP if _may_be_deep(line) and nests_too_deep(value) else value


def _may_be_deep(text: str, lines: int = 1) -> bool:
    return text.count("[") + text.count("{") >= limits.MAX_NESTING + lines


def json_run(lines: Sequence[str], records: RecordReader) -> Rows | list[Record]:
    """The leading lines that are arrays of numbers, or objects that have all that is wanted under its exact name."""
    schema = records.schema
    if not lines[0].startswith("{"):
        return as_rows(leading(array_decoder(msgspec.json.Decoder, schema.dim), lines), schema.dim)
    decode = _object_decoder(tuple(schema.names.wanted), schema.dim if schema.vector_field else 0)
    if _may_be_deep("".join(lines), len(lines) * (1 + bool(schema.vector_field))):
        lines = list(takewhile(lambda line: not _may_be_deep(line), lines))
    found = list(map(msgspec.structs.astuple, leading(decode, lines if decode else ())))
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


@lru_cache(16)
def _object_decoder(wanted: tuple[str | None, ...], vector_length: int) -> Any:
    names = {f"f{index}": key for index, key in enumerate(wanted) if key}
    if len(names) > _MAX_KEYS or re.search(r'["\\\x00-\x1f]', "".join(names.values())):
        return None
    value = tuple.__class_getitem__((float,) * vector_length) if vector_length else float
    kinds: list[Any] = [value] * (len(wanted) - 2) + [str | int | float] * 2
    point = msgspec.defstruct("Point", list(zip(names, kinds, strict=False)), rename=names, gc=False)
    return msgspec.json.Decoder(point).decode
