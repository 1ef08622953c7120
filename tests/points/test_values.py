import json
import math
import time
from datetime import datetime

import msgpack
import numpy as np
import pandas as pd
import pytest

from peerd.points.checks import check
from peerd.points.formats import arrays
from peerd.points.schema import Schema
from peerd.points.values import BadValueError, to_time
from tests.points.doors import filed, streamed


@pytest.mark.parametrize(
    ("value", "meaning"),
    [
        (True, 1),
        ("FALSE", 0),
        ("2.5", 2.5),
        ("(5)", -5),
        ("21.5 °C", 21.5),
        ("1_0", "x is not a number"),
        ("0x10", "x is not a number"),
        ("NA", "x is missing"),
        (None, "x is missing"),
        (math.nan, "x is missing"),
    ],
)
def test_a_value_means_the_same_through_every_door(tmp_path, value, meaning):
    expected = ([[7, 7]], [meaning]) if isinstance(meaning, str) else ([[meaning, 7], [7, 7]], [])
    rows = [[value, 7], [7, 7]]
    objects = [{"x": x, "y": y} for x, y in rows]
    for data in (
        f"x,y\n{value},7\n7,7\n",
        "\n".join(map(json.dumps, objects)),
        b"".join(map(msgpack.packb, rows)),
    ):
        points, _, receipt = streamed(data)
        assert (points, [error["reason"] for error in receipt["errors"]]) == expected
        points, _, file = filed(tmp_path / "data", data)
        assert (points, list(file.skipped)) == expected
    schema = Schema(("x", "y"))
    for given in (rows, objects, pd.DataFrame(objects)):
        batch = check(schema, arrays.read(schema, given))
        assert (batch.points.tolist(), list(map(str, batch.rejects))) == expected


def test_a_time_with_no_zone_is_local(monkeypatch):
    monkeypatch.setenv("TZ", "EST5")
    time.tzset()
    try:
        naive = [
            "2026-03-01 05:00",
            datetime(2026, 3, 1, 5),
            pd.Timestamp(2026, 3, 1, 5),
            np.datetime64("2026-03-01T05"),
        ]
        zoned = ["2026-03-01T10:00:00.000000000Z", "2026-03-01 10:00:00 UTC", pd.Timestamp("2026-03-01 11:00+01:00")]
        assert set(map(to_time, naive + zoned)) == {1_772_359_200}
    finally:
        monkeypatch.undo()
        time.tzset()


@pytest.mark.parametrize("value", ["01/02/2026", "noon", math.inf, [1], 1e25])
def test_what_is_no_time_is_not_guessed(value):
    with pytest.raises(BadValueError, match="ISO 8601"):
        to_time(value)


@pytest.mark.parametrize("time", ["20130301100000", 201303011000, 20130301100000.0, "2013/03/01 10:00"])
def test_a_date_in_digits_alone_is_no_unix_time(time):
    assert to_time(time) == to_time("2013-03-01T10:00")
