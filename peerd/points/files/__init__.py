"""A file or a pipe as chunks of points. Its format is told from its first bytes, and its layout from its first lines.

It holds one chunk at a time, and passes on a pipe's lines as they come. Every row after the header becomes a point, is
held, or is counted in `skipped`.
"""

import io
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from peerd.errors import InputError
from peerd.numerics import Rows
from peerd.points.batch import Batch
from peerd.points.checks import screen
from peerd.points.files import binary
from peerd.points.files.guess import FEW_LINES, HEAD_BYTES, HEAD_LINES, Guess, guess
from peerd.points.files.options import ReadOptions as ReadOptions
from peerd.points.files.source import STDIN, Source, decoder_for
from peerd.points.formats.arrays import NPY, PARQUET, ZIP
from peerd.points.formats.lines import Lines
from peerd.points.formats.packed import is_msgpack
from peerd.points.intake import Intake
from peerd.points.schema import are_unnamed, listing

_PIPE_SECONDS = 0.3
_MOST_REASONS = 1000  # A reason may quote a unit, so an endless pipe could have endless reasons.
_NOT_TEXT = re.compile(rb"[\0-\x08\x0e-\x1f\xca\xcb]")  # The last two open msgpack's floats.


class PointFile:
    """Opening reads the first lines, and so knows `fields`. Iterate once for the points; `-` is standard input."""

    def __init__(self, path: str | Path, options: ReadOptions | None = None) -> None:
        self.name = "standard input" if path == STDIN else str(path)
        self.source = Source(path)
        self.notes: list[str] = []  # Choices that the user should hear of.
        self.is_array = False
        self.rows = 0  # That were not skipped.
        self.skipped: Counter[str] = Counter()  # By reason.
        self._first: dict[str, int] = {}  # The row in which each reason first came up.
        self.schema = options or ReadOptions()  # Once open, with the fields as the file spells them.
        with self._named_errors():
            self.fields, self._batches = self._open(self.schema)
        self.schema = replace(self.schema, fields=self.schema.fields or self.fields)

    def __iter__(self) -> Iterator[Rows]:
        """Chunks of points, none of them empty."""
        return (batch.points for batch in self.batches() if len(batch.points))

    def batches(self) -> Iterator[Batch]:
        """As a peer would take them, with their labels. A file that gives no point ends in an error."""
        points = 0
        for batch in self._counted(partial(Intake(self.schema).admit, now=time.time())):
            points += len(batch.points)
            yield batch
        if not points:
            raise InputError(f"{self.name}: its records make no whole point within `hold`")

    def records(self) -> Iterator[Batch]:
        """For a peer to take: bad rows are rejected, and no more is done. An empty batch says that a pipe pauses."""
        return self._counted(partial(screen, self.schema))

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

    def _open(self, options: ReadOptions) -> binary.Opened:
        chunks = self.source.chunks()
        head = next(chunks, b"")
        if head.startswith((NPY, PARQUET, ZIP)):
            file = self.source.plain_path or io.BytesIO(b"".join(chain([head], chunks)))
            self.is_array = head.startswith(NPY)
            if not head.startswith(ZIP):
                return (binary.open_npy if self.is_array else binary.open_parquet)(file, options)
            sheet = binary.sheet_as_csv(file, self.notes)
            return self._open_text(sheet, Lines(), replace(options, separator=",", decimal=options.decimal or "."))
        if head and is_msgpack(head, text=not _NOT_TEXT.search(head, 0, 256)):
            return binary.open_msgpack(head, chunks, options)
        return self._open_text(chain([head], chunks), Lines(True, decoder_for(head)), options)

    def _open_text(self, chunks: Iterator[bytes], lines: Lines, options: ReadOptions) -> binary.Opened:
        reader, first_rows, fields, notes, _ = self._guess(chunks, lines, options)
        self.notes += notes
        self.schema = replace(options, fields=reader.schema.fields)
        return fields, chain(reader.read(first_rows), binary.fed(reader, chunks))

    def _guess(self, chunks: Iterator[bytes], lines: Lines, options: ReadOptions) -> Guess:
        """A slow pipe is judged from what it has sent, and may stay unreadable for a few lines."""
        head, began, judged = "", time.monotonic(), 0
        for chunk in chunks:
            head = "".join([head, *lines.feed(chunk)]).lstrip("\n")
            count = head.count("\n")
            if count >= HEAD_LINES or (count >= FEW_LINES and len(head) >= HEAD_BYTES):
                return guess(head, lines, options)
            if self.source.size is None and count > judged and (not chunk or time.monotonic() > began + _PIPE_SECONDS):
                try:
                    return guess(head, lines, options, more=True)
                except InputError:
                    if (judged := count) >= FEW_LINES:
                        raise
        # If JSON is cut short, the reader says so once it has passed on the whole records.
        with suppress(InputError) if head else nullcontext():
            head += lines.end()
        return guess(head, lines, options)

    def _counted(self, admit: Callable[[Batch], Batch]) -> Iterator[Batch]:
        with self._named_errors():
            for batch in map(admit, self._batches):
                before = self.rows + self.skipped.total()
                for fault, places in batch.rejects.items():
                    reason = str(fault) if str(fault) in self._first or len(self._first) < _MOST_REASONS else "others"
                    self.skipped[reason] += len(places)
                    self._first[reason] = self._first.get(reason) or before + places[0] + 1
                self.rows += batch.records - batch.rejected
                yield batch
            if not self.rows:
                raise InputError(f"no row is usable: {self.reasons()}" if self.skipped else "it has no rows of data")


def open_files(paths: Iterable[str | Path], options: ReadOptions) -> Iterator[PointFile]:
    """Each file in turn. Where the options name no fields, those of the first file hold for the rest."""
    for path in paths:
        file = PointFile(path, options)
        if not (options.fields or options.vector_field or (file.is_array and are_unnamed(file.fields))):
            named = "" if options.columns else "; pick others with --fields or --columns"
            file.notes.append(f"the fields are {listing(file.fields)}{named}")
        options = replace(options, fields=file.fields)
        yield file
