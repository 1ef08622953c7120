"""The same bytes through the socket's stream, a request's body, and a file."""

from functools import partial

from peerd.points.files import PointFile, ReadOptions
from peerd.points.intake import Intake
from peerd.points.stream import Stream

NOW = 1_772_359_200.0  # 2026-03-01T10:00:00Z


def streamed(data, fields=("x", "y"), size=1 << 20, body=False, window=2000, max_age=None, **settings):
    """(points, their labels, the receipt)"""
    data = data if isinstance(data, bytes) else data.encode()
    schema = ReadOptions(fields, **settings)
    stream = Stream(schema, window, partial(Intake(schema, window, max_age).admit, now=NOW), body=body)
    batches = [batch for at in range(0, len(data), size) for batch in stream.feed(data[at : at + size])]
    return *unpacked([*batches, *stream.end()]), stream.receipt()


def filed(path, data=None, fields=("x", "y"), **settings):
    """(points, their labels, the file)"""
    if data is not None:
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    file = PointFile(path, ReadOptions(fields, **settings))
    return *unpacked(list(file.batches())), file


def unpacked(batches):
    labels = [label for batch in batches for label in batch.point_labels() or [None] * len(batch.points)]
    return [point for batch in batches for point in batch.points.tolist()], labels


def reasons(receipt):
    return [error["reason"] for error in receipt["errors"]]
