import numpy as np
import pandas as pd
import pytest

from peerd.errors import InputError
from peerd.points.arrays import check
from peerd.points.schema import Schema

XY = Schema(("x", "y"))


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
