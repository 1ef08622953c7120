"""What one sender says, on the ingest socket or in a request's body, as batches and a receipt. There is no I/O here.

However the bytes are cut, the points and the receipt are the same. Each batch takes a few milliseconds at most to make,
so a caller that pauses between batches stays responsive.

>>> stream = Stream(Schema(("x", "y")), window=2000)
>>> [batch.points.tolist() for batch in stream.feed(b"1,2\\n3,oops\\n") if batch.records]
[[[1.0, 2.0]], []]
>>> stream.receipt()["errors"]
[{'record': 2, 'reason': 'y is not a number'}]
"""

import codecs
import hmac
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

import msgpack
import msgspec
import numpy as np

from peerd.errors import InputError
from peerd.points import upload
from peerd.points.batch import Batch, Count, Fault, Receipt, no_points
from peerd.points.chunks import NEWLINE
from peerd.points.lines import Lines
from peerd.points.packed import PackedReader, is_msgpack
from peerd.points.schema import Schema
from peerd.points.text import TextReader

if TYPE_CHECKING:
    from peerd.points.reader import Reader

_SLICE_BYTES = 1 << 18  # Each batch has a fixed cost, which smaller ones would feel.
_SLICE_LINES = 4096
_SLICE_BAD_LINES = 256  # These are read one by one, at a few microseconds each.
_TOKEN_SLACK = 64  # Bytes around a token: a msgpack head, or a byte-order mark, spaces and a line end.
_HTTP = re.compile(rb"[A-Z-]+ \S+ HTTP/\d")
_NOT_UTF8 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"\x1f\x8b")
_NO_TOKEN = "the token is missing or wrong; send it as the first line or value"


