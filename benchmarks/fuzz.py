"""Coverage-guided fuzzing of the readers and of the codec, with atheris.

    uv run --with atheris python -m benchmarks.fuzz readers|codec FOLDER [SECONDS]

FOLDER keeps the inputs between runs, and each that breaks a property as `finding-*`. SECONDS are processor time.

| Target | Properties |
| --- | --- |
| readers | A stream, a body, a file and a baseline raise only their documented errors. A stream gives the same however
  it is cut, and a stream or a file gives the same in bulk as one record at a time. No input takes long. |
| codec | Any bytes decode or raise `ProtocolError`. A message that decodes, sent in a live tree, crashes no node. |
"""

import gzip
import io
import os
import sys
import time
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["peerd"]):
    import msgpack
    import numpy as np

    from peerd.core import inputs
    from peerd.core.drift.baseline import Baseline
    from peerd.core.drift.questions import DRIFT, MomentsQuestion, SitesQuestion
    from peerd.core.questions.roster import TreeQuestion
    from peerd.errors import InputError, PeerdError, ProtocolError
    from peerd.points.batch import Batch, Fault
    from peerd.points.files.upload import open_table
    from peerd.points.formats import bulk, packed, text
    from peerd.points.formats.packed import pack
    from peerd.points.schema import Schema
    from peerd.points.stream import Stream, may_be_a_file
    from peerd.sim.network import Network
    from peerd.wire.framing import FrameReader, encode
    from tests.core import harness
    from tests.points.doors import filed, streamed
    from tests.points.formats.test_messages import SHAPES
    from tests.wire.test_senseless import BASELINE, Line

SLOW_SECONDS = 3
NAMED = {"label_field": "id", "time_field": "t"}
SETTINGS = [{}, NAMED, NAMED | {"hold": 60}, {"hold": 60}, {"vector_field": "v", "label_field": "id"}]
SETTINGS += [{"fields": ("x",)}, {"fields": ("m.x", "a.0"), "hold": 60}, NAMED | {"bounds": {"x": (0, 5)}}]
SETTINGS += [NAMED | {"fields": ("x", "y", "z", "w")}]


def both_ways(read):
    """With every run read in bulk, and with none."""
    for least in (1, 1 << 30):
        bulk.LEAST_RUN = packed.LEAST_RUN = text.LEAST_RUN = least
        yield read(least == 1)


def readers(folder, data):
    (door, choice, size), data = data[:3].ljust(3), data[3:]
    settings = {"fields": ("x", "y")} | SETTINGS[choice % len(SETTINGS)]

    def stream(whole):
        return streamed(data, size=1 << 20 if whole else size + 1, body=door % 5 == 1, window=3, **settings)

    def file(_):
        try:
            points, labels, opened = filed(folder / "file", data, **settings | ({"fields": ()} if size % 2 else {}))
        except InputError as error:
            return str(error).partition(": ")[2][:16]
        return points, labels, opened.skipped.total()

    if door % 5 < 3:
        one, other = both_ways(file if door % 5 == 2 else stream)
        assert one == other, (one, other)
    elif door % 5 == 3:
        with suppress(InputError):
            schema = Schema(**settings)
            if may_be_a_file(data, schema, size % 2) and (table := open_table(data, True, schema)):
                body = Stream(schema, 3, body=True)
                [*body.adopt(table.reader, table.first_rows), *body.end(), body.encoded_receipt()]
    else:
        try:
            baseline = Baseline.read(data)
            baseline.check(("x0", "x1"), False)
        except PeerdError:
            return
        network = Network(0, 0.005)
        host = network.add(harness.settings(0, window=64, tau=0.1, baseline=baseline))
        network.feed(host, network.rng.normal(size=(64, 2)))
        network.run(0.3)
        host.node.snapshot(network.now).drift.details()


