import json
import math

import pytest

from peerd import limits
from peerd.points.hold import Holder
from tests.points.doors import NOW, filed, reasons, streamed

HOLD = {"hold": 60, "label_field": "id", "time_field": "t", "bounds": {"y": (0, 100)}, "missing": (-200,)}


def lines(script):
    """`a:x=1@5` is a record from a, five seconds into the story."""
    records = []
    for word in script.split():
        word, _, second = word.partition("@")
        label, _, pairs = word.partition(":")
        values = {name: json.loads(value) for name, value in (pair.split("=") for pair in pairs.split(","))}
        records.append(json.dumps({"id": label, "t": NOW - 1000 + int(second or 0), **values}) + "\n")
    return "".join(records)


@pytest.mark.parametrize(
    ("script", "points", "held", "rejected"),
    [
        ("a:x=1 a:y=2 a:y=4 a:x=3", [[1, 2], [3, 4]], 2, 0),
        ("a:x=1 b:y=9 a:y=2 b:x=8", [[1, 2], [8, 9]], 2, 0),
        ("a:x=1,y=2 a:x=3,y=4", [[1, 2], [3, 4]], 0, 0),
        ("a:x=1 a:y=2 a:x=3 a:x=4 a:x=5 a:y=6", [[1, 2], [3, 2], [4, 2], [5, 6]], 2, 0),
        ("a:x=1 a:y=2 a:x=3@50 a:x=4@60 a:x=5@61 a:x=6@62", [[1, 2], [3, 2]], 4, 0),
        ("a:x=1 a:y=2@61 a:x=3@62", [[3, 2]], 2, 0),
        ("a:x=1 a:y=2 a:y=null a:x=3 a:x=4 a:y=5", [[1, 2], [4, 5]], 3, 1),
        ('a:x=1 a:y=2 a:y="error" a:x=3 a:x=4', [[1, 2]], 3, 1),
        ("a:x=1 a:y=2 a:y=101 a:x=3 a:x=4", [[1, 2]], 3, 1),
        ("a:x=1 a:y=2 b:y=NaN a:x=3 a:x=4", [[1, 2], [3, 2]], 2, 1),
        ("a:x=1 a:y=2 a:x=-200,y=101 a:x=3 a:x=4", [[1, 2]], 3, 1),
        ("a:x=1 a:y=2 a:x=null,y=null a:x=3 a:x=4", [[1, 2]], 3, 1),
        ("a:x=1 a:battery=90 a:y=2", [[1, 2]], 1, 1),
    ],
)
def test_hold(tmp_path, script, points, held, rejected):
    for size in (1, 1 << 20):
        found, _, receipt = streamed(lines(script), size=size, **HOLD)
        assert (found, receipt["held"], receipt["rejected"]) == (points, held, rejected)
    assert filed(tmp_path / "log", lines(script), **HOLD)[0] == points


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y\na,1,\nb,8,\na,,2\n",
        "id,x\na,1\nb,8\nid,y\na,2\n",
        "a/x 1\nb/x 8\na/y 2\n",
        "cpu,id=a x=1\ncpu,id=b x=8\nmem,id=a y=2i\n",
    ],
)
def test_other_formats_carry_some_fields_too(tmp_path, text):
    assert streamed(text, **HOLD)[:2] == filed(tmp_path / "log", text, **HOLD)[:2] == ([[1, 2]], ["a"])


def test_hold_forgets_the_devices_that_were_heard_longest_ago(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LABELS", 10)
    holder = Holder(2, hold=60)
    for number in range(100):
        holder.put(str(number), [1, math.nan], 0, 0)
    assert list(holder.devices) == [str(number) for number in range(90, 100)]
    holder.put("later", [1, math.nan], 1000, 1000)
    assert list(holder.devices) == ["later"]


@pytest.mark.parametrize(
    ("ages", "max_age", "late"),
    [
        ([10**8, 10**8 - 60, 10**8 - 120, 10**8 - 180, 0], None, []),
        ([0, 0, 10**8], None, []),
        ([0, 0, 0, 10**8, 0], None, [4]),
        ([100, 0, 0, 400, 701], None, [5]),
        ([1000, 0, 0, 0, 1000], None, [5]),
        ([-(10**8), -(10**8), -(10**8), 0, 301], None, [5]),
        ([61, 59, 0], 60, [1]),
    ],
)
def test_late_records(ages, max_age, late):
    text = "t,x,y\n" + "".join(f"{NOW - age},1,2\n" for age in ages)
    for size in (1, 1 << 20):
        receipt = streamed(text, size=size, window=3, max_age=max_age, time_field="t")[2]
        assert [error["record"] for error in receipt["errors"]] == late
        assert all(reason.startswith("t is late") for reason in reasons(receipt))


def test_a_record_with_no_time_counts_as_now_and_a_bad_time_is_rejected():
    receipt = streamed("1,2\n1,2\nt,x,y\n2013-03-01,1,2\nsoon,1,2\n,1,2\n", window=2, time_field="t")[2]
    assert (receipt["accepted"], [reason[:9] for reason in reasons(receipt)]) == (3, ["t is late", "t is not "])
