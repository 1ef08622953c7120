"""Text, cut anywhere, into chunks of whole lines. Each byte is looked at a fixed number of times."""

import re

import numpy as np

from peerd import limits
from peerd.errors import InputError

_LOOKAHEAD = 4096  # An opening with more white space than this is read as lines.
_UNDECIDED = re.compile(rb"\s*(\[[\snul,]*|\{[ \t]*)?")
_ARRAY = re.compile(rb"\s*\[[\snul,]*[\[{]|\s*\[\s*\]")
_INDENTED = re.compile(rb"\s*[\[{][ \t]*\n")
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_MARKS = bytes(byte in b'[]{}",' for byte in range(256))


class Lines:
    """With `documents`, JSON that spans lines or shares one (an array of records) comes out as a record a line."""

    def __init__(self, documents: bool = False) -> None:
        self._held = bytearray()
        self._opening: bytes | None = b"" if documents else None
        self._document: _Document | None = None

    @property
    def buffered(self) -> int:
        return len(self._held)

    def feed(self, data: bytes) -> bytes:
        """The lines that `data` completes, each ending in a line feed. `data` is shorter than the longest line."""
        if b"\r" in data:
            data = _line_feeds(data)
        if self._opening is not None:
            data = self._opening + data
            if len(data) < _LOOKAHEAD and _UNDECIDED.fullmatch(data):
                self._opening = data
                return b""
            self._opening = None
            if _ARRAY.match(data) or _INDENTED.match(data):
                self._document = _Document(array=bool(_ARRAY.match(data)))
        if self._document:
            data = self._document.unfold(data)
        end = data.rfind(b"\n") + 1
        if len(self._held) + (data.find(b"\n") if end else len(data)) > limits.MAX_LINE_BYTES:
            raise InputError(f"a line is longer than {limits.MAX_LINE_BYTES:,} bytes; put one record on each line")
        if not end:
            self._held += data
            return b""
        whole = b"".join((self._held, memoryview(data)[:end]))
        self._held = bytearray(data[end:])
        return whole

    def end(self) -> bytes:
        """The last line, if it had no line end."""
        if self._document and self._document.depth:
            raise InputError("the JSON ends before its brackets close")
        last = self._opening or bytes(self._held)
        return last + b"\n" if last else b""


def _line_feeds(data: bytes) -> bytes:
    """With a line feed for every kind of line end. A cut within CRLF adds a blank line, which is no record."""
    codes = np.frombuffer(data, np.uint8)
    if np.any((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))):
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.replace(b"\r", b"") + b"\n" * data.endswith(b"\r")  # Several times as fast.


class _Document:
    """Moves the line ends of a JSON array, or of indented JSON values, to the ends of the records."""

    def __init__(self, array: bool) -> None:
        self.depth = 0
        self._array = array
        self._closed = False
        self._quoted = False
        self._escaped = False

    def unfold(self, data: bytes) -> bytes:
        if self._closed or not data:
            return data
        bare = (b"_" + data[1:] if self._escaped else data).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaped = bare.endswith(b"\\")
        places = np.flatnonzero(np.frombuffer(bare.translate(_MARKS), bool))
        marks = np.frombuffer(bare, np.uint8)[places]
        quoted = np.logical_xor.accumulate(marks == ord('"')) ^ self._quoted
        self._quoted = bool(quoted[-1]) if len(quoted) else self._quoted
        places, marks = places[~quoted], marks[~quoted]
        steps = _STEPS[marks]
        depths = self.depth + np.cumsum(steps)
        self.depth = int(depths[-1]) if len(depths) else self.depth
        text = np.frombuffer(data.replace(b"\n", b" "), np.uint8).copy()
        closes = places[(depths == 0) & (steps < 0)]
        if not self._array:
            return np.insert(text, closes + 1, ord("\n")).tobytes()
        text[places[(depths == 1) & ((steps > 0) | (marks == ord(",")))]] = ord("\n")
        if not len(closes):
            return text.tobytes()
        self._closed, self.depth = True, 0
        return text[: closes[0]].tobytes() + b"\n" + data[closes[0] + 1 :]
