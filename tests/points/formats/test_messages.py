import json
import random

import msgpack
import pytest

from peerd.errors import InputError
from peerd.points.files import PointFile
from peerd.points.records import find
from peerd.points.schema import Schema
from tests.points.doors import filed, reasons, streamed

POINTS = [[21.5, 55], [-3, 60.5]] * 10
FIELDS = ("temp", "humidity")

SHAPES = {
    "Tasmota": '{{"Time":"2026-03-01T10:00:00","AM2301":{{"Temp":{},"Humidity":{}}},"TempUnit":"C"}}\n',
    "The Things Stack": '{{"uplink":{{"decoded":{{"temp":{},"humidity":{}}},"rx":[{{"rssi":-5}},{{"rssi":-9}}]}}}}\n',
    "Telegraf's JSON": '{{"metrics":[{{"fields":{{"temp":{},"humidity":{}}},"name":"room","tags":{{}}}}]}}\n',
    "values in objects": '{{"temp":{{"value":{},"unit":"C"}},"humidity":{{"humidity":{}}}}}\n',
    "the top comes first": '{{"cpu":{{"temp":70}},"temp":{},"humidity":{}}}\n',
    "not finite elsewhere": '{{"temp":{},"humidity":{},"a":nan,"b":-inf,"c":NaN,"d":-Infinity,"e":"nan"}}\n',
    "no line ends": '{{"temp":{},"humidity":{},"note":"}}{{"}}',
    "time and record": '[1772359200,{{"temp":{},"humidity":{}}}]\n',
    "line protocol": 'my\\ room,host=a\\,b temp={},humidity={},n=3i,note="temp=1, humidity=2" 1772359200000000000\n',
    "topic, then JSON": 'home/living room {{"battery":90,"temp":{},"humidity":{}}}\n',
    "labelled": "10:00:01 -> Temp: {} °C  Heat index: 30  Humidity: {}%\n",
    "units in names": "Temp (C): {}, Humidity [%]: {}\n",
    "measurement as a field": "temp,room=a value={},humidity={}\n",
    "logfmt": 'level=info temp={} humidity={} msg="all well"\n',
    "wrapped": '{{"temp": {},\n "inner": {{"humidity": {}}}}}\n',
    "a longer name beside the field": "INFO Temp: {}, Dew point temp: 5, Humidity: {}\n",
    "form": "temp={}&humidity={}\n",
    "a tag named as a field": "room,temp=high temp={},humidity={}\n",
    "serial plotter": "temp:{},humidity:{}\n",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_device_is_read_the_same_through_every_door(shape, tmp_path):
    text = "".join(SHAPES[shape].format(*point) for point in POINTS)
    assert streamed(text, FIELDS)[0] == streamed(text, FIELDS, 1)[0] == streamed(text, FIELDS, body=True)[0] == POINTS
    assert filed(tmp_path / "log", text, FIELDS)[0] == POINTS
    assert filed(tmp_path / "log", text, FIELDS[::-1])[0] == [point[::-1] for point in POINTS]
    assert filed(tmp_path / "log", text, FIELDS[:1])[0] == [point[:1] for point in POINTS]


def test_a_name_is_a_key_then_a_path_then_a_key_at_any_depth():
    record = json.dumps({"PM2.5": 1, "PM2": {"5": 9}, "a": {"t": 2, "v": [8, 4]}, "b": {"t": 9, "deep": {"u": 3}}})
    assert streamed(record, ("PM2.5", "A.T", "u", "a.v.1"))[0] == [[1, 2, 3, 4]]
    assert streamed(record, ("deep.u",))[0] == [[3]]
    assert "t fits several keys" in reasons(streamed(record, ("t",))[2])[0]
    assert "b is an object" in reasons(streamed(record, ("b",))[2])[0]


def test_nested_numbers_become_the_fields_where_none_are_named(tmp_path):
    points, _, file = filed(tmp_path / "log", SHAPES["Tasmota"].format(1, 2), ())
    assert (file.fields, points) == (("AM2301.Temp", "AM2301.Humidity"), [[1, 2]])
    points, _, file = filed(tmp_path / "log", "m b=1,ab=2,a=3 1772359200\n", ())
    assert (file.fields, points) == (("m.b", "m.ab", "m.a"), [[1, 2, 3]])


def test_other_measurements_and_topics_are_no_fault_of_a_field(tmp_path):
    text = "cpu,host=a idle=9 1\nmem,host=a used=5i 1\ndisk,host=a used=7i 1\nhome/door 1\n"
    points, labels, receipt = streamed(text, ("mem.used",), label_field="host")
    assert (points, labels, set(reasons(receipt))) == ([[5]], ["a"], {"it has none of the peer's fields"})
    assert filed(tmp_path / "log", "a/x 1\na/y 9\na/x/state 2\n", ("x",))[0] == [[1], [2]]
    assert "set `hold`" in reasons(streamed("a/x 1\n")[2])[0]


@pytest.mark.parametrize("noise", ["tele/plug/LWT Online\n", "load 4096 len 12\n"])
def test_records_are_found_among_many_other_lines(tmp_path, noise):
    text = (noise * 5 + 'tele/hall/SENSOR {"x":1,"y":2}\n') * 3
    assert filed(tmp_path / "log", text)[0] == streamed(text)[0] == [[1, 2]] * 3


def test_a_name_of_several_words_is_a_field():
    assert streamed("Dew point temp: 5, Temp: 21\n" * 20, ("dew_point_temp", "temp"))[0] == [[5, 21]] * 20


@pytest.mark.parametrize("settings", [{}, {"label_field": "id", "time_field": "t"}, {"label_field": "id", "hold": 9}])
@pytest.mark.parametrize(
    "line",
    [
        "room,id={id} x={x},y={y}i,ok={word} {t}",
        "cpu,id={id} x={x} {t}\nmem,id={id} y={y} {t}\ndisk,id={id} used={y}i {t}",
        "10:00:{y:02} id={id} t={t} x={x} y={y} level={word}",
        "X: {x} °C  Y: {y}%  id: {id}",
        '{{"id":"{id}","t":{t},"x":{x}}}\n{{"id":"{id}","in":{{"x":{x},"y":{y}}}}}',
        "t,id,x,y\n{t},{id},{x},{y}" + "\n{t},{id},{x},\n{t},{id},{y},{y}" * 5,
    ],
)
def test_lines_of_one_shape_give_the_same_in_bulk_as_one_by_one(line, settings):
    draw = random.Random(0).choice
    values = {
        "id": ["a", "b-2", "007", "n" * 300],
        "x": [1.5, -2, 3e-7] * 5 + ["nan", "oops", "1e999", '"4"'],
        "y": range(60),
        "t": [1772359100, 1772359100123456789, 202603010900] * 5 + [5, "9" * 20],
        "word": ["t", "false", "info"],
    }
    text = "".join(line.format(**{key: draw(each) for key, each in values.items()}) + "\n" for _ in range(80))
    whole = streamed(text, window=20, **settings)
    assert whole == streamed(text, size=40, window=20, **settings)
    assert whole[0] or line.startswith("cpu")


def test_keys_that_never_repeat_are_not_kept():
    names = Schema(("x",)).names
    for start in range(0, 40_000, 1000):
        assert find(names, {"in": {"x": 1}} | {f"{key:0100}": 0 for key in range(start, start + 1000)}) == {0: 1}
    assert sum(map(len, [*names.plans, *names.recall.__self__])) < 15_000


def test_fluent_events_in_msgpack(tmp_path):
    time = msgpack.ExtType(0, (1_772_359_100).to_bytes(4) + bytes(4))
    data = b"".join(map(msgpack.packb, [[time, {"x": 1, "y": 2}], [[time, {}], {"x": 3, "y": 4}]]))
    assert streamed(data)[0] == filed(tmp_path / "events", data)[0] == [[1, 2], [3, 4]]
    assert filed(tmp_path / "events", fields=())[2].fields == ("x", "y")
    assert streamed(data, time_field="time", max_age=60)[2]["rejected"] == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Humidity 55.2 Temp 21.3\n" * 3, "names stand in the rows"),
        ("10:00,temp,21.3\n10:00,humidity,55.2\n" * 3, "names stand in the rows"),
        (",_time,_value,_field\n,10:00,21.3,temp\n,10:00,55.2,humidity\n", "one field a row"),
        ("home.temp 21.3 1772359200\nhome.humidity 55.2 1772359200\n" * 3, "names stand in the rows"),
        ('load{host="a"} 0.5 1772359200\n' * 3, "may be no table"),
        ("10:00,co2,400\n10:00,tvoc,30\n" * 3, "may say what was measured"),
        ("1772359200;co2;400\n1772359200;tvoc;30\n" * 3, "may say what was measured"),
        ("Dew point temp: 5\n" * 3, "only the last word of a name"),
        ("H 55.2 T 21.3\n" * 3, "may be no table"),
        ("H,55.2,T,21.3\n" * 3, "may be no table"),
        ("H: 55.2 T: 21.3\n" * 3, "none of the peer's fields"),
        ("{'temp': 21.3}\n" * 3, "not valid JSON"),
        ("10:00 read 55.2 and 21.3 today\n" * 3, "may be no table"),
    ],
)
@pytest.mark.parametrize("fields", [FIELDS, FIELDS[:1]])
def test_text_that_is_no_table_is_never_read_by_position(tmp_path, text, words, fields):
    with pytest.raises(InputError, match=words):
        filed(tmp_path / "log", text, fields)
    points, _, receipt = streamed(text, fields)
    assert (points, receipt["rejected"] >= 2) == ([], True)


