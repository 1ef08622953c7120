"""Many lines of numbers at once, with no Python object for a line or a number.

A copy of the lines is overwritten until it is one flat JSON array, which simdjson reads straight into floats. What is
to be left out becomes spaces, so no byte moves. A line that is not plain is handed back as odd, to be read by itself.
A sieve may call any line odd, but what it takes must be just what `TextReader` would make of that line alone.

>>> sift_table(b'a,1,2\\nb,"3",NA\\nc,4\\n', Table(("x", "y"), (1, 2), 3))
(array([[ 1.,  2.],
       [ 3., nan]]), {2: b'c,4'})
"""

import csv
from contextlib import suppress
from functools import cached_property
from typing import cast

import numpy as np
import simdjson

from peerd.numerics import Indices, Rows
from peerd.points.batch import starts_of_runs
from peerd.points.cells import SPACES, is_marker
from peerd.points.chunks import COMMA, LOWER, MINUS, PLUS, POINT, QUOTE, SPACE, TAB, Bytes, Chunk, Mask, put
from peerd.points.table import Table

Sifted = tuple[Rows, dict[int, bytes]]  # The rows of the plain records, and the odd records by their places.

_LETTER = ord("x")  # In place of a point or a comma that is no decimal mark.

_MOST_PADDING = 8  # Zeros before a number. With more, its chunk is read the slower way.


def sift_table(text: bytes, table: Table) -> Sifted:
    """A missing value is NaN."""
    sieve = _TableSieve(text, table)
    rows = sieve.rows()
    return rows if table.order is None else rows.take(table.order, axis=1), sieve.odd_lines()


def sift_arrays(text: bytes, dim: int) -> Sifted:
    """Lines that are JSON arrays. Without their brackets they are a table."""
    sieve = _Sieve(text)
    if SPACE in sieve.data[sieve.starts] or SPACE in sieve.data[sieve.ends - 1]:
        sieve = _Sieve(b"\n".join([line.strip(b" ") for line in text.split(b"\n")]))
    data, out, firsts, lasts = sieve.data, sieve.out, sieve.starts, sieve.ends - 1
    sieve.odd |= (data[firsts] != ord("[")) | (data[lasts] != ord("]")) | (sieve.count(data == COMMA) != dim - 1)
    out[firsts] = out[lasts] = SPACE
    out[sieve.ends] = COMMA
    sieve.drop(_no_numerals(out).nonzero()[0])
    sieve.blank_odd()
    if (values := _as_json(out)) is None:
        sieve.odd[~sieve.odd] = np.isnan(_as_floats(out)).reshape(-1, dim).any(axis=1)
        sieve.blank_odd()
        values = _as_json(out)
    return all_odd(text, dim) if values is None else (values.reshape(-1, dim), sieve.odd_lines())


def all_odd(text: bytes, dim: int) -> Sifted:
    return np.empty((0, dim)), dict(enumerate(text.split(b"\n")[:-1]))


class _Sieve(Chunk):
    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self.out = self.data.copy()  # In the end, numbers with a comma after each.
        self.odd = np.zeros(len(self.ends), dtype=bool)

    def drop(self, places: Indices) -> None:
        """The lines with these bytes are odd."""
        self.odd[self.ends.searchsorted(places)] = True

    def blank_odd(self) -> None:
        if len(odd := self.odd.nonzero()[0]):
            put(self.out, self.within(np.column_stack((self.starts[odd], self.ends[odd] + 1))), SPACE)

    def odd_lines(self) -> dict[int, bytes]:
        odd = self.odd.nonzero()[0]
        return dict(zip(odd.tolist(), self.slices(self.starts[odd], self.ends[odd]), strict=True))


