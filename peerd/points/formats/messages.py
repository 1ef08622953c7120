"""Lines that name their own values: JSON, InfluxDB line protocol, a topic and its payload, and `name: value` pairs."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec

from peerd import limits
from peerd.points.batch import Fault
from peerd.points.records import NO_FIELD, TOO_DEEP, nests_too_deep
from peerd.points.schema import TWICE, Schema
from peerd.points.values import number

NOT_JSON = Fault("not valid JSON, or more than one record on a line")

_PART_OF_NAME = "is only the last word of a name on the line; name the field with all of its words"
_ONE_VALUE = Fault("one value is no whole point; set `hold` to join the fields of several messages")
_lenient = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 100 else float(text)).decode
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|-?(nan)\b|inf\b', re.IGNORECASE)  # As printf writes them.
_TOPIC = re.compile(r"[\w-]+/[\w/-]+ [^,;\t|]+$")
_TOPIC_AND_VALUE = re.compile(  # The value may have a unit.
    r"(?P<topic>(?:(?P<device>.*?)/)?(?P<name>[^/]{1,256}?)(?:/state)?)\s(?P<value>\S++(?: [^\s\d]{1,6})?)"
)
_STAMP = re.compile(r"^(.{0,64}\d\d:\d\d:\d\d[^\s/]{0,24}|\d{9}[.\d]*+)\s")  # What a logger puts before a topic.
_COMPONENT = re.compile(r"[a-z]+\d?:\d+")  # A last level that is a part of a device, as Shelly's `humidity:0` is.
PAIR = re.compile(
    # Before a colon, words that single spaces join are one name, as in `Dew point temperature: 5`.
    r"(?<![\w.])((?:(?:(?!(?i:info|debug|trace|notice|warn|warning|error) )[^\W\d_]{1,32}+ ){1,6}"
    r"(?=[^\W\d][\w.]*+(?: ?[(\[][^)\]]{1,8}[)\]])?(?:\s*+:| =)))?"
    r"[^\W\d][\w.]*+)(?: ?[(\[][^)\]]{1,8}[)\]])?\s*+[:=]\s*+"  # The name may have a unit in brackets.
    r'("[^"]*"|(?:[^\s,;|&]|,(?=\d))++'  # A comma before a digit is a part of the value,
    r"(?: [^\s\d,;|:=-]{1,6}+(?![^\s,;|]|\s*[:=]))?)"  # and so is a short word that is not the next name: a unit.
)
_KEY = r"(?:[^ ,=\\]++|\\.)++"
_FIELD = rf'({_KEY})=("(?:[^"\\]++|\\.)*+"|[^\s,=\\";|&]++)'
_LINE_PROTOCOL = re.compile(
    rf"(?!#)(?P<measurement>{_KEY})(?P<tags>(?:,{_KEY}={_KEY})*+) ++(?P<fields>{_FIELD}(?:,{_FIELD})*+)"
    r"(?: ++(?P<time>-?[0-9]{1,20}))?"
)
_TAGS, _FIELDS = re.compile(f"({_KEY})=({_KEY})"), re.compile(_FIELD)
_ESCAPE = re.compile(r'\\([ ,="\\])')
_TRUTHS = dict.fromkeys(("t", "T", "true", "True", "TRUE"), True)
_TRUTHS |= dict.fromkeys(("f", "F", "false", "False", "FALSE"), False)


class Message(NamedTuple):
    value: Any  # Decoded records, or a Fault.
    label: str | None = None
    time: int | None = None
    paired: bool = False  # It is line protocol, or other pairs of a name and a value.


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
    if schema.fields and len(line) > schema.searched_chars:
        return None
    if "=" in line and (point := _LINE_PROTOCOL.fullmatch(line)):
        return _measurement(schema, point)
    if brace:
        return None
    pairs = PAIR.findall(line) if ":" in line or "=" in line else []
    opens_with_pair = pairs and pairs[0][1].lstrip("-")[:1].isdecimal() and PAIR.match(line)
    if schema.named(name for name, _ in pairs) or (opens_with_pair and not schema.fields):
        named: dict[str, Any] = {name: value.strip('"') for name, value in pairs}
        found = schema.names.recall(tuple(name for name, _ in pairs))
        twice = any(position == TWICE and index < len(schema.keys) for index, position in found.items())
        return Message(Fault("a field is named twice on the line")) if twice else Message(named, paired=True)
    longer = schema.names.recall(tuple(name.rpartition(" ")[2] for name, _ in pairs if " " in name))
    if longer and min(longer) < len(schema.keys):
        return Message(Fault(_PART_OF_NAME, schema.keys[min(longer)]))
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


def _measurement(schema: Schema, point: re.Match[str]) -> Message:
    """Telegraf sends all its measurements down one stream, and those of other inputs are no fault of a field."""
    measurement, time = point["measurement"], point["time"]
    tags, fields = dict(_TAGS.findall(point["tags"])), dict(_FIELDS.findall(point["fields"]))
    if "\\" in point.string:
        plain = partial(_ESCAPE.sub, r"\1")
        measurement = plain(measurement)
        tags, fields = ({plain(key): plain(value) for key, value in pairs.items()} for pairs in (tags, fields))
    if schema.fields and not schema.named([measurement, *tags, *fields, *(f"{measurement}.{key}" for key in fields)]):
        return Message(NO_FIELD)
    record: dict[str, Any] = {key: tags[key] for key in tags if key not in fields}
    record[measurement] = {key: _field(value) for key, value in fields.items()}
    return Message(record, None, int(time) if time else None, paired=True)


def _field(text: str) -> object:
    """
    >>> [_field(text) for text in ("1.5", "2i", "t", '"3"', "4%")]
    [1.5, 2, True, '3', '4%']
    """
    if text[0] == '"':
        return text[1:-1]
    digits = text[:-1] if text[-1] in "iu" else text
    if digits != text and digits.isdecimal() and len(digits) <= 20:  # It may be a label, which must keep every digit.
        return int(digits)
    return _TRUTHS.get(text, text) if (value := number(digits)) is None else value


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
    return ("[" in text and text.count("[")) + text.count("{") >= limits.MAX_NESTING + lines
