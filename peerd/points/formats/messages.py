"""Lines that name their own values: JSON, InfluxDB line protocol, a topic and its payload, and `name: value` pairs."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from line_protocol_parser import LineFormatError, parse_line

from peerd import limits
from peerd.points.batch import Fault
from peerd.points.records import NO_FIELD, TOO_DEEP, nests_too_deep
from peerd.points.schema import Schema
from peerd.points.values import number

NOT_JSON = Fault("not valid JSON, or more than one record on a line")

_ONE_VALUE = Fault("one value is no whole point; set `hold` to join the fields of several messages")
_lenient = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 100 else float(text)).decode
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|-?(nan)\b|inf\b', re.IGNORECASE)  # As printf writes them.
_TOPIC = re.compile(r"[\w-]+/[\w/-]+ [^,;\t|]+$")
_TOPIC_AND_VALUE = re.compile(  # The value may have a unit.
    r"(?P<topic>(?:(?P<device>.*?)/)?(?P<name>[^/]{1,256}?)(?:/state)?)\s(?P<value>\S++(?: [^\s\d]{1,6})?)"
)
_STAMP = re.compile(r"^(.{0,64}\d\d:\d\d:\d\d[^\s/]{0,24}|\d{9}[.\d]*+)\s")  # What a logger puts before a topic.
_COMPONENT = re.compile(r"[a-z]+\d?:\d+")  # A last level that is a part of a device, as Shelly's `humidity:0` is.
_PAIR = re.compile(
    r"(?<![\w.])([^\W\d][\w.]*+)(?: ?[(\[][^)\]]{1,8}[)\]])?\s*+[:=]\s*+"  # The name may have a unit in brackets.
    r'("[^"]*"|(?:[^\s,;|&]|,(?=\d))++'  # A comma before a digit is a part of the value,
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
        return from_topic(schema, topic, value)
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
    if match := _TOPIC_AND_VALUE.fullmatch(line):
        device, name, numeric = match["device"], match["name"], number(match["value"]) is not None
        if (device or numeric) and schema.named([name]):
            return from_topic(schema, match["topic"], match["value"])
        if device and numeric and name[:1].isalpha() and " " not in name:
            return Message(NO_FIELD) if schema.fields else Message({name: match["value"]})
    words = line.split()
    if _TOPIC.match(line) and not schema.named(words) and all(number(word) is None for word in words):
        return Message(NO_FIELD)  # As in `tele/plug/LWT Online`.
    return None


def from_topic(schema: Schema, topic: str, payload: object) -> Message:
    """A record, or the value of the field that the topic ends in. Under `hold`, topics keep the devices apart."""
    topic = _STAMP.sub("", topic).strip()
    label = device_of(schema, topic.split("/")) if schema.hold else None
    rest, _, name = topic.removesuffix("/state").rpartition("/")
    if isinstance(payload, dict) and not ("value" in payload and schema.named([name]) > schema.named(payload)):
        return Message({"topic": topic} | payload, label if "/" in topic else None)
    return Message(one_value(schema, name, payload, rest), label)


def one_value(schema: Schema, name: str, value: object, device: str) -> object:
    return {"topic": device, name: value} if schema.hold or len(schema.keys) == 1 else _ONE_VALUE


def device_of(schema: Schema, levels: Sequence[str]) -> str:
    """The levels of a topic, without a last one that tells one device's readings from each other."""
    levels = levels[:-1] if levels and levels[-1] == "state" else levels
    reading = levels and (schema.named(levels[-1:]) or _COMPONENT.fullmatch(levels[-1]))
    return "/".join(levels[:-1] if reading else levels)


def _measurement(
    schema: Schema, line: str, measurement: str, tags: dict[str, str], fields: dict[str, Any], time: int | None
) -> Message:
    """Telegraf sends all its measurements down one stream, and those of other inputs are no fault of a field."""
    if not schema.fields:  # They will be picked in order, which the library does not keep.
        fields = dict(sorted(fields.items(), key=lambda item: max(line.find(f"{mark}{item[0]}=") for mark in " ,")))
    elif not schema.named([measurement, *tags, *fields, *(f"{measurement}.{name}" for name in fields)]):
        return Message(NO_FIELD)
    return Message({key: tags[key] for key in tags if key not in fields} | {measurement: fields}, time=time)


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
    return TOO_DEEP if may_be_deep(line) and nests_too_deep(value) else value


def may_be_deep(text: str, lines: int = 1) -> bool:
    return text.count("[") + text.count("{") >= limits.MAX_NESTING + lines
