import gzip
import json
import os
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerd.errors import ConfigError, InputError
from peerd.points.files import PointFile, ReadOptions, open_files
from peerd.points.files.options import parse_columns

FIELDS = ("temp", "débit")
POINTS = [[21.5, 1040], [-3.25, 998.5], [0, 1200]]
CLEAN = "time,temp,débit\n09:00,21.5,1040\n09:01,-3.25,998.5\n09:02,0,1200\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
OBJECTS = [{"id": "17", "temp": temp, "débit": flow} for temp, flow in POINTS]

SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "padded": "# " + CLEAN.replace(",", "  \t "),
    "quoted decimal commas": "".join('"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()),
    "thousands": EUROPEAN.replace("1040", "1.040").replace("1200", "1 200,0"),
    "minus sign": CLEAN.replace("-", "−"),
    "windows": EUROPEAN.replace("\n", ";;\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "gzip": gzip.compress(CLEAN.encode()),
    "old line ends": CLEAN.replace("\n", "\r").rstrip(),
    "titles": "sep=;\nStation 4, spring 2020\nAltitude;2317\n\n" + EUROPEAN + "\n\n",
    "padded title": "Report,,\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n"),
    "repeated header": CLEAN.replace("09:01", "time,temp,débit\n09:01"),
    "line ends in a cell": CLEAN.replace("09:01", '"late,\n1,2,3\n""very"""'),
    "index column": ",temp,débit\n0,21.5,1040\n1,-3.25,998.5\n2,0,1200\n",
    "json lines": "\n".join(map(json.dumps, OBJECTS)),
    "json array": json.dumps(OBJECTS, indent=2),
    "json rows": json.dumps([FIELDS, *POINTS], ensure_ascii=False),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, **options):
        (path := tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
        return PointFile(path, ReadOptions(**options))

    return save


@pytest.mark.parametrize("form", SAVED)
def test_the_same_data_saved_another_way_gives_the_same_points(saved, form):
    file = saved(SAVED[form])
    assert (file.fields, file.read().tolist(), file.report()) == (FIELDS, POINTS, [])
    assert saved(SAVED[form], fields=("DÉBIT", "Temp")).read().tolist() == [point[::-1] for point in POINTS]


@pytest.mark.parametrize(
    ("text", "options", "points"),
    [
        ("1,5;2,5\n3,5;4\n", {}, [[1.5, 2.5], [3.5, 4]]),
        ("1,5 2,5\n3,5 4\n", {}, [[1.5, 2.5], [3.5, 4]]),
        ("a;1,5\nb;2,5\n", {}, [[1.5], [2.5]]),
        ("temp\n1,5\n2,5\n", {}, [[1.5], [2.5]]),
        ("x,y\n1,5\n2,5\n", {}, [[1, 5], [2, 5]]),
        ("1,5\n2,-5\n", {}, [[1, 5], [2, -5]]),
        ("1,5\n2,5\n", {"decimal": ","}, [[1.5], [2.5]]),
        ("1,5\n2,5\n", {"separator": ","}, [[1, 5], [2, 5]]),
        ("1,234,567\n2,345,678\n", {}, [[1, 234, 567], [2, 345, 678]]),
        ("x;y\n955;1\n1.046;2\n", {"decimal": ","}, [[955, 1], [1046, 2]]),
        ("x;y\n2,5;1.5\n3,5;2.25\n", {}, [[2.5, 1.5], [3.5, 2.25]]),
        ("x;y\n-9.7;925,2\n0.51;1.095,1\n", {}, [[-9.7, 925.2], [0.51, 1095.1]]),
        ("Report,\n,\n1.5,2\n3,4\n", {}, [[1.5, 2], [3, 4]]),
        (" Site\n 37.7 105.9 m v 1\n 1  2.5  7\n 3 -4.5  8\n", {"columns": (2, 0)}, [[7, 1], [8, 3]]),
        ("date,x\nJan 5 2020,1\nJan 6 2020,2\n", {}, [[1], [2]]),
        ("[1,2,3]\n[4,5,6]\n", {"columns": (0, 2)}, [[1, 3], [4, 6]]),
        ("a,b\n1,2\n", {"fields": ("x0", "x1")}, [[1, 2]]),
        ("7\n", {}, [[7]]),
    ],
)
def test_layouts(saved, text, options, points):
    file = saved(text, **options)
    assert (file.read().tolist(), file.report()) == (points, [])


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("1,5\n2,5\n", {}, "1,5 could be two values or one with a decimal comma"),
        ("1,5\n2,5\n", {"fields": ("x",)}, "--decimal"),
        ("1,5\n2,05\n", {"fields": ("x", "y")}, "--decimal"),
        ("1,5\n2\n3,1\n", {"fields": ("x", "y")}, "--decimal"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", {"fields": ("x", "y")}, "expected 2 values, found 4"),
        ("x;y\n955;1\n1.046;2\n", {}, "1.046 could have three decimals or be in the thousands"),
        ('x,y\n"1,046",1\n', {}, "--decimal"),
        ("x,z\n1,2\n", {"fields": ("x", "y")}, "no column is named y; there are x, z"),
        ("x,x,y\n1,2,3\n", {"fields": ("x", "y")}, "two columns are named x"),
        ("1,2,3\n", {"fields": ("x", "y")}, "it has 3 columns of numbers"),
        ("1,2,3\n", {"columns": (3,)}, "there are only 3"),
        ('{"a":1}\n', {"fields": ("x",)}, "x is missing"),
        ("x,y\n", {"fields": ("x", "y")}, "no rows"),
        ("\n\n", {}, "empty"),
        (b"PK\3\4\0\0\0\x81\x8d" * 9, {}, "cannot be read as Excel"),
        (b"BZ\3\4\0\0\0\x81\x8d" * 9, {}, "not text"),
        (gzip.compress(CLEAN.encode())[:-20], {}, "gzip"),
    ],
)
def test_a_file_that_is_unusable_or_ambiguous_says_why(saved, text, options, words):
    with pytest.raises(InputError, match=f"data: .*{words}"):
        saved(text, **options).read()