class Stream:
    def __init__(self, schema: Schema, window: int, *, token: str | None = None, body: bool = False) -> None:
        """With `body` the bytes are a request's, which may also be one JSON array of records."""
        self.schema = schema
        self.failure: str | None = None  # Why the stream cannot be read any further.
        self._window = window
        self._token = None if token is None else token.encode()
        self._count = Count()
        self._binary = False
        self._opening: bytes | None = b""  # Held until the format, and the token if any, are known.
        self._first_line = True
        self._most = _SLICE_LINES  # Lines in the next batch.
        self._lines = Lines(documents=body)
        self._text: TextReader | Reader = TextReader(schema)
        self._decoder: codecs.IncrementalDecoder | None = None  # Of a body that is read as a file.
        self._packed = PackedReader(schema)

    @property
    def admitted(self) -> bool:
        """Whether the token has been shown, or none is needed."""
        return self._token is None

    @property
    def buffered(self) -> int:
        """The bytes held for an unfinished line or value."""
        return self._lines.buffered + self._packed.buffered

    def feed(self, data: bytes) -> Iterator[Batch]:
        """The records that `data` completes. Each batch is counted as it is yielded. Use all before the next call."""
        return self._counted(self._read(data))

    def feed_file(self, data: bytes, whole: bool) -> Iterator[Batch]:
        """In place of the first `feed`, for a body that may be a saved table. The call itself is slow."""
        head, rest = data[: upload.HEAD_BYTES], data[upload.HEAD_BYTES :]
        try:
            table = upload.open_table(head, whole and not rest, self.schema)
        except InputError as error:
            return iter([self.fail(str(error))])
        if table is None:
            return self.feed(data)
        self._decoder, self._lines, reader = table
        self._text, self._opening, self._first_line = reader, None, False
        return self._counted(chain(self._read_lines(reader.first_rows), self._read(rest)))

    def end(self) -> Iterator[Batch]:
        """The sender has closed cleanly, so a last line needs no line end."""
        return self._counted(self._finish())

    def note_format(self, data: bytes) -> None:
        """Learn from the sender's first bytes which format its receipts should have."""
        self._binary = bool(data) and is_msgpack(data[0])

    def fail(self, reason: str) -> Batch:
        """Read no further. What was being read counts as one rejected record."""
        self.failure = reason
        self._lines, self._packed = Lines(), PackedReader(self.schema)
        batch = no_points(self.schema.dim, Fault(reason))
        self._count.add(batch)
        return batch

    def receipt(self) -> Receipt:
        receipt = self._count.receipt(self.schema, self._window)
        if not self.admitted:
            receipt["fields"], receipt["window"] = [], 0
        if self.failure:
            receipt["error"] = self.failure
            receipt["errors"][-1] = {"record": receipt["accepted"] + receipt["rejected"], "reason": self.failure}
        return receipt

    def encoded_receipt(self) -> bytes:
        """The receipt in the sender's own format."""
        receipt = self.receipt()
        return msgspec.msgpack.encode(receipt) if self._binary else msgspec.json.encode(receipt) + b"\n"

    def _counted(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        if self.failure:
            return
        try:
            for batch in batches:
                self._count.add(batch)
                yield batch
        except InputError as error:
            yield self.fail(str(error))

    def _read(self, data: bytes) -> Iterator[Batch]:
        if self._opening is not None:
            data = self._open(self._opening + data)
        if self._binary:
            yield from self._packed.feed(data)
            return
        if self._decoder:
            data = self._decoder.decode(data).encode()
        for start in range(0, len(data), _SLICE_BYTES):
            yield from self._read_lines(self._lines.feed(data[start : start + _SLICE_BYTES]))

    def _finish(self) -> Iterator[Batch]:
        if self._opening and not self._binary:
            yield from self._read(b"\n")
        if not self.admitted:
            raise InputError(_NO_TOKEN)
        self._packed.end()
        yield from self._read_lines(self._lines.end())
        if not isinstance(self._text, TextReader):
            yield self._text.end()

    def _read_lines(self, chunk: bytes) -> Iterator[Batch]:
        # The first line is often a header, and the lines after one are read in bulk.
        if self._first_line and (chunk := chunk.lstrip(b"\n")):
            self._first_line = False
            first, _, chunk = chunk.partition(b"\n")
            _refuse_http(first)
            yield self._text.read(first + b"\n")
        if len(chunk) > self._most and np.count_nonzero(np.frombuffer(chunk, np.uint8) == NEWLINE) > self._most:
            middle = chunk.rfind(b"\n", 0, len(chunk) // 2) + 1 or chunk.find(b"\n") + 1
            yield from self._read_lines(chunk[:middle])
            yield from self._read_lines(chunk[middle:])
        elif chunk:
            batch = self._text.read(chunk)
            self._most = _SLICE_BAD_LINES if batch.rejected > len(batch.points) else _SLICE_LINES
            yield batch

    def _open(self, data: bytes) -> bytes:
        """What follows the byte-order mark and the token, or nothing while they are incomplete."""
        self._opening = data
        if any(mark.startswith(data) and mark != data for mark in (codecs.BOM_UTF8, *_NOT_UTF8)):
            return b""
        self.note_format(data)
        if data.startswith(_NOT_UTF8):
            raise InputError("this is UTF-16 or gzip, not UTF-8 text; `peerd feed` reads such files")
        data = data.removeprefix(codecs.BOM_UTF8)
        if self._token is not None:
            most = len(self._token) + _TOKEN_SLACK
            shown, size = _first_value(data[:most]) if self._binary else _first_line(data[:most])
            if not size and len(data) < most:
                return b""
            if not hmac.compare_digest(shown, self._token):
                _refuse_http(shown)
                raise InputError(_NO_TOKEN)
            self._token, data = None, data[size:].removeprefix(codecs.BOM_UTF8)
        self._opening = None
        return data


def _first_line(data: bytes) -> tuple[bytes, int]:
    line, end, _ = data.partition(b"\n")
    return (line.strip(), len(line) + 1) if end else (b"", 0)


def _first_value(data: bytes) -> tuple[bytes, int]:
    unpacker = msgpack.Unpacker(raw=True, max_buffer_size=len(data) + _TOKEN_SLACK)
    unpacker.feed(data)
    with suppress(ValueError):
        try:
            value = unpacker.unpack()
        except msgpack.OutOfData:
            return b"", 0
        if isinstance(value, bytes):
            return value, unpacker.tell()
    return b"", len(data)


def _refuse_http(line: bytes) -> None:
    """Any web page can make a browser post to this port, and the request's body would be read as points."""
    if _HTTP.match(line):
        raise InputError("this is the ingest socket, which does not speak HTTP; use the peer's HTTP address")
