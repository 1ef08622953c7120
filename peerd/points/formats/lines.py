"""Text, cut anywhere, into chunks of whole lines. Each byte is looked at a fixed number of times."""

import codecs
import re
from collections.abc import Iterator

import numpy as np

from peerd import limits
from peerd.errors import InputError

_SLICE_BYTES = 1 << 18  # Even once it is UTF-8, this is shorter than the longest line.
_LOOKAHEAD = 4096  # Within so many bytes, an opening shows whether the records keep to lines.
_UNDECIDED = re.compile(rb"\s*(\[[\snul,]*|\{[^\n]*(?:(?<=,)\n[ \t]*)?)?")
_ARRAY = re.compile(rb"\s*\[[\snul,]*[\[{]|\s*\[\s*\]")
_OBJECTS = re.compile(  # Indented, wrapped, or end to end.
    rb'\s*\{([ \t]*\n|[^\n]*,\n[ \t]+"|(?:[^\n"]|"(?:[^\n"\\]|\\.)*+")*?\}[ \t]*\{)'
)
_INDENTED_ROW = re.compile(rb"\s*\[[ \t]*\n")
_PADDING = re.compile(r'(?<=[^\0])\0++(?=[,;\t|"])|(?<=[^\d.\0])\0++$')
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_MARKS = bytes(byte in b'[]{}",' for byte in range(256))


def mend(line: str) -> tuple[bool, str]:
    """Whether NUL bytes have cut a record short, and the line that follows them. NULs that pad a cell are dropped.

    >>> [mend(line) for line in ("1,\\x003,4", "\\x003,4", "1,2\\x00", "a\\x00,2,b\\x00")]
    [(True, '3,4'), (False, '3,4'), (True, ''), (False, 'a,2,b')]
    """
    before, _, after = _PADDING.sub("", line).rpartition("\0")
    return bool(before.strip("\0 ")), after


class Lines:
    """JSON objects that span lines or share one come out one a line. With `arrays`, so do the items of one array."""

    def __init__(self, arrays: bool = False, decoder: codecs.IncrementalDecoder | None = None) -> None:
        self._arrays = arrays
        self._decoder = decoder  # For text that is not UTF-8.
        self._held = bytearray()
        self._after_cr = False
        self._opening: bytes | None = b""
        self._document: _Document | None = None

    @property
    def buffered(self) -> int:
        return len(self._held)

    def feed(self, data: bytes) -> Iterator[str]:
        """The lines that `data` completes."""
        for start in range(0, len(data), _SLICE_BYTES):
            part = data[start : start + _SLICE_BYTES]
            if self._decoder:
                part = self._decoder.decode(part).removeprefix("\ufeff").encode()
            if part:  # The cut may have been within CRLF.
                part, self._after_cr = part.removeprefix(b"\n" * self._after_cr), part.endswith(b"\r")
            if b"\r" in part:
                part = part.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if b"\0" in part:  # A power cut can leave a run of these that is longer than any line.
                part = re.sub(rb"\0+", b"\0", part)
            if whole := self._complete(self._unfold(part)):
                yield whole.decode(errors="replace")

    def end(self) -> str:
        """The last line, if it had no line end. A second call finds none."""
        if self._document and self._document.depth:
            raise InputError("the JSON ends before its brackets close")
        last, self._opening, self._held = self._opening or self._held, None, bytearray()
        return last.decode(errors="replace")

    def _unfold(self, data: bytes) -> bytes:
        if self._opening is not None:
            data, self._opening = self._opening + data, None
            head = data[:_LOOKAHEAD]
            undecided = _UNDECIDED.fullmatch(head)
            if self._arrays and _ARRAY.match(head):
                self._document = _Document(array=True)
            elif _OBJECTS.match(head) or (self._arrays and _INDENTED_ROW.match(head) and not undecided):
                self._document = _Document(array=False)
            elif undecided and len(data) < _LOOKAHEAD:
                data, self._opening = b"", data
        return self._document.unfold(data) if self._document else data

    def _complete(self, data: bytes) -> bytes:
        end = data.rfind(b"\n") + 1
        if len(self._held) + (data.find(b"\n") if end else len(data)) > limits.MAX_LINE_BYTES:
            raise InputError(f"a line is longer than {limits.MAX_LINE_BYTES:,} bytes; put one record on each line")
        if not end:
            self._held += data
            return b""
        whole = b"".join((self._held, memoryview(data)[:end]))
        self._held = bytearray(data[end:])
        return whole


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