class _TableSieve(_Sieve):
    """`_parting` marks every separator and line end, and `_breaks` only the byte that ends each cell."""

    def __init__(self, text: bytes, table: Table) -> None:
        super().__init__(text)
        self._table = table
        data = self.data
        if table.separator == SPACES:
            self._parting = data <= SPACE
            self._breaks = self._parting & ~np.roll(self._parting, 1)
            # Which other bytes are white space is for `str.split` to say.
            controls = (data < SPACE) & (data != TAB) & ~self.newlines
            self.drop((controls | (data >= 0x80)).nonzero()[0])
        else:
            self._parting = self._breaks = self.newlines | (data == ord(table.separator))
        if QUOTE in text:
            self._breaks = self._breaks & ~self._unquote()
        self._widths = self.count(self._breaks)  # Each line's cells.

    def rows(self) -> Rows:
        """The fields' cells, in the order of their columns."""
        table, width = self._table, len(self._table.columns)
        self._respell()
        wrong = self._wrong()
        if width == table.width:
            self.odd |= self._widths != width
        else:
            wanted = self._wanted()
            put(self.out, ~wanted, SPACE)
            wrong &= wanted
        gaps = self._take_gaps(wrong.nonzero()[0])
        self.blank_odd()

        values = _as_json(self.out)
        if values is None and _unpad(self.out):
            values = _as_json(self.out)
        if values is not None:
            return _with_gaps(values, gaps, np.nan).reshape(-1, width)
        values = _as_floats(self.out)
        # A NaN among these is no missing value: its line is read again by itself.
        unread = np.isnan(_with_gaps(values, gaps, 0)).reshape(-1, width).any(axis=1)
        self.odd[~self.odd] = unread
        return _with_gaps(values, gaps, np.nan).reshape(-1, width)[~unread]

    @cached_property
    def _bounds(self) -> Indices:
        """Cell i, with the byte after it, lies between bounds i and i + 1."""
        return np.concatenate(([0], self._breaks.nonzero()[0] + 1))

    @cached_property
    def _firsts(self) -> Indices:
        """Each line's first cell, and lastly the number of cells."""
        return np.concatenate(([0], self._widths.cumsum(dtype=np.intp)))

    def _unquote(self) -> Mask:
        """Blank the quotes around cells, and mark what they enclose. A line with a quote elsewhere is odd."""
        data, parting = self.data, self._parting
        mask = data == QUOTE
        counts = self.count(mask)
        self.odd |= counts & 1 == 1
        if self.longest > csv.field_size_limit():  # `split` refuses a longer cell.
            self.odd |= self.ends - self.starts > csv.field_size_limit()
        quotes = mask.nonzero()[0]
        if self.odd.any():
            quotes = quotes[~self.odd.repeat(counts.astype(np.intp))]
        opening, closing = quotes[::2], quotes[1::2]
        # Before the first byte comes, by wrapping around, the last: a line feed, as before any other line.
        opens = parting[opening - 1] | ((data[opening - 1] == SPACE) & parting.take(opening - 2, mode="wrap"))
        closes = parting[closing + 1]
        self.drop(opening[~opens & (data[opening - 1] != QUOTE)])  # Two in a row stand for one within a cell.
        self.drop(closing[~closes & (data[closing + 1] != QUOTE)])
        whole = opens & closes & (closing > opening + 1)
        self.out[opening[whole]] = self.out[closing[whole]] = SPACE
        return self.within(quotes)

    def _respell(self) -> None:
        """Separators, decimal marks and signs as JSON has them."""
        data, out, table = self.data, self.out, self._table
        if (table.separator, table.decimal) == (",", ".") and QUOTE not in self.text:
            out[self.ends] = COMMA
        else:
            if table.decimal == ",":
                put(out, data == POINT, _LETTER)
            put(out, data == COMMA, POINT if table.decimal == "," else _LETTER)
            put(out, self._breaks, COMMA)
        if PLUS in self.text:  # At a cell's start, and before a digit.
            put(out, (data == PLUS) & np.roll(self._parting, 1) & np.roll(data - ord("0") < 10, -1), SPACE)

    def _wrong(self) -> Mask:
        """A byte, at least, of each cell that is text, empty or a dash."""
        wrong, breaks = _no_numerals(self.out), self._breaks
        wrong[0] |= breaks[0]
        wrong[1:] |= breaks[1:] & (breaks[:-1] | (self.out[:-1] == MINUS))
        return wrong

    def _wanted(self) -> Mask:
        """The bytes of the fields' cells, in the lines that have the table's shape."""
        table, bounds, first, after = self._table, self._bounds, self._firsts[:-1], self._firsts[1:]
        spare = after - first - table.used
        self.odd |= (spare < 0) | (spare > table.spare)
        if table.spare:  # Empty cells are nothing but their separators.
            self.odd |= bounds[after] - bounds.take(first + table.used, mode="clip") != spare
        if b"[" in self.text or b"{" in self.text:  # A line of JSON could pass for a row, its brackets left out.
            start = self.data[self.starts]
            self.odd |= (self.brackets() > 0) & ((start <= SPACE) | (start >= 0x80) | (start | LOWER == ord("{")))
        return self.within(bounds[(table.edges[:, None] + first[~self.odd]).T])

    def _take_gaps(self, wrong: Indices) -> Indices:
        """Blank the cells with these bytes that mean "missing", and give their places among the values.

        Any other such cell makes its line odd.
        """
        wrong = wrong[~self.odd[self.ends.searchsorted(wrong)]]
        if not len(wrong):
            return np.empty(0, np.intp)
        cells = self._bounds.searchsorted(wrong, "right") - 1
        distinct = starts_of_runs(cells)
        cells, lines = cells[distinct], self.ends.searchsorted(wrong[distinct])

        picked = sorted(self._table.columns)
        words = self.slices(self._bounds[cells], self._bounds[cells + 1] - 1)
        markers = set(filter(_is_gap, set(words)))
        self.odd[lines[[word not in markers for word in words]]] = True
        self.odd |= np.bincount(lines, minlength=len(self.odd)) == len(picked)  # A line of only gaps may be blank.
        cells, lines = cells[~self.odd[lines]], lines[~self.odd[lines]]

        put(self.out, self.within(self._bounds[np.column_stack((cells, cells + 1))]), SPACE)
        rows = lines - self.odd.nonzero()[0].searchsorted(lines)
        places: Indices = rows * len(picked) + np.searchsorted(picked, cells - self._firsts[lines])
        return places