@pytest.mark.parametrize("count", [1, 20])
def test_a_vector_is_the_whole_point(tmp_path, count):
    good = {"id": 7, "embedding": [1, 2.5]}
    for text in (
        (json.dumps(good) + "\n") * count,
        (json.dumps({"id": 7, "data": [{"embedding": [1, 2.5]}]}) + "\n") * count,
        "id,embedding\n" + '7,"[1, 2.5]"\n' * count,
        "id;embedding\n" + "7;[1.  2.5]\n" * count,
        msgpack.packb(good) * count,
    ):
        settings = {"vector_field": "embedding", "label_field": "id"}
        expected = [[1, 2.5]] * count, ["7"] * count
        assert streamed(text, **settings)[:2] == filed(tmp_path / "log", text, (), **settings)[:2] == expected
    receipt = streamed('{"v":[1]}\n{"v":[1,null]}\n{"v":5}\n{"w":[1,2]}\n', vector_field="v")[2]
    assert reasons(receipt) == [
        "v has 1 values, and a point needs 2",
        "y is missing",
        "v is not one list of numbers",
        "v is missing",
    ]


@pytest.mark.parametrize("count", [2, 3, 600])
def test_an_array_of_records_in_msgpack_loses_none(count):
    records = [{"x": x, "y": 2} for x in range(count)]
    events = ["tag", [[1_772_359_100, record] for record in records], {"size": count}]
    for value in records, events:
        assert streamed(msgpack.packb(value))[0] == [[x, 2] for x in range(count)]


