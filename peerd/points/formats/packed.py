"""A stream of msgpack values, cut anywhere, into batches. Each byte is looked at a fixed number of times.

A value's declared length is checked as soon as its head has come. It counts once it is whole, except that a long batch
is passed on in blocks of rows, so that any number of senders can send long ones at once.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby, pairwise
from typing import Any

import msgpack
import msgspec
import numpy as np

from peerd import limits
from peerd.errors import InputError
from peerd.points.batch import Batch, Fault, Record, batches, no_points
from peerd.points.columns import UNDECODABLE
from peerd.points.formats.annotated import decode_batch, encode_batch
from peerd.points.formats.bulk import LEAST_RUN, Shape, run_by_shapes, shape_of
from peerd.points.records import NOT_A_RECORD, TOO_DEEP, RecordReader, nests_too_deep, unwrap
from peerd.points.schema import Schema

NIL = b"\xc0"
BATCH_TYPES: dict[int, np.dtype[Any]] = {1: np.dtype("<f4"), 2: np.dtype("<f8")}
ANNOTATED = 3
EXT32 = 0xC9

_SLICE_BYTES = 1 << 15  # Of short values, which the framer gets in one step.
_SLICE_VALUES = 512  # Between two chances for the caller to do something else.
_SCREEN_BYTES = 1 << 19  # Of a long batch in one step. At twice this, glibc pages each copy in afresh.
_BLOCK_BYTES = 1 << 14  # A sender that pauses within a long batch leaves less than this, or than a row, with the peer.
_COPIED_BYTES = 1 << 17  # A shorter batch is sent in one piece with its head.
_FRAME_BYTES = 1 << 22  # Of the batches that `pack` makes.
# By first byte: the size of the length that follows it, for bin, ext, str, array and map.
_LENGTH_BYTES = dict(
    zip(b"\xc4\xc5\xc6\xc7\xc8\xc9\xd9\xda\xdb\xdc\xdd\xde\xdf", (1, 2, 4) * 3 + (2, 4) * 2, strict=True)
)
_EXT_HEADS = {0xC7: 3, 0xC8: 4, EXT32: 6} | dict.fromkeys(range(0xD4, 0xD9), 2)  # Their sizes, by first byte.
_LONG_EXTS = (0xC8, EXT32)
_KINDS = ["nil" if byte == NIL[0] else "ext" if byte in _EXT_HEADS else "point" for byte in range(256)]
_BINARY = re.compile(
    rb"(?s).{1,3}[\0-\x08\x0e-\x1f\x7f\xff]|[\x80-\xc0][\x80-\xff]|\xd9[\0-\x7f]|[\xdc\xde].?.[\xca\xcb]"
)
_TOO_LONG = f"a msgpack value is longer than {limits.MAX_VALUE_BYTES:,} bytes; send smaller batches"


def is_msgpack(head: bytes, text: bool = False) -> bool | None:
    """None if it takes more bytes to tell. With `text`, something besides these bytes speaks for text.

    A letter such as É or א starts as msgpack does, but there a type or a length follows, and has a control character.

    >>> [is_msgpack(head) for head in (b"\\x92", "Été,x".encode("cp1252"), "אב".encode(), b"\\xc9\\0", b"\\xc9")]
    [True, False, False, True, None]
    """
    if not (0x80 <= head[0] <= 0xC0 or 0xC7 <= head[0] <= 0xC9 or 0xD4 <= head[0] <= 0xDF):
        return False
    if (head[0] <= 0xC0 and not text) or _BINARY.match(head):
        return True
    return None if len(head) < 4 else False


class PackedReader:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._held = bytearray()  # The start of an unfinished value.
        self._framer: msgpack.Unpacker | None = None  # It has seen all of `_held`.
        self._origin = 0  # Where `_held` starts, as the framer counts.
        self._ext: tuple[int, int] | None = None  # Type and size of the long extension that `_held` is a part of.
        self._lacking = 0  # Of its bytes.
        self._records = RecordReader(schema)

    @property
    def buffered(self) -> int:
        return len(self._held) * (2 if self._framer else 1)

    def feed(self, data: bytes) -> Iterator[Batch]:
        rest = memoryview(data)
        while rest:
            if self._ext:
                size = min(self._lacking, _SCREEN_BYTES)
                yield from self._body(*self._ext, rest[:size])
            elif (first := (self._held or rest)[0]) in _LONG_EXTS:
                size = max(0, _EXT_HEADS[first] - len(self._held))
                yield from self._open_ext(rest[:size])
            else:
                size = _SLICE_BYTES
                yield from self._frame(rest[:size])
            rest = rest[size:]

    def end(self) -> Iterator[Batch]:
        if self._held or self._ext:
            raise InputError("the stream ends in the middle of a msgpack value")
        return iter(())

    def _open_ext(self, data: memoryview) -> Iterator[Batch]:
        """The next bytes of a long extension's head."""
        self._held += data
        head = _EXT_HEADS[self._held[0]]
        if len(self._held) >= head:
            self._ext = self._held[head - 1], _length(self._held)
            begun, self._held, self._framer = self._held[head:], bytearray(), None
            self._lacking = self._ext[1]
            yield from self._body(*self._ext, memoryview(begun))

    def _body(self, kind: int, size: int, data: memoryview) -> Iterator[Batch]:
        """The next bytes of a long extension. Whole blocks of rows are passed on, and at its end all that is left."""
        self._lacking -= len(data)
        if not self._lacking:
            self._ext = None
        if not self._fits(kind, size):
            self._held += data if kind == ANNOTATED else b""
            if not self._lacking:
                body, self._held = bytes(self._held), bytearray()
                yield self._other(kind, size, body)
            return
        row = BATCH_TYPES[kind].itemsize * self.schema.dim
        arrived = len(self._held) + len(data)
        ready = arrived - arrived % (max(_BLOCK_BYTES // row, 1) * row) if self._lacking else arrived
        if not ready:
            self._held += data
            return
        cut = ready - len(self._held)
        body = b"".join((self._held, data[:cut]))  # This one copy also aligns the numbers.
        self._held = bytearray(data[cut:])
        yield self._batch(kind, body)

    def _frame(self, data: memoryview) -> Iterator[Batch]:
        """Any other values. The framer only finds where each one ends."""
        if self._framer is None:
            self._framer = msgpack.Unpacker(read_size=1024, max_buffer_size=2 * limits.MAX_VALUE_BYTES)
            self._origin = 0
        framer = self._framer
        framer.feed(data)
        self._held += data
        ends = [0]
        problem = None
        try:
            while True:
                framer.skip()
                ends.append(framer.tell() - self._origin)
        except msgpack.OutOfData:
            pass
        except msgpack.StackError:
            problem = f"a msgpack value is {TOO_DEEP}"
        except ValueError:
            problem = "the stream is not valid msgpack"
        if len(ends) > 1:
            whole, self._held = bytes(self._held), self._held[ends[-1] :]
            self._origin += ends[-1]
            if ends[1] > limits.MAX_VALUE_BYTES:
                raise InputError(_TOO_LONG)
            for first in range(0, len(ends) - 1, _SLICE_VALUES):
                yield from self._values([whole[a:b] for a, b in pairwise(ends[first : first + _SLICE_VALUES + 1])])
        if problem:
            raise InputError(problem)
        if not self._held:
            self._framer = None
        elif max(len(self._held), _length(self._held)) > limits.MAX_VALUE_BYTES:
            raise InputError(_TOO_LONG)

    def _values(self, values: list[bytes]) -> Iterator[Batch]:
        for kind, group in groupby(values, lambda value: _KINDS[value[0]]):
            if kind == "point":
                yield from self._points(list(group))
            elif kind == "nil":
                yield from (replace(no_points(self.schema.dim), asks=True) for _ in group)
            else:
                yield from self._short_batches(list(group))

    def _points(self, values: list[bytes]) -> Iterator[Batch]:
        def read(at: int) -> Iterator[Record]:
            return map(self._records.read, unwrap(_decoded(values[at])))

        def learn(value: bytes) -> Shape | None:
            return shape_of(self.schema, _decoded(value), msgspec.msgpack.Decoder)

        if len(values) < LEAST_RUN:  # As from a sender of single points.
            return batches(self.schema, chain.from_iterable(map(read, range(len(values)))))
        short = values if len(values[0]) <= limits.MAX_LINE_BYTES else [b"", *values[1:]]  # Only the first can be long.
        return batches(self.schema, run_by_shapes(self.schema, short, learn).pieces(read))

    def _short_batches(self, values: list[bytes]) -> Iterator[Batch]:
        """Neighbouring batches are screened as one, since each screening has a fixed cost."""
        exts = [(value[head - 1], value[head:]) for value in values for head in [_EXT_HEADS[value[0]]]]
        for (kind, fits), group in groupby(exts, lambda ext: (ext[0], self._fits(ext[0], len(ext[1])))):
            if fits:
                yield self._batch(kind, b"".join([body for _, body in group]))
            else:
                yield from (self._other(kind, len(body), body) for _, body in group)

    def _fits(self, kind: int, size: int) -> bool:
        return kind in BATCH_TYPES and size % (BATCH_TYPES[kind].itemsize * self.schema.dim) == 0

    def _batch(self, kind: int, body: bytes) -> Batch:
        return Batch(np.frombuffer(body, BATCH_TYPES[kind]).reshape(-1, self.schema.dim))

    def _other(self, kind: int, size: int, body: bytes) -> Batch:
        if kind == ANNOTATED:
            return decode_batch(self.schema, body)
        problem = f"extension type {kind} is no batch: 1 is float32 and 2 is float64"
        if kind in BATCH_TYPES:
            problem = f"a batch of {size} bytes is not whole rows of {self.schema.dim} {BATCH_TYPES[kind].name} values"
        return no_points(self.schema.dim, Fault(problem))


def _decoded(value: bytes) -> object:
    """The value, or a Fault."""
    if len(value) > limits.MAX_LINE_BYTES:  # Decoded, it could take fifty times its size.
        return Fault(f"a single point is longer than {limits.MAX_LINE_BYTES:,} bytes")
    try:
        record = msgspec.msgpack.decode(value)
    except UNDECODABLE:
        return NOT_A_RECORD
    return TOO_DEEP if len(value) > limits.MAX_NESTING and nests_too_deep(record) else record


def _length(value: bytearray) -> int:
    """The bytes or items that a value's head declares. It must be within the limit."""
    length = int.from_bytes(value[1 : 1 + _LENGTH_BYTES.get(value[0], 0)])
    if length > limits.MAX_VALUE_BYTES:
        raise InputError(_TOO_LONG)
    return length


def pack(batch: Batch, schema: Schema) -> Iterator[bytes | memoryview]:
    """As extensions. The rows are float32 if they were, and float64 otherwise."""
    rows = batch.points
    kind = 1 if rows.dtype == np.float32 else 2
    step = _FRAME_BYTES // (BATCH_TYPES[kind].itemsize * schema.dim)
    bodies: Iterator[bytes | memoryview]
    if batch.rejects or batch.labels or batch.partial or batch.times is not None:
        kind, bodies = ANNOTATED, map(encode_batch, batch.parts(schema.batch_records))
    else:
        blocks = (np.ascontiguousarray(rows[at : at + step], BATCH_TYPES[kind]) for at in range(0, len(rows), step))
        bodies = (block.data.cast("B") for block in blocks)
    for body in bodies:
        head = struct.pack(">BIb", EXT32, len(body), kind)
        yield from (head + body,) if len(body) < _COPIED_BYTES else (head, body)  # A copy, or a packet more.
