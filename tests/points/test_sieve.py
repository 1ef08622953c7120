"""What the bulk paths take must be what the same lines give one by one."""

import random
import struct

import numpy as np
import pytest

from peerd.points import text
from peerd.points.cells import SPACES
from peerd.points.schema import Schema, default_fields
from peerd.points.sieve import sift_arrays, sift_table
from peerd.points.table import Table
from peerd.points.text import TextReader

NUMBERS = [
    "1",
    "-2.5",
    "0",
    "30.25",
    "1e3",
    "-4E-2",
    "+7",
    "1e+2",
    " 8",
    "9 ",
    "-200",
    "07",
    "-003.5",
    "1e-05",
    "1.007",
]
UNUSUAL = [
    *(
        "",
        " ",
        "NA",
        " na",
        "?",
        "-",
        "- ",
        "nan",
        "null",
        "true",
        "inf",
        "x0",
        "x1",
        "é",
        "\ufeff1",
        "1\xa02",
        "\x0c1",
    ),
    *(".", ".5", "5.", "007", "1.2.3", "1,5", "1.234", "1 2", "1-", "(1)", "--1", "+", "+-1", "1+1", "e", "1e", "1_0"),
    *("00", "-00", "+07", "0" * 12 + "1", "1 07", "- 07", "--07", "1-07", "1e 05", "0.", "00.05", "07-", " -01", "0 0"),
    *("1e999", "9" * 20, "-0", "1/2", "\t", "\0", "1\0", "[", "]", "[1]", "[1", "2]", "{", '{"x0":1}', " [1", ";", "|"),
    *('"', '""', '"1"', '"NA"', '"-"', ' "1"', '  "1"', '"1" ', '"1"2', '1"2"', '"1"""', '"""1"', '"1,5"', '"a; b\t|"'),
]


def outcome(reader, chunks):
    batches = [reader.read(chunk) for chunk in chunks]
    records = []
    for batch in batches:
        faults = {place: fault for fault, places in batch.rejects.items() for place in places}
        points = iter(batch.points.tolist())
        records += [faults.get(place) or next(points) for place in range(batch.records)]
    return records


def check(monkeypatch, lines, schema, **options):
    lines = [line.encode() + b"\n" for line in lines]
    monkeypatch.setattr(text, "_LEAST_SIFTED", 1 << 30)
    alone = outcome(TextReader(schema, **options), lines)
    monkeypatch.setattr(text, "_LEAST_SIFTED", 0)
    assert outcome(TextReader(schema, **options), [b"".join(lines)]) == alone, (lines, options)


def some_cells(rng, count, share):
    count = max(count + rng.choice([0] * 14 + [-1, 1]), 0)
    return [rng.choice(UNUSUAL if rng.random() < share else NUMBERS) for _ in range(count)]


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("separator", [",", ";", "\t", "|", "?", SPACES])
def test_tables(monkeypatch, separator, decimal, rounds=400):
    rng = random.Random(separator + decimal)
    for _ in range(rounds):
        used, spare, share = rng.randint(1, 4), rng.choice([0, 0, 0, 1, 2]), rng.choice([0.05, 0.2, 0.6])
        columns = tuple(rng.sample(range(used), rng.randint(1, used)))
        schema = Schema(default_fields(len(columns)), missing=(-200,))
        table = Table(schema.fields, columns, used + spare, spare, separator, decimal, rng.choice(["", decimal, ".,"]))
        lines = []
        for _ in range(rng.randint(1, 6)):
            cells = [cell.replace(".", decimal) if cell in NUMBERS else cell for cell in some_cells(rng, used, share)]
            lines.append(separator.join(cells + [""] * rng.randint(0, spare)))
        check(monkeypatch, lines, schema, table=table)


@pytest.mark.parametrize("objects", [False, True])
def test_json(monkeypatch, objects, rounds=2000):
    rng = random.Random(0)
    for _ in range(rounds):
        schema = Schema(default_fields(rng.randint(1, 3)))
        lines = []
        for _ in range(rng.randint(1, 6)):
            cells = some_cells(rng, schema.dim, rng.choice([0, 0.3]))
            cells = [f'"x{index}":{cell}' for index, cell in enumerate(cells)] if objects else cells
            shape = rng.choice(["[%s]"] * 8 + [" [%s] ", "\t[%s]", "[%s", "%s]", "[%s],", "[[%s]]", "%s", "%.0s"])
            lines.append((shape.replace("[", "{").replace("]", "}") if objects else shape) % ",".join(cells))
        check(monkeypatch, lines, schema, keys=schema.fields)


def test_a_line_of_json_does_not_pass_for_a_row(monkeypatch):
    table = Table(("x",), (1,), 3)
    check(monkeypatch, ["a,1,b", "[1,2,3]", " [1,2,3]", "\ufeff[1,2,3]", "[a],2,b"], Schema(("x",)), table=table)


def test_a_very_long_quoted_cell(monkeypatch):
    check(monkeypatch, ["a,1", f'"{"a" * 200_000}",2'], Schema(("x",)), table=Table(("x",), (1,), 2))


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('"a, ""b""",+1.5,"2"', {}),
        ("a; 1,5;2;;", {"separator": ";", "decimal": ",", "spare": 2}),
        ("a;1,5;2", {"separator": ";", "decimal": ",", "spare": 2}),
        ("  a \t15e-1   2 ", {"separator": SPACES}),
        ("a [m],01.5,2.", {}),
        ("a,001.5,02", {}),
    ],
)
def test_usual_lines_are_taken_in_bulk(line, options):
    table = Table(("x", "y"), (2, 1), 3 + options.get("spare", 0), **options)
    rows, odd = sift_table(f"{line}\noops\n{line}\n".encode(), table)
    assert (rows.tolist(), odd) == ([[2, 1.5]] * 2, {1: b"oops"})


def test_numbers_are_rounded_as_python_rounds_them():
    rng = random.Random(0)
    doubles = [value for value in struct.unpack("2000d", rng.randbytes(16_000)) if np.isfinite(value)]
    cells = [form % value for value in doubles for form in ("%r", "%.25e")]
    cells += [str(rng.getrandbits(64)) for _ in range(500)] + [str(-rng.getrandbits(63)) for _ in range(500)]
    cells += ["9007199254740993", "9007199254740993.0000000001", "2.4703282292062328e-324", "1e-999"]
    expected = [[float(cell)] for cell in cells]
    for rows, odd in (
        sift_arrays("".join(f"[{cell}]\n" for cell in cells).encode(), 1),
        sift_table("".join(f"{cell}\n" for cell in cells).encode(), Table(("x",), (0,), 1)),
    ):
        assert (rows.tolist(), odd) == (expected, {})