@pytest.mark.parametrize(
    "line",
    [
        "home/{device}/{name} {value} %",
        'home/{device}/{name} {{"value": {value}}}',
        "2026-03-01T10:00:{value:02}+0100 home/{device}/{name} {value}",
        'home/{device} {{"{name}": {value}}}',
        '[03/01 10:00:{value:02}] home/{device}/sensor:{value} {{"{name}": {value}}}',
    ],
)
def test_topics_keep_partial_records_of_devices_apart(tmp_path, line):
    sent = ("a", "x", 1), ("b", "y", 20), ("b", "x", 10), ("a", "y", 2)
    text = "".join(line.format(device=device, name=name, value=value) + "\n" for device, name, value in sent)
    expected = [[10, 20], [1, 2]], ["home/b", "home/a"]
    assert streamed(text, hold=60)[:2] == filed(tmp_path / "log", text, hold=60)[:2] == expected


def test_a_short_file_of_json_that_is_cut_gives_its_whole_records_first(tmp_path):
    (path := tmp_path / "log").write_text('{"x":1,"y":2}' * 3 + '{"x":1,"y":2')
    points = []
    with pytest.raises(InputError, match="ends before its brackets close"):
        points.extend(point for chunk in PointFile(path) for point in chunk.tolist())
    assert points == [[1, 2]] * 3
