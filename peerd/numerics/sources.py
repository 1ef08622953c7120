"""The labels of a window's points, and what is known of the device or request, the source, that each label names.

A source is kept for as long as a row of the ring has its code. Of the others, only the latest are kept, and the
regular ones apart from the rare ones, so that a flood of request ids cannot push out a device that has fallen silent.
The rest are forgotten many at a time, so a share more may be kept meanwhile.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse, repeat
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from peerd import limits

REGULAR_RECORDS = 30  # A source with so many is a device, and no single request.


class Source(Struct, array_like=True, gc=False):
    label: str
    last_heard: float = 0.0  # When a record of it last came, whatever became of the record.
    accepted: int = 0
    rejected: int = 0
    rejected_by_field: dict[str, int] | None = None
    rejected_by_reason: dict[str, int] | None = None  # The latest few.


class Report(NamedTuple):
    """A record that made no point: it was rejected, perhaps for a field, or else held."""

    label: str  # Empty for none.
    rejected: bool
    field: str | None = None
    reason: str | None = None


class Sources:
    """`by_code[codes[row]]` is the source of a row of the ring. Code 0 stands for no label, and has None.

    A row that has left the window keeps its code until it is overwritten, so look only at the window's spans.
    A code that is free has None too, and may come to stand for another label.

    >>> sources = Sources(capacity=3)
    >>> sources.write([slice(0, 3)], ["a", None, "a"], now=5.0)
    >>> sources.codes.tolist(), sources.by_code[1].accepted, sources.get("a").last_heard
    ([1, 0, 1], 2, 5.0)
    """

    def __init__(self, capacity: int) -> None:
        self.codes: NDArray[np.int32] = np.zeros(capacity, np.int32)  # Its pages cost nothing until they are written.
        self.by_code: list[Source | None] = [None]
        self.unlabelled = Source("", -math.inf)  # Only for what is rejected.
        self.changes = self.rejections = 0
        self._code_of: dict[str, int] = {}
        self._free: list[int] = []
        # By code: how many rows of the ring have it, its records, and the value of `changes` when it was last heard.
        self._rows, self._records, self._heard = np.zeros((3, 64), np.int64)
        self._unswept = 0  # Records since sources were last forgotten.

    def __len__(self) -> int:
        return len(self._code_of)

    def get(self, label: str) -> Source | None:
        return self.by_code[self._code_of.get(label, 0)]

    def write(self, spans: Sequence[slice], labels: Sequence[str | None] | None, now: float) -> None:
        """New points have filled these rows. If there were more points than rows, the last ones did."""
        if not labels and not self._code_of:
            return
        old = np.concatenate([self.codes[span] for span in spans])
        counts = Counter(filter(None, labels or ()))
        for source, count in zip(self._hear(counts, now), counts.values(), strict=True):
            source.accepted += count
        new = np.zeros(len(old), np.int32)
        if labels:
            last: Sequence[Any] = labels[len(labels) - len(old) :]
            new[:] = list(map(self._code_of.get, last, repeat(0)))
        np.add.at(self._rows, new, 1)
        np.subtract.at(self._rows, old, 1)
        for span in spans:
            self.codes[span], new = new[: span.stop - span.start], new[span.stop - span.start :]
        self._forget(len(labels) if labels else len(old))

    def report(self, reports: Iterable[Report], now: float) -> None:
        counts, rejections = Counter(reports), Counter[str]()
        for (label, rejected, _, _), count in counts.items():
            rejections[label] += count * rejected
        del rejections[""]
        self._hear(rejections, now)
        for (label, rejected, field, reason), count in counts.items():
            source = self.get(label) or self.unlabelled
            source.last_heard = now
            self.rejections += count * rejected
            source.rejected += count * rejected
            if field:
                by_field = source.rejected_by_field = source.rejected_by_field or {}
                by_field[field] = by_field.get(field, 0) + count
            if reason:
                by_reason = source.rejected_by_reason = source.rejected_by_reason or {}
                by_reason[reason] = by_reason.pop(reason, 0) + count
                if len(by_reason) > limits.MAX_REASONS:
                    del by_reason[next(iter(by_reason))]
        self._forget(counts.total())

    def restore(self, saved: Iterable[Source], now: float) -> None:
        """After the saved points have been written. Each `last_heard` counts from `now`, and so is not above 0."""
        ordered = {each.label: each for each in sorted(saved, key=lambda source: source.last_heard)}
        self._hear(dict.fromkeys(ordered, 0), now)
        for label, each in ordered.items():
            code = self._code_of[label]
            self.by_code[code] = replace(each, last_heard=now + each.last_heard)
            self._records[code] = min(each.accepted + each.rejected, REGULAR_RECORDS)
        self._forget(len(ordered))

    def _hear(self, records: Mapping[str, int], now: float) -> list[Source]:
        """The source of each label, which has sent so many more records that were accepted or rejected."""
        by_code, code_of = self.by_code, self._code_of
        for label in filterfalse(code_of.__contains__, records):
            if not self._free:
                self._free.append(len(by_code))
                by_code.append(None)
            code = code_of[label] = self._free.pop()
            by_code[code] = Source(label)
        if (lacking := len(by_code) - len(self._rows)) > 0:
            facts = np.stack([self._rows, self._records, self._heard])
            self._rows, self._records, self._heard = np.pad(facts, ((0, 0), (0, lacking + len(by_code) // 2)))
        codes = list(map(code_of.__getitem__, records))
        sources: list[Any] = list(map(by_code.__getitem__, codes))
        for source in sources:
            source.last_heard = now
        places = np.array(codes, np.intp)
        self._records[places] += np.array(list(records.values()), np.int64)
        self._heard[places] = np.arange(self.changes + 1, self.changes + 1 + len(codes))
        self.changes += len(codes)
        return sources

    def _forget(self, records: int) -> None:
        self._unswept += records
        if len(self) <= limits.MAX_LABELS or self._unswept <= len(self) // 8:
            return
        self._unswept = 0
        unused, regular = (self._rows == 0) & (self._heard > 0), self._records >= REGULAR_RECORDS
        for codes in (np.flatnonzero(unused & regular), np.flatnonzero(unused & ~regular)):
            if (excess := len(codes) - limits.MAX_LABELS) > 0:
                oldest = codes[np.argpartition(self._heard[codes], excess)[:excess]]
                self._records[oldest] = self._heard[oldest] = 0
                for code in oldest.tolist():
                    source, self.by_code[code] = self.by_code[code], None
                    assert source
                    del self._code_of[source.label]
                    self._free.append(code)
