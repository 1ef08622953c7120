"""The one reader of files: tables and JSON, as people save them, into chunks of points.

It holds one chunk at a time, and passes on a pipe's lines as they come. Every row after the header becomes a point or
is counted in `skipped`.
"""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from peerd.errors import ConfigError, InputError
from peerd.points import Rows, records
from peerd.points.batch import NOT_A_NUMBER, Batch, Fault
from peerd.points.cells import number, split
from peerd.points.columns import pick_columns, pick_keys
from peerd.points.layout import find_decimal, find_layout
from peerd.points.schema import Schema, listing
from peerd.points.source import STDIN, Source, join_quoted
from peerd.points.table import Table
from peerd.points.text import TextReader

_HEAD_LINES = 200  # The layout is judged from this many lines…
_HEAD_BYTES = 1 << 16  # …or from fewer long ones,…
_FEW_LINES = 8  # …but from at least these, which is also how long a slow pipe may stay unreadable.
_PIPE_SECONDS = 0.3
_TOTALS = re.compile(rb'["\s]*(grand )?(totals?|sum|average|mean):?"?\s*[,;\t| ]', re.IGNORECASE)


@dataclass(frozen=True)
class ReadOptions:
    fields: tuple[str, ...] = ()  # With neither these nor `columns`, every column of numbers is a field.
    columns: tuple[int, ...] = ()  # From 0. With both, `fields` only names them.
    missing: tuple[float, ...] = ()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    separator: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.fields and self.columns and len(self.fields) != len(self.columns):
            raise ConfigError(f"--columns picks {len(self.columns)} columns for {len(self.fields)} fields")
        if len(set(self.fields)) < len(self.fields):
            raise ConfigError("--fields has a name twice")


