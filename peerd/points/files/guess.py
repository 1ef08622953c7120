"""The reader that suits a text, judged from its first lines."""

import re
from dataclasses import replace
from typing import NamedTuple

from peerd.errors import InputError
from peerd.points.files.columns import pick_columns, pick_keys, vector_fields
from peerd.points.files.layout import Layout, find_decimal, find_layout
from peerd.points.files.options import ReadOptions
from peerd.points.formats import messages
from peerd.points.formats.headers import LONG_FORM, NAMES_IN_ROWS, ONE_FIELD_A_ROW
from peerd.points.formats.lines import Lines, mend
from peerd.points.formats.table import SPACES, Table, row_span
from peerd.points.formats.text import TextReader
from peerd.points.records import split_vector, unwrap
from peerd.points.schema import are_unnamed, listing
from peerd.points.values import number

HEAD_LINES = 200  # The layout is judged from this many lines…
HEAD_BYTES = 1 << 16  # …or from fewer long ones,…
FEW_LINES = 8  # …but from at least these.
_METRIC = re.compile(r"[^\W\d][\w-]*[.{][^\W\d]")  # As Graphite and Prometheus name the value that follows.


class Guess(NamedTuple):
    reader: TextReader
    first_rows: str  # The head without its title and header. The reader has yet to read them.
    fields: tuple[str, ...]
    notes: list[str]  # Choices that the user should hear of.
    layout: Layout | None = None


def guess(head: str, rest: Lines, options: ReadOptions, more: bool = False) -> Guess:
    """`rest` has cut `head` into lines, and will cut what follows. With `more`, a longer head can be had."""
    lines = head.split("\n", HEAD_LINES)
    tail = [lines.pop()] if len(lines) > HEAD_LINES else []
    count = max(FEW_LINES, head.count("\n", 0, HEAD_BYTES) + 1)
    filled = [bare for line in lines[:count] if (bare := mend(line)[1].strip())]
    if not filled:
        raise InputError("it is empty")
    wanted = replace(options, fields=()) if are_unnamed(options.fields) else options
    parsed = [(line, message.value) for line in filled if (message := messages.parse(line, wanted))]
    values = [value for line, value in parsed if line.startswith(("[", "{"))]
    if any(isinstance(value, dict) or (isinstance(value, list) and dict in map(type, value)) for value in values):
        return _of_messages(head, rest, options, [value for _, value in parsed])
    bracketed = sum(type(value) is list for value in values) * 2 > len(filled)
    if bracketed:
        options = replace(options, separator=",", decimal=".")
        lines = [line.strip("[] \t") for line in lines]
    rows, starts = _rows(lines, count)
    notes: list[str] = []
    named = replace(options, fields=()) if options.columns else options
    layout = find_layout(rows, named, options.separator, options.decimal, notes)
    headed = layout.named is not None or (layout.header_fits and layout.width > 1 and layout.separator != SPACES)
    if layout.header is not None and isinstance(dict(parsed).get(rows[layout.header].strip()), dict):
        headed = False  # Line protocol whose measurement is named as the field can pass for a header.
    named_lines = sum(isinstance(value, dict) for _, value in parsed) if wanted.fields else 0  # As in a device's log.
    is_table = headed or bracketed or options.columns or options.separator
    mostly = parsed and len(parsed) * 2 >= sum(not line.startswith("#") for line in filled)
    if not is_table and (mostly or named_lines > 2):
        return _of_messages(head, rest, options, [value for _, value in parsed])
    if layout.named is None and not options.columns:
        _refuse_other_text(layout, wanted)
    if not layout.score and filled[0].startswith("{"):
        raise InputError(f"its first line is {messages.NOT_JSON}")
    if not layout.score and (layout.named is None or (more and len(rows) < FEW_LINES and not options.vector_field)):
        raise InputError("no numbers were found in its first lines")
    if layout.names and not any(name and number(name) is None for name in layout.names):
        notes.append(f"the first line ({listing(layout.names, 3)}) was taken for the columns' names")
    fields, table = _table(layout, options)
    reader = TextReader(replace(options, fields=fields), rest, replace(table, bracketed=bracketed))
    return Guess(reader, "\n".join(lines[starts[layout.start] :] + tail), fields, notes, layout)


def _of_messages(head: str, rest: Lines, options: ReadOptions, values: list[object]) -> Guess:
    if options.columns:
        raise InputError("its records have keys, not column positions; pick them with --fields")
    records = [record for value in values for each in unwrap(value) for record in _objects(each)]
    keys = pick_keys(options, records)
    notes = [f"the keys {listing(keys)} were taken for the fields"] if options.fields not in ((), keys) else []
    return Guess(TextReader(replace(options, fields=keys), rest), head, options.fields or keys, notes)


def _objects(value: object) -> list[dict[object, object]]:
    return [item for item in (value[-1:] if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _rows(lines: list[str], count: int) -> tuple[list[str], list[int]]:
    """The first rows, of which some may span lines, and the line at which each starts."""
    rows, starts = [], [0]
    while (at := starts[-1]) < min(count, len(lines)):
        starts.append(at + (row_span(lines, at) or 1))
        rows.append(mend(" ".join(lines[at : starts[-1]]))[1])
    return rows, starts


def _refuse_other_text(layout: Layout, wanted: ReadOptions) -> None:
    """Where words say what the numbers are, their positions do not."""
    if LONG_FORM.search(",".join(layout.names)):
        raise InputError(str(ONE_FIELD_A_ROW))
    cells = {cell.strip(" :=") for row in layout.rows[layout.start :] for cell in row}
    if layout.score and wanted.named(cells | {word for cell in cells for word in re.split(r"[./{]", cell)}):
        raise InputError(str(NAMES_IN_ROWS))
    captioned = all(column - 1 in layout.words for column in layout.numeric)
    doubtful = captioned and layout.width > 3
    if layout.separator == SPACES:
        doubtful = captioned or any(layout.words) or any(map(_METRIC.match, cells))
    if doubtful and layout.numeric and not layout.names:
        raise InputError(
            "it has words among its numbers and no header, so it may be no table. "
            "Write each record as name=value pairs or JSON, or pick by position with --columns."
        )
    if not layout.names and _has_one_field_a_row(layout):
        raise InputError(
            "it has no header, and the word before each row's number may say what was measured. "
            "Pivot the table so that each field has a column, or pick by position with --columns."
        )


def _has_one_field_a_row(layout: Layout) -> bool:
    """As `10:00,co2,400` and `10:00,tvoc,30` have. A number in the first column may be the time."""
    values = [column for column in layout.numeric if column]
    if len(values) != 1 or values[0] - 1 not in layout.words:
        return False
    words = [row[values[0] - 1] for row in layout.rows[layout.start :] if len(row) == layout.width]
    return 1 < len(set(words)) < len(words)


def _table(layout: Layout, options: ReadOptions) -> tuple[tuple[str, ...], Table]:
    width, spare = layout.shape()
    fields, columns = pick_columns(options, layout.names, layout.numeric, width)
    table = Table(columns, width, spare, layout.separator, options.decimal or "", layout.names)
    rows = [row for row in layout.rows[layout.start :] if table.fits(row)]
    if options.vector_field:
        return vector_fields(options, [split_vector(row[columns[0]]) for row in rows]), replace(table, marks=".")
    cells = [[row[column] for row in rows] for index, column in columns.items() if index < len(fields)]
    return fields, replace(table, marks=table.marks or find_decimal(cells, table.separator))
