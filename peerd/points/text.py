"""Chunks of whole lines into batches. A line is JSON, a row of a table, a header, or blank.

What a line gives never depends on the chunk that it came in.
"""

from dataclasses import replace

from peerd.points import cells, records
from peerd.points.batch import Batch, Fault, Outcome, merge
from peerd.points.schema import TWICE, Schema, locate
from peerd.points.sieve import Sifted, all_odd, sift_arrays, sift_table
from peerd.points.table import Table

_LEAST_SIFTED = 200  # Bytes. Fewer are read sooner line by line.
_OPEN_QUOTE = Fault("a quote is not closed")
_OTHER_SEPARATOR = Fault("values must be separated by commas; `peerd feed` reads files with other separators")
_OTHER_HEADER = Fault("text that is neither a point nor a header with the peer's fields")


class TextReader:
    def __init__(self, schema: Schema, table: Table | None = None, keys: tuple[str, ...] | None = None) -> None:
        """`table` is the layout until a header says otherwise, and `keys` the fields as JSON objects spell them."""
        self.schema = schema
        self.table = table or Table(schema.fields, tuple(range(schema.dim)), schema.dim)
        self._keys = keys or schema.fields
        self._opening = table is None and keys is None
        self._unusable: Fault | None = None  # Set by a header that lacks a field.
        self._clue = cells.clue(schema.fields[0])

    def read(self, chunk: bytes) -> Batch:
        plain, odd = self._sift(chunk)
        table, unusable = self.table, self._unusable
        outcomes: dict[int, Outcome] = {}
        for place, line in odd.items():
            outcomes[place] = self._line(line)
            if self.table is not table or self._unusable != unusable:
                # The lines after a new header were sifted in vain.
                plain = plain[: place + 1 - len(outcomes)]
                outcomes.update(enumerate(map(self._line, chunk.split(b"\n")[place + 1 : -1]), place + 1))
                break
        return merge(self.schema, plain, outcomes)

    def _sift(self, chunk: bytes) -> Sifted:
        """Lines of another kind than the first come out as odd."""
        start = chunk[:64].lstrip()[:1]
        if len(chunk) < _LEAST_SIFTED or self._opening:
            return all_odd(chunk, self.schema.dim)
        if start == b"{":
            return records.sift_objects(chunk, self._keys)
        if start == b"[":
            return sift_arrays(chunk, self.schema.dim)
        return all_odd(chunk, self.schema.dim) if self._unusable else sift_table(chunk, self.table)

    def _line(self, line: bytes) -> Outcome:
        text = line.decode(errors="replace").lstrip("\ufeff")
        start = text.lstrip()[:1]
        if not start:
            return None
        opening, self._opening = self._opening, False
        if start in "[{":
            record = records.parse_json(line)
            if record is not records.NOT_JSON:
                return record if isinstance(record, Fault) else records.row_of(record, self._keys)
        row = cells.split(text, self.table.separator)
        if opening and row and self._take_header(row, opening):
            return None
        outcome = _OPEN_QUOTE if row is None else self._unusable or self.table.row(row)
        if not isinstance(outcome, Fault):
            return outcome
        if row and len(row) >= self.schema.dim and self._clue in text.casefold() and self._take_header(row, False):
            return None
        if start in "[{":
            return records.NOT_JSON
        if outcome.field is None and self.table.separator == "," and (";" in text or "\t" in text):
            return _OTHER_SEPARATOR
        if opening and row and not any(cells.is_marker(cell) or cells.number(cell) is not None for cell in row):
            return _OTHER_HEADER
        return outcome

    def _take_header(self, row: list[str], opening: bool) -> bool:
        """A header names every field. A first line of text that names only some is one too, and no row can fit it."""
        fields = self.schema.fields
        names = cells.labels(row)
        places = locate(fields, names)
        columns = tuple(place for place in places if place is not None and place != TWICE)
        if len(columns) == len(fields) and any(cells.number(name) is None for name in names):
            self._unusable = None
            table, used = self.table, cells.filled(row)
            if columns != table.columns or used != table.used or len(row) > table.width:
                self.table = replace(table, columns=columns, width=len(row), spare=len(row) - used)
            return True
        if not opening or places.count(None) == len(fields) or any(cells.number(name) is not None for name in names):
            return False
        lacking = None if None in places else TWICE
        problem = "is in the header twice" if lacking else "is not in the header"
        self._unusable = Fault(problem, fields[places.index(lacking)])
        return True
