import gzip
import io
import sys
from datetime import datetime

import numpy as np
import openpyxl
import pytest
from arro3.core import Array, DataType, Table, fixed_size_list_array
from arro3.io import write_parquet

from peerd.errors import InputError
from tests.points.doors import filed, streamed

POINTS = np.arange(12_000.0).reshape(-1, 2) / 4


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "array",
    [
        POINTS,
        np.asfortranarray(POINTS),
        POINTS.astype(">f4"),
        np.rec.fromarrays([POINTS[:, 1], POINTS[:, 0] > 0, POINTS[:, 0]], names="y,flag,x"),
    ],
)
def test_npy(tmp_path, array):
    assert filed(tmp_path / "a", npy(array))[0] == POINTS.tolist()
    assert filed(tmp_path / "b", gzip.compress(npy(array)))[0] == POINTS.tolist()
    assert streamed(npy(array), size=3000)[0] == POINTS.tolist()


def test_npy_columns_and_shapes(tmp_path):
    points, _, file = filed(tmp_path / "a", npy(np.array([[1, 2, 3], [4, 5, np.nan]], "f2")), (), columns=(2, 0))
    assert (points, file.skipped) == ([[3, 1]], {"x0 is missing": 1})
    for data, words in [
        (npy(np.ones((2, 3))), "3 columns|shape"),
        (npy(np.ones((2, 2, 2))), "shape"),
        (npy(np.array([{}, {}])), "Python objects"),
        (npy(POINTS)[:-9], "cut short"),
    ]:
        with pytest.raises(InputError, match=words):
            filed(tmp_path / "a", data)
        assert streamed(data)[2]["error"]


@pytest.fixture
def parquet(tmp_path):
    columns = {
        "site": Array(["a", "b", "c"], DataType.string()),
        "Y": Array([2, None, 6], DataType.int64()),
        "x": Array([1.0, 3.0, 5.0], DataType.float32()),
        "v": fixed_size_list_array(Array([1.0, 2.0, 3.0, 4.0, None, 6.0], DataType.float32()), 2),
    }
    write_parquet(Table.from_pydict(columns), tmp_path / "table")
    return tmp_path / "table"


def test_parquet(parquet):
    points, labels, file = filed(parquet, label_field="site")
    assert (points, labels, file.skipped) == ([[1, 2], [5, 6]], ["a", "c"], {"y is missing": 1})
    assert filed(parquet, fields=())[2].fields == ("Y", "x")
    assert filed(parquet, fields=(), vector_field="v")[0] == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="no column is named z"):
        filed(parquet, fields=("z",))
    assert "`peerd feed` reads such files" in streamed(parquet.read_bytes())[2]["error"]
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        filed(parquet, parquet.read_bytes()[:-20])


def test_the_extra_is_named_if_it_is_not_installed(parquet, monkeypatch):
    monkeypatch.setitem(sys.modules, "arro3.io", None)
    with pytest.raises(InputError, match=r"peerd\[tables\]"):
        filed(parquet)


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    sheet, when = book.create_sheet("Readings"), datetime(2026, 3, 1, 10)
    for row in (
        ["Hall 4"],
        [],
        ["room", "when", "y", "x"],
        [621, when, 2, 1.046],
        [622, when, None, 3],
        ["Total", None, 2, 4],
    ):
        sheet.append(row)
    book.save(tmp_path / "book")
    points, labels, file = filed(tmp_path / "book", label_field="room", time_field="when")
    assert (points, labels) == ([[1.046, 2]], ["621"])
    assert file.skipped == {"y is missing": 1, "a last row of totals": 1}
    assert "only 'Readings' was read" in file.report()[0]
