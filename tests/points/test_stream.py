import json
import math
import struct
import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerd import limits
from peerd.points.schema import Schema, default_fields
from peerd.points.stream import Stream

XY = Schema(("x", "y"))
seeded = settings(derandomize=True, deadline=None, max_examples=120, database=None)


def parse(*pieces, schema=XY, **options):
    """(points, whether each record was accepted, receipt)"""
    stream = Stream(schema, 2000, **options)
    batches = [batch for piece in pieces for batch in stream.feed(piece)] + list(stream.end())
    points = [point for batch in batches for point in batch.points.tolist()]
    return points, [accepted for batch in batches for accepted in batch.mask().tolist()], stream.receipt()


def cut(data, places):
    places = sorted(place % (len(data) + 1) for place in places)
    return [data[start:stop] for start, stop in zip([0, *places], [*places, len(data)], strict=True)]


def packed(*values):
    return b"".join(map(msgpack.packb, values))


def ext(rows, kind=2):
    return msgpack.ExtType(kind, np.asarray(rows, f"<f{4 * kind}").tobytes())


def reasons(receipt):
    return {error["record"]: error["reason"] for error in receipt["errors"]}


FORMS = {
    "csv": b"1,2\n3.5,-4\n",
    "no last line end": b"1,2\n3.5,-4",
    "as saved": b'\xef\xbb\xbf"1", "2"\r\n\r\n  +3.50 ,-4.\r\n \r\n',
    "old line ends": b"1,2\r3.5,-4\r",
    "header": 'when,Y,note, x\n09:00,2,"a, é",1\n09:01,-4,,3.5\n'.encode(),
    "trailing commas": b"x,y,,\n1,2,,\n3.5,-4\n",
    "two headers": b"x,y\n1,2\ny,x\n-4,3.5\n",
    "brackets in a column": b"at,x,y\n[09:00],1,2\n{b},3.5,-4\n",
    "json arrays": b"[1,2]\n [3.5, -4e0]\n",
    "json objects": b'{"y":2,"x":1,"tags":{"a":[1]}}\n{"X":"3.5","y":-4,"other":NaN}\n',
    "mixed lines": b'1,2\n{"x":3.5,"y":-4}\n',
    "msgpack points": packed([1, 2], {"y": -4, "x": 3.5, "id": "a"}),
    "msgpack batches": packed(ext([1, 2], 1), None, ext([]), ext([3.5, -4])),
    "msgpack long heads": b"\xc8\0\x10\2"
    + struct.pack("<2d", 1, 2)
    + b"\xc9\0\0\0\x08\1"
    + struct.pack("<2f", 3.5, -4),
}
BODIES = {
    "one line": b"[[1,2],[3.5,-4]]",
    "indented": json.dumps([{"x": 1, "y": 2, "s": '],\\"{\\'}, [3.5, -4]], indent=2).encode(),
    "indented objects": b'{\r\n "x": 1,\r\n "y": 2\r\n}\r\n{\n "x": 3.5,\n "y": -4\n}',
}


@pytest.mark.parametrize(
    ("form", "body"), [(form, False) for form in FORMS] + [(form, True) for form in FORMS | BODIES]
)
def test_every_form_gives_the_same_points_wherever_it_is_cut(form, body):
    data = (FORMS | BODIES)[form]
    receipt = {"accepted": 2, "rejected": 0, "errors": [], "fields": ["x", "y"], "window": 2000}
    for pieces in [cut(data, range(len(data))), *(cut(data, [place]) for place in range(len(data)))]:
        assert parse(*pieces, body=body) == ([[1, 2], [3.5, -4]], [True, True], receipt)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("NaN,1", "x is missing"),
        ("1,", "y is missing"),
        ("1,NA", "y is missing"),
        ("1,-inf", "y is infinite or beyond ±1e30"),
        ("1e999,1", "x is infinite or beyond ±1e30"),
        ("1.1e30,1", "x is infinite or beyond ±1e30"),
        ("1,1.2.3", "y is not a number"),
        ("1_0,1", "x is not a number"),
        ("1 2,1", "x is not a number"),
        ("10²,1", "x is not a number"),
        ('"1,500",1', "x could have three decimals or be in the thousands"),
        ('"1,1', "a quote is not closed"),
        ("1,2,3", "expected 2 values, found 3"),
        ("1,2,", "expected 2 values, found 3"),
        ("1,5;2,5", "separated by commas"),
        ("1,2 kW", "y is not a number; leave out the unit kW"),
        ("[1,null]", "y is missing"),
        ("[1,[2]]", "y is not a number"),
        ("[1,2", "not valid JSON"),
        ("[1," + "9" * 5000 + "]", "y is infinite or beyond ±1e30"),
        ('{"x":1}', "y is missing"),
        ('{"x":Infinity,"y":1}', "x is infinite or beyond ±1e30"),
        ('{"x":1,"y":2,"z":' + "[" * 32 + "]" * 32 + "}", "nested more than 32 deep"),
        ("[" * 100_000, "nested more than 32 deep"),
    ],
    ids=lambda value: value[:24],
)
@pytest.mark.parametrize("good", ["5,6", "[5,6]", '{"x":5,"y":6}'])
def test_a_bad_line_is_rejected_alone(line, reason, good):
    points, mask, receipt = parse(f"{good}\n{good}\n\n{line}\n{good}\n".encode())
    assert (points, mask) == ([[5, 6]] * 3, [True, True, False, True])
    assert reason in reasons(receipt)[3]


