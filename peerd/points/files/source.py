"""A file or standard input, perhaps gzipped, as chunks of bytes; and the encoding of those that are text."""

import codecs
import gzip
import io
import math
import os
import queue
import stat
import threading
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from peerd.errors import InputError
from peerd.points.formats.arrays import GZIP

STDIN = "-"

_READ_BYTES = 1 << 18
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PAUSE_SECONDS = 0.05
_NOT_ASCII = bytes(range(128, 256))


class Source:
    def __init__(self, path: str | Path) -> None:
        self._path = path
        self.size: int | None = None  # In bytes, once open, unless it is a pipe.
        self.position = 0
        self.paused = False  # Whether it is a pipe that had nothing more when last asked.
        self.plain_path: str | None = None  # For a library to open, unless it is piped or gzipped.

    def chunks(self) -> Iterator[bytes]:
        """While a pipe has nothing more, an empty chunk comes now and then."""
        try:
            chunks = self._read()
            yield from islice(chunks, 1)
            yield from self._with_pauses(chunks) if self.size is None else chunks
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"the gzip data is damaged or cut short ({error})") from error
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror or error}") from error

    def _read(self) -> Iterator[bytes]:
        piped = self._path == STDIN
        with io.BufferedReader(io.FileIO(0 if piped else self._path, closefd=not piped), _READ_BYTES) as raw:
            status = os.fstat(raw.fileno())
            self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP) else raw
            self.plain_path = str(self._path) if file is raw and self.size and not piped else None
            read = file.read1 if self.size is None else file.read  # A pipe is not waited on for a full chunk.
            while data := read(_READ_BYTES):
                self.position = 0 if self.size is None else raw.tell()
                yield data

    def _with_pauses(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """A thread waits for the pipe, since Windows can wait with a time limit only for sockets."""
        arrived: queue.Queue[bytes | Exception | None] = queue.Queue(1)

        def wait() -> None:
            try:
                for chunk in chunks:
                    arrived.put(chunk)
                arrived.put(None)
            except Exception as error:
                arrived.put(error)

        threading.Thread(target=wait, name="pipe", daemon=True).start()
        while True:
            try:
                chunk = arrived.get(timeout=_PAUSE_SECONDS)
            except queue.Empty:
                chunk = b""
            if chunk is None:
                return
            if isinstance(chunk, Exception):
                raise chunk
            self.paused = not chunk
            yield chunk


def decoder_for(head: bytes) -> codecs.IncrementalDecoder:
    whole = head[: len(head.rstrip(_NOT_ASCII)) & ~1]  # It must not end in the middle of a character.
    # The library's scores are for prose. Given one byte to score, it takes the first encoding that fits all the bytes.
    match = from_bytes(
        whole, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV or JSON Lines")
    return codecs.getincrementaldecoder(match.encoding)(errors="replace")
