"""Points that are already in memory: an (n, d) array, a list of records, a data frame, or the bytes of a .npy file."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from peerd import limits
from peerd.errors import InputError
from peerd.numerics import Rows
from peerd.points.batch import Batch, Record, gather
from peerd.points.columns import run_of
from peerd.points.formats.bulk import LEAST_RUN, Converter, run_by_shapes, shape_of
from peerd.points.records import ABSENT, NO_FIELD, RecordReader
from peerd.points.schema import TWICE, Schema, are_unnamed, listing
from peerd.points.values import is_marker

NPY, GZIP, PARQUET, ZIP = b"\x93NUMPY", b"\x1f\x8b", b"PAR1\x15", b"PK\3\4"  # How such files open. Excel's is a zip.


def read(schema: Schema, points: Any, labels: Any = None) -> Batch:
    """Columns and keys are matched by name. One point may be given by itself, and one label for all the points."""
    if hasattr(points, "keys") and not hasattr(points, "columns") and isinstance(next(iter(points.keys()), 0), str):
        points = dict(points)  # Also a data frame's row.
        values = list(points.values())
        firsts = [values[at] for index, at in schema.names.find(map(str, points)).items() if index < len(schema.keys)]
        if firsts and _is_list(firsts[0]) and (not schema.vector_field or _is_list(next(iter(firsts[0]), None))):
            return from_columns(schema, list(points), values, labels)
        points = [points]
    if hasattr(points, "iloc") and hasattr(points, "columns"):  # pandas, whose index often holds the time or label.
        index = [name for name in points.index.names if name not in points and schema.names.find([str(name)])]
        columns = [column for _, column in points.items()] + [points.index.get_level_values(name) for name in index]
        return from_columns(schema, [*points.columns, *index], columns, labels)
    if hasattr(points, "column_names"):  # Arrow.
        return read(schema, points.to_pydict(), labels)
    if hasattr(points, "columns"):
        return from_columns(schema, points.columns, [points[name] for name in points.columns], labels)
    if names := getattr(getattr(points, "dtype", None), "names", None):
        return from_columns(schema, names, [points[name] for name in names], labels)
    if isinstance(points, list | tuple) and points and isinstance(points[0], dict):
        return _from_records(schema, points, _each(labels, len(points)))
    return _from_rows(schema, _matrix(points, schema.fields), labels)


def from_columns(schema: Schema, names: Sequence[Any], columns: Any, labels: Any = None) -> Batch:
    found, count = schema.names.find(map(str, names)), len(schema.keys)
    nameless = are_unnamed(schema.fields) or not any(isinstance(name, str) for name in names)
    rest = [at for at in range(len(names)) if at not in (found.get(count), found.get(count + 1))]
    if nameless and len(rest) == schema.dim and not schema.vector_field and schema.named(map(str, names)) < count:
        found |= dict(enumerate(rest))
    lacking = [name for index, name in enumerate(schema.keys) if index not in found]
    unclear = [str(schema.names.wanted[index]) for index, at in found.items() if at == TWICE]
    if unclear := unclear + (lacking if not schema.hold or len(lacking) == count else []):
        present = listing([*map(str, names)])
        raise InputError(f"the data frame needs one column for {listing(unclear)}; it has {present}")
    values: list[Any]
    *values, label, time = [columns[found[index]] if index in found else None for index in range(count + 2)]
    if len(lengths := {len(column) if _is_list(column) else -1 for column in values if column is not None}) > 1:
        raise InputError("the columns differ in length")
    length, reader = lengths.pop(), RecordReader(schema)
    labels, times = _each(label if labels is None else labels, length), _each(time, length)

    def read(row: Sequence[Any], label: object, time: object) -> Record:
        if schema.hold and not schema.vector_field:  # A data frame has no other way than NaN to leave a cell empty.
            row = [ABSENT if is_marker(cell) else cell for cell in row]
        return reader.named(row, label, time) if any(v is not ABSENT for v in row) else reader.row(NO_FIELD, label)

    if (rows := _numeric(schema, values, length)) is None:
        cells = zip(*(repeat(None) if column is None else column for column in values), strict=False)
        return gather(schema, map(read, cells, labels or repeat(None), times or repeat(None)))
    run = run_of(rows, labels, times, np.flatnonzero(np.isnan(rows).all(axis=1)).tolist() if schema.hold else ())

    def read_odd(at: int) -> list[Record]:
        return [read([rows[at]] if schema.vector_field else rows[at], labels and labels[at], times and times[at])]

    return gather(schema, run.pieces(read_odd))


def _numeric(schema: Schema, columns: list[Any], length: int) -> Rows | None:
    """The columns as rows, if they hold nothing but numbers."""
    if schema.vector_field:
        vectors = columns[0] if getattr(columns[0], "ndim", 1) == 2 else list(columns[0])
        with suppress(ValueError):
            rows = np.asarray(vectors)
            if rows.shape == (length, schema.dim) and rows.dtype.kind == "f" and not schema.hold:
                return _matrix(rows, schema.fields)  # type: ignore[no-any-return]
        return None
    with suppress(ValueError):
        arrays = [np.full(length, np.nan) if column is None else np.asarray(column) for column in columns]
        if all(array.dtype.kind in "biuf" and array.ndim == 1 for array in arrays):
            return _matrix(np.column_stack(arrays), schema.fields)  # type: ignore[no-any-return]
    return None


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | dict) and getattr(value, "ndim", 1) > 0


def _each(values: Any, count: int) -> Any:
    """A list of the labels or times of so many points, or None."""
    if not _is_list(values):
        return None if values is None else [values] * count
    if len(values) != count:
        raise InputError(f"there are {len(values)} labels or times for {count} points")
    if hasattr(values, "dt") and hasattr(values.dt, "to_pydatetime"):  # pandas is slow to make its own kind of time.
        return list(values.dt.to_pydatetime())
    is_time = getattr(getattr(values, "dtype", None), "kind", "") == "M"  # NumPy would turn it into a bare count.
    return values.tolist() if hasattr(values, "tolist") and not is_time else list(values)


def _from_records(schema: Schema, records: Sequence[Any], labels: Any) -> Batch:
    reader = RecordReader(schema)
    if labels or len(records) < LEAST_RUN:
        return gather(schema, map(reader.read, records, labels or repeat(None)))
    run = run_by_shapes(schema, records, lambda record: shape_of(schema, record, Converter, closed=False))
    return gather(schema, run.pieces(lambda at: [reader.read(records[at])]))


def _from_rows(schema: Schema, rows: Any, labels: Any) -> Batch:
    if labels is None and rows.dtype.kind == "f":
        return Batch(rows)
    reader, labels = RecordReader(schema), _each(labels, len(rows))
    if rows.dtype.kind != "f":
        return gather(schema, map(reader.row, rows, labels or repeat(None)))
    batch = gather(schema, run_of(rows, labels).pieces(lambda at: [reader.row(rows[at], labels[at])]))
    return replace(batch, partial=False)


def _matrix(points: Any, fields: tuple[str, ...]) -> Any:
    """An (n, d) array, without a copy where possible. It holds floats, unless some values are text or objects."""
    try:
        rows = np.asarray(points.astype(float).filled(np.nan) if hasattr(points, "filled") else points)
    except ValueError:
        raise InputError(f"the points differ in length; each needs {len(fields)} values") from None
    if rows.ndim == 1 and rows.dtype == object and len(rows) and all(map(_is_list, rows)):
        return _matrix(list(rows), fields)  # A data frame's column of lists.
    if rows.ndim == 1 and (len(fields) == 1 or len(rows) in (0, len(fields))):
        rows = rows.reshape(-1, len(fields))
    if rows.ndim != 2 or rows.shape[1] != len(fields):
        raise InputError(f"expected points of shape (n, {len(fields)}) for {listing(fields)}, found {rows.shape}")
    if rows.dtype.kind not in "biufOUS":
        raise InputError(f"expected real numbers, found {rows.dtype}")
    return rows if rows.dtype in (np.float32, np.float64) or rows.dtype.kind in "OUS" else rows.astype(float)


def load_npy(file: str | io.BytesIO) -> Any:
    """Its values are not copied. NumPy would pass over the further arrays that repeated calls of `save` leave."""
    try:
        if isinstance(file, str):
            array = np.load(file, mmap_mode="r", allow_pickle=False)
            more = Path(file).stat().st_size > array.offset + array.nbytes
        else:
            file.seek(0)
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, by_columns, kind = read_header(file)
            data = file.getbuffer()[file.tell() :]
            array = np.frombuffer(data, kind, math.prod(shape)).reshape(shape, order="F" if by_columns else "C")
            more = len(data) > array.nbytes
    except Exception as error:  # NumPy lets through whatever a damaged header makes Python's own parser raise.
        raise InputError("the .npy file is damaged or cut short, or holds Python objects") from error
    if more:
        raise InputError("the .npy data goes on after its array; join the arrays, or send each by itself")
    return np.atleast_1d(array)


class NpyReader:
    """The file is held whole, since it may have been saved a column at a time."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._file = io.BytesIO()
        self._size = 0

    @property
    def buffered(self) -> int:
        return self._size

    def feed(self, data: bytes) -> Iterator[Batch]:
        self._size += self._file.write(data)
        if self._size > limits.MAX_BODY_BYTES:
            raise InputError(f"a .npy file may have {limits.MAX_BODY_BYTES:,} bytes; `peerd feed` reads larger ones")
        return iter(())

    def end(self) -> Iterator[Batch]:
        array, step = load_npy(self._file), self.schema.batch_records
        step = max(step, self.schema.dim) if array.ndim == 1 else step  # It may be a single point.
        # Each part is copied, so that whoever keeps it does not keep the whole file.
        yield from (read(self.schema, array[at : at + step].copy()) for at in range(0, len(array), step))
        self._file, self._size = io.BytesIO(), 0