@pytest.mark.parametrize(
    "value",
    [[1], [1, math.nan], [1, b"2"], {"x": 1}, {1: 2}, "text", 7, ext([1, 2, 3]), msgpack.ExtType(9, b"")],
    ids=str,
)
def test_a_bad_msgpack_value_is_rejected_alone(value):
    assert parse(packed([1, 2], value, ext([3, 4])))[:2] == ([[1, 2], [3, 4]], [True, False, True])


@pytest.mark.parametrize("kind", [1, 2])
def test_markers_and_bounds_hold_in_either_precision(kind):
    schema = Schema(("x", "y"), missing=(-9999.9,), bounds={"y": (-math.inf, 0.1)})
    stream = Stream(schema, 10)
    (batch,) = stream.feed(packed(ext([[-9999.9, 0], [-9e29, 0.1], [1, 0.2], [math.inf, 5]], kind)))
    assert batch.mask().tolist() == [False, True, False, False]
    assert batch.rejected_by_field() == {"x": 2, "y": 1}
    assert reasons(stream.receipt())[3] == "y is out of bounds"


@pytest.mark.parametrize("dim", [1, 1536])
def test_narrow_and_wide_points_keep_every_bit(dim):
    schema = Schema(default_fields(dim))
    rows = (1e9 + np.random.default_rng(0).normal(size=(6, dim))).tolist()
    objects = [dict(zip(schema.fields, row, strict=True)) for row in rows]
    for data in (
        "\n\n".join(",".join(map(repr, row)) for row in rows).encode(),
        "\n".join(map(json.dumps, rows)).encode(),
        "\n".join(map(json.dumps, objects)).encode(),
        packed(*rows[:2], *objects[2:4], ext(rows[4:])),
    ):
        assert parse(data, schema=schema)[:2] == (rows, [True] * 6)


def test_no_row_fits_a_header_that_lacks_a_field():
    points, _, receipt = parse(b"y,z\n1,2\n3,4\n")
    assert (points, reasons(receipt)) == ([], {1: "x is not in the header", 2: "x is not in the header"})


def test_a_quoted_comma_does_not_stand_in_for_a_lost_cell():
    assert parse(b'a,b,x,y\nq,r,1,2\n"q,r",3,4\n')[:2] == ([[1, 2]], [True, False])


def test_the_receipt_lists_the_first_errors_and_counts_all():
    _, _, receipt = parse(b"1,2\n1,a\n,2\n" * 20_000)
    assert (receipt["accepted"], receipt["rejected"]) == (20_000, 40_000)
    assert list(reasons(receipt)) == [2, 3, 5, 6, 8, 9, 11, 12, 14, 15]


def test_nil_asks_for_the_totals_so_far():
    stream = Stream(XY, 10)
    batches = stream.feed(packed(None, [1, 2], None, [3, 4]))
    assert [msgpack.unpackb(stream.encoded_receipt())["accepted"] for batch in batches if batch.asks] == [0, 1]


@pytest.mark.parametrize("data", [b"s3cret\r\n1,2\n", b"\xef\xbb\xbfs3cret\nx,y\n1,2", packed("s3cret", [1, 2])])
def test_the_token_comes_first(data):
    for place in range(len(data)):
        assert parse(*cut(data, [place]), token="s3cret")[:2] == ([[1, 2]], [True])


@pytest.mark.parametrize(
    "data", [b"1,2\n", b"s3cre\n1,2\n", b"s3cret2", b"s" * 999, packed([1, 2]), packed("s3c", None)]
)
def test_without_the_token_nothing_is_taken_or_told(data):
    points, _, receipt = parse(data, token="s3cret")
    assert (points, receipt["fields"]) == ([], [])
    assert "token" in receipt["error"]
    assert "s3c" not in str(receipt)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n1,2\n", "does not speak HTTP"),
        ("1,2\n".encode("utf-16"), "UTF-16"),
        (b"1" * (limits.MAX_LINE_BYTES + 1), "a line is longer"),
        (b"\xc9\x7f\xff\xff\xff\x01", "a msgpack value is longer"),
        (b"\xdd\x7f\xff\xff\xff", "a msgpack value is longer"),
        (b"\x91" * 5000, "nested"),
        (b"\x92\xc1", "not valid msgpack"),
    ],
    ids=lambda value: value[:12],
)
def test_a_stream_that_cannot_be_framed_is_refused_at_once(data, reason):
    stream = Stream(XY, 10)
    assert sum(len(batch.points) for piece in (data, b"\n1,2\n") for batch in stream.feed(piece)) == 0
    assert reason in stream.receipt()["error"]
    assert stream.buffered == 0


