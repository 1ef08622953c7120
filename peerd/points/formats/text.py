"""Lines of text into batches. A line is a row of a table, a header, or a message that names its own values.

What a line gives may depend on the lines before it, but never on where the text was cut.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import msgspec

from peerd.errors import InputError
from peerd.points.batch import Batch, Fault, Record, Run, batches, gather, no_points
from peerd.points.formats import headers, messages
from peerd.points.formats.bulk import LEAST_RUN, Shape, run_by_shapes, shape_of
from peerd.points.formats.lines import Lines, mend
from peerd.points.formats.table import Table, filled, row_span
from peerd.points.formats.template import shape_of_pairs
from peerd.points.records import ABSENT, NO_FIELD, RecordReader, unwrap, wrong_length
from peerd.points.schema import Schema
from peerd.points.values import MAYBE_GROUPED, MISSING, TWO_READINGS, formatted_number, is_marker, number

_MOST_TOTALS = 4
_CELL_BYTES = 64  # Of a short string and its place in a list.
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
        self._table = table or _in_order(schema.dim)
        self._positional = table is None
        self._first = table is None  # Whether no line has come yet.
        self._sample: list[str] | None = None  # The first good row under the last header. With none, one cell.
        self._unusable: Fault | None = None  # Set by a header that lacks a field.
        self._waiting: list[str] = []  # From a line whose quote is still open.
        self._totals: list[Record] = []  # Rows that are totals unless a good row comes next.
        self._adjacent = int(table is not None)  # Lines since the last blank one.
        self._parted = False  # Whether an empty line or row has come since the last good row.

    @property
    def buffered(self) -> int:
        """With what is kept of a header and its first row, which is a megabyte for the widest points."""
        kept = len(self._sample or ()) + 2 * len(self._table.names)
        return self._lines.buffered + sum(map(len, self._waiting)) + _CELL_BYTES * kept

    def feed(self, data: bytes) -> Iterator[Batch]:
        for text in self._lines.feed(data):
            batch = None
            for batch in self.read(text):
                yield batch
            if batch is None:  # The caller can pause only at a batch, and blank lines give none.
                yield no_points(self.schema.dim)

    def end(self) -> Iterator[Batch]:
        yield from self.read(self._lines.end(), last=True)
        if self._totals:
            yield gather(self.schema, self._end_table())

    def read(self, text: str, last: bool = False) -> Iterator[Batch]:
        """Whole lines."""
        lines = self._with_gaps(text.removesuffix("\n").split("\n") if text else [])
        if self._table.bracketed:
            lines = [line.strip("[] \t") for line in lines]
        lines, self._waiting = self._waiting + lines, []
        yield from batches(self.schema, self._pieces(lines, last))

    def _with_gaps(self, lines: list[str]) -> list[str]:
        """A blank line is kept only after two that are not, since in double-spaced text it parts nothing."""
        if all(lines):
            self._adjacent += len(lines)
            return lines
        kept = []
        for line in lines:
            if line or self._adjacent > 1:
                kept.append(line)
            self._adjacent = self._adjacent + 1 if line else 0
        return kept

    def _pieces(self, lines: list[str], last: bool) -> Iterator[Record | Run]:
        """A run reads ahead, and holds until one of its odd lines changes the table."""
        at = start = stop = retry = 0
        size, run, rules = self.schema.batch_records, None, None
        while at < len(lines):
            if run and (at >= stop or rules != (id(self._table), self._unusable)):
                # After a run that was cut short, a long one would waste work.
                run, size = None, min(2 * (at - start) + 4 * LEAST_RUN, self.schema.batch_records)
                retry = at + 4 * LEAST_RUN if at - start < LEAST_RUN else at
            if not run and at >= retry and (run := self._run(lines, at, size)):
                start, stop, table = at, at + len(run.rows), self._table
                rules = id(table), self._unusable
            if run and not (self._totals or self._parted):
                odd = bisect_left(run.odd, at - start)
                end = start + run.odd[odd] if odd < len(run.odd) else stop
                while end > at and self._may_be_total(lines[end - 1]):
                    end -= 1
                if end > at:
                    yield run.part(at - start, end - start)
                    if (at := end) == stop:
                        continue
            span = 1 if self._positional or self._is_json(lines[at]) else row_span(lines, at)
            if span is None and not last:
                self._waiting = lines[at:]
                return
            line, at = " ".join(lines[at : at + (span or 1)]), at + (span or 1)
            yield from self._line(line)

    def _run(self, lines: list[str], at: int, size: int) -> Run | None:
        """Of the next lines. None if it is no use to try."""
        schema = self.schema
        if self._first or len(lines) - at < LEAST_RUN:
            return None
        glance = lines[at : at + LEAST_RUN]
        if sum(self._is_json(line) or self._has_pairs(line) for line in glance) * 2 > LEAST_RUN:
            some = lines[at : at + size]
            return run_by_shapes(schema, some, partial(self._shape, some))
        if not self._sample or self._unusable or (schema.vector_field and not self._positional):
            return None
        return self._table.run(lines[at : at + size], schema)

    def _is_json(self, line: str) -> bool:
        """Whether it cannot be a row, whose first cell could be any text."""
        return self._table.width == self.schema.dim and line.lstrip().startswith(("[", "{"))

    def _has_pairs(self, line: str) -> bool:
        return self._positional and ("=" in line or ":" in line)

    def _shape(self, lines: list[str], line: str) -> Shape | None:
        if self._is_json(line) and (value := messages.parse_json(line)) is not messages.NOT_JSON:
            # A shape that is not closed passes over keys of any depth.
            text = "\n".join(lines) if type(value) is dict else ""
            alike = not text or min(lines)[:1] == max(lines)[:1]
            closed = messages.may_be_deep(text, len(lines) if alike else text.count("\n{") + 1)
            return shape_of(self.schema, value, msgspec.json.Decoder, closed)
        return shape_of_pairs(line, self._records) if self._has_pairs(line) else None

    def _may_be_total(self, line: str) -> bool:
        return not self._positional and _is_total(self._table.split(line) or [])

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
            self._parted = bool(self._sample and self._table.names)
            return
        first, self._first = self._first, False
        if first:
            refuse_http(bare)
        is_json = bare.startswith(("[", "{"))
        tried = self._is_json(bare) or self._has_pairs(bare)
        if tried and (message := messages.parse(bare, self.schema)):
            yield from self._end_table() if self._totals else ()
            yield from self._message(message)
            return
        cells = None if self._is_json(bare) else self._table.split(line)
        record = self._row(cells)
        if cells and self._sample and self._table.names and not self._unusable:
            self._parted |= not filled(cells)
            if self._parted and self._table.fits(cells) and headers.are_years(cells, self._sample):
                self._unusable, self._parted = headers.OTHER_TABLE, False
                yield from self._end_table()
                return
        if cells and not isinstance(record.values, Fault):
            self._sample, self._parted = self._sample or cells[: 1 if self._positional else None], False
            if _is_total(cells):
                self._totals.append(record)
                yield from self._release_totals(keep=_MOST_TOTALS)
            else:
                yield from (*self._release_totals(), record)
            return
        yield from self._end_table()
        in_table = cells and not self._positional and self._table.fits(cells)
        if not tried and (is_json or not in_table) and (message := messages.parse(bare, self.schema)):
            yield from self._message(message)
        elif fault := self._misfit(line, cells or [], record.values, first):
            yield record._replace(values=messages.NOT_JSON if is_json and not in_table else fault)

    def _message(self, message: messages.Message) -> Iterator[Record]:
        self._parted = False
        for value in unwrap(message.value):
            yield self._records.read(value, message.label, message.time)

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
        if self._sample and table.names and headers.starts_another_table(cells, table, self._sample, self._parted):
            self._unusable = headers.OTHER_TABLE
            return None
        if self._positional and fault.field is None and (";" in line or "\t" in line):
            return _OTHER_SEPARATOR
        if first and cells and not any(is_marker(cell) or number(cell) is not None for cell in cells):
            if headers.in_another_order(cells, self.schema):
                self._unusable = headers.OTHER_ORDER
                return None
            return _OTHER_HEADER
        return fault


@cache
def _in_order(dim: int) -> Table:
    """Every sender shares it."""
    return Table(dict(enumerate(range(dim))), dim)


def _is_total(cells: list[str]) -> bool:
    return bool(_TOTALS.fullmatch(next(filter(None, map(str.strip, cells)), "")))


def refuse_http(line: str) -> None:
    """Any web page can make a browser post to the ingest socket, and the request's body would be read as points."""
    if _HTTP.match(line):
        raise InputError("this is the ingest socket, which does not speak HTTP; use the peer's HTTP address")
