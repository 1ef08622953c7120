"""Where the fields are in a line of separated cells, and what such a line means."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from peerd.numerics import Indices
from peerd.points.batch import NOT_A_NUMBER, Fault, Outcome, wrong_length
from peerd.points.cells import filled, formatted_number, is_marker, number


@dataclass(frozen=True)
class Table:
    fields: tuple[str, ...]
    columns: tuple[int, ...]  # Of each field, from 0. No two are the same.
    width: int  # Cells in a line.
    spare: int = 0  # How many of them, at the end, are empty and may be left out.
    separator: str = ","
    decimal: str = "."
    marks: str = ""  # In a file, whose numbers may be formatted, the decimal marks that they may have.

    @property
    def used(self) -> int:
        return self.width - self.spare

    @cached_property
    def edges(self) -> Indices:
        """The columns at which the runs of fields start and stop.

        >>> Table(("a", "b", "c"), (4, 1, 2), 6).edges.tolist()
        [1, 3, 4, 5]
        """
        return np.flatnonzero(np.diff(np.bincount(self.columns), prepend=0, append=0))

    @cached_property
    def order(self) -> Indices | None:
        """Each field's place among the picked columns, unless they stand in the fields' order."""
        return None if list(self.columns) == sorted(self.columns) else np.argsort(np.argsort(self.columns))

    def row(self, cells: list[str]) -> Outcome:
        """A missing value is NaN."""
        if not self.used <= len(cells) <= self.width or (self.spare and filled(cells) > self.used):
            return wrong_length(len(cells), self.used)
        values = []
        for field, column in zip(self.fields, self.columns, strict=True):
            cell = cells[column]
            value = number(cell, self.decimal)
            if value is None and is_marker(cell):
                value = math.nan
            if value is None and self.marks:
                value = formatted_number(cell, self.decimal, self.marks)
            if value is None:
                return Fault(NOT_A_NUMBER, field)
            values.append(value)
        return values
