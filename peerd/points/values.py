"""What one value means as a number, a time or a label, whichever door and format it came through."""

import math
import re
import unicodedata
from datetime import datetime
from decimal import Decimal
from numbers import Real

import numpy as np

from peerd import limits

MISSING = "is missing"
NOT_A_NUMBER = "is not a number"
TWO_READINGS = "could have three decimals or be in the thousands"

MAYBE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MARKERS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "<na>", "nat"})
_TRUTHS = {"true": 1.0, "false": 0.0}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019 ])\d{3}(?:\1\d{3})*((?!\1)[.,]\d*)?")  # The mark; a fraction.
_NEGATIVE = re.compile(r"\((\d.*)\)|(\d.*)-")
_WITH_UNIT = re.compile(r"\s*([-+−]?[\d.,]*\d(?:[eE][-+]?\d+)?)(\s?(?:[^\W\d_]|[%°℃℉*/]){1,6}[23]?)\s*")
# Programs turn 1200 W into 1.2 kW by themselves, but they leave these units as they are.
_STEADY_UNITS = re.compile(r"\s?(%(RH)?|[°º*][CF]?|℃|℉|pp[mb]|hPa|dB[mA]?|lu?x|[µμu]g/m[³3])|\s[CF]")
# As Unix milliseconds, 20130301100000 would lie in the future, and so count as now.
_DIGITS_ALONE = re.compile(r"^((?:19|20)\d{6})(\d{4}|\d{6})(?:\.0)?$")


class BadValueError(ValueError):
    """Its message is the problem, such as `is missing`."""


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


def formatted_number(cell: str, marks: str) -> float | None:
    """The cell's value as a spreadsheet may show it, given the decimal `marks` in use, the usual one first.

    >>> [formatted_number(cell, ",") for cell in ("1.234,5", "1.234", "1.5", "(2,5)", "1 234-")]
    [1234.5, 1234.0, None, -2.5, -1234.0]
    >>> [formatted_number(cell, ",.") for cell in ("1.5", "1.234", "1.234,5")]
    [1.5, None, 1234.5]
    """
    cell = _normal(cell).strip()
    if cell.endswith((")", "-")) and (match := _NEGATIVE.fullmatch(cell)):
        cell = "-" + (match[1] or match[2])
    if (value := number(cell, marks[0])) is not None:
        return value
    if match := _GROUPED.fullmatch(cell):
        if match[1] in marks and not match[2]:
            return None
        cell = cell.replace(match[1], "")
    return next((value for mark in marks if (value := number(cell, mark)) is not None), None)


def _normal(cell: str) -> str:
    """With ASCII for wide digits, fixed spaces and the minus sign, unless that would turn 10² into 102."""
    if cell.isascii() or any(char.isnumeric() and not char.isdecimal() for char in cell):
        return cell
    return unicodedata.normalize("NFKC", cell).replace("−", "-")


def is_marker(value: object) -> bool:
    """Whether it stands for no value, as None, NaN and `NA` do."""
    return not isinstance(value, list | dict) and str(value).strip().lower() in _MARKERS


def to_number(value: object, marks: str = ".,") -> tuple[float, str]:
    """The number, which is never NaN, and the unit that was written after it.

    >>> [to_number(value) for value in (True, "false", "1,5", "21.3 °C")]
    [(1.0, ''), (0.0, ''), (1.5, ''), (21.3, '°C')]
    """
    found = None
    if isinstance(value, str):
        if (found := number(value, marks[0])) is None and not is_marker(value):
            return _from_unusual_text(value, marks)
    elif isinstance(value, float | int | Real | Decimal | np.bool_):
        found = math.inf if isinstance(value, int) and value.bit_length() > 1000 else float(value)
    if found is None or math.isnan(found):
        raise BadValueError(MISSING if found is not None or is_marker(value) else NOT_A_NUMBER)
    return found, ""


def _from_unusual_text(text: str, marks: str) -> tuple[float, str]:
    digits, unit = match.groups() if (match := _WITH_UNIT.fullmatch(text)) else (text, "")
    if unit and not _STEADY_UNITS.fullmatch(unit):
        raise BadValueError(f"{NOT_A_NUMBER}; leave out the unit {unit.strip()}")
    if (found := _TRUTHS.get(text.strip().lower(), formatted_number(digits, marks))) is None:
        raise BadValueError(TWO_READINGS if MAYBE_GROUPED.fullmatch(digits.strip()) else NOT_A_NUMBER)
    return found, unit.strip()


def to_time(value: object) -> float:
    """Unix seconds, or NaN if there is no time. One with no zone is local.

    >>> {to_time(value) for value in ("2026-03-01T11:00+01:00", "1772359200", 1772359200000, 1772359200 * 10**9)}
    {1772359200.0}
    """
    try:
        if type(value) is str and value[4:5] == "-":
            try:
                return datetime.fromisoformat(value).timestamp()
            except ValueError:
                pass
        if is_marker(value):
            return math.nan
        text = _DIGITS_ALONE.sub(r"\1T\2", str(value).strip())
        if number(text) is None:
            return datetime.fromisoformat(text.upper().replace(" UTC", "Z").replace("/", "-")).timestamp()
        seconds, _ = to_number(value)
        # From 1973 to 5138, the size of a time shows whether it counts seconds or parts of them.
        return seconds / next(unit for unit in (1, 1e3, 1e6, 1e9) if abs(seconds) < 1e11 * unit)
    except (ValueError, OverflowError, OSError, StopIteration):
        raise BadValueError("is not a time in ISO 8601 or Unix time") from None


def to_label(value: object) -> str | None:
    """
    >>> [to_label(value) for value in (" 007", 7, 7.0, "NA", "", math.nan)]
    ['007', '7', '7', 'NA', None, None]
    """
    if type(value) is str and value.isascii() and len(value) <= limits.MAX_LABEL_CHARS:
        return value.strip() or None
    if not isinstance(value, str) and is_marker(value):
        return None
    if isinstance(value, list | dict):
        raise BadValueError("is neither text nor a number")
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    if len(text) > limits.MAX_LABEL_CHARS:
        raise BadValueError(f"is longer than {limits.MAX_LABEL_CHARS} characters")
    return text.encode(errors="replace").decode() or None  # JSON can spell half of a character, and UTF-8 cannot.
