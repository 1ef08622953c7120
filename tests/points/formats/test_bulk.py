import json
import math
from random import Random

import msgpack
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerd.points.formats import arrays
from peerd.points.formats.bulk import run_by_shapes, shape_of
from peerd.points.intake import Intake
from peerd.points.schema import Schema
from tests.points.doors import NOW, streamed, unpacked

KEYS = "x", "X", "y", "id", "a", "value", "metrics", 'q"', "0"


def made_up(random, depth=0):
    if depth == 3 or (depth and random.random() < 0.5):
        return random.choice([1, 2.5, 3, 4.5, -7, 8, "5", None, True, [6, 7]])
    if depth and random.random() < 0.2:
        return [made_up(random, depth + 1) for _ in range(random.randrange(3))]
    return {key: made_up(random, depth + 1) for key in random.sample(KEYS, random.randint(1, 4))}


def altered(random, value):
    if isinstance(value, dict):
        kept = {key: altered(random, inner) for key, inner in value.items() if random.random() > 0.02}
        return kept | (made_up(random) if random.random() < 0.02 else {})
    if isinstance(value, list):
        return [altered(random, inner) for inner in value] * random.choice([1] * 10 + [0, 2])
    return made_up(random, 1) if random.random() < 0.02 else value


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.randoms(use_true_random=True),
    st.sampled_from([("x",), ("x", "y"), ("a.x",), ("a.0", "y")]),
    st.sampled_from([{}, {}, {"label_field": "id"}, {"vector_field": "a"}]),
)
def test_records_give_the_same_in_bulk_as_one_by_one(random, fields, options):
    shapes = [made_up(random) for _ in range(100)]
    usual = next((shape for shape in shapes if streamed(json.dumps(shape), fields, **options)[0]), shapes[0])
    text = "".join(json.dumps(each) + "\n" for each in [usual] * 2 + [altered(random, usual) for _ in range(20)])
    assert streamed(text, fields, **options) == streamed(text, fields, size=20, **options)


@pytest.mark.parametrize("stranger", [{"other": {"x": 9}}, {"gateways": [{"rssi": 1, "x": 9}]}])
def test_a_nested_record_is_read_by_itself_where_a_name_could_fit_twice(stranger):
    records = [{"up": {"X": 1, "y": {"value": 2}}, "gateways": [{"rssi": -5}] * count} for count in (1, 3, 0)]
    lines, schema = list(map(json.dumps, [*records * 3, records[0] | stranger, records[0]])), Schema(("X", "y"))
    run = run_by_shapes(schema, lines, lambda line: shape_of(schema, json.loads(line), msgspec.json.Decoder))
    assert (run.odd, run.rows[:9].tolist(), run.rows[10].tolist()) == ([9], [[1, 2]] * 9, [1, 2])


@pytest.mark.parametrize("options", [{}, {"label_field": "id", "time_field": "t"}, {"label_field": "id", "hold": 9}])
def test_objects_and_msgpack_give_the_same_in_bulk_as_one_by_one(options):
    schema, draw = Schema(("x", "y"), **options), Random(0).choice
    values = [1.5, 2, -3.0] * 8 + [math.nan, None, True, "4", [1], {"value": 5}]
    shapes = ("x", "y", "id", "t"), ("X", "y", "note"), ("y", "id")
    records = [{key: draw(values) for key in draw(shapes)} for _ in range(300)]
    intake, other = Intake(schema), Intake(schema)
    alone = unpacked([other.admit(arrays.read(schema, [record]), NOW) for record in records])
    assert len(alone[0]) > 50
    assert unpacked([intake.admit(arrays.read(schema, records), NOW)]) == alone
    assert streamed(b"".join(map(msgpack.packb, records)), **options)[:2] == alone
