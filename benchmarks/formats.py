"""Each format through each door, beside the library that a program would read it with.

    python -m benchmarks.formats [WORD ...]    # only the rows whose name has one of the words

A figure is the processor time of this process, which holds both the sender and the peer, as the best of three. It
ends when the points are in the window. The library only turns the same bytes into an array and a list of labels.
"""

import asyncio
import io
import json
import math
import re
import socket
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from operator import itemgetter
from pathlib import Path
from unittest import mock

import msgpack
import numpy as np
import pandas as pd
from arro3.core import Array, DataType, Table
from arro3.io import read_parquet, write_parquet
from python_calamine import load_workbook

import peerd
from benchmarks.tables import row, table
from peerd.cli import group
from peerd.runtime.ingest.mqtt import Mqtt
from peerd.runtime.ingest.topics import Subscription
from tests.peers import request

RECORDS = 30_000
FIELDS = ["temp", "hum", "co2", "pm25"]
WIDE = [f"field{index}" for index in range(40)]
NAMED = {"label_field": "id", "time_field": "time"}
PAIR = re.compile(r"(\w+)=(\S+)")


def frame(labels=50, fields=FIELDS, decimals=2, records=RECORDS):
    values = np.random.default_rng(0).normal(50, 9, (records, len(fields))).round(decimals)
    seconds = int(time.time()) - 100 + np.arange(records) / 500
    ids = [f"dev-{index % labels}" for index in range(records)]
    times = np.datetime_as_string((seconds * 1000).astype("M8[ms]"), timezone="UTC")
    return pd.DataFrame({"time": times, "id": ids, **dict(zip(fields, values.T, strict=True))})


def lines(data, template):
    return "".join(template.format(*each, ns=time.time_ns()) + "\n" for each in data.itertuples(index=False)).encode()


def picked(records, fields=FIELDS):
    return np.array(list(map(itemgetter(*fields), records)), float), [record["id"] for record in records]


def from_csv(data, **options):
    with pd.option_context("mode.max_threads", 1):
        read = pd.read_csv(io.BytesIO(data), **options)
    return pd.to_datetime(read["time"], format="ISO8601") if "time" in read else read


def from_json(data, pick):
    records = list(map(json.loads, data.splitlines()))
    return np.array(list(map(pick, records))), [record["id"] for record in records]


def from_pairs(data, fields=FIELDS):
    return picked([dict(PAIR.findall(line)) for line in data.decode().replace(",", " ").splitlines()], fields)


def from_xlsx(data):
    return load_workbook(io.BytesIO(data)).get_sheet_by_index(0, load_merged_cells=False).to_python()