def test_pairs_of_whole_numbers_for_two_fields_are_read_with_a_note(saved):
    file = saved("1,5\n2,5\n", fields=("x", "y"))
    assert file.read().tolist() == [[1, 5], [2, 5]]
    assert "1,5 was read as two values" in file.report()[0]


def test_the_column_numbers_of_a_data_frame_are_no_point(saved):
    file = saved("0,1\n0.5,1.5\n2.5,3.5\n")
    assert file.read().tolist() == [[0.5, 1.5], [2.5, 3.5]]
    assert "taken for the columns' names" in file.report()[0]


def test_skipped_rows_are_counted_by_reason(saved):
    file = saved("at,x,y\na,1,2\nb,NA,2\nc,-200.0,2\nd,1,?\ne,1,err\nf,1\ng,3,4\nTotal,9,9\n", missing=(-200,))
    assert file.read().tolist() == [[1, 2], [3, 4]]
    assert file.skipped == {
        "x is missing": 2,
        "y is missing": 1,
        "y is not a number": 1,
        "expected 3 values, found 2": 1,
        "a last row of totals": 1,
    }
    assert "skipped 6 of 8 rows: x is missing (2, first in row 2)" in file.report()[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["ΔT", "“a”", "€", "débit", "温度", "a−b"])
def test_names_survive_above_any_amount_of_punctuation(saved, name, encoding):
    content = (f"{name};x;;;\r\n" + '"1";"-2,5";;;\r\n' * 30).encode(encoding, "replace")
    assert saved(content).fields == (name.encode(encoding, "replace").decode(encoding), "x")


