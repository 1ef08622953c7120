import io

import numpy as np
import pandas as pd
import pytest

from peerd.errors import InputError
from peerd.points import checks
from peerd.points.formats import arrays
from peerd.points.schema import Schema
from tests.points.doors import filed, streamed

XY = Schema(("x", "y"))


def check(schema, points, labels=None):
    return checks.check(schema, arrays.read(schema, points, labels))


@pytest.mark.parametrize(
    "points",
    [
        np.array([[1, 2], [np.nan, 0], [3, 4]], dtype="f2"),
        np.ma.masked_equal([[1, 2], [9, 0], [3, 4]], 9),
        [[1, 2], [None, 0], [3, 4]],
        [[1, 2], ["oops", 0], [3, 4]],
        [{"x": 1, "y": 2}, {"y": 0}, {"Y": 4, "x": 3}],
        {"y": [2, 0, 4], "x": [1, None, 3]},
        pd.DataFrame({"site": list("abc"), "Y": [2, 0, 4], "x": pd.array([1, None, 3], dtype="Int64")}),
        pd.DataFrame([[1, 2], [np.inf, 0], [3, 4]]),
    ],
)
def test_points_in_memory(points):
    batch = check(XY, points)
    assert (batch.points.tolist(), batch.rejected_by_field()) == ([[1, 2], [3, 4]], {"x": 1})


def test_one_point_or_none():
    assert check(XY, [1, 2]).points.tolist() == [[1, 2]]
    assert check(XY, pd.Series({"y": 2, "x": 1})).points.tolist() == [[1, 2]]
    assert check(XY, []).records == 0
    assert check(Schema(("x",)), [1, 2]).points.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    "points", [np.ones((2, 3)), np.ones(4), [[1, 2], [3]], np.ones((1, 2), complex), pd.DataFrame({"y": [1], "z": [2]})]
)
def test_the_wrong_shape_is_an_error(points):
    with pytest.raises(InputError):
        check(XY, points)


@pytest.mark.parametrize(("kind", "size"), [("f8", 1e-320), ("f8", 1e29), ("f4", 2.0**-140), ("f4", 1e29)])
def test_normalize_follows_the_other_checks(kind, size):
    schema = Schema(("x", "y"), missing=(1,), bounds={"x": (0, np.inf)}, normalize=True)
    batch = check(schema, np.array([[3 * size, -4 * size], [0, 0], [1, 5], [-2, 5], [0, 7]], kind))
    assert batch.points == pytest.approx(np.array([[0.6, -0.8], [0, 1]]))
    assert {str(fault)[:16]: places for fault, places in batch.rejects.items()} == {
        "every value is 0": [1],
        "x is missing": [2],
        "x is out of boun": [3],
    }


def test_a_column_of_lists_is_the_whole_point():
    schema = Schema(("x0", "x1"), vector_field="v", label_field="id")
    columns = {"id": ["a", "b", "c"], "v": [[1, 2], None, np.array([3, 4], "f4")]}
    for points in (pd.DataFrame(columns), columns, pd.DataFrame(columns).to_dict("records")):
        batch = check(schema, points)
        assert (batch.points.tolist(), batch.labels) == ([[1, 2], [3, 4]], ["a", "b", "c"])
    assert check(schema, {"id": "a", "v": [1, 2]}).points.tolist() == [[1, 2]]


def test_labels_are_one_for_each_point_or_one_for_all():
    rows = np.array([[1, 2], [np.nan, 0], [3, 4]], "f4")
    batch = check(XY, rows, np.array([7, 8, 9]))
    assert (batch.labels, batch.point_labels(), batch.points.dtype) == (["7", "8", "9"], ["7", "9"], np.float32)
    assert check(XY, pd.DataFrame(rows, columns=["x", "y"]), "hall").labels == ["hall"] * 3
    assert check(XY, rows, ["a" * 300, None, "c"]).point_labels() == ["c"]
    with pytest.raises(InputError, match="2 labels"):
        check(XY, rows, ["a", "b"])


def test_a_column_of_lists_by_itself():
    assert check(XY, pd.Series([[1, 2], np.array([3, 4])])).points.tolist() == [[1, 2], [3, 4]]


def test_the_index_of_a_data_frame_may_have_the_time_and_the_label():
    frame = pd.DataFrame({"x": [1], "y": [2], "id": ["a"], "time": [pd.Timestamp(10**18, tz="UTC")]})
    batch = check(Schema(("x", "y"), label_field="id", time_field="time"), frame.set_index(["time", "id"]))
    assert (batch.labels, batch.times.tolist()) == (["a"], [1e9])


def test_a_second_array_in_a_npy_file_is_not_dropped_in_silence(tmp_path):
    np.save(file := io.BytesIO(), np.ones((3, 2)))
    assert "goes on after its array" in streamed(file.getvalue() * 2)[2]["error"]
    with pytest.raises(InputError, match="goes on after its array"):
        filed(tmp_path / "twice.npy", file.getvalue() * 2)
