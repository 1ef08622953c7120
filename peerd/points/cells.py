"""One line of a table into cells, and one cell into a number."""

import csv
import re
import unicodedata

MARKERS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
SPACES = " "  # As a separator, any run of spaces and tabs.

MAYBE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # Three decimals, or in the thousands?
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019 ])\d{3}(?:\1\d{3})*((?!\1)[.,]\d*)?")  # The mark; a fraction.
_NEGATIVE = re.compile(r"\((\d.*)\)|(\d.*)-")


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


def number(cell: str, decimal: str = ".") -> float | None:
    """The cell's value, if it is a plain number.

    >>> number(" 1,5", ","), number("1,5"), number("1_0")
    (1.5, None, None)
    """
    if not cell.isascii():
        cell = _normal(cell)
    if "_" in cell or (decimal == "," and "." in cell):
        return None
    try:
        return float(cell.replace(decimal, "."))
    except ValueError:
        return None


def formatted_number(cell: str, decimal: str, marks: str) -> float | None:
    """The cell's value as a spreadsheet may show it, in a file with the decimal `marks`, of which `decimal` is usual.

    >>> [formatted_number(cell, ",", ",") for cell in ("1.234,5", "1.234", "1.5", "(2,5)", "1 234-")]
    [1234.5, 1234.0, None, -2.5, -1234.0]
    >>> [formatted_number(cell, ",", ".,") for cell in ("1.5", "1.234", "1.234,5")]
    [1.5, None, 1234.5]
    """
    cell = _normal(cell).strip()
    if cell.endswith((")", "-")) and (match := _NEGATIVE.fullmatch(cell)):
        cell = "-" + (match[1] or match[2])
    if (value := number(cell, decimal)) is not None:
        return value
    if match := _GROUPED.fullmatch(cell):
        if match[1] in marks and not match[2]:
            return None
        cell = cell.replace(match[1], "")
    for mark in marks:
        if (value := number(cell, mark)) is not None:
            return value
    return None


def _normal(cell: str) -> str:
    """With ASCII for wide digits, fixed spaces and the minus sign, unless that would turn 10² into 102."""
    if cell.isascii() or any(char.isnumeric() and not char.isdecimal() for char in cell):
        return cell
    return unicodedata.normalize("NFKC", cell).replace("−", "-")


def is_marker(cell: str) -> bool:
    return cell.strip().lower() in MARKERS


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
