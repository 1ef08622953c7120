"""Lines of separated numbers into rows.

`Table.row` says what a line means. `Table.sift` is a short cut for many lines at once: it takes only those on which it
must agree with `row`, and names the rest. It rewrites them as one flat JSON array, which msgspec reads up to four times
as fast as `numpy.loadtxt` reads the lines, and a bad line costs its neighbours next to nothing.
"""

import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import msgspec
import numpy as np

from peerd.points import Rows
from peerd.points.batch import Outcome, wrong_length
from peerd.points.cells import SPACES, fault_of, filled, formatted_number, is_marker, number

_NUMERALS = b"0123456789+-.eE \t"
_NEWLINE, _COMMA, _QUOTE = b'\n,"'
_decode = msgspec.json.Decoder(list[float]).decode


@dataclass(frozen=True)
class Table:
    fields: tuple[str, ...]
    columns: tuple[int, ...]  # Of each field, from 0. No two are the same.
    width: int  # Cells in a line.
    spare: int = 0  # How many of them, at the end, are empty and may be left out.
    separator: str = ","
    decimal: str = "."
    marks: str = ""  # In a file, whose numbers may be formatted, the decimal marks that they may have.

    def row(self, cells: list[str]) -> Outcome:
        least = self.width - self.spare
        if not least <= len(cells) <= self.width or (self.spare and filled(cells) > least):
            return wrong_length(len(cells), least)
        values = []
        for field, column in zip(self.fields, self.columns, strict=True):
            value = number(cells[column], self.decimal)
            if value is None and self.marks and not is_marker(cells[column]):
                value = formatted_number(cells[column], self.decimal, self.marks)
            if value is None:
                return fault_of(cells[column], field)
            values.append(value)
        return values

    def sift(self, chunk: bytes) -> tuple[Rows, list[int]]:
        """The rows of the plain lines, and the places of the others. Every line ends in a line feed."""
        if self.separator == SPACES:
            chunk = b"\n".join([b" ".join(line.split()) for line in chunk.split(b"\n")])
        usual = (self.separator, self.decimal) == (",", ".")
        text = chunk if usual else chunk.translate(_alphabet(self.separator, self.decimal))
        if len(self.columns) < self.width or _QUOTE in text:
            text = self._cut(text)
        rows, odd = _numbers(text, len(self.columns))
        return rows if self._order is None else rows.take(self._order, axis=1), odd

    @cached_property
    def _order(self) -> list[int] | None:
        in_order = list(self.columns) == sorted(self.columns)
        return None if in_order else np.argsort(np.argsort(self.columns)).tolist()

    def _cut(self, text: bytes) -> bytes:
        """Only the fields' columns, unquoted. A line whose cells cannot be told by its separators is left empty."""
        data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero((data == _COMMA) | (data == _NEWLINE))  # Of each cell.
        sizes = np.diff(ends, prepend=-1)
        last = np.flatnonzero(data[ends] == _NEWLINE)  # Each line's last cell.
        widths = np.diff(last, prepend=-1)
        first = last - widths + 1
        opening = data[ends[first] - sizes[first] + 1]
        regular = (widths == self.width) & (opening != ord("[")) & (opening != ord("{"))
        if self.spare:
            regular[regular] = ends[last[regular]] - ends[last[regular] - self.spare] == self.spare
        if _QUOTE in text:
            quotes = np.flatnonzero(data == _QUOTE)
            cells = np.searchsorted(ends, quotes)
            outer = (quotes == ends[cells] - 1) | (quotes <= ends[cells] - sizes[cells] + 2)
            unpaired = np.bincount(cells)[cells] != 2
            regular[np.searchsorted(last, cells[unpaired | ~outer])] = False
        wanted = np.zeros(len(ends), dtype=bool)
        wanted[first[regular][:, None] + np.array(self.columns)] = True
        keep = np.repeat(wanted, sizes)
        keep[ends[first[regular] + max(self.columns)]] = False
        keep[ends[last]] = True
        return bytes(data[keep]).replace(b'"', b" ")


@cache
def _alphabet(separator: str, decimal: str) -> bytes:
    """A translation to commas and decimal points. Any that mean something else become letters."""
    table = bytearray(range(256))
    for old, new in ((",", "x"), (".", "x"), (decimal, "."), (separator, ",")):
        table[ord(old)] = ord(new)
    return bytes(table)


def _numbers(text: bytes, width: int) -> tuple[Rows, list[int]]:
    """The lines that hold `width` numbers and nothing else, and the places of the others."""
    frame = text.translate(None, _NUMERALS)
    count = len(frame) // width
    if frame == (b"," * (width - 1) + b"\n") * count:
        with suppress(ValueError, msgspec.DecodeError):
            return _as_json(text).reshape(count, width), []

    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == _NEWLINE)
    marks = np.frombuffer(frame, np.uint8)
    frame_ends = np.flatnonzero(marks == _NEWLINE)
    odd = np.diff(frame_ends, prepend=-1) != width
    odd[np.searchsorted(frame_ends, np.flatnonzero((marks != _COMMA) & (marks != _NEWLINE)))] = True
    breaks = (data == _COMMA) | (data == _NEWLINE)
    odd[np.searchsorted(ends, np.flatnonzero(breaks[1:] & breaks[:-1]) + 1)] = True  # An empty cell.
    odd[0] |= breaks[0]
    places = np.flatnonzero(odd)
    starts = [0, *(ends[places] + 1).tolist()]
    stops = [*np.where(places, ends[places - 1] + 1, 0).tolist(), len(text)]
    text = b"".join([text[start:stop] for start, stop in zip(starts, stops, strict=True)])
    with suppress(ValueError, msgspec.DecodeError):
        return _as_json(text).reshape(len(odd) - len(places), width), places.tolist()

    rows = _as_floats(text).reshape(-1, width)
    unread = np.isnan(rows).any(axis=1)
    odd[~odd] = unread
    return rows[~unread], np.flatnonzero(odd).tolist()


def _as_json(text: bytes) -> Rows:
    values = _decode(b"[%b]" % text[:-1].replace(b"\n", b","))
    return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))


def _as_floats(text: bytes) -> Rows:
    """Slower, but reads what JSON forbids (+1, .5, 007), and gives NaN for the rest."""
    values: list[float] = []
    cells = map(float, text[:-1].replace(b"\n", b",").split(b","))
    while True:
        try:
            values.extend(cells)
            return np.array(values)
        except ValueError:
            values.append(np.nan)
