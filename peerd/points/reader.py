"""Tables and JSON, as people save them, from chunks of whole lines into batches. There is no I/O here.

Every row after the header becomes a point or a rejected record.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from peerd.errors import ConfigError, InputError
from peerd.points import records
from peerd.points.batch import NOT_A_NUMBER, Batch, Fault, no_points
from peerd.points.cells import number, split
from peerd.points.columns import pick_columns, pick_keys
from peerd.points.layout import Layout, find_decimal, find_layout
from peerd.points.schema import Schema, listing
from peerd.points.source import join_quoted
from peerd.points.table import Table
from peerd.points.text import TextReader

HEAD_LINES = 200  # The layout is judged from this many lines…
HEAD_BYTES = 1 << 16  # …or from fewer long ones,…
FEW_LINES = 8  # …but from at least these.
_TOTALS = re.compile(rb'["\s]*(grand )?(totals?|sum|average|mean):?"?\s*[,;\t| ]', re.IGNORECASE)


@dataclass(frozen=True)
class ReadOptions:
    fields: tuple[str, ...] = ()  # With neither these nor `columns`, every column of numbers is a field.
    columns: tuple[int, ...] = ()  # From 0. With both, `fields` only names them.
    missing: tuple[float, ...] = ()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    normalize: bool = False
    separator: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.fields and self.columns and len(self.fields) != len(self.columns):
            raise ConfigError(f"--columns picks {len(self.columns)} columns for {len(self.fields)} fields")
        if len(set(self.fields)) < len(self.fields):
            raise ConfigError("--fields has a name twice")


class Reader:
    """Judges the layout from `head`, the first lines. With `more`, a longer head can be had if need be.

    Give `read` the `first_rows`, which are the head without its title and header, and then the chunks that follow.
    """

    def __init__(self, head: bytes, options: ReadOptions, more: bool = False) -> None:
        self.notes: list[str] = []  # Choices that the user should hear of.
        self.layout: Layout | None = None  # JSON objects have none.
        self._options = options
        self._kind = "table"
        self._marks = options.decimal or ""  # The decimal marks, once known.
        self._held = b""
        self.first_rows, self._text = self._recognise(head, more)
        self.fields = self._text.schema.fields

    def read(self, chunk: bytes) -> Batch:
        """Holds back a row whose quotes are still open, and one that would be a row of totals were it the last."""
        if self._kind == "table":
            chunk, self._held = join_quoted(self._held + chunk)
            last = chunk.rstrip().rfind(b"\n") + 1
            if not self._held and _TOTALS.match(chunk, last):
                chunk, self._held = chunk[:last], chunk[last:]
        return self._read(chunk)

    def end(self) -> Batch:
        if _TOTALS.match(self._held):
            return no_points(len(self.fields), Fault("a last row of totals"))
        return self._read(self._held)

    def _recognise(self, head: bytes, more: bool) -> tuple[bytes, TextReader]:
        options = self._options
        lines = _first_lines(head)
        if not any(map(str.strip, lines)):
            raise InputError("it is empty")
        values = [records.parse_json(line.encode()) for line in lines if line.lstrip().startswith(("[", "{"))]
        if objects := [value for value in values if isinstance(value, dict)]:
            if options.columns:
                raise InputError("JSON objects have no column positions; pick their keys with --fields")
            self._kind = "objects"
            keys = pick_keys(objects, options.fields)
            fields = options.fields or keys
            return head, TextReader(self._schema(fields), keys=keys)
        separator, rest = options.separator, b""
        if sum(type(value) is list for value in values) * 2 > sum(map(bool, lines)):
            self._kind, separator, self._marks = "arrays", ",", "."
            head = _unbracket(head)
        else:
            head, rest = join_quoted(head)
        lines = _first_lines(head) or [""]
        layout = find_layout(lines, () if options.columns else options.fields, separator, options.decimal, self.notes)
        if not layout.score and (layout.named is None or more):
            raise InputError("no numbers were found in its first lines")
        self.layout = layout
        fields, columns = pick_columns(layout, options.fields, options.columns)
        if layout.names and not any(name and number(name) is None for name in layout.names):
            self.notes.append(f"the first line ({listing(layout.names, 3)}) was taken for the columns' names")
        table = Table(fields, columns, *layout.shape(), layout.separator)
        table = self._with_decimal(table, layout.rows[layout.start :])
        return head.split(b"\n", layout.start)[-1] + rest, TextReader(self._schema(fields), table)

    def _schema(self, fields: tuple[str, ...]) -> Schema:
        return Schema(fields, self._options.missing, self._options.bounds, self._options.normalize)

    def _with_decimal(self, table: Table, rows: list[list[str]]) -> Table:
        if not self._marks:
            rows = [row for row in rows if table.used <= len(row) <= table.width]
            self._marks = find_decimal([[row[column] for row in rows] for column in table.columns], table.separator)
        marks = self._marks or ".,"
        return replace(table, decimal=marks[0], marks=marks)

    def _read(self, chunk: bytes) -> Batch:
        if not chunk:
            return no_points(len(self.fields))
        table = self._text.table
        batch = self._text.read(_unbracket(chunk) if self._kind == "arrays" else chunk)
        if self._marks or self._kind != "table":
            return batch
        # Only whole numbers so far, so the first fraction shows the decimal mark.
        unread = any(fault.problem == NOT_A_NUMBER for fault in batch.rejects)
        comma = b'"' if table.separator == "," else b","  # Where commas part the columns, only quotes can hold one.
        if not (unread and comma in chunk) and np.array_equal(batch.points, batch.points.round()):
            return batch
        rows = [split(line, table.separator) or [] for line in chunk.decode().split("\n")]
        self._text.table = self._with_decimal(table, rows)
        return self._text.read(chunk)


def _unbracket(chunk: bytes) -> bytes:
    """Lines that are JSON arrays as lines of a table, so that their columns can be picked in the same way."""
    return b"\n".join([line.strip(b"[] \t") for line in chunk.split(b"\n")])


def _first_lines(head: bytes) -> list[str]:
    lines = head.split(b"\n", HEAD_LINES)[:-1]
    return [line.decode() for line in lines[: max(FEW_LINES, head.count(b"\n", 0, HEAD_BYTES))]]
