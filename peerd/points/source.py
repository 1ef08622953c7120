"""A file or standard input, perhaps gzipped and in any usual encoding, as chunks of whole UTF-8 lines."""

import codecs
import gzip
import io
import math
import os
import re
import select
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from peerd.errors import InputError
from peerd.points.chunks import QUOTE, Chunk
from peerd.points.lines import Lines

STDIN = "-"

_READ_BYTES = 1 << 18
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PAUSE_SECONDS = 0.05
_MAX_CELL_LINES = 20  # A quote that stays open for longer is taken for a stray one.
_NOT_ASCII = bytes(range(128, 256))
_QUOTED = re.compile(rb'(?<![^\n,;\t| ])"(?:[^"]|"")*+(?:"(?=[\n,;\t| ])|(?P<open>\Z))')


class Source:
    def __init__(self, path: str | Path) -> None:
        self._path = path
        self.size: int | None = None  # In bytes, once open, unless it is a pipe.
        self.position = 0
        self.paused = False  # Whether it is a pipe that had nothing more when last asked.

    def chunks(self) -> Iterator[bytes]:
        """An empty chunk says that a pipe has nothing more for now."""
        lines = Lines(documents=True)
        try:
            for text in self._texts():
                if not text or (text := lines.feed(text)):
                    yield text
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror or error}") from error
        except (EOFError, zlib.error) as error:
            raise InputError(f"the gzip data is damaged or cut short ({error})") from error
        if last := lines.end():
            yield last

    def _texts(self) -> Iterator[bytes]:
        piped = self._path == STDIN
        with io.BufferedReader(io.FileIO(0 if piped else self._path, closefd=not piped), _READ_BYTES) as raw:
            status = os.fstat(raw.fileno())
            self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            read = file.read1 if self.size is None else file.read  # A pipe is not waited on for a full chunk.
            data = read(_READ_BYTES)
            decoder = decoder_for(data)
            while data:
                if text := decoder.decode(data).removeprefix("\ufeff"):
                    yield text.encode()
                if self.size is not None:
                    self.position = raw.tell()
                elif not select.select([raw], [], [], _PAUSE_SECONDS)[0]:
                    self.paused = True
                    yield b""
                data, self.paused = read(_READ_BYTES), False


def decoder_for(head: bytes) -> codecs.IncrementalDecoder:
    whole = head[: len(head.rstrip(_NOT_ASCII)) & ~1]  # It must not end in the middle of a character.
    # The library's scores are for prose. Given one byte to score, it takes the first encoding that fits all the bytes.
    match = from_bytes(
        whole, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or "\0\0" in str(match)[:1024]:
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV or JSON Lines")
    return codecs.getincrementaldecoder(match.encoding)(errors="replace")


def join_quoted(chunk: bytes) -> tuple[bytes, bytes]:
    """The chunk with spaces for the line ends inside quoted cells, and apart from it a last row that is unfinished."""
    if QUOTE not in chunk or not _has_open_quote(Chunk(chunk)):
        return chunk, b""
    joined = bytearray(chunk)
    for match in _QUOTED.finditer(chunk):
        if 0 < match[0].count(b"\n") <= _MAX_CELL_LINES:
            if match["open"] is not None:
                start = joined.rfind(b"\n", 0, match.start()) + 1
                return bytes(joined[:start]), chunk[start:]
            joined[match.start() : match.end()] = match[0].replace(b"\n", b" ")
    return bytes(joined), b""


def _has_open_quote(lines: Chunk) -> bool:
    return bool((lines.count(lines.data == QUOTE) & 1).any())