def test_keys_stand_for_unnamed_fields_on_every_line(saved):
    file = saved('{"a":1.5,"b":2}\n' * 20 + '{"a":"3.5","b":4}\n', fields=("x0", "x1"))
    assert (file.read()[-1].tolist(), file.notes) == ([3.5, 4], ["the keys a, b were taken for the fields"])


def test_a_stray_quote_costs_one_row(saved):
    file = saved('at,x\na,1\n"b,2\nc,3\n"d",4\n"e,5\nf,6\n')
    assert (file.read().tolist(), file.skipped.total()) == ([[1], [3], [4], [6]], 2)


def test_error_records_do_not_choose_the_fields(saved):
    file = saved('{"attempt":1,"of":5}\n' * 2 + '{"pm":7.5,"device":"2996"}\n' * 3)
    assert (file.fields, len(file.read()), file.skipped) == (("pm",), 3, {"pm is missing": 2})


@pytest.mark.parametrize("last", ["2,5", "2.5", "2,500"])
def test_the_first_fraction_may_come_late(saved, last):
    assert saved("x;y\n" + "1;2\n" * 100_000 + f"1;{last}\n").read()[-1].tolist() == [1, 2.5]


def test_later_files_follow_the_names_of_the_first(tmp_path):
    (tmp_path / "a").write_text("x,y\n1,2\n")
    (tmp_path / "b").write_text("Y;n;X\n4;0;3\n")
    files = open_files([tmp_path / "a", tmp_path / "b"], ReadOptions())
    assert [file.read().tolist() for file in files] == [[[1, 2]], [[3, 4]]]


def test_memory_does_not_grow_with_the_file(saved):
    file = saved(gzip.compress((b"0.5,1.5," + b"word" * 50 + b"\n") * 150_000, 1))
    tracemalloc.start()
    try:
        assert sum(map(len, file)) == 150_000
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_pipe_is_read_as_it_comes():
    outlet, inlet = os.pipe()
    with os.fdopen(inlet, "wb", 0) as writer:
        writer.write(b"x;y\n1;2\n3;")
        chunks = iter(PointFile(f"/dev/fd/{outlet}"))
        os.close(outlet)
        assert next(chunks).tolist() == [[1, 2]]
        writer.write(b"4,5\n")
        assert next(chunks).tolist() == [[3, 4.5]]
    assert list(chunks) == []


@pytest.mark.parametrize("text", ["0", "3-1", "a", "1,,2", "1,1", "1-99999999999", "2-"])
def test_wrong_columns(text):
    with pytest.raises(ConfigError, match="--columns"):
        parse_columns(text)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.integers(1, 3).flatmap(
        lambda dim: st.lists(st.lists(st.integers(-300_000, 300_000), min_size=dim, max_size=dim), min_size=1)
    ),
    st.sampled_from([1, 10, 1000]),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("  ", "."), (" ", ",")]),
    st.booleans(),
)
def test_a_table_is_read_right_or_called_ambiguous(tmp_path_factory, integers, divisor, style, header):
    separator, decimal = style
    points = np.array(integers) / divisor
    lines = [separator.join(f"{value:.10g}".replace(".", decimal) for value in point) for point in points]
    path = tmp_path_factory.getbasetemp() / "table"
    path.write_text("\n".join([separator.join("abc"[: points.shape[1]])] * header + lines))
    try:
        assert PointFile(path).read().tolist() == points.tolist()
    except InputError as error:
        assert "--decimal" in str(error)
    options = ReadOptions(separator=separator[0], decimal=decimal)
    assert PointFile(path, options).read().tolist() == points.tolist()


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.text('0123,,;\t \n\n\n."-xy[]{}:#é', max_size=60), st.sampled_from([(), ("x",), ("x", "y")]))
def test_any_text_gives_points_or_a_reason(tmp_path_factory, text, fields):
    path = tmp_path_factory.getbasetemp() / "text"
    path.write_text(text)
    try:
        file = PointFile(path, ReadOptions(fields))
        assert file.read().shape == (file.rows, len(file.fields))
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
