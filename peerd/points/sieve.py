"""Many lines of numbers at once, with no Python object for a line or a number.

A copy of the lines is overwritten in place until it is one flat JSON array, which simdjson reads straight into floats.
What is to be left out becomes spaces, so no byte moves. A line that is not plain is left out whole and named as odd: it
is read by itself later. So a sieve may call any line odd, but what it takes must be what `TextReader` would make of it.
"""

import csv
from contextlib import suppress

import numpy as np
import simdjson
from numpy.typing import NDArray

from peerd.points import Rows
from peerd.points.cells import SPACES
from peerd.points.table import Table

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Counts = NDArray[np.unsignedinteger]
Places = NDArray[np.intp]
Sifted = tuple[Rows, dict[int, bytes]]  # The rows of the plain records, and the odd records by their places.

_NEWLINE, _TAB, _SPACE, _COMMA, _POINT, _PLUS, _MINUS, _QUOTE = b'\n\t ,.+-"'
_LOWER = 0x20  # With this bit set, E is e and [ is {.


class Sieve:
    """Every line of `chunk` ends in a line feed."""

    def __init__(self, chunk: bytes) -> None:
        self.chunk = chunk
        self.data = np.frombuffer(chunk, np.uint8)
        self.newlines = self.data == _NEWLINE
        self.ends = self.newlines.nonzero()[0]
        self.starts = np.concatenate(([0], self.ends[:-1] + 1))
        self.longest = int((self.ends - self.starts).max()) + 1
        self.odd = np.zeros(len(self.ends), dtype=bool)

    def count(self, marks: Mask) -> Counts:
        """How many of the marked bytes each line has. The narrower the sums, the quicker."""
        return np.add.reduceat(marks.view(np.uint8), self.starts, dtype=np.min_scalar_type(self.longest))

    def brackets(self) -> Counts:
        """How many brackets and braces each line opens."""
        return self.count(self.data | _LOWER == ord("{"))

    def drop(self, places: Places) -> None:
        """The lines with these bytes are odd."""
        self.odd[self.ends.searchsorted(places)] = True

    def within(self, edges: Places) -> Mask:
        """The bytes from each even edge up to the next edge."""
        bounds = np.concatenate(([0], edges.ravel(), [len(self.data)]))
        inside = np.zeros(len(bounds) - 1, dtype=bool)
        inside[1::2] = True
        return inside.repeat(bounds[1:] - bounds[:-1])

    def odd_lines(self) -> dict[int, bytes]:
        places = self.odd.nonzero()[0]
        spans = zip(places.tolist(), self.starts[places].tolist(), self.ends[places].tolist(), strict=True)
        return {place: self.chunk[start:end] for place, start, end in spans}


def sift_table(chunk: bytes, table: Table) -> Sifted:
    sieve = Sieve(chunk)
    data, text = sieve.data, sieve.data.copy()
    parts = data <= _SPACE if table.separator == SPACES else sieve.newlines | (data == ord(table.separator))
    breaks = parts  # The byte that ends each cell.
    if table.separator == SPACES:
        breaks = parts & np.concatenate(([False], ~parts[:-1]))
        # Other white space parts cells too, and is for `str.split` to tell.
        sieve.drop((((data < _SPACE) & (data != _TAB) & ~sieve.newlines) | (data >= 0x80)).nonzero()[0])
    if _QUOTE in chunk:
        breaks = breaks & ~_unquote(sieve, text, parts)
    if table.decimal == ",":
        _put(text, data == _POINT, ord("?"))
        _put(text, data == _COMMA, _POINT)
    elif table.separator != "," or _QUOTE in chunk:
        _put(text, data == _COMMA, ord("?"))
    _put(text, breaks, _COMMA)
    if _PLUS in chunk:  # JSON has no plus sign before a number.
        _put(text[:-1], (text[:-1] == _PLUS) & (text[1:] - ord("0") < 10) & np.roll(parts, 1)[:-1], _SPACE)

    wanted = None
    if len(table.columns) == table.width:
        sieve.odd |= sieve.count(breaks) != table.width
    else:
        if b"[" in chunk or b"{" in chunk:  # JSON could hide in the columns that are left out.
            first = data[sieve.starts]
            sieve.odd |= (sieve.brackets() > 0) & ((first <= _SPACE) | (first >= 0x80) | (first | _LOWER == ord("{")))
        wanted = _columns(sieve, breaks, table)
        _put(text, ~wanted, _SPACE)

    _drop_unreadable(sieve, text, breaks, wanted)
    rows = _as_json(text, len(table.columns))
    if rows is None:
        rows = _as_floats(text, len(table.columns))
        unread = np.isnan(rows).any(axis=1)
        sieve.odd[~sieve.odd] = unread
        rows = rows[~unread]
    return rows if table.order is None else rows.take(table.order, axis=1), sieve.odd_lines()


