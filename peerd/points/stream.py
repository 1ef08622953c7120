"""What one sender says, on the ingest socket, in a request's body or in a message, as batches and a receipt.

There is no I/O here. However the bytes are cut, the points and the receipt are the same. Each batch takes a few
milliseconds at most to make, so a caller that pauses between batches stays responsive.

>>> stream = Stream(Schema(("x", "y")), window=2000)
>>> [batch.points.tolist() for batch in stream.feed(b"1,2\\n3,oops\\n")]
[[[1.0, 2.0]]]
>>> stream.receipt()["errors"]
[{'record': 2, 'reason': 'y is not a number'}]
"""

import codecs
import hmac
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

import msgpack
import msgspec

from peerd.errors import InputError
from peerd.points.batch import Batch, Fault, no_points
from peerd.points.checks import check
from peerd.points.formats import messages
from peerd.points.formats.arrays import GZIP, NPY, PARQUET, ZIP, NpyReader
from peerd.points.formats.lines import Lines
from peerd.points.formats.packed import PackedReader, is_msgpack
from peerd.points.formats.text import TextReader, refuse_http
from peerd.points.receipts import Count, Receipt
from peerd.points.schema import Schema
from peerd.points.values import number

Reader = TextReader | PackedReader | NpyReader
ONLY_IN_FILES = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, GZIP, PARQUET, ZIP)

_TOKEN_SLACK = 64  # Bytes around a token: a msgpack head, or a byte-order mark, spaces and a line end.
_NO_TOKEN = "the token is missing or wrong; send it as the first line or value"


class Stream:
    """`admit` takes each batch, and returns what became of it. By default the batch is only checked.

    A `body` may also be one JSON array of records. With `text`, its sender has said that it is text.
    """

    def __init__(
        self,
        schema: Schema,
        window: int,
        admit: Callable[[Batch], Batch] | None = None,
        *,
        token: str | None = None,
        body: bool = False,
        text: bool = False,
    ) -> None:
        self.schema = schema
        self.failure: str | None = None  # Why the stream cannot be read any further.
        self._window = window
        self._admit = admit or partial(check, schema)
        self._token = None if token is None else token.encode()
        self._body, self._text = body, text
        self._count = Count()
        self._binary = False
        self._opening = b""  # Held until the format, and the token if any, are known.
        self._reader: Reader | None = None

    @property
    def admitted(self) -> bool:
        """Whether the token has been shown, or none is needed."""
        return self._token is None

    @property
    def buffered(self) -> int:
        """The bytes held for an unfinished line or value."""
        return self._reader.buffered if self._reader else 0

    def feed(self, data: bytes) -> Iterator[Batch]:
        """The records that `data` completes. Each batch is admitted as it is yielded. Use all before the next call."""
        return self._counted(self._read(data))

    def adopt(self, reader: TextReader, first_rows: str) -> Iterator[Batch]:
        """In place of the first `feed`, for a body whose layout has been found as a file's is."""
        self._reader = reader
        return self._counted(reader.read(first_rows))

    def end(self) -> Iterator[Batch]:
        """The sender has closed cleanly, so a last line needs no line end."""
        return self._counted(self._read(b"", last=True))

    def note_format(self, data: bytes) -> None:
        """Learn from the sender's first byte which format its receipts should have."""
        self._binary = bool(data) and is_msgpack(data) is not False

    def fail(self, reason: str) -> Batch:
        """Read no further. What was being read counts as one rejected record, which is left to the caller to admit."""
        self.failure, self._reader = reason, None
        batch = no_points(self.schema.dim, Fault(reason))
        self._count.add(batch)
        return batch

    def receipt(self) -> Receipt:
        receipt = self._count.receipt(*((self.schema, self._window) if self.admitted else (Schema(), 0)))
        if self.failure:
            receipt["error"] = self.failure
            receipt["errors"][-1] = {"record": self._count.records, "reason": self.failure}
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
                self._count.add(batch := self._admit(batch))
                yield batch
        except InputError as error:
            yield self._admit(self.fail(str(error)))

    def _read(self, data: bytes, last: bool = False) -> Iterator[Batch]:
        if self._reader is None and (opening := self._opening + data):
            data = self._open(opening, last)
        if last and not self.admitted:
            raise InputError(_NO_TOKEN)
        if reader := self._reader:
            yield from reader.feed(data)
            yield from reader.end() if last else ()

    def _open(self, data: bytes, last: bool) -> bytes:
        """Picks the reader, and returns what follows the token. Until both are clear, the bytes are held."""
        self._opening = data
        binary = is_msgpack(data, self._text) if self.admitted else is_msgpack(data[:1]) is not False
        marks = (codecs.BOM_UTF8, NPY, *ONLY_IN_FILES)
        if not last and (binary is None or any(mark.startswith(data) and mark != data for mark in marks)):
            return b""
        if data.startswith(ONLY_IN_FILES):
            raise InputError("this is UTF-16, gzip, Parquet or Excel, not UTF-8 text; `peerd feed` reads such files")
        self._binary = bool(binary) and not data.startswith(NPY)
        data = data.removeprefix(codecs.BOM_UTF8)
        if self._token is not None:
            most = len(self._token) + _TOKEN_SLACK
            shown, size = _first_value(data[:most]) if binary else _first_line(data[:most] + b"\n" * last)
            if not size and len(data) < most:
                return b""
            if not hmac.compare_digest(shown, self._token):
                refuse_http(shown.decode(errors="replace"))
                raise InputError(_NO_TOKEN)
            self._token, data = None, data[size:].removeprefix(codecs.BOM_UTF8)
        if self._opening.startswith(NPY):
            self._reader = NpyReader(self.schema)
        else:
            self._reader = PackedReader(self.schema) if binary else TextReader(self.schema, Lines(arrays=self._body))
        self._opening = b""
        return data


def may_be_a_file(head: bytes, schema: Schema, text: bool, complete: bool = True) -> bool:
    """A quick test, which spares the bodies that programs send the search for a layout.

    `head` is the body's first line, or is `complete`: as much as a layout would be judged from.

    >>> heads = b"1,2", b"[1,2]", b"time,y,x\\n0,1,2", b"m x=1", b"x;y", b"Title", b'x,y\\n"1,5",2'
    >>> [may_be_a_file(head, Schema(("x", "y")), False) for head in heads]
    [False, False, False, False, True, True, True]
    """
    if not head or head.startswith((NPY, GZIP, PARQUET, ZIP)) or is_msgpack(head, text):
        return False
    line = re.split(rb"[\r\n]", head.removeprefix(codecs.BOM_UTF8).lstrip(), maxsplit=1)[0].decode(errors="replace")
    row = line.split(",")
    if line.startswith(("[", "{")) or (len(row) == schema.dim and all(number(cell) is not None for cell in row)):
        return False
    if len(row) > 1 and schema.named(row) == len(schema.keys):
        return not complete or b'"' in head or "\ufffd" in head.decode(errors="replace")[:-1]
    return messages.parse(line, schema) is None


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
