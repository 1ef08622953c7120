"""The shape of line protocol or of `name: value` pairs: a pattern for the lines that differ only in their values."""

import re
from itertools import chain
from operator import methodcaller
from typing import Any

from peerd.numerics import Rows
from peerd.points.batch import Fault
from peerd.points.columns import numbers
from peerd.points.formats import messages
from peerd.points.formats.bulk import Shape, is_enough
from peerd.points.records import RecordReader, find, leaves

_MAX_CHARS = 4096  # A pattern for so many takes some milliseconds to compile.
_WORD = r"[\w.:+/-]++"  # None of these ends a value, in either kind of line.
_NUMBER = r"-?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+"
_VALUE = re.compile(f'"?({_WORD})')
_LONE_DIGITS = re.compile(r"(?<![^\s:./\[-])[0-9]++(?![^\s:./\]-])")  # As in a time before or after the pairs.
_FIRST_MARK = 10**8


def shape_of_pairs(line: str, records: RecordReader) -> Shape | None:
    """Each value is replaced by a number of its own, and where those turn up shows which value is which."""
    schema = records.schema
    if len(line) > _MAX_CHARS or schema.vector_field or set(line) & set("{\\\0\ufeff"):
        return None
    spans = _spans(line)
    marked, marks = line, [str(_FIRST_MARK + at) for at in range(len(spans))]
    for (start, stop, _), mark in reversed(list(zip(spans, marks, strict=True))):
        marked = marked[:start] + mark + marked[stop:]
    message, probe = messages.parse(line.strip(), schema), messages.parse(marked.strip(), schema)
    if not (message and probe and probe.paired and message.paired) or _paths(probe.value) != _paths(message.value):
        return None
    found = find(schema.names, probe.value)
    if schema.time_field and probe.time is not None:
        found.setdefault(schema.dim + 1, str(probe.time))
    # Line protocol spells a number in several ways, so only text can be a label or a time as it stands.
    texts = {at: f"{v:.0f}" if at < schema.dim and type(v) in (int, float) else v for at, v in sorted(found.items())}
    roles = {index: text[:9] if index < schema.dim else text for index, text in texts.items() if type(text) is str}
    if len(roles) < len(found) or not set(roles.values()) <= set(marks) or not is_enough(schema, list(roles)):
        return None
    pattern = _pattern(line, spans, {marks.index(mark): index for index, mark in roles.items()}, schema.dim)
    trial = records.copy()  # A unit may be passed over only once it has been read in its turn.
    record, match = trial.read(message.value, None, message.time), pattern.fullmatch(line)
    if not match or isinstance(record.values, Fault) or trial.units != records.units:
        return None
    if any(record.values[index] != float(match[f"v{index}"]) for index in roles if index < schema.dim):
        return None
    groups = [pattern.groupindex[f"v{index}"] for index in roles]
    take = re.Match.groups if groups == sorted(groups) else methodcaller("group", *groups)
    return Shape(pattern.fullmatch, take, list(roles), _rows)


def _spans(line: str) -> list[tuple[int, int, str]]:
    """Where the line may differ from others of its shape, and the pattern for what may stand there."""
    spans, end = [], 0
    for pair in (*messages.PAIR.finditer(line), None):
        between = _LONE_DIGITS.finditer(line, end, pair.start() if pair else len(line))
        spans += [(*digits.span(), f"[0-9]{{{len(digits[0])}}}") for digits in between]
        if pair and (value := _VALUE.match(line, pair.start(2))):
            spans.append((*value.span(1), _WORD))
        end = pair.end() if pair else end
    return spans


def _pattern(line: str, spans: list[tuple[int, int, str]], roles: dict[int, int], dim: int) -> re.Pattern[str]:
    """`roles` has the index of the wanted name for some of the spans. What follows a field's number must stay."""
    parts: list[str] = []
    end = 0
    for at, (start, stop, part) in enumerate(spans):
        if roles.get(at, dim) < dim:
            number = re.match(_NUMBER, line[start:stop])
            part, stop = _NUMBER, start + (number.end() if number else 0)
        parts += re.escape(line[end:start]), f"(?P<v{roles[at]}>{part})" if at in roles else part
        end = stop
    return re.compile("".join(parts) + re.escape(line[end:]))


def _rows(found: list[Any], count: int) -> Rows:
    return numbers("\n".join(chain.from_iterable(found))).reshape(-1, count)


def _paths(record: Any) -> list[str]:
    return [path for path, _, _ in leaves(record)] if isinstance(record, dict) else []
