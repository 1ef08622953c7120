"""JSON and msgpack records into rows: an array of the fields in order, or an object with the fields among its keys.

`row_of` says what a decoded record means. The `sift` functions are short cuts that take only the records on which they
must agree with it.
"""

import io
import json
import re
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, starmap
from typing import Any

import msgspec
import numpy as np

from peerd import limits
from peerd.numerics import Rows
from peerd.points.batch import MISSING, NOT_A_NUMBER, Fault, Outcome, wrong_length
from peerd.points.cells import is_marker, number
from peerd.points.chunks import Chunk
from peerd.points.schema import locate_surely
from peerd.points.sieve import Sifted, all_odd

TOO_DEEP = Fault(f"nested more than {limits.MAX_NESTING} deep")
NOT_JSON = Fault("not valid JSON")
NOT_A_RECORD = Fault("neither an array of numbers nor an object of fields")
UNDECODABLE = (msgspec.DecodeError, ValueError, RecursionError, OverflowError)

_MAX_KEYS = 512  # msgspec looks a key up by scanning the fields, which only pays while they are few.
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*+"?')
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_lenient = json.JSONDecoder(parse_int=float).decode  # Unlike msgspec it reads NaN, so the field can be named.


def row_of(record: object, fields: tuple[str, ...]) -> Outcome:
    if isinstance(record, dict):
        try:
            values = [record[name] for name in fields]
        except KeyError:
            # With too few keys, one of the first few fields is missing, and the rest need not be looked for.
            keys = _keys(fields[: len(record) + 1], tuple(key for key in record if isinstance(key, str)))
            values = [None if key is None else record[key] for key in keys]
    elif isinstance(record, list | tuple):
        if len(record) != len(fields):
            return wrong_length(len(record), len(fields))
        values = list(record)
    else:
        return NOT_A_RECORD
    for index, value in enumerate(values):
        if isinstance(value, str):
            values[index] = number(value)
            if values[index] is None:
                return Fault(MISSING if is_marker(value) else NOT_A_NUMBER, fields[index])
        elif type(value) not in (float, int):
            return Fault(MISSING if value is None else NOT_A_NUMBER, fields[index])
    return values


@lru_cache(4)
def _keys(fields: tuple[str, ...], keys: tuple[str, ...]) -> list[str | None]:
    return [None if place is None else keys[place] for place in locate_surely(fields, keys)]


def parse_json(line: bytes) -> object:
    """The line's value, or a Fault."""
    if _too_deep(line):
        return TOO_DEEP
    try:
        return _lenient(line.decode(errors="replace").lstrip("\ufeff"))
    except ValueError:
        return NOT_JSON


def sift_objects(chunk: bytes, keys: tuple[str, ...]) -> Sifted:
    decode = _objects(keys)
    if decode is None:
        return all_odd(chunk, len(keys))
    lines = io.BytesIO(chunk).readlines()
    shallow = lines.copy()
    for place in np.flatnonzero(Chunk(chunk).brackets() > limits.MAX_NESTING):
        if _too_deep(lines[place]):
            shallow[place] = b""
    rows, odd = _collect(map(msgspec.structs.astuple, map(decode, shallow)), len(keys))
    return rows, {place: lines[place][:-1] for place in odd}


def sift_msgpack(values: list[bytes], dim: int) -> Sifted:
    rows, odd = _collect(map(_arrays(dim), values), dim)
    return rows, {place: values[place] for place in odd}


def _collect(records: Iterator[Sequence[float]], dim: int) -> tuple[Rows, list[int]]:
    """The rows of the records that decode, and the places of the others."""
    rows: list[bytes] = []
    odd: list[int] = []
    packed = starmap(struct.Struct(f"{dim}d").pack, records)
    while True:
        try:
            rows.extend(packed)  # It keeps what came before an error, and `packed` goes on after it.
            return np.frombuffer(b"".join(rows)).reshape(-1, dim), odd
        except UNDECODABLE:
            odd.append(len(rows) + len(odd))


@lru_cache(16)
def _arrays(dim: int) -> Any:
    return msgspec.msgpack.Decoder(tuple.__class_getitem__((float,) * dim)).decode


@lru_cache(16)
def _objects(keys: tuple[str, ...]) -> Any:
    if len(keys) > _MAX_KEYS or re.search(r'["\\\x00-\x1f]', "".join(keys)):
        return None
    names = {f"f{index}": key for index, key in enumerate(keys)}
    point = msgspec.defstruct("Point", [(name, float) for name in names], rename=names, gc=False)
    return msgspec.json.Decoder(point).decode


def _too_deep(line: bytes) -> bool:
    if line.count(b"[") + line.count(b"{") <= limits.MAX_NESTING:
        return False
    brackets = _STRINGS.sub(b"", line).translate(None, _ALL_BUT_BRACKETS)
    return any(depth > limits.MAX_NESTING for depth in accumulate(1 if byte in b"[{" else -1 for byte in brackets))


def nests_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)]
    return True