def sift_arrays(chunk: bytes, dim: int) -> Sifted:
    """Lines that are JSON arrays. Without their brackets they are a table."""
    sieve = Sieve(chunk)
    if _SPACE in sieve.data[sieve.starts] or _SPACE in sieve.data[sieve.ends - 1]:
        sieve = Sieve(b"\n".join([line.strip(b" ") for line in chunk.split(b"\n")]))
    data, text = sieve.data, sieve.data.copy()
    breaks = sieve.newlines | (data == _COMMA)
    sieve.odd |= (data[sieve.starts] != ord("[")) | (data[sieve.ends - 1] != ord("]")) | (sieve.count(breaks) != dim)
    text[sieve.starts] = text[sieve.ends - 1] = _SPACE
    text[sieve.ends] = _COMMA
    _drop_unreadable(sieve, text, breaks)
    rows = _as_json(text, dim)
    if rows is None:
        return all_odd(chunk, dim)
    return rows, sieve.odd_lines()


def all_odd(chunk: bytes, dim: int) -> Sifted:
    return np.empty((0, dim)), dict(enumerate(chunk.split(b"\n")[:-1]))


def _unquote(sieve: Sieve, text: Bytes, parts: Mask) -> Mask:
    """Blank the quotes around cells, and mark what they enclose. A line with a quote elsewhere is odd."""
    data = sieve.data
    quotes = (data == _QUOTE).nonzero()[0]
    counts = np.diff(quotes.searchsorted(sieve.ends), prepend=0)
    sieve.odd |= (counts & 1 == 1) | (sieve.ends - sieve.starts > csv.field_size_limit())
    pairs = quotes[~sieve.odd.repeat(counts)].reshape(-1, 2)
    opening, closing = pairs.T
    # Before the chunk's first byte comes, by wrapping around, its last: a line feed, as before any other line.
    opens = parts[opening - 1] | ((data[opening - 1] == _SPACE) & parts[opening - 2])
    closes = parts[closing + 1]
    sieve.drop(opening[~opens & (data[opening - 1] != _QUOTE)])  # Two in a row stand for one within a cell.
    sieve.drop(closing[~closes & (data[closing + 1] != _QUOTE)])
    text[pairs[opens & closes & (closing > opening + 1)]] = _SPACE
    return sieve.within(pairs)


def _columns(sieve: Sieve, breaks: Mask, table: Table) -> Mask:
    """The bytes of the fields' cells, in the lines that have as many cells as they should."""
    bounds = np.concatenate(([0], breaks.nonzero()[0] + 1))  # Cell i lies between bounds i and i + 1.
    first, after = bounds.searchsorted(sieve.starts, "right") - 1, bounds.searchsorted(sieve.ends + 1, "right") - 1
    spare = after - first - table.used
    sieve.odd |= (spare < 0) | (spare > table.spare)
    if table.spare:
        sieve.odd |= bounds[after] - bounds.take(first + table.used, mode="clip") != spare  # Only their separators.
    return sieve.within(bounds[first[~sieve.odd, None] + table.edges])


def _drop_unreadable(sieve: Sieve, text: Bytes, breaks: Mask, wanted: Mask | None = None) -> None:
    """Blank the odd lines, and those with the usual kinds of cell that would make the parser give up on them all."""
    wrong = ((text > ord("9")) & (text | _LOWER != ord("e"))) | (text - ord("!") <= ord("*") - ord("!"))
    wrong[1:] |= breaks[1:] & (breaks[:-1] | (text[:-1] == _MINUS))  # An empty cell, or a dash for one.
    wrong[0] |= breaks[0]
    sieve.drop((wrong if wanted is None else wrong & wanted).nonzero()[0])
    if len(odd := sieve.odd.nonzero()[0]):
        _put(text, sieve.within(np.column_stack((sieve.starts[odd], sieve.ends[odd] + 1))), _SPACE)


def _put(text: Bytes, where: Mask, byte: int) -> None:
    """`text[where] = byte`, without a branch for each byte, which makes it ten times as fast."""
    text ^= (text ^ byte) * where.view(np.uint8)


def _as_json(text: Bytes, width: int) -> Rows | None:
    """`text` has a comma after every number. None if one of them is no JSON, or a whole number past 64 bits."""
    with suppress(ValueError, RuntimeError):
        values = simdjson.Parser().parse(b"".join((b"[", text.data, b"0]")))
        return np.frombuffer(values.as_buffer(of_type="d"))[:-1].reshape(-1, width)
    return None


def _as_floats(text: Bytes, width: int) -> Rows:
    """Slower, but reads what JSON forbids (+1, .5, 007), and gives NaN for the rest."""
    values: list[float] = []
    cells = map(float, text.tobytes().split(b",")[:-1])
    while True:
        try:
            values.extend(cells)  # It keeps what came before an error, and `cells` goes on after it.
            return np.array(values).reshape(-1, width)
        except ValueError:
            values.append(np.nan)
