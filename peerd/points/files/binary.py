"""Files that are not text: msgpack, NumPy's .npy, Parquet and Excel's .xlsx."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import msgpack
import numpy as np

from peerd.errors import InputError
from peerd.points.batch import Batch, no_points
from peerd.points.files.columns import pick_columns, pick_keys, vector_fields
from peerd.points.files.options import ReadOptions
from peerd.points.formats import arrays
from peerd.points.formats.packed import PackedReader
from peerd.points.formats.text import TextReader

Opened = tuple[tuple[str, ...], Iterator[Batch]]  # The fields, and the records.

_PARQUET_ROWS = 4096


def fed(reader: PackedReader | TextReader, chunks: Iterable[bytes]) -> Iterator[Batch]:
    """A pipe's pause, which is an empty chunk, is passed on as an empty batch."""
    for chunk in chunks:
        yield from reader.feed(chunk) if chunk else [no_points(reader.schema.dim)]
    yield from reader.end()


def open_msgpack(head: bytes, rest: Iterator[bytes], options: ReadOptions) -> Opened:
    fields = options.fields
    if not fields:
        with _library("msgpack"):
            first = next(msgpack.Unpacker(io.BytesIO(head), strict_map_key=False), None)
        first = first[-1] if isinstance(first, list) and first else first
        if not isinstance(first, dict):
            raise InputError("its msgpack records have no names; give them with --fields")
        fields = pick_keys(options, [{str(key): value for key, value in first.items()}])
    return fields, fed(PackedReader(replace(options, fields=fields)), chain([head], rest))


def open_npy(file: str | io.BytesIO, options: ReadOptions) -> Opened:
    array = arrays.load_npy(file)
    if names := array.dtype.names:
        numeric = [at for at, name in enumerate(names) if array.dtype[name].kind in "iuf"]
        parts = (array[at : at + _PARQUET_ROWS] for at in range(0, len(array), _PARQUET_ROWS))
        return _of_columns(options, names, numeric, ([part[name] for name in names] for part in parts))
    array = array.reshape(-1, len(array) if len(array) == len(options.fields) else 1) if array.ndim == 1 else array
    if array.ndim != 2:
        raise InputError(f"its array has the shape {array.shape}, and points need two axes")
    options = replace(options, vector_field=None, hold=None)
    fields, columns = pick_columns(options, (), range(array.shape[1]), array.shape[1])
    schema = replace(options, fields=fields)
    step = schema.batch_records
    parts = (array[at : at + step].take([*columns.values()], axis=1) for at in range(0, len(array), step))
    return fields, (arrays.read(schema, part) for part in parts)


def open_parquet(file: str | io.BytesIO, options: ReadOptions) -> Opened:
    with _library("Parquet"):
        from arro3.core import DataType
        from arro3.io import read_parquet

        reader = read_parquet(file, batch_size=_PARQUET_ROWS)
        names, kinds = reader.schema.names, reader.schema.types

    def is_dense(column: Any) -> bool:
        return DataType.is_floating(column.type) and not column.null_count

    def parts() -> Iterator[list[Any]]:
        with _library("Parquet"):
            for part in reader:
                yield [column.to_numpy() if is_dense(column) else column.to_pylist() for column in part.columns]

    numeric = [at for at, kind in enumerate(kinds) if DataType.is_numeric(kind) and not names[at].startswith("__index")]
    return _of_columns(options, names, numeric, parts())


def _of_columns(options: ReadOptions, names: Sequence[str], numeric: list[int], parts: Iterator[list[Any]]) -> Opened:
    fields, places = pick_columns(options, names, numeric, len(names))
    first = list(islice(parts, 1))
    if options.vector_field:
        vectors = [vector for part in first for vector in part[places[0]][:100]]
        fields = vector_fields(options, [each.tolist() if isinstance(each, np.ndarray) else each for each in vectors])
    schema = replace(options, fields=fields)
    wanted = [schema.names.wanted[index] for index in places]
    picked = ([part[at] for at in places.values()] for part in chain(first, parts))
    return fields, (arrays.from_columns(schema, wanted, columns) for columns in picked)


def sheet_as_csv(file: str | io.BytesIO, notes: list[str]) -> Iterator[bytes]:
    """The first sheet that has cells. As text, its titles, header and totals are found as in any other table."""
    with _library("Excel"):
        from python_calamine import load_workbook

        book = load_workbook(file)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheet = next((sheet for sheet in sheets if sheet.height), None)
        if sheet and len(book.sheet_names) > 1:
            notes.append(f"of its {len(book.sheet_names)} sheets, only {sheet.name!r} was read")
        rows = (row for row in sheet.iter_rows() if set(row) != {""}) if sheet else iter(())
        while some := list(islice(rows, 1000)):
            csv.writer(text := io.StringIO()).writerows([_cell(value) for value in row] for row in some)
            yield text.getvalue().encode()


def _cell(value: object) -> object:
    """Excel has only floats, but a label such as 621 must not turn into 621.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


@contextmanager
def _library(kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(f"{kind} files need the `tables` extra: pip install 'peerd[tables]'") from error
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # For a damaged file, a library in Rust may panic, and that is no Exception.
        raise InputError(f"it cannot be read as {kind}: {error!s:.200}") from error
