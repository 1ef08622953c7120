"""Lines of text into batches. A line is a row of a table, a header, or a message that names its own values.

What a line gives may depend on the lines before it, but never on where the text was cut.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from peerd.errors import InputError
from peerd.points.batch import Batch, Fault, Record, gather
from peerd.points.formats import headers, messages
from peerd.points.formats.bulk import json_run
from peerd.points.formats.lines import Lines, mend
from peerd.points.formats.table import Table, row_span
from peerd.points.records import ABSENT, NO_FIELD, RecordReader, unwrap, wrong_length
from peerd.points.schema import Schema
from peerd.points.values import MAYBE_GROUPED, MISSING, TWO_READINGS, formatted_number, is_marker, number

_SINGLE_LINES = 256  # In one batch. They take microseconds each, and the caller pauses only between batches.
_LEAST_RUN = 8  # Of lines read in bulk. After a shorter run, the next few dozen are read sooner one by one.
_MOST_TOTALS = 4
_TOTALS = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
_HTTP = re.compile(r"[A-Z-]+ \S+ HTTP/\d")
_OTHER_SEPARATOR = Fault("values must be separated by commas, unless a header that names the fields comes first")
_OTHER_HEADER = Fault("text that is neither a point nor a header with the peer's fields")


class TextReader:
    """Until a header or `table` says otherwise, a row has the fields in order, with commas between them."""

    def __init__(self, schema: Schema, lines: Lines, table: Table | None = None) -> None:
        self.schema = schema
        self._lines = lines
        self._records = RecordReader(schema)
        self._table = table or Table(dict(enumerate(range(schema.dim))), schema.dim)
        self._positional = table is None
        self._first = table is None  # Whether no line has come yet.
        self._sample: list[str] | None = None  # The first good row under the last header.
        self._unusable: Fault | None = None  # Set by a header that lacks a field.
        self._waiting: list[str] = []  # From a line whose quote is still open.
        self._totals: list[Record] = []  # Rows that are totals unless a good row comes next.

    @property
    def buffered(self) -> int:
        return self._lines.buffered + sum(map(len, self._waiting))

    def feed(self, data: bytes) -> Iterator[Batch]:
        for text in self._lines.feed(data):
            yield from self.read(text)

    def end(self) -> Iterator[Batch]:
        yield from self.read(self._lines.end(), last=True)
        if self._totals:
            yield gather(self.schema, self._end_table())

    def read(self, text: str, last: bool = False) -> Iterator[Batch]:
        """Whole lines."""
        text, self._waiting = "\n".join([*self._waiting, text]), []
        lines = text.split("\n")
        if self._table.bracketed:
            lines = [line.strip("[] \t") for line in lines]
        lines = list(filter(None, lines))
        pieces: list[Any] = []
        at = bulk_from = singles = count = streak = 0
        most = size = self.schema.batch_records
        while at < len(lines):
            if at >= bulk_from and (run := self._run(lines, at, size, text)) is not None:
                if len(run):
                    pieces += self._release_totals() + (run if isinstance(run, list) else [run])
                at, count, streak = at + len(run), count + len(run), streak + len(run)
                whole, size = len(run) == size, min(2 * streak + 4 * _LEAST_RUN, most)  # Long tries waste work.
                if not whole:
                    bulk_from, streak = at + (1 if streak >= _LEAST_RUN else 4 * _LEAST_RUN), 0
            else:
                if (span := 1 if self._positional else row_span(lines, at)) is None and not last:
                    self._waiting = lines[at:]
                    break
                line, at = " ".join(lines[at : at + (span or 1)]), at + (span or 1)
                for record in self._line(line):
                    pieces.append(record)
                    if (singles := singles + 1) >= min(most, _SINGLE_LINES):
                        yield gather(self.schema, pieces)
                        pieces, singles, count = [], 0, 0
            if count >= most:
                yield gather(self.schema, pieces)
                pieces, singles, count = [], 0, 0
        if pieces:
            yield gather(self.schema, pieces)

    def _run(self, lines: list[str], at: int, size: int, text: str) -> Any:
        """The usual lines from here on, as rows or a list of records. None if it is no use to look for any."""
        schema, only_fields = self.schema, self._table.width == self.schema.dim
        stop = min(at + size, len(lines))
        if schema.hold or self._first or stop - at < _LEAST_RUN:
            return None
        if only_fields and lines[at].startswith(("[", "{") if schema.plain else "{"):
            return json_run(lines[at:stop], self._records)
        if not (schema.plain and self._sample) or self._unusable:
            return None
        rows = self._table.rows(lines[at:stop], text)
        while len(rows) and _is_total(self._table.split(lines[at + len(rows) - 1]) or []):
            rows = rows[:-1]
        return rows

    def _end_table(self) -> list[Record]:
        return [total._replace(values=Fault("a last row of totals")) for total in self._release_totals()]

    def _release_totals(self, keep: int = 0) -> list[Record]:
        cut = max(len(self._totals) - keep, 0)
        released, self._totals = self._totals[:cut], self._totals[cut:]
        return released

    def _line(self, line: str) -> Iterator[Record]:
        if "\0" in line:
            torn, line = mend(line)
            yield from (*self._end_table(), Record(Fault("the line is cut short by NUL bytes"))) if torn else ()
        line = line.lstrip("\ufeff")
        if not (bare := line.strip()):
            return
        first, self._first = self._first, False
        if first:
            refuse_http(bare)
        is_json = bare.startswith(("[", "{"))
        cells = None if is_json and self._table.width == self.schema.dim else self._table.split(line)
        record = self._row(cells)
        if cells and not isinstance(record.values, Fault):
            self._sample = self._sample or cells
            if _is_total(cells):
                self._totals.append(record)
                yield from self._release_totals(keep=_MOST_TOTALS)
            else:
                yield from (*self._release_totals(), record)
            return
        yield from self._end_table()
        in_table = cells and not self._positional and self._table.fits(cells)
        if (is_json or not in_table) and (message := messages.parse(bare, self.schema)):
            yield from (self._records.read(value, message.label, message.time) for value in unwrap(message.value))
        elif fault := self._misfit(line, cells or [], record.values, first):
            yield record._replace(values=messages.NOT_JSON if is_json and not in_table else fault)

    def _row(self, cells: list[str] | None) -> Record:
        table, schema = self._table, self.schema
        if cells is None:
            return Record(Fault("a quote is not closed"))
        if self._unusable or not table.fits(cells):
            return Record(self._unusable or wrong_length(len(cells), table.used))
        if self._positional:
            values: list[Any] = [cell if cell.strip() else ABSENT for cell in cells] if schema.hold else [*cells]
            label = time = None
        else:
            columns = map(table.columns.get, range(len(schema.names.wanted)))
            *values, label, time = [None if column is None else cells[column] for column in columns]
            if schema.hold:
                values = [value if str(value or "").strip() else ABSENT for value in values]
        if schema.hold and all(value is ABSENT for value in values):
            return self._records.row(NO_FIELD, label)
        if not table.marks and table.separator != "," and (fault := self._find_marks(values)):
            return self._records.row(fault, label)
        read = self._records.row if self._positional else self._records.named
        return read(values, label, time, self._table.marks or ".,")

    def _find_marks(self, values: list[object]) -> Fault | None:
        """The first fraction shows the decimal mark. A point is presumed, except between semicolons."""
        semicolons = self._table.separator == ";"
        doubt = None
        for name, cell in zip(self.schema.keys, (str(value).strip() for value in values), strict=True):
            clear = not MAYBE_GROUPED.fullmatch(cell)
            if "," in cell and (clear or semicolons) and formatted_number(cell, ",") is not None:
                self._table = replace(self._table, marks=",.")
                return None
            if semicolons and "." in cell and clear and number(cell) is not None:
                self._table = replace(self._table, marks=".,")
                return None
            doubt = doubt or (Fault(TWO_READINGS, name) if semicolons and not clear else None)
        return doubt

    def _misfit(self, line: str, cells: list[str], fault: Fault, first: bool) -> Fault | None:
        """The fault of a line that is no good row, or None if it is a header."""
        table, opening = self._table, self._positional and self._sample is None
        found = headers.header(line, self.schema, table, opening)
        if found is headers.NAMES_IN_ROWS:
            return fault if fault.problem == MISSING else found
        if isinstance(found, Table):
            self._sample = self._sample if found is table else None
            self._table, self._positional, self._unusable = found, False, None
            return None
        # A line that names only some fields ends a table if it comes first, or if its rows could pass for the table's.
        if found and (opening or (len(set(cells)) == table.width and not any(map(is_marker, cells[1:])))):
            self._unusable = found
            return None
        if self._sample and table.names and headers.starts_another_table(cells, table, self._sample):
            self._unusable = headers.OTHER_TABLE
            return None
        if self._positional and fault.field is None and (";" in line or "\t" in line):
            return _OTHER_SEPARATOR
        if first and cells and not any(is_marker(cell) or number(cell) is not None for cell in cells):
            return _OTHER_HEADER
        return fault


def _is_total(cells: list[str]) -> bool:
    return bool(_TOTALS.fullmatch(next(filter(None, map(str.strip, cells)), "")))


def refuse_http(line: str) -> None:
    """Any web page can make a browser post to the ingest socket, and the request's body would be read as points."""
    if _HTTP.match(line):
        raise InputError("this is the ingest socket, which does not speak HTTP; use the peer's HTTP address")
