"""Where the fields are in a line of separated cells. One line is cut by itself, or many as a run."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from peerd.points.batch import Run
from peerd.points.columns import EMPTY, numbers, run_of, with_nan
from peerd.points.schema import Schema
from peerd.points.values import number

SPACES = " "  # As a separator, any run of spaces and tabs.
SEPARATORS = (";", "\t", "|", ",", SPACES)
MAX_CELL_LINES = 20  # A quote that stays open for longer is taken for a stray one.

_WIDE = 4  # With fewer fields, cutting off the other cells of each line takes longer than cutting all at once.
_ROW = re.compile(r'(?:(?<![^,;\t| ])"(?:[^"]|"")*+(?:"(?=[\n,;\t| ])|\Z)|[^\n])*+')
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}")
_CLOCK = re.compile(r"\d\d?:\d\d[\d:.,+Z-]*")


@dataclass(frozen=True)
class Table:
    columns: Mapping[int, int]  # By the index of each of the schema's `names` that has one, its column from 0.
    width: int  # Cells in a line.
    spare: int = 0  # How many of them, at the end, are empty and may be left out.
    separator: str = ","
    marks: str = ""  # The decimal marks in use, the usual one first. Empty while nothing has shown them.
    names: Sequence[str] = ()  # In the header, if there is one.
    bracketed: bool = False  # The lines are JSON arrays, read as a table so that their columns can be picked.

    @property
    def used(self) -> int:
        return self.width - self.spare

    def split(self, line: str) -> list[str] | None:
        cells = split(line, self.separator)
        if not cells or self.separator != SPACES:
            return cells
        captioned = self.names and self.names[0].endswith(":") and number(cells[0]) is not None
        if captioned and len(cells) == self.width - 1:  # Nothing stands under the `avg-cpu:` of iostat.
            return ["", *cells]
        return join_times(cells) if len(cells) > self.width else cells

    def fits(self, cells: list[str]) -> bool:
        return self.used <= len(cells) <= self.width and not (self.spare and filled(cells) > self.used)

    def run(self, lines: list[str], schema: Schema) -> Run:
        """The lines that have plain numbers for the fields. The others are odd."""
        count = schema.dim
        mark = self.marks[:1] or ("" if self.separator == ";" else ".")
        text, fields = "\n".join(lines), [self.columns[index] for index in range(count) if index in self.columns]
        if '"' in text and self.separator != SPACES and (bare := _unquoted(text, self.separator)) is not None:
            lines, text = bare.split("\n"), bare
        first = self.width - count  # Most tables have their fields last, and then those need not be cut into cells.
        last = len(fields) == count and (count >= _WIDE or not first) and min(fields) == first
        if last and self.separator not in (SPACES, mark) and not schema.hold and '"' not in text:
            return self._run_of_last(_plain(lines, text) if first else lines, text, fields, mark)
        cells, width = self._cells(lines, text), self.width
        values = list(chain.from_iterable(cells[column::width] for column in fields))
        if schema.hold:
            present = np.fromiter(map(bool, values), bool, len(values)).reshape(len(fields), -1)
            found, rows = np.zeros(present.shape), np.full((len(lines), count), math.nan)
            found[present] = numbers("\n".join(filter(None, values)), mark)
            rows[:, [index for index in range(count) if index in self.columns]] = np.where(present, found, math.nan).T
            odd = with_nan(found.T) + np.flatnonzero(~present.any(axis=0)).tolist()
        else:
            odd = with_nan(rows := np.ascontiguousarray(numbers("\n".join(values), mark).reshape(count, -1).T))
        odd += [at for column in range(self.used, width) for at, cell in enumerate(cells[column::width]) if cell]
        labels, times = self._labels_and_times(cells, width, count)
        return run_of(rows, labels, times, odd)

    def _run_of_last(self, lines: list[str], text: str, fields: list[int], mark: str) -> Run:
        count, first = len(fields), min(fields)
        labels = times = None
        if first:
            cut = list(map(str.split, lines, repeat(self.separator), repeat(first)))
            if min(map(len, cut)) <= first:
                cut = [row if len(row) > first else [""] * (first + 1) for row in cut]
            cells = list(chain.from_iterable(cut))
            labels, times = self._labels_and_times(cells, first + 1, count)
            text = "\n".join(lines := cells[first :: first + 1])
        rows = numbers(self._without_words(lines, text, mark, count), mark, self.separator).reshape(-1, count)
        ordered = rows if fields == sorted(fields) else rows[:, [column - first for column in fields]]
        return run_of(ordered, labels, times, with_nan(rows))

    def _labels_and_times(self, cells: list[str], width: int, count: int) -> list[list[str] | None]:
        return [cells[self.columns[at] :: width] if at in self.columns else None for at in (count, count + 1)]

    def _without_words(self, lines: list[str], text: str, mark: str, count: int) -> str:
        """The lines with other characters than numbers have, or with another count of cells, are emptied."""
        empty = self.separator * (count - 1)
        outlines = text.encode().translate(None, f"0123456789+-eE {mark}".encode()).decode()
        if outlines + "\n" == (empty + "\n") * len(lines):
            return text
        pairs = zip(lines, outlines.split("\n"), strict=True)
        filler = self.separator.join([str(EMPTY)] * count)
        return "\n".join([line if outline == empty else filler for line, outline in pairs])

    def _cells(self, lines: list[str], text: str) -> list[str]:
        """Of all the lines in turn. One that needs a closer look has only empty cells."""
        separator, width = self.separator, self.width
        lines = _plain(lines, text)
        if '"' not in text and separator != SPACES:
            if set(counts := list(map(str.count, lines, repeat(separator)))) != {width - 1}:
                pairs = zip(lines, counts, strict=True)
                lines = [line if count == width - 1 else separator * (width - 1) for line, count in pairs]
            return separator.join(lines).split(separator)
        rows = _split_quoted(lines, separator) if '"' in text else map(str.split, lines)
        empty = [""] * width
        return list(chain.from_iterable([row if row and len(row) == width else empty for row in rows]))


def _plain(lines: list[str], text: str) -> list[str]:
    """With those emptied that are torn, or may be JSON or open another file."""
    if not any(mark in text for mark in "\0\ufeff[{"):
        return lines
    return ["" if "\0" in line or line.lstrip().startswith(("\ufeff", "[", "{")) else line for line in lines]


def _unquoted(text: str, separator: str) -> str | None:
    """None unless each pair of quotes stands around a whole cell that could do without them.

    >>> [_unquoted(text, ";") for text in ('"a";1\\n2;"b"', '"a;b";1', 'a"b";1', '"a""b";1', '"a;1')]
    ['a;1\\n2;b', None, None, None, None]
    """
    parts = text.split('"')
    quoted, outline = "".join(parts[1::2]), '"'.join(parts[::2]).replace("\n", separator)
    outline, cells = separator + outline + separator, (len(parts) - 1) / 2
    whole = outline.count(separator + '"') == outline.count('"' + separator) == cells
    return "".join(parts) if whole and separator not in quoted and "\n" not in quoted else None


def _split_quoted(lines: list[str], separator: str) -> Sequence[list[str] | None]:
    lines = ["" if line.count('"') % 2 else line for line in lines]
    with suppress(csv.Error):
        rows = [] if separator == SPACES else list(csv.reader([*lines, ""], delimiter=separator, skipinitialspace=True))
        if len(rows) > len(lines):  # So no cell has spanned lines.
            return rows[:-1]
    return [split(line, separator) for line in lines]


def split(line: str, separator: str) -> list[str] | None:
    """The cells without their quotes, or None if a quote is left open."""
    if '"' not in line:
        return line.split(None if separator == SPACES else separator)
    if separator == SPACES:
        line = " ".join(line.split())
    reader = csv.reader([line, ""], delimiter=separator, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    return cells if reader.line_num == 1 else None


def row_span(lines: Sequence[str], at: int) -> int | None:
    """How many lines make the row that starts at a line. None if it takes further lines to tell."""
    if not lines[at].count('"') % 2:
        return 1
    ahead = lines[at : at + MAX_CELL_LINES + 1]
    row = _ROW.match(text := "\n".join(ahead) + "\n")
    assert row
    return row[0].count("\n") + 1 if row.end() < len(text) else 1 if len(ahead) > MAX_CELL_LINES else None


def join_times(cells: list[str]) -> list[str]:
    """Spaces cut a date from its time of day, although the two may stand under one name.

    >>> join_times(["5", "2021-09-16", "8:33:13", "PM", "7"])
    ['5', '2021-09-16 8:33:13 PM', '7']
    """
    joined = cells[:1]
    for cell in cells[1:]:
        if (_CLOCK.fullmatch(cell) and _DATE.fullmatch(joined[-1])) or (cell in ("AM", "PM") and ":" in joined[-1]):
            joined[-1] += " " + cell
        else:
            joined.append(cell)
    return joined


def column_names(cells: list[str]) -> list[str]:
    """The names in a header line, which may be written as a comment."""
    names = [cell.strip().lstrip("\ufeff") for cell in cells]
    if names and len(names[0]) > 1:
        names[0] = names[0].removeprefix("#").strip()
    return names


def filled(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is not empty."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1].strip()), 0)
