"""Where the fields are in a line of separated cells. `csv` cuts a single line, and `numpy.loadtxt` reads many."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from operator import length_hint
from typing import Any

import numpy as np

from peerd.numerics import Rows
from peerd.points.values import number

SPACES = " "  # As a separator, any run of spaces and tabs.
SEPARATORS = (";", "\t", "|", ",", SPACES)
MAX_CELL_LINES = 20  # A quote that stays open for longer is taken for a stray one.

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

    def rows(self, lines: list[str], text: str) -> Rows:
        """The leading lines that have a plain number for each field. They were cut from `text`."""
        dim, commas = len(self.columns), self.marks.startswith(",")
        text = "\n".join(lines) if commas or '"' in text else text  # The whole would be searched for each run.
        undecided = self.separator == ";" and not self.marks and "." in text
        if undecided or (commas and self.separator == ",") or ('"' in text and ' "' in text):
            return np.empty((0, dim))
        if commas:
            lines = text.replace(".", "_").replace(",", ".").split("\n")
        if '"' in text or "\0" in text:  # A line with an open quote or a torn end needs a closer look.
            lines = list(takewhile(lambda line: not (line.count('"') % 2 or "\0" in line), lines))
        cells = np.empty(0, self._dtype)
        while any(map(str.strip, lines)) and not len(cells):
            try:
                cells = self._load(rest := iter(lines))
            except ValueError:  # It has taken the line at fault, and none after it.
                lines = lines[: len(lines) - length_hint(rest) - 1]
        spare = any(cells[f"c{column}"].any() for column in range(self.used, self.width))
        if len(cells) != len(lines) or spare or not lines:  # A count that differs comes from a cell that spans lines.
            return np.empty((0, dim))
        return np.ndarray((len(cells), dim), float, cells, strides=(cells.itemsize, 8))

    def _load(self, lines: Any) -> Any:
        delimiter = None if self.separator == SPACES else self.separator
        return np.loadtxt(lines, self._dtype, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)

    @cached_property
    def _dtype(self) -> Any:
        """The fields come first and in order. Of any other cell one letter is kept, so that all cells are counted."""
        if all(self.columns.get(column) == column for column in range(self.width)):
            return np.dtype([("fields", float, (self.width,))])  # With hundreds of columns, this saves a tenth.
        slots = {column: index for index, column in self.columns.items()}
        others = iter(range(len(slots), self.width))
        layout: Any = {
            "names": [f"c{column}" for column in range(self.width)],
            "formats": ["f8" if column in slots else "U1" for column in range(self.width)],
            "offsets": [8 * (slots[column] if column in slots else next(others)) for column in range(self.width)],
            "itemsize": 8 * self.width,
        }
        return np.dtype(layout)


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
