"""One line of a table into cells, and one cell into a number."""

import csv
import re
import unicodedata

from peerd.points.batch import MISSING, NOT_A_NUMBER, Fault

MARKERS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
SPACES = " "  # As a separator, any run of spaces and tabs.

_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} '\u2019])\d{{3}}(\1\d{{3}})*(\{mark}\d*)?")
    for mark, other in (".,", ",.")
}


def split(line: str, separator: str) -> list[str] | None:
    """The cells without their quotes, or None if a quote is left open."""
    if '"' not in line:
        return line.split(None if separator == SPACES else separator)
    if separator == SPACES:
        line = " ".join(line.split())
    reader = csv.reader([line, ""], delimiter=separator, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    return cells if reader.line_num == 1 else None


def number(cell: str, decimal: str = ".", grouped: bool = False) -> float | None:
    """The cell's value, if it is a number. With `grouped`, marks may stand between the thousands.

    >>> number(" 1,5", ","), number("1,5"), number("1.234,5", ",", grouped=True), number("1_0")
    (1.5, None, 1234.5, None)
    """
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-") if _is_plain(cell) else "text"
    if grouped and (match := _GROUPED[decimal].fullmatch(cell.strip())):
        cell = cell.replace(match[1], "")
    if "_" in cell or (decimal == "," and "." in cell):
        return None
    try:
        return float(cell.replace(decimal, "."))
    except ValueError:
        return None


def _is_plain(cell: str) -> bool:
    """Whether every digit is an ordinary one: normalising would turn 10² into 102."""
    return all(char.isdecimal() or not char.isnumeric() for char in cell)


def is_marker(cell: str) -> bool:
    return cell.strip().lower() in MARKERS


def fault_of(cell: str, field: str) -> Fault:
    return Fault(MISSING if is_marker(cell) else NOT_A_NUMBER, field)


def labels(cells: list[str]) -> list[str]:
    """The names in a header line, which may be written as a comment."""
    names = [cell.strip().lstrip("\ufeff") for cell in cells]
    if names and len(names[0]) > 1:
        names[0] = names[0].removeprefix("#").strip()
    return names


def filled(cells: list[str]) -> int:
    """How many cells there are, up to the last that is not empty."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1].strip()), 0)


def clue(field: str) -> str:
    """Letters that any header with this field contains once case-folded: a quick way to rule most lines out."""
    words = re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", field).lower())
    return words[0] if words and field.isascii() else ""
