"""Many values at once. Each means what `values` says; any that is unusual is left to be read there, by itself."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import repeat, starmap
from operator import getitem
from typing import Any

import msgspec
import numpy as np

from peerd import limits
from peerd.numerics import Floats, Rows
from peerd.points.batch import Run
from peerd.points.values import to_label, to_time

UNDECODABLE = (msgspec.DecodeError, ValueError, TypeError, RecursionError, OverflowError, OSError)

_floats = msgspec.json.Decoder(list[float]).decode
EMPTY = 9e22  # It stands in for an empty cell. A true value of this size is read by itself, and so loses nothing.


def attempt(convert: Callable[[Any], Any], items: Iterable[Any], filler: Any = None) -> tuple[list[Any], list[int]]:
    """The results, with the `filler` for each item that does not convert, and the places of those.

    >>> attempt(int, "1a2")
    ([1, None, 2], [1])
    """
    results: list[Any] = []
    failed: list[int] = []
    rest = map(convert, items)
    while True:
        try:
            results.extend(rest)  # It keeps what came before an error.
            return results, failed
        except UNDECODABLE:
            failed.append(len(results))
            results.append(filler)


def as_rows(records: Iterable[Sequence[float]], dim: int) -> Rows:
    """This takes half the time of `numpy.array`."""
    return np.frombuffer(b"".join(starmap(struct.Struct(f"{dim}d").pack, records))).reshape(-1, dim)


def numbers(text: str, mark: str = ".", separator: str = "\n") -> Floats:
    """Of the cells between separators and line ends, with NaN for all but plain numbers with this decimal `mark`.

    msgspec reads long fractions four times as fast as `float` or `numpy.loadtxt`, but only as JSON spells them.

    >>> numbers("1,5;;2.5\\n,5;1_0;NA", ",", ";").tolist()
    [1.5, nan, nan, 0.5, nan, nan]
    """
    for other in {".", ",", "_"} - {mark, separator}:
        text = text.replace(other, "x")
    for old, new in ((mark or ".", "."), (separator, ","), ("\n", ",")):
        text = text.replace(old, new)
    try:
        found = _packed(_floats(f"[{text}]") or [math.nan])
    except msgspec.DecodeError:
        text = f",{text},".replace(",,", f",{EMPTY},").replace(",,", f",{EMPTY},")[1:-1]
        try:
            found = _packed(_floats(f"[{text}]"))
        except msgspec.DecodeError:
            found = _packed(attempt(float, text.split(","), math.nan)[0])
    return np.where(empty, math.nan, found) if (empty := found == EMPTY).any() else found


def _packed(values: list[float]) -> Floats:
    return np.frombuffer(struct.pack(f"{len(values)}d", *values))


def with_nan(rows: Rows) -> list[int]:
    return list(dict.fromkeys((np.flatnonzero(np.isnan(rows)) // rows.shape[1]).tolist()))


def run_of(rows: Rows, labels: Any = None, times: Any = None, odd: Iterable[int] = ()) -> Run:
    """`labels` and `times` have a value for each row. The rows for which one is bad are `odd` too."""
    labels, bad_labels = (None, []) if labels is None else _labels(labels)
    times, bad_times = (None, []) if times is None else _times(times)
    return Run(rows, labels, times, sorted({*odd, *bad_labels, *bad_times}))


def _labels(values: Sequence[Any]) -> tuple[list[str | None], list[int]]:
    with suppress(TypeError, UnicodeError):
        texts: list[Any] = list(map(str.strip, values))
        "".join(texts).encode()
        if max(map(len, texts), default=0) <= limits.MAX_LABEL_CHARS:
            return texts if all(texts) else [text or None for text in texts], []
    return attempt(to_label, values)


def _times(values: Sequence[Any]) -> tuple[Floats, list[int]]:
    seconds = _usual_times(values)
    others = np.flatnonzero(np.isnan(seconds)).tolist()
    seconds[others], failed = attempt(to_time, [values[at] for at in others], math.nan)
    return seconds, [others[at] for at in failed]


def _usual_times(values: Sequence[Any]) -> Floats:
    """With NaN for the others."""
    kinds = set(map(type, values))
    if kinds == {str} and set(map(getitem, values, repeat(slice(4, 5)))) - {""} == {"-"}:
        values, kinds = attempt(datetime.fromisoformat, values)[0], {datetime}
    if kinds == {datetime}:
        return np.array(attempt(datetime.timestamp, values, math.nan)[0])
    if kinds == {str} and (text := "\n".join(values)).count("\n") < len(values) and text.isascii():
        counts = numbers(text)
    else:
        counts = np.array(attempt(float, values if kinds <= {int, float} else [None] * len(values), math.nan)[0])
    units = np.select([counts < 1e11 * unit for unit in (1, 1e3, 1e6, 1e9)], [1, 1e3, 1e6, 1e9], math.nan)
    may_be_dates = (units == 1e3) & ((counts < 2.1e11) | (counts >= 1.9e13))  # As 202603011000 is.
    return np.where((counts < 0) | may_be_dates, math.nan, counts / units)