def _is_gap(cell: bytes) -> bool:
    text = cell.decode(errors="replace")
    return is_marker(text[1:-1] if text.startswith('"') else text)


def _with_gaps(values: Rows, gaps: Indices, filler: float) -> Rows:
    if not len(gaps):
        return values
    result, present = np.empty(len(values) + len(gaps)), np.ones(len(values) + len(gaps), dtype=bool)
    present[gaps] = False
    result[present], result[gaps] = values, filler
    return result


def _no_numerals(data: Bytes) -> Mask:
    """Letters, quotes, brackets and the like. One of them would make the parser give up on all the lines."""
    mask = data - ord("!") < PLUS - ord("!")
    if data.max() > ord("9"):
        mask |= (data > ord("9")) & (data | LOWER != ord("e"))
    return mask


def _unpad(data: Bytes) -> bool:
    """Blank the zeros before numbers like 007 and -05, which JSON forbids. Whether there were any."""
    digits = data - ord("0") < 10
    zeros = ((data == ord("0")) & np.roll(digits, -1) & ~np.roll(digits, 1)).nonzero()[0]
    zeros = zeros[np.isin(data[zeros - 1 - (data[zeros - 1] == MINUS)], (COMMA, SPACE))]
    padded = bool(len(zeros))
    for _ in range(_MOST_PADDING):
        negative = zeros[data[zeros - 1] == MINUS]
        data[zeros] = SPACE
        data[negative - 1], data[negative] = SPACE, MINUS
        zeros = zeros[(data[zeros + 1] == ord("0")) & digits[zeros + 2]] + 1
    return padded


def _as_json(data: Bytes) -> Rows | None:
    """None if a cell is no JSON number, or a whole one past 64 bits."""
    with suppress(ValueError, RuntimeError):
        values = cast(simdjson.Array, simdjson.Parser().parse(b"".join((b"[", data.data, b"0]"))))
        return np.frombuffer(values.as_buffer(of_type="d"))[:-1]
    return None


def _as_floats(data: Bytes) -> Rows:
    """Slower, but reads what JSON forbids (.5, 5.), and gives NaN for the rest."""
    values: list[float] = []
    cells = map(float, data.tobytes().split(b",")[:-1])
    while True:
        try:
            values.extend(cells)  # It keeps what came before an error, and `cells` goes on after it.
            return np.array(values)
        except ValueError:
            values.append(np.nan)