def reader_seeds():
    rows = "".join(f"2026-03-01T10:0{at}:00Z,d{at % 2},{at}.5,{at or ''}\n" for at in range(6))
    texts = [
        shape.format(1.5, 2).lower().replace("temp", "x").replace("humidity", "y") * 3 for shape in SHAPES.values()
    ]
    texts += [f"t,id,x,y\n{rows}Total,,1,2\n", f"t;id;x;y\n{rows.replace(',', ';').replace('.', ',')}", "1,2.5\n" * 4]
    texts += ['id,x,y,v\n"a,b",1,2,"[1, 2]"\n' * 2, "x y\n1 2\n3 4\n5 6\n", "[1,2]\n" * 4, "[[1,2],[3,4],[5,6]]"]
    texts += [
        "m,id=a x=1i 1772359100\nm,id=b y=2 1772359101\n" * 3,
        "t=1772359100 id=a x=1 y=2\n" * 4,
        "a/x 1\na/y 2\n",
    ]
    texts += ['{"id":"a","t":1772359100,"m":{"x":1},"a":[3],"y":2,"v":[1,2]}\n{"id":7,"y":1}\n' * 3]
    texts += ["t,id,y,x,z,w\n" + rows.replace("\n", ",3,4\n")]
    batch = Batch(np.ones((2, 2)), {Fault("is missing", "x"): [1]}, ["a", None, "b"], np.zeros(3))
    np.save(array := io.BytesIO(), np.ones((3, 2)))
    others = [msgpack.packb(each) * 3 for each in ([1.5, 2], {"x": 1.5, "y": 2, "id": "a", "t": 5, "v": [1, 2]})]
    others += [b"".join(pack(each, Schema(("x", "y")))) for each in (batch, Batch(batch.points))]
    others += [array.getvalue(), gzip.compress(b"x,y\n1,2\n"), "x,y\n1,2\n".encode("utf-16")]
    for at, seed in enumerate([*map(str.encode, texts), *others]):
        yield from (bytes([(at + choice) % 4, choice, 4]) + seed for choice in range(len(SETTINGS)))
    yield b"\4\0\0" + BASELINE.document()


def story(swap):
    """`swap` takes each message's turn and the message, and gives those to send."""
    line, turns = Line("rootward", "overall"), iter(range(20_000))  # Peers that talk without end exhaust these.
    line.swap = lambda _, message: swap(next(turns), message)
    line.shift(0)
    for question in (TreeQuestion(), MomentsQuestion(), SitesQuestion(DRIFT, 3)):
        line.tell(line.hosts[1], inputs.Ask(0, question))
    line.shift(8)
    for host in line.hosts:
        view = host.node.snapshot(line.now)
        assert view.drift is None or view.drift.details()
        assert all(np.isfinite(model.centers).all() for model in host.node.models.values())


def codec(_, data):
    with suppress(ProtocolError):
        FrameReader().feed(data)
    try:
        messages = FrameReader().feed(b"\xff" + len(data[1:]).to_bytes(4) + data[1:])
    except ProtocolError:
        return
    story(lambda turn, message: messages if turn == data[0] else [message])


def codec_seeds():
    sent = []
    story(lambda _, message: sent.append(encode(message)) or [message])
    return [bytes([turn]) + frame[5 if frame[0] == 255 else 1 :] for turn, frame in enumerate(sent[:256])]


def run(target, folder, seconds, found, data):
    """Each way to fail is reported once, and the search goes on."""
    found["executions"] += 1
    began = time.process_time()
    try:
        target(folder, data)
        assert time.process_time() < began + SLOW_SECONDS
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        key = place.filename, place.lineno, repr(error)[:40]
        if key not in found and len(found) < 60:
            found[key] = (path := folder / f"finding-{len(found)}").write_bytes(data)
            print(f"{path}: {error!r:.300} at {place.filename}:{place.lineno}", flush=True)
    if began > seconds or found["executions"] % 5000 == 0:
        print(f"{found['executions']:,} executions in {began:.0f} s, {len(found) - 1} findings", flush=True)
    if began > seconds:
        os._exit(len(found) > 1)


if __name__ == "__main__":
    target, seeds = {"readers": (readers, reader_seeds), "codec": (codec, codec_seeds)}[sys.argv[1]]
    (corpus := Path(sys.argv[2], "corpus")).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    seconds = float(sys.argv[3]) if sys.argv[3:] else 600
    options = [f"-artifact_prefix={corpus.parent}/", "-max_len=8192", "-verbosity=0", str(corpus)]
    atheris.Setup([sys.argv[0], *options], partial(run, target, corpus.parent, seconds, {"executions": 0}))
    atheris.Fuzz()