@pytest.mark.parametrize("data", [packed([1, 2], ext([[3, 4]] * 99))[:-1], b"[[1,2],[3,4"])
def test_a_torn_end_is_reported_and_what_came_before_is_kept(data):
    points, _, receipt = parse(data, body=True)
    assert points == [[1, 2]]
    assert "ends" in receipt["error"]


@pytest.mark.parametrize("size", [1000, 100_003, 1 << 21])
def test_a_long_batch_is_not_held_whole(size):
    rows = np.arange(600_000.0).reshape(-1, 3)
    rows[150_000] = np.nan
    data = packed(ext([1, 2, 3]), msgpack.ExtType(2, bytes(300_001)), ext(rows), [4, 5, 6])
    stream, batches = Stream(Schema(default_fields(3)), 10), []
    for start in range(0, len(data), size):
        batches += stream.feed(data[start : start + size])
        assert stream.buffered <= 1 << 14
    expected = np.vstack([[1, 2, 3], np.delete(rows, 150_000, axis=0), [4, 5, 6]])
    assert np.array_equal(np.concatenate([batch.points for batch in batches]), expected)
    assert list(reasons(stream.receipt())) == [2, 150_003]


@pytest.mark.parametrize("dim", [1, 16])
def test_long_runs_of_single_points_among_other_values(dim):
    rows = np.random.default_rng(0).normal(size=(9000, dim)).tolist()
    values = rows.copy()
    values[70] = rows[70] = [1] * dim
    values[5000], values[8000] = [math.nan] * dim, [0.5] * (dim + 1)
    points, _, receipt = parse(*cut(packed(*values), [1, 40_001]), schema=Schema(default_fields(dim)))
    assert points == rows[:5000] + rows[5001:8000] + rows[8001:]
    assert list(reasons(receipt)) == [5001, 8001]


def test_short_bad_lines_cost_no_memory_for_wide_points():
    tracemalloc.start()
    try:
        _, _, receipt = parse(b"?\n" * 10_000, schema=Schema(default_fields(limits.MAX_DIM)))
        assert tracemalloc.get_traced_memory()[1] < 20 * limits.MIB
    finally:
        tracemalloc.stop()
    assert receipt["rejected"] == 10_000


CUTS = st.lists(st.integers(0, 999), max_size=6)
WORDS = [
    *'0123456789,,,,\n\n\n\r .-+e"[]{}:\\xy;',
    "NaN",
    "null",
    "x,y\n",
    "y,a,x\n",
    '{"x":1,"y":2}',
    "[1,2]",
    "é",
    "1,2\n",
]
TEXT = st.lists(st.sampled_from(WORDS), max_size=40).map(lambda words: "".join(words).encode())
SCALARS = st.floats() | st.integers(-9, 9) | st.none() | st.booleans() | st.text(max_size=3)
VALUES = st.lists(SCALARS, max_size=3) | st.dictionaries(st.sampled_from("xyz"), SCALARS) | SCALARS
EXTS = st.builds(msgpack.ExtType, st.integers(0, 3), st.sampled_from([0, 8, 16, 24, 256]).map(bytes))
PACKED = st.builds(lambda values, tail: packed([1, 2], *values) + tail, st.lists(VALUES | EXTS), st.binary(max_size=9))


@settings(seeded, max_examples=600)
@given(TEXT | PACKED | st.binary(), CUTS, st.booleans())
def test_any_bytes_give_sound_points_and_the_cuts_change_nothing(data, places, body):
    points, mask, receipt = parse(data, body=body)
    assert all(abs(value) <= 1.0000001e30 for point in points for value in point)
    assert (receipt["accepted"], receipt["rejected"]) == (len(points), mask.count(False))
    assert parse(*cut(data, places), body=body) == (points, mask, receipt)


@seeded
@given(st.lists(st.tuples(st.floats(), st.floats()), min_size=1), CUTS)
def test_exactly_the_finite_records_are_accepted(rows, places):
    mask = [all(abs(value) <= 1e30 for value in row) for row in rows]
    expected = [list(row) for row, good in zip(rows, mask, strict=True) if good]
    for data in (
        "".join(f"{x!r},{y!r}\n" for x, y in rows).encode(),
        ("y,at,x\n" + "".join(f'"{y!r}",noon, {x!r}\n' for x, y in rows)).encode(),
        "\n".join(json.dumps({"x": x, "y": y}) for x, y in rows).encode(),
        json.dumps(rows, indent=1).encode(),
        packed(*rows),
        packed(ext(rows)),
    ):
        assert parse(*cut(data, places), body=True)[:2] == (expected, mask)
