"""Consecutive records, on their way from a reader to the window. A rejected record has one fault."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peerd import limits
from peerd.numerics import Floats, Rows
from peerd.numerics.sources import Report
from peerd.points.schema import Schema

_MOST_PIECES = 256  # In one batch. Each takes microseconds to read, and callers pause only between batches.


class Fault(NamedTuple):
    """Why a record was rejected. It quotes no more than a unit, since the record could be a token sent by mistake."""

    problem: str
    field: str | None = None
    others: tuple[str, ...] = ()  # Further fields with bad values, which `hold` must forget too.
    skipped: bool = False  # The sender found the fault, so the peer counts it and the receipt does not.

    def __str__(self) -> str:
        return self.problem if self.field is None else f"{self.field} {self.problem}"


class Record(NamedTuple):
    values: Any  # A number for each field, or a Fault.
    label: str | None = None
    time: float = math.nan


class Run(NamedTuple):
    """Records that were read together. The rows of the `odd` ones mean nothing: each must still be read by itself."""

    rows: Rows
    labels: Sequence[str | None] | None = None
    times: Floats | None = None
    odd: Sequence[int] = ()  # Ascending places.

    def part(self, start: int, stop: int) -> "Run":
        times = None if self.times is None else self.times[start:stop]
        return Run(self.rows[start:stop], self.labels and self.labels[start:stop], times)

    def pieces(self, read: Callable[[int], Iterable[Record]]) -> Iterator["Record | Run"]:
        """`read` gives the records at an odd place."""
        start = 0
        for place in (*self.odd, len(self.rows)):
            if place > start:
                yield self.part(start, place)
            if place < len(self.rows):
                yield from read(place)
            start = place + 1


@dataclass(frozen=True, slots=True)
class Batch:
    """A record's place counts from 0. Each record is rejected, is held, or has the next row of `points`."""

    points: Rows
    rejects: Mapping[Fault, Sequence[int]] = field(default_factory=dict)  # Ascending places.
    labels: Sequence[str | None] | None = None  # For every record, whatever became of it.
    times: Floats | None = None  # Likewise, in Unix seconds, with NaN for none.
    partial: bool = False  # NaN stands for a field that the record lacks, and `hold` is still to fill it in.
    held: Sequence[int] = ()
    asks: bool = False  # The sender wants a receipt once these points are in the window.

    @property
    def rejected(self) -> int:
        return sum(map(len, self.rejects.values())) if self.rejects else 0

    @property
    def records(self) -> int:
        return len(self.points) + self.rejected + len(self.held)

    def mask(self) -> NDArray[np.bool_]:
        """For each record, whether it has a row of `points`."""
        accepted = np.ones(self.records, dtype=bool)
        for places in (*self.rejects.values(), self.held):
            accepted[list(places)] = False
        return accepted

    def point_labels(self) -> Sequence[str | None] | None:
        if not self.labels or len(self.labels) == len(self.points):
            return self.labels
        return list(compress(self.labels, self.mask().tolist()))

    def reports(self) -> list[Report]:
        """Of the records that made no point."""
        if not (self.rejects or self.held):
            return []
        labels = self.labels or [None] * self.records
        reports = [Report(labels[at] or "", False) for at in self.held]
        for fault, places in self.rejects.items():
            reason = str(fault)[-limits.MAX_NAME_CHARS :]
            reports += [Report(labels[at] or "", True, fault.field, reason) for at in places]
        return reports

    def rejected_by_field(self) -> Counter[str]:
        return Counter(fault.field for fault, places in self.rejects.items() if fault.field for _ in places)

    def without(self, faults: Mapping[Fault, Sequence[int]]) -> "Batch":
        """With some rows of `points` rejected."""
        if not faults:
            return self
        places, rejects, keep = np.flatnonzero(self.mask()), dict(self.rejects), np.ones(len(self.points), dtype=bool)
        for fault, rows in faults.items():
            rejects[fault] = sorted([*rejects.get(fault, ()), *places[rows].tolist()])
            keep[rows] = False
        return replace(self, points=self.points.compress(keep, axis=0), rejects=rejects)

    def parts(self, size: int) -> Iterator["Batch"]:
        """A batch that holds nothing back, cut into ones of at most `size` records."""
        row = 0
        for start in range(0, records := self.records, size):
            stop = min(start + size, records)
            rejects = {
                fault: [place - start for place in inside]
                for fault, places in self.rejects.items()
                if (inside := places[bisect_left(places, start) : bisect_left(places, stop)])
            }
            first, row = row, row + stop - start - sum(map(len, rejects.values()))
            times = None if self.times is None else self.times[start:stop]
            yield Batch(self.points[first:row], rejects, self.labels and self.labels[start:stop], times, self.partial)


def no_points(dim: int, fault: Fault | None = None) -> Batch:
    """No record, or one that is rejected."""
    return Batch(np.empty((0, dim)), {fault: [0]} if fault else {})


def gather(schema: Schema, pieces: Iterable[Record | Run]) -> Batch:
    """One batch of records that were read one by one, and of runs with no odd ones."""
    blocks: list[Rows] = []
    labels: list[str | None] = []
    times: list[tuple[int, Any]] = []  # From each place on.
    rejects: dict[Fault, list[int]] = {}
    for kind, group in groupby(pieces, type):
        some: list[Any] = list(group)
        if kind is Run:
            for rows, named, seconds, _ in some:
                blocks.append(rows)
                times += [] if seconds is None else [(len(labels), seconds)]
                labels += named or [None] * len(rows)
            continue
        values, named, seconds = zip(*some, strict=True)
        for place, fault in enumerate(values, len(labels)):
            if type(fault) is Fault:
                rejects.setdefault(fault, []).append(place)
        if rows := [row for row in values if type(row) is not Fault]:
            blocks.append(np.array(rows))
        times += [] if all(map(math.isnan, seconds)) else [(len(labels), seconds)]
        labels += named
    points = blocks[0] if len(blocks) == 1 else np.concatenate(blocks or [np.empty((0, schema.dim))])
    timed = np.full(len(labels), math.nan) if times else None
    for place, seconds in times:
        timed[place : place + len(seconds)] = seconds  # type: ignore[index]
    return Batch(points, rejects, labels if any(labels) else None, timed, bool(schema.hold))


def batches(schema: Schema, pieces: Iterable[Record | Run]) -> Iterator[Batch]:
    """Each takes a few milliseconds at most to read."""
    some: list[Record | Run] = []
    room = most = schema.batch_records
    for piece in pieces:
        some.append(piece)
        if (room := room - (len(piece.rows) if type(piece) is Run else 1)) <= 0 or len(some) >= _MOST_PIECES:
            yield gather(schema, some)
            some, room = [], most
    if some:
        yield gather(schema, some)
