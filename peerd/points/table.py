"""Where the fields are in a line of separated cells, and what such a line means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from peerd.points.batch import Outcome, wrong_length
from peerd.points.cells import fault_of, filled, formatted_number, is_marker, number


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
    def edges(self) -> NDArray[np.intp]:
        """The columns at which the runs of fields start and stop.

        >>> Table(("a", "b", "c"), (4, 1, 2), 6).edges.tolist()
        [1, 3, 4, 5]
        """
        return np.flatnonzero(np.diff(np.bincount(self.columns), prepend=0, append=0))

    @cached_property
    def order(self) -> NDArray[np.intp] | None:
        """Each field's place among the picked columns, unless they stand in the fields' order."""
        return None if list(self.columns) == sorted(self.columns) else np.argsort(np.argsort(self.columns))

    def row(self, cells: list[str]) -> Outcome:
        if not self.used <= len(cells) <= self.width or (self.spare and filled(cells) > self.used):
            return wrong_length(len(cells), self.used)
        values = []
        for field, column in zip(self.fields, self.columns, strict=True):
            value = number(cells[column], self.decimal)
            if value is None and self.marks and not is_marker(cells[column]):
                value = formatted_number(cells[column], self.decimal, self.marks)
            if value is None:
                return fault_of(cells[column], field)
            values.append(value)
        return values