def csv(data, **options):
    return data.to_csv(index=False, **options).encode()


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def formats():
    """(name, settings, bytes, the library's name, its reader)"""
    data, wide, plain = frame(), frame(fields=WIDE, records=RECORDS // 4), frame(records=5 * RECORDS)[FIELDS]
    by_pandas = "pandas", from_csv
    yield "CSV", {}, csv(plain), *by_pandas
    yield "CSV, all digits", {}, csv(frame(decimals=20, records=3 * RECORDS)[FIELDS]), *by_pandas
    yield "CSV, 1% `NA`", {}, csv(plain.assign(hum=plain["hum"].mask(plain.index % 100 == 7)), na_rep="NA"), *by_pandas
    yield "CSV, label and time", NAMED, csv(data), *by_pandas
    yield "CSV, 5,000 labels", NAMED, csv(frame(5000)), *by_pandas
    yield "CSV, ever new labels", NAMED, None, *by_pandas
    yield "CSV, 40 fields", NAMED | {"fields": WIDE}, csv(wide), *by_pandas
    german = {"sep": ";", "decimal": ","}
    yield "CSV, decimal commas", NAMED, csv(data, **german), "pandas", partial(from_csv, **german)
    holes = data.assign(**{name: data[name].where(data.index // 50 % 4 == at) for at, name in enumerate(FIELDS)})
    yield "CSV, `hold`", NAMED | {"hold": 60}, csv(holes), *by_pandas
    nested = lines(data, '{{"time":"{}","id":"{}","bme":{{"temp":{},"hum":{}}},"air":{{"co2":{},"pm25":{}}}}}')
    by_json = "json", partial(from_json, pick=lambda record: [*record["bme"].values(), *record["air"].values()])
    yield "Nested JSON", {}, nested, *by_json
    yield "Nested JSON, label and time", NAMED, nested, *by_json
    parts = holes.to_dict("records")
    parts = "".join(json.dumps({key: each[key] for key in each if each[key] == each[key]}) + "\n" for each in parts)
    yield "JSON, `hold`", NAMED | {"hold": 60}, parts.encode(), "json", partial(from_json, pick=len)
    vectors = enumerate(np.random.default_rng(0).normal(size=(1000, 384)).round(6).tolist())
    embeddings = "".join(json.dumps({"id": f"r{at}", "v": vector}) + "\n" for at, vector in vectors).encode()
    embedded = {"fields": [f"x{at}" for at in range(384)], "vector_field": "v", "label_field": "id"}
    yield "JSON, vectors of 384", embedded, embeddings, "json", partial(from_json, pick=itemgetter("v"))
    influx = lines(data, "room,id={1},floor=2 temp={2},hum={3},co2={4},pm25={5} {ns}")
    yield "Line protocol", NAMED, influx, "re", from_pairs
    pairs = ",".join(f"{name}={{{at + 2}}}" for at, name in enumerate(WIDE))
    influx = lines(wide, f"room,id={{1}} {pairs} {{ns}}")
    yield "Line protocol, 40 fields", NAMED | {"fields": WIDE}, influx, "re", partial(from_pairs, fields=WIDE)
    yield "name=value", NAMED, lines(data, "time={} id={} temp={} hum={} co2={} pm25={}"), "re", from_pairs
    topics = lines(data, 'home/{1} {{"id":"{1}","temp":{2},"hum":{3},"co2":{4},"pm25":{5}}}')
    by_json = "json", lambda data: picked([json.loads(line.partition(b" ")[2]) for line in data.splitlines()])
    yield "Topic and JSON", NAMED, topics, *by_json
    maps = b"".join(map(msgpack.packb, data.to_dict("records")))
    yield "msgpack maps", NAMED, maps, "msgpack", lambda data: picked(list(msgpack.Unpacker(io.BytesIO(data))))
    array = saved(partial(np.save, arr=np.tile(plain.to_numpy(), (4, 1))))
    yield ".npy", {}, array, "NumPy", lambda data: np.load(io.BytesIO(data))
    columns = {name: Array(data[name].tolist(), DataType.string()) for name in ("time", "id")}
    columns |= {name: Array.from_numpy(data[name].to_numpy().copy()) for name in FIELDS}

    def from_parquet(data):
        read = read_parquet(io.BytesIO(data)).read_all()
        return read["id"].to_pylist(), read["time"].to_pylist(), [read[name].to_numpy() for name in FIELDS]

    yield "Parquet", NAMED, saved(partial(write_parquet, Table.from_pydict(columns))), "arro3", from_parquet
    book = saved(partial(data[:5000].to_excel, index=False))
    yield "xlsx", NAMED, book, "calamine", from_xlsx


def seconds(work, fresh):
    """(the least processor time, the result)"""
    best = math.inf
    for _ in range(3):
        given, began = fresh(), time.process_time()
        result = work(given)
        best = min(best, time.process_time() - began)
    return best, result


def by_socket(addresses, data):
    host, _, port = addresses["ingest"].rpartition(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        answer = connection.makefile("rb").read()
    return json.loads(answer) if answer.startswith(b"{") else msgpack.unpackb(answer)


def by_post(addresses, data):
    return request(addresses["http"], "/points", data)[-1]


def by_feed(addresses, data):
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        Path(folder, "points").write_bytes(data)
        with mock.patch("signal.signal"):  # Only the main thread may set a handler.
            group(["feed", f"{folder}/points", "--to", addresses["ingest"]], standalone_mode=False)
    return json.loads(out.getvalue())


def started(**settings):
    doors = {"listen": None, "ingest": "127.0.0.1:0", "http": "127.0.0.1:0"}
    return peerd.Peer(peerd.Config(**{"fields": FIELDS, "k": 4} | doors | settings))


def new_labels():
    return [f"{time.time_ns()}-{index}" for index in range(RECORDS)]


async def text_and_files(wanted):
    table("Format", "Library", "Its µs a record", "Socket", "`POST /points`", "`feed`")
    for name, settings, data, library, read in filter(lambda case: wanted(case[0]), formats()):
        fresh = partial(bytes, data) if data else lambda: csv(frame().assign(id=new_labels()))
        theirs, cells = seconds(read, fresh)[0], []
        async with started(**settings) as peer:
            for door in (by_socket, by_post, by_feed):
                if door is not by_feed and name in ("Parquet", "xlsx"):
                    cells.append("")
                    continue
                ours, receipt = await asyncio.to_thread(seconds, partial(door, peer.addresses), fresh)
                bad = receipt["rejected"] + receipt.get("skipped", 0)
                records = receipt["accepted"] + receipt.get("held", 0) + bad
                assert bad <= records / 100, receipt
                cells.append(f"{theirs / ours:.2f}× ({ours / records * 1e6:.2f} µs)")
        row(name, library, f"{theirs / records * 1e6:.2f}", *cells)


async def objects(wanted):
    print()
    table("From Python, µs a record", "`Peer.add`", "`Client.send`")
    data, one = frame(), frame(records=1).to_dict("records")
    rows, records = data[FIELDS].to_numpy(), data.to_dict("records")
    cases = {
        "Array, no labels": lambda: [(rows,)],
        "Array, 50 labels": lambda: [(rows, data["id"].tolist())],
        "Array, 5,000 labels": lambda: [(rows, frame(5000)["id"].tolist())],
        "Array, ever new labels": lambda: [(rows, new_labels())],
        "Array, one labelled point a call": lambda: [(rows[:1], "a")] * 300,
        "Data frame, label and time": lambda: [(data,)],
        "Dictionaries, label and time": lambda: [(records,)],
        "Dictionaries, one a call": lambda: [(one,)] * 300,
    }

    def cost(call, fresh):
        spent, count = seconds(lambda calls: sum(call(*each)["accepted"] for each in calls), fresh)
        return f"{spent / count * 1e6:.2f}"

    for name in filter(wanted, cases):
        async with started(**NAMED) as peer:
            with peerd.Client(peer.addresses["ingest"]) as client:
                row(name, cost(peer.add, cases[name]), await asyncio.to_thread(cost, client.send, cases[name]))


async def mqtt(wanted):
    """From a message that paho has handed over."""
    print()
    table("MQTT", "µs a message")
    records = frame(records=2000).to_dict("records")
    cases = {
        "MQTT, JSON": ("t/{label}", {}, [(f"t/{each['id']}", json.dumps(each).encode()) for each in records]),
        "MQTT, a topic for each field": (
            "t/{label}/{field}",
            {"hold": 60},
            [(f"t/{each['id']}/{name}", b"%r" % each[name]) for each in records[:500] for name in FIELDS],
        ),
    }

    def take(door, subscription, messages):
        return sum(b.records for topic, body in messages for b in door.read(subscription.match(topic), topic, body))

    for name in filter(wanted, cases):
        pattern, settings, messages = cases[name]
        async with started(**settings) as peer:
            door = Mqtt([], peer._service.schema, peer._service.take, {})
            spent, count = seconds(partial(take, door, Subscription.parse(f"mqtt://hub/{pattern}")), messages.copy)
            row(name, f"{spent / count * 1e6:.0f}")


def main(words=()):
    for part in (text_and_files, objects, mqtt):
        asyncio.run(part(lambda name: not words or any(word in name for word in words)))


if __name__ == "__main__":
    main(sys.argv[1:])
