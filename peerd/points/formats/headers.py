"""What a line is that does not fit its table: a header with the fields, the header of another table, or a bad row."""

import re
from itertools import islice, pairwise

from peerd.points.batch import Fault
from peerd.points.formats.table import SEPARATORS, SPACES, Table, column_names, filled, split
from peerd.points.schema import TWICE, Schema, fold
from peerd.points.values import is_marker, number

OTHER_TABLE = Fault("it stands under a later header that lacks the peer's fields")
NAMES_IN_ROWS = Fault(
    "the fields' names stand in the rows, not in a header; pivot the table so that each field has a column, "
    "or write each record as name=value pairs"
)
ONE_FIELD_A_ROW = Fault("the table has one field a row, as InfluxDB exports it; pivot it so that each has a column")
OTHER_ORDER = Fault("the header does not name the peer's fields, and seems to have them in another order")
LONG_FORM = re.compile(r"\b_value\W+_field\b|\b_field\W+_value\b")

_FAILURE = re.compile(r"err|fail|time.?out|offline|invalid|unavailable|unknown|^#", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)[0-9][0-9]")
_MOST_COMPARED = 64  # Fields, each of which is held against every name.


def header(line: str, schema: Schema, table: Table, opening: bool) -> Table | Fault | None:
    """For a line that names fields, the table under it, or why its rows are of no use.

    A line that also has numbers is a header only if they are whole, as years are, and nothing was read before it.
    """
    if len(line) > schema.searched_chars:
        return None
    if LONG_FORM.search(line):
        return ONE_FIELD_A_ROW
    folded = fold(line)
    if not any(name in folded for name in islice(schema.names.folded, 64)):  # This rules most bad rows out quickly.
        return None
    separators = [mark for mark in dict.fromkeys((table.separator, *SEPARATORS)) if mark in line] or [table.separator]
    cuts = {mark: column_names(split(line.lstrip("#") if mark == SPACES else line, mark) or []) for mark in separators}
    separator = max(cuts, key=lambda mark: schema.named(cuts[mark]))
    names = cuts[separator]
    columns, count = schema.names.find(names), len(schema.keys)
    lacking = next((index for index in range(count) if index not in columns), None)
    if not schema.named(names) or all(number(name) is not None for name in names):
        return None
    numbers = [name for at, name in enumerate(names) if number(name) is not None and at not in columns.values()]
    may_open = opening and lacking is None and separator != SPACES and all(map(str.isdecimal, numbers))
    if numbers and names != table.names and not may_open:
        return NAMES_IN_ROWS
    if twice := [schema.names.wanted[index] for index, column in columns.items() if column == TWICE]:
        return Fault("is in the header twice", twice[0])
    if lacking is not None and not schema.hold:
        # Among prose, as in "x is offline", a field's name starts no table.
        return None if separator == SPACES != table.separator else Fault("is not in the header", schema.keys[lacking])
    if separator == SPACES != table.separator and not opening:
        return None
    if names == table.names:
        return table
    marks = table.marks if separator == table.separator else ""
    return Table(columns, len(names), len(names) - filled(names), separator, marks, names, table.bracketed)


def starts_another_table(cells: list[str], table: Table, sample: list[str], parted: bool) -> bool:
    """Whether these are the names of other columns, whose rows would fit this table. `sample` is a good row of it.

    A row such as `kitchen,error` or `10:00,error,error` is only a bad one, and must not cost the rows after it.
    One name where a number stood is enough only if an empty line has `parted` it from the table.
    """
    names = column_names(cells[: filled(cells)])
    if len(names) == table.used + 1 and names[0].endswith(":"):  # A caption with no column, as iostat prints it.
        names = names[1:]
    if len(names) != table.used or len(set(names)) < len(names):
        return False
    if any(number(name) is not None or (name and is_marker(name)) for name in names):
        return False
    changes = sum(_has_figures(old) - _has_figures(new) for old, new in zip(sample, names, strict=False) if new)
    least = 1 if parted and not any(map(_FAILURE.search, names)) else 2
    return changes - sum(map(_has_figures, names)) >= least or not (set(names) - {""}).isdisjoint(table.names)


def are_years(cells: list[str], sample: list[str]) -> bool:
    """Whether these are like `Country,2019,2020`, where the table's own rows have other numbers.

    >>> [are_years(row.split(","), ["a", "1.5", "2"]) for row in ("Land,2019,2020", "a,2019,7", "10:00,2019,2020")]
    [True, False, False]
    """

    def years(row: list[str]) -> list[int]:
        row = [cell.strip() for cell in row[: filled(row)] if _has_figures(cell)]
        return [*map(int, row)] if all(map(_YEAR.fullmatch, row)) else []

    found = years(cells)
    steps = {later - earlier for earlier, later in pairwise(found)}
    return len(steps) == 1 and 0 < abs(steps.pop()) <= 10 and not years(sample)


def in_another_order(cells: list[str], schema: Schema) -> bool:
    """Whether a header that lacks the fields has names like theirs in other places, as `hum_pct,temp_c` may."""
    if len(cells) != schema.dim or schema.dim > _MOST_COMPARED:
        return False
    names = [fold(name) for name in column_names(cells)]
    for place, field in enumerate(map(fold, schema.fields)):
        alike = [at for at, name in enumerate(names) if name.startswith(field[:3]) or (field[2:] and field in name)]
        if alike and place not in alike:
            return True
    return False


def _has_figures(cell: str) -> bool:
    return cell.lstrip(" +-.([")[:1].isdecimal()
