"""How a table is written, judged from its first lines: separator, header, numeric columns and decimal mark.

Where two readings fit and give different numbers, this raises an error that names the option to settle it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from peerd.errors import InputError
from peerd.points.formats.table import SEPARATORS, SPACES, column_names, filled, join_times, split
from peerd.points.schema import Schema
from peerd.points.values import (
    MAYBE_GROUPED,
    TWO_READINGS,
    BadValueError,
    formatted_number,
    is_marker,
    number,
    to_number,
)

_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+,\d+([eE][-+]?\d+)?\s*")


class Layout:
    """The lines as one separator cuts them. A header is sought that has the `wanted` names."""

    def __init__(self, lines: Sequence[str], separator: str, wanted: Schema) -> None:
        self.separator = separator
        self.rows = [split(line.lstrip("#") if separator == SPACES else line, separator) or [] for line in lines]
        if separator == SPACES:
            widths = {len(row) for row in self.rows if not re.search(r"(^| )\d", " ".join(row))}  # Of the headers.
            self.rows = [
                joined if len(row) not in widths and len(joined := join_times(row)) in widths else row
                for row in self.rows
            ]
        self._wanted = wanted
        self._digits = [[_digits(cell, separator != SPACES) for cell in row] for row in self.rows]
        by_width: dict[int, list[int]] = {len(self.rows[0]): []}
        for digits in filter(any, self._digits):
            by_width.setdefault(len(digits), []).append(sum(digits))
        self.width = max(by_width, key=lambda width: len(by_width[width]) * sum(by_width[width]))
        self.score = sum(by_width[self.width])  # The digits that were read as numbers.
        self._full = [at for at, row in enumerate(self.rows) if len(row) == self.width and any(self._digits[at])]

    def _is_text(self, at: int, column: int) -> bool:
        row = self.rows[at]
        return column < len(row) and not self._digits[at][column] and not is_marker(row[column])

    @cached_property
    def numeric(self) -> list[int]:
        """The columns with more numbers than text."""
        return [
            column
            for column in range(self.width)
            if sum(bool(self._digits[at][column]) - self._is_text(at, column) for at in self._full) > 0
        ]

    @cached_property
    def words(self) -> list[int]:
        """The columns of text, other than dates and times."""
        row = self.rows[self._full[-1]] if self._full else []
        return [at for at, cell in enumerate(row) if cell.strip()[:1].isalpha() and at not in self.numeric]

    @cached_property
    def named(self) -> int | None:
        """The first line that has all the wanted names."""
        wanted = self._wanted
        least = min(len(wanted.keys), 1) if wanted.hold else len(wanted.keys)
        for at, row in enumerate(self.rows if least else []):
            if len(row) < least or not any(self._is_text(at, column) for column in range(len(row))):
                continue
            # In a row such as `temperature,21.3` a number stands beside the name, and none stands under it.
            columns = wanted.names.find(column_names(row)).values()
            beside = any(digits for column, digits in enumerate(self._digits[at]) if column not in columns)
            under = any(column in self.numeric for column in columns)
            if wanted.named(column_names(row)) >= least and (under or not beside):
                return at
        return None

    @cached_property
    def header(self) -> int | None:
        """The line that names the columns, if any."""
        if self.named is not None or not self.numeric:
            return self.named
        candidates = []
        for at, row in enumerate(self.rows):
            texts = sum(self._is_text(at, column) for column in self.numeric)
            if texts > sum(map(bool, self._digits[at])) or (at == 0 and self._is_counting(row)):
                # A title names the first column at most, and a header may leave just that one unnamed.
                later = self.numeric[1:] or self.numeric
                wide = len(row) > later[-1] and sum(bool(row[column].strip()) for column in later) * 2 > len(later)
                if wide and filled(row) <= self.width:
                    candidates.append(at)
            elif at in self._full and (candidates or not self._is_remark(row)):
                break
        # Group titles above the names, and units below them, leave cells empty or repeat themselves.
        return max(candidates, key=lambda at: len(set(column_names(self.rows[at])) - {""}), default=None)

    def _is_counting(self, row: list[str]) -> bool:
        """Whether this is the 0,1,2 that pandas writes above columns of fractions that have no names."""
        names = row[1:] if row[:1] == [""] else row
        fractions = any("." in cell or "," in cell for at in self._full[1:2] for cell in self.rows[at])
        return fractions and len(names) > 1 and names == [str(index) for index in range(len(names))]

    def _is_remark(self, row: list[str]) -> bool:
        """Whether this is like `Elevation,2317`, above a table whose own rows start with digits."""
        last = self.rows[self._full[-1]]
        return filled(row) == 2 and not re.search(r"\d", row[0]) and bool(re.search(r"\d", last[0]))

    @property
    def names(self) -> list[str]:
        return [] if self.header is None else column_names(self.rows[self.header])

    @property
    def header_fits(self) -> bool:
        return bool(self.score and self.names) and filled(self.names) <= self.width and len(self.names) >= self._filled

    @cached_property
    def _filled(self) -> int:
        return max((filled(self.rows[at]) for at in self._full), default=0)

    @property
    def start(self) -> int:
        """The first line of data, good or bad."""
        if self.header is not None:
            return self.header + 1
        widths = (at for at, digits in enumerate(self._digits) if any(digits) and (all(digits) or at in self._full))
        return next(widths, 0)

    def shape(self) -> tuple[int, int]:
        """The cells in a line, and how many of them at the end are empty because lines end in a separator."""
        if not self.names:
            return self.width, 0
        used = max(filled(self.names), min(self._filled, len(self.names)))
        width = max(len(self.names), self.width if self._filled <= used else 0)
        return width, width - used


@lru_cache(4096)
def _digits(cell: str, formatted: bool) -> int:
    """How many digits the cell has, if it is a number with either decimal mark."""
    for mark in ",." if "," in cell else ".,":
        with suppress(BadValueError):
            if number(cell, mark) is not None or (formatted and to_number(cell, mark)):
                return sum(map(str.isdecimal, cell))
    return 0


def find_layout(
    lines: Sequence[str], wanted: Schema, separator: str | None, decimal: str | None, notes: list[str]
) -> Layout:
    """The reading that finds the wanted names, and the most numbers. Of two that read the same, the earlier wins."""
    if separator:
        return Layout(lines, separator, wanted)
    text = "".join(lines)
    layouts = {mark: Layout(lines, mark, wanted) for mark in SEPARATORS if mark in text or mark == SPACES}
    spaces = layouts[SPACES]
    if "," in layouts and spaces.width == 1 and layouts[","].width == 2:
        pairs = [line for line in lines[layouts[","].start :] if "," in line]
        if pairs and all(map(_DECIMAL_COMMA.fullmatch, pairs)):
            return _one_column_or_two(spaces, layouts[","], len(wanted.keys), decimal, notes)
        if decimal == "," or (spaces.named is not None and not layouts[","].header_fits):
            return spaces
    # Spaces also cut up dates and remarks, and so find numbers where there is only text.
    if not (spaces.header_fits and spaces.width > 1) and any(
        layout.header_fits and layout.width > 1 for layout in layouts.values()
    ):
        del layouts[SPACES]
    return max(layouts.values(), key=lambda layout: (layout.named is not None, layout.score))


def _one_column_or_two(one: Layout, two: Layout, expected: int, decimal: str | None, notes: list[str]) -> Layout:
    if decimal:
        return one if decimal == "," else two
    if two.header_fits:
        return two
    if one.named is not None or (one.header == 0 and expected < 2):
        return one
    rows = two.rows[two.start :]
    sample = ",".join(next(row for row in rows if len(row) == 2)).strip()
    whole = sum(len(row) == 1 and number(row[0]) is not None for row in rows)
    padded = any(len(row) == 2 and re.match(r"0\d", row[1]) for row in rows)
    if expected == 2 and not padded and whole * 10 <= len(rows):
        notes.append(f"{sample} was read as two values, as there are two fields")
        return two
    raise InputError(f"{sample} could be two values or one with a decimal comma. Give --separator , or --decimal ,")


def find_decimal(columns: Sequence[Sequence[str]], separator: str) -> str:
    """The decimal marks in use, the commonest first. None are while every number is whole."""
    votes: Counter[str] = Counter()
    unclear: dict[str, str] = {}  # By mark, a cell with three digits after it.
    suspect = ""
    for column in columns:
        cells = [cell.strip() for cell in column]
        marked = [cell for cell in cells if "." in cell or "," in cell]
        doubtful = list(filter(MAYBE_GROUPED.fullmatch, marked))
        clear = Counter(
            mark for cell in set(marked) - set(doubtful) for mark in ".," if formatted_number(cell, mark) is not None
        )
        hundreds = any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in cells)
        if hundreds and doubtful and not clear and (doubtful[0][-4] == "," or separator == ";"):
            suspect = doubtful[0]  # Beside 955, 1,046 looks like a thousand and more.
        unclear |= {cell[-4]: cell for cell in doubtful}
        votes += clear
    marks = "".join(mark for mark, _ in votes.most_common())
    if not marks and not suspect and len(unclear) == 1 and ("." in unclear or separator == ";"):
        return next(iter(unclear))  # Three decimals throughout.
    if not unclear or (marks and (not suspect or suspect[-4] not in marks)):
        return marks
    sample = suspect or unclear.get(",") or unclear["."]
    raise InputError(f"{sample} {TWO_READINGS}. Give --decimal . or --decimal ,")
