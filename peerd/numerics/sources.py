"""The labels of a window's points, and what is known of the device or request, the source, that each label names.

A source is kept for as long as a row of the ring has its code. Of the others, only the latest are kept, and the
regular ones apart from the rare ones, so that a flood of request ids cannot push out a device that has fallen silent.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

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
        self._rows = [0]  # By code, how many rows of the ring have it.
        self._free: list[int] = []
        self._rare: OrderedDict[int, None] = OrderedDict()  # The codes that no row has, the longest unused first.
        self._regular: OrderedDict[int, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._code_of)

    def get(self, label: str) -> Source | None:
        return self.by_code[self._code_of.get(label, 0)]

    def write(self, spans: Sequence[slice], labels: Sequence[str | None] | None, now: float) -> None:
        """New points have filled these rows. If there were more points than rows, the last ones did."""
        if not labels and not self._code_of:
            return
        old = np.concatenate([self.codes[span] for span in spans])
        codes = {}
        for label, count in Counter(filter(None, labels or ())).items():
            codes[label], source = self._hear(label, now)
            source.accepted += count
        new = np.zeros(len(old), np.int32)
        if labels:
            new[:] = [codes.get(label or "", 0) for label in labels[len(labels) - len(old) :]]
        rows = Counter(dict.fromkeys(codes.values(), 0))
        rows.update(new[new > 0].tolist())
        rows.subtract(old[old > 0].tolist())
        for span in spans:
            self.codes[span], new = new[: span.stop - span.start], new[span.stop - span.start :]
        for code, change in rows.items():
            self._rows[code] += change
            self._settle(code)

    def report(self, reports: Iterable[Report], now: float) -> None:
        for (label, rejected, field, reason), count in Counter(reports).items():
            code, source = self._hear(label, now) if label else (0, self.unlabelled)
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
            self._settle(code)

    def restore(self, saved: Iterable[Source], now: float) -> None:
        """After the saved points have been written. Each `last_heard` counts from `now`, and so is not above 0."""
        for each in sorted(saved, key=lambda source: source.last_heard):
            code, _ = self._hear(each.label, now)
            self.by_code[code] = replace(each, last_heard=now + each.last_heard)
            self._settle(code)

    def _hear(self, label: str, now: float) -> tuple[int, Source]:
        """The caller must `_settle` the code. Until then it cannot be evicted."""
        self.changes += 1
        if not (code := self._code_of.get(label, 0)):
            if not self._free:
                self._free.append(len(self.by_code))
                self.by_code.append(None)
                self._rows.append(0)
            code = self._code_of[label] = self._free.pop()
        self._rare.pop(code, None)
        self._regular.pop(code, None)
        source = self.by_code[code] = self.by_code[code] or Source(label)
        source.last_heard = now
        return code, source

    def _settle(self, code: int) -> None:
        if self._rows[code] or not (source := self.by_code[code]):
            return
        unused = self._regular if source.accepted + source.rejected >= REGULAR_RECORDS else self._rare
        unused[code] = None
        if len(unused) > limits.MAX_LABELS:
            oldest, _ = unused.popitem(last=False)
            evicted, self.by_code[oldest] = self.by_code[oldest], None
            assert evicted
            del self._code_of[evicted.label]
            self._free.append(oldest)
