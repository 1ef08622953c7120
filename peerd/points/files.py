"""A file or a pipe as chunks of points.

It holds one chunk at a time, and passes on a pipe's lines as they come. Every row after the header becomes a point or
is counted in `skipped`.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from peerd.errors import InputError
from peerd.numerics import Rows
from peerd.points.batch import Batch
from peerd.points.reader import FEW_LINES, HEAD_BYTES, HEAD_LINES, Reader
from peerd.points.reader import ReadOptions as ReadOptions
from peerd.points.schema import listing
from peerd.points.source import STDIN, Source

_PIPE_SECONDS = 0.3


class PointFile:
    """Opening reads the first lines, and so knows `fields`. Iterate once for the points; `-` is standard input."""

    def __init__(self, path: str | Path, options: ReadOptions | None = None) -> None:
        self.name = "standard input" if path == STDIN else str(path)
        self.source = Source(path)
        self.rows = 0  # That became points.
        self.skipped: Counter[str] = Counter()  # By reason.
        self._first: dict[str, int] = {}  # The row in which each reason first came up.
        self._chunks = self.source.chunks()
        with self._named_errors():
            self._reader = self._open(options or ReadOptions())
        self.fields, self.notes = self._reader.fields, self._reader.notes

    def __iter__(self) -> Iterator[Rows]:
        """Chunks of points, none of them empty. A file with no usable row ends in an error."""
        return filter(len, self.chunks())

    def chunks(self) -> Iterator[Rows]:
        """The same, and an empty chunk where a pipe pauses or only rows to skip have come."""
        with self._named_errors():
            for chunk in chain([self._reader.first_rows], self._chunks):
                yield self._count(self._reader.read(chunk))
            yield self._count(self._reader.end())
            if not self.rows:
                raise InputError(f"no row is usable: {self.reasons()}" if self.skipped else "it has no rows of data")

    def read(self) -> Rows:
        """All the points at once."""
        return np.concatenate(list(self))

    def reasons(self, most: int = 5) -> str:
        common = self.skipped.most_common(most)
        parts = [
            f"{listing([reason], chars=200)} ({count:,}, first in row {self._first[reason]:,})"
            for reason, count in common
        ]
        others = self.skipped.total() - sum(count for _, count in common)
        return "; ".join(parts + [f"other reasons ({others:,})"] * bool(others))

    def report(self) -> list[str]:
        """Lines for standard error: the notes, and the rows that were skipped."""
        total = self.skipped.total()
        skipped = [f"skipped {total:,} of {total + self.rows:,} rows: {self.reasons()}"] if total else []
        return [f"{self.name}: {line}" for line in self.notes + skipped]

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error

    def _open(self, options: ReadOptions) -> Reader:
        """A slow pipe is judged from what it has sent, and may stay unreadable for a few lines."""
        head = b""
        began = None
        for chunk in self._chunks:
            head += chunk if head else chunk.lstrip(b"\n")
            count = head.count(b"\n")
            if count >= HEAD_LINES or (count >= FEW_LINES and len(head) >= HEAD_BYTES):
                break
            began = began or time.monotonic()
            if self.source.size is None and (not chunk or time.monotonic() > began + _PIPE_SECONDS):
                try:
                    return Reader(head, options, more=True)
                except InputError:
                    if count >= FEW_LINES:
                        raise
        return Reader(head, options)

    def _count(self, batch: Batch) -> Rows:
        before = self.rows + self.skipped.total()
        for fault, places in batch.rejects.items():
            self.skipped[str(fault)] += len(places)
            self._first.setdefault(str(fault), before + places[0] + 1)
        self.rows += len(batch.points)
        return batch.points


def open_files(paths: Iterable[str | Path], options: ReadOptions) -> Iterator[PointFile]:
    """Each file in turn. Where the options name no fields, those of the first file hold for the rest."""
    for path in paths:
        file = PointFile(path, options)
        if not options.fields:
            named = "" if options.columns else "; pick others with --fields or --columns"
            file.notes.append(f"the fields are {listing(file.fields)}{named}")
        options = replace(options, fields=file.fields)
        yield file