class PointFile:
    """Opening reads the first lines, and so knows `fields`. Iterate once for the points; `-` is standard input."""

    def __init__(self, path: str | Path, options: ReadOptions | None = None) -> None:
        self.name = "standard input" if path == STDIN else str(path)
        self.source = Source(path)
        self.rows = 0  # That became points.
        self.skipped: Counter[str] = Counter()  # By reason.
        self.notes: list[str] = []  # Choices that the user should hear of.
        self._options = options or ReadOptions()
        self._first: dict[str, int] = {}  # The row in which each reason first came up.
        self._chunks = self.source.chunks()
        self._kind = "table"
        self._marks = self._options.decimal or ""  # The decimal marks, once known.
        with self._named_errors():
            self._head, self._reader = self._open()
        self.fields = self._reader.schema.fields

    def __iter__(self) -> Iterator[Rows]:
        """Chunks of points, none of them empty. A file with no usable row ends in an error."""
        return filter(len, self.chunks())

    def chunks(self) -> Iterator[Rows]:
        """The same, and an empty chunk where a pipe pauses or only rows to skip have come."""
        with self._named_errors():
            chunks = chain([self._head], self._chunks)
            for chunk in self._whole_rows(chunks) if self._kind == "table" else chunks:
                yield self._count(self._read(chunk)) if chunk else np.empty((0, len(self.fields)))
            if not self.rows:
                raise InputError(f"no row is usable: {self.reasons()}" if self.skipped else "it has no rows of data")

    def read(self) -> Rows:
        """All the points at once."""
        return np.concatenate(list(self))

    def reasons(self, most: int = 5) -> str:
        common = self.skipped.most_common(most)
        parts = [
            f"{listing([reason], chars=200)} ({count:,}, first in row {self._first[reason]:,})"
            for reason, count in common
        ]
        others = self.skipped.total() - sum(count for _, count in common)
        return "; ".join(parts + [f"other reasons ({others:,})"] * bool(others))

    def report(self) -> list[str]:
        """Lines for standard error: the notes, and the rows that were skipped."""
        total = self.skipped.total()
        skipped = [f"skipped {total:,} of {total + self.rows:,} rows: {self.reasons()}"] if total else []
        return [f"{self.name}: {line}" for line in self.notes + skipped]

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error

    def _open(self) -> tuple[bytes, TextReader]:
        """The lines from the first row of data on, as far as they have been read, and what reads them."""
        head = b""
        began = None
        for chunk in self._chunks:
            head += chunk if head else chunk.lstrip(b"\n")
            count = head.count(b"\n")
            if count >= _HEAD_LINES or (count >= _FEW_LINES and len(head) >= _HEAD_BYTES):
                break
            began = began or time.monotonic()
            if self.source.size is None and (not chunk or time.monotonic() > began + _PIPE_SECONDS):
                try:
                    return self._recognise(head, more=True)
                except InputError:
                    if count >= _FEW_LINES:
                        raise
        return self._recognise(head)

    def _recognise(self, head: bytes, more: bool = False) -> tuple[bytes, TextReader]:
        options, self.notes = self._options, []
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
        fields, columns = pick_columns(layout, options.fields, options.columns)
        if layout.names and not any(name and number(name) is None for name in layout.names):
            self.notes.append(f"the first line ({listing(layout.names, 3)}) was taken for the columns' names")
        table = Table(fields, columns, *layout.shape(), layout.separator)
        table = self._with_decimal(table, layout.rows[layout.start :])
        return head.split(b"\n", layout.start)[-1] + rest, TextReader(self._schema(fields), table)

    def _schema(self, fields: tuple[str, ...]) -> Schema:
        return Schema(fields, self._options.missing, self._options.bounds)

    def _with_decimal(self, table: Table, rows: list[list[str]]) -> Table:
        if not self._marks:
            rows = [row for row in rows if table.width - table.spare <= len(row) <= table.width]
            self._marks = find_decimal([[row[column] for row in rows] for column in table.columns], table.separator)
        marks = self._marks or ".,"
        return replace(table, decimal=marks[0], marks=marks)

    def _read(self, chunk: bytes) -> Batch:
        table = self._reader.table
        batch = self._reader.read(_unbracket(chunk) if self._kind == "arrays" else chunk)
        if self._marks or self._kind != "table":
            return batch
        # Only whole numbers so far, so the first fraction shows the decimal mark.
        unread = any(fault.problem == NOT_A_NUMBER for fault in batch.rejects)
        comma = b'"' if table.separator == "," else b","  # Where commas part the columns, only quotes can hold one.
        if not (unread and comma in chunk) and np.array_equal(batch.points, batch.points.round()):
            return batch
        rows = [split(line, table.separator) or [] for line in chunk.decode().split("\n")]
        self._reader.table = self._with_decimal(table, rows)
        return self._reader.read(chunk)

    def _whole_rows(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Keeps a row with line ends in its cells together, and leaves out a last row of totals."""
        held = b""
        for chunk in chunks:
            chunk, held = join_quoted(held + chunk)
            last = chunk.rstrip().rfind(b"\n") + 1
            if not held and _TOTALS.match(chunk, last):
                chunk, held = chunk[:last], chunk[last:]
            yield chunk
        if _TOTALS.match(held):
            self._count(Batch(np.empty((0, 0)), {Fault("a last row of totals"): [0]}))
        else:
            yield held

    def _count(self, batch: Batch) -> Rows:
        before = self.rows + self.skipped.total()
        for fault, places in batch.rejects.items():
            self.skipped[str(fault)] += len(places)
            self._first.setdefault(str(fault), before + places[0] + 1)
        self.rows += len(batch.points)
        return batch.points


def open_files(paths: Iterable[str | Path], options: ReadOptions) -> Iterator[PointFile]:
    """Each file in turn. Where the options name no fields, those of the first file hold for the rest."""
    for path in paths:
        file = PointFile(path, options)
        options = replace(options, fields=file.fields)
        yield file


def _unbracket(chunk: bytes) -> bytes:
    """Lines that are JSON arrays as lines of a table, so that their columns can be picked in the same way."""
    return b"\n".join([line.strip(b"[] \t") for line in chunk.split(b"\n")])


def _first_lines(head: bytes) -> list[str]:
    lines = head.split(b"\n", _HEAD_LINES)[:-1]
    return [line.decode() for line in lines[: max(_FEW_LINES, head.count(b"\n", 0, _HEAD_BYTES))]]
