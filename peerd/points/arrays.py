"""Points that are already in memory: an (n, d) array, a list of records, or a data frame."""

from typing import Any

import numpy as np

from peerd.errors import InputError
from peerd.numerics import Rows
from peerd.points.batch import Batch, Count, Receipt, screen
from peerd.points.schema import TWICE, Schema, are_unnamed, listing, locate, locate_surely


def as_rows(points: Any, fields: tuple[str, ...]) -> Rows:
    """The points as floats, without a copy where possible. A value that is no number becomes NaN.

    A data frame's columns and a dictionary's keys are matched by name. One point may be given by itself.
    """
    if hasattr(points, "columns"):
        points = _columns(points, fields)
    elif hasattr(points, "keys") and isinstance(next(iter(points.keys()), None), str):  # Or a data frame's row.
        points = np.transpose(_values(dict(points), fields))
    elif isinstance(points, list | tuple) and points and isinstance(points[0], dict):
        points = [_values(record, fields) for record in points]
    elif hasattr(points, "filled"):  # A masked array.
        points = points.astype(float).filled(np.nan)
    try:
        rows = np.asarray(points)
    except ValueError:
        raise InputError(f"the points differ in length; each needs {len(fields)} values") from None
    if rows.ndim == 1 and (len(fields) == 1 or len(rows) in (0, len(fields))):
        rows = rows.reshape(-1, len(fields))
    if rows.ndim != 2 or rows.shape[1] != len(fields):
        raise InputError(f"expected points of shape (n, {len(fields)}) for {listing(fields)}, found {rows.shape}")
    if rows.dtype in (np.float32, np.float64):
        return rows
    if rows.dtype.kind in "biuf":
        return rows.astype(float)
    if rows.dtype.kind not in "OUS":
        raise InputError(f"expected real numbers, found {rows.dtype}")
    return np.array([_float(value) for value in rows.flat]).reshape(rows.shape)


def check(schema: Schema, points: Any) -> Batch:
    return screen(schema, as_rows(points, schema.fields))


def receipt_for(batch: Batch, schema: Schema, window: int) -> Receipt:
    count = Count()
    count.add(batch)
    return count.receipt(schema, window)


def _columns(frame: Any, fields: tuple[str, ...]) -> Any:
    names = list(frame.columns)
    places = locate(fields, map(str, names))
    nameless = are_unnamed(fields) or not any(isinstance(name, str) for name in names)
    if nameless and len(names) == len(fields) and None in places:
        return frame
    if unclear := [name for name, place in zip(fields, places, strict=True) if place in (None, TWICE)]:
        raise InputError(
            f"the data frame needs one column for {listing(unclear)}; it has {listing([*map(str, names)])}"
        )
    return frame[[names[place] for place in places if place is not None]]


def _values(record: dict[Any, Any], fields: tuple[str, ...]) -> list[Any]:
    values = list(record.values())
    return [None if place is None else values[place] for place in locate_surely(fields, map(str, record))]


def _float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan
