import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.points.doors import filed, reasons, streamed

ROWS = "10:00,1,2\n" * 10
GOOD = [[1, 2]] * 10


@pytest.mark.parametrize(
    ("text", "points", "rejected"),
    [
        (f"t,x,y\n{ROWS}t,p,q\n10:00,8,9\nt,y,x\n10:00,4,3\n", [*GOOD, [3, 4]], 1),
        (f"t,x,y\n{ROWS}when,p,q\n10:00,8,9\n", GOOD, 1),
        (f"t,x,y\n{ROWS}t,x,q\n10:00,8,9\n", GOOD, 1),
        (f"t,x,y\n,°C,%\n{ROWS}10:00,error,failed\nsensor x is offline\nNA,NA,NA\n{ROWS}", GOOD * 2, 4),
        (
            "cpu: %a %b %c\n 7 8 9\n\ndisk: x y\nsda 1 2\n\ncpu: %a %b %c\n 7 8 9\n\ndisk: x y\nsda 3 4\n",
            [[1, 2], [3, 4]],
            1,
        ),
        ("--- title ---\n when x y\n2026-03-01 10:00:00 1 2\n2026-03-01 10:00:05 3 4\n", [[1, 2], [3, 4]], 0),
        (f"t,x,y\n{ROWS}" + "\0" * 2_000_000 + ROWS, GOOD * 2, 0),
        (f"t,x,y\n{ROWS}10:00,1,2\0\0\0{ROWS}", GOOD * 2, 1),
        ("t,x,y,note\na\0\0,1,2,b\0\0\n", [[1, 2]], 0),
        ("t,x,y\na,1 °C,2%\nb,3 °C,4 %\nc,70 °F,4%\nd,5 kW,4\n", [[1, 2], [3, 4]], 2),
        ("t;x;y\na;1,5;True\nb;1.046,5;false\n", [[1.5, 1], [1046.5, 0]], 0),
        ('x,y\n1.5,2\n"1,234.5",3\n(5),4\n', [[1.5, 2], [1234.5, 3], [-5, 4]], 0),
        (f't,x,y\n{ROWS}"late,\n7,8,9\nvery",3,4\n{ROWS}', [*GOOD, [3, 4], *GOOD], 0),
        (f"t,x,y\n{ROWS}mean wind high,3,4\n", [*GOOD, [3, 4]], 0),
        (f"t,x,y\n{ROWS}Total,3,4\n{ROWS}Total,20,40\nAverage:,1,2\n", [*GOOD, [3, 4], *GOOD], 2),
        (f"t,x,y\n{ROWS * 9}Total,3,4\nt,x,y\n{ROWS}Total,3,4\nExported today\n", GOOD * 10, 3),
        ("cpu: x n y\n 1 0 2\n\ndisk: p q r\nsda 7 8 9\n\n" * 10, GOOD, 10),
        (f"t,x,y\n{ROWS}\nLand,2019,2020\n{ROWS}", GOOD, 10),
        (f"t,x,y\n{ROWS},,\nSales by year\n,2020,2015\n{ROWS}".replace("\n", "\r\n"), GOOD, 12),
        (f"t,x,y\n{ROWS}\n10:00,2019,2020\nhall,2019,2020\n{ROWS}", [*GOOD, *[[2019, 2020]] * 2, *GOOD], 0),
    ],
    ids=range(20),
)
def test_a_table_is_read_the_same_on_the_socket_and_in_a_file(tmp_path, text, points, rejected):
    found, _, file = filed(tmp_path / "table", text)
    assert (found, file.skipped.total()) == (points, rejected)
    assert streamed(text)[0] == streamed(text, size=max(len(text) // 200, 1))[0] == points


def test_a_word_in_a_lone_field_starts_no_table():
    assert streamed("site,x\nhall,1\nkitchen,error\nhall,2\n", ("x",))[0] == [[1], [2]]
    assert streamed("1,2\nno,reading\n3,4\n")[0] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "points"),
    [
        ("x\n1\n2\n\nhumidity\n55\n56\n", [[1], [2]]),
        ("site,x\nhall,1\nhall,2\n\nroom,humidity\nhall,55\n", [[1], [2]]),
        ("x\n1\n2\n\nerror\n3\n", [[1], [2], [3]]),
        ("x\r\r\n1\r\r\n2\r\r\noops\r\r\n3\r\r\n", [[1], [2], [3]]),
        ("x\r\n1\r\n2\r\noops\r\n3\r\n", [[1], [2], [3]]),
    ],
)
def test_one_word_starts_a_table_after_a_gap(tmp_path, text, points):
    assert streamed(text, ("x",))[0] == streamed(text, ("x",), 1)[0] == filed(tmp_path / "t", text, ("x",))[0] == points


def test_rows_are_not_read_in_order_under_a_header_that_hints_at_another():
    points, _, receipt = streamed("humidity_pct,temp_c\n55,21\n", ("temperature", "humidity"))
    assert (points, "another order" in reasons(receipt)[0]) == ([], True)
    assert streamed("temp_c,humidity_pct\n21,55\n", ("temperature", "humidity"))[0] == [[21, 55]]


def test_a_wide_table_with_its_fields_last():
    rows = [f"s{at % 3},{at},2,3,4.5" for at in range(40)]
    rows[12], rows[15], rows[20], rows[30] = "s0", "s0,1,2,NA,4", "s0,1,2,3,4,5", "s0,1,,3,4"
    points, labels, receipt = streamed("\n".join(["id,d,a,b,c", *rows]), tuple("abcd"), label_field="id")
    good = [at for at in range(40) if at not in (12, 15, 20, 30)]
    assert (points, labels) == ([[2, 3, 4.5, at] for at in good], [f"s{at % 3}" for at in good])
    assert [error["record"] for error in receipt["errors"]] == [13, 16, 21, 31]


def test_a_mixed_unit_is_named():
    receipt = streamed("1 °C,2\n70 °F,2\n1,2 kB\n")[2]
    assert reasons(receipt) == ["x changes its unit from °C to °F", "y is not a number; leave out the unit kB"]


@pytest.mark.parametrize("name", ["אב", "عرض", "Été"])
def test_a_header_may_open_with_any_letter(name):
    assert streamed(f"{name},y\n1,2\n", (name, "y"), size=1)[0] == [[1, 2]]


CELLS = ["1"] * 30 + ["2.5"] * 30 + ["1,5", '"1,5"', "1.046", "NA", "", "a", '"a,b"', '"a', 'b"', ' "q"', "Total", "\0"]
OTHERS = ["x,y", "t;y;x", "t,p,q", "[1,2]", '{"x":1,"y":2,"t":"a"}', '{"x":true,"y":2}', "m x=1,y=2", " "]


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.randoms(use_true_random=True), st.sampled_from(",;\t "), st.sampled_from([None, "t"]))
def test_lines_give_the_same_in_bulk_as_one_by_one(random, separator, label):
    names = random.sample(["x", "y", "t"][: (width := random.choice([2, 3]))], width)
    lines = [separator.join(names)]
    for _ in range(80):
        row = separator.join(random.choices(CELLS if random.random() < 0.2 else CELLS[:60], k=width))
        lines += [random.choice(OTHERS)] * random.choice([1, 12]) if random.random() < 0.03 else [row]
    text = "\n".join(lines)
    assert streamed(text, label_field=label) == streamed(text, size=5, label_field=label)
