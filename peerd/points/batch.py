"""The one check that every point passes, whatever form it came in, and the receipt that counts the results.

A record is rejected for one fault, so the counts by fault add up to the number rejected.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from peerd import limits
from peerd.numerics import Indices, Rows
from peerd.points.schema import Schema

MISSING = "is missing"
NOT_A_NUMBER = "is not a number"


class Fault(NamedTuple):
    """Why a record was rejected. It never quotes the record, which could be a token sent by mistake."""

    problem: str
    field: str | None = None

    def __str__(self) -> str:
        return self.problem if self.field is None else f"{self.field} {self.problem}"


ZERO_VECTOR = Fault("every value is 0, so `normalize` cannot scale the point to unit length")

# What one line or value turned out to be. None is no record at all, such as a blank line.
Outcome = Sequence[float] | Fault | None


def wrong_length(found: int, expected: int) -> Fault:
    return Fault(f"expected {expected} value{'s' * (expected != 1)}, found {found}")


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive records: the points of those accepted, and the places (from 0, ascending) of those rejected."""

    points: Rows
    rejects: Mapping[Fault, Sequence[int]] = field(default_factory=dict)
    asks: bool = False  # The sender wants a receipt once these points are in the window.

    @property
    def rejected(self) -> int:
        return sum(map(len, self.rejects.values()))

    @property
    def records(self) -> int:
        return len(self.points) + self.rejected

    def mask(self) -> NDArray[np.bool_]:
        """For each record, whether it was accepted."""
        accepted = np.ones(self.records, dtype=bool)
        for places in self.rejects.values():
            accepted[list(places)] = False
        return accepted

    def rejected_by_field(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for fault, places in self.rejects.items():
            if fault.field is not None:
                counts[fault.field] += len(places)
        return counts


def no_points(dim: int, fault: Fault | None = None) -> Batch:
    """No record, or one that is rejected."""
    return Batch(np.empty((0, dim)), {fault: [0]} if fault else {})


def screen(schema: Schema, rows: Rows) -> Batch:
    """Reject the rows with a value that is not finite, is too large, marks a missing reading or is out of bounds."""
    failures = [(problem, failed) for problem, failed in _tests(schema, rows) if failed.any()]
    if not failures and not schema.normalize:
        return Batch(rows)
    good = np.ones(len(rows), dtype=bool)
    rejects: dict[Fault, list[int]] = {}
    for problem, failed in failures:
        places, columns = np.divmod(failed.ravel().nonzero()[0], schema.dim)
        first = starts_of_runs(places) & good[places]  # A row's first fault is the one that counts.
        places, columns = places[first], columns[first]
        good[places] = False
        for column in sorted(set(columns.tolist())):
            rejects[Fault(problem, schema.fields[column])] = places[columns == column].tolist()
    if not schema.normalize:
        return Batch(rows.compress(good, axis=0), rejects)
    if len(zeros := np.flatnonzero(good & ~rows.any(axis=1))):
        rejects[ZERO_VECTOR], good[zeros] = zeros.tolist(), False
    return Batch(unit_length(rows if good.all() else rows[good]), rejects)


def unit_length(rows: Rows) -> Rows:
    """Each row is first divided by its largest value, so that no square overflows or vanishes. No row is all zeros.

    >>> unit_length(np.array([[3e-300, -4e-300], [0, 1e30]])).round(9).tolist()
    [[0.6, -0.8], [0.0, 1.0]]
    """
    units: Rows = rows / np.abs(rows).max(axis=1, keepdims=True)
    units /= np.sqrt(np.einsum("ij,ij->i", units, units, dtype=float))[:, None]
    return units


def _tests(schema: Schema, rows: Rows) -> list[tuple[str, NDArray[np.bool_]]]:
    """Each problem that the rows may have, with the values that have it."""
    tests = []
    # A Python float is compared in the rows' own precision, so -9999.9 is found among float32 too.
    with np.errstate(over="ignore", invalid="ignore"):
        sound = not len(rows) or (rows.min() >= -limits.MAX_VALUE and rows.max() <= limits.MAX_VALUE)  # NaN fails.
        if schema.missing or not sound:
            missing = np.isnan(rows)
            for marker in schema.missing:
                missing |= rows == float(marker)
            tests.append((MISSING, missing))
        if not sound:
            tests.append(("is infinite or beyond ±1e30", np.abs(rows) > limits.MAX_VALUE))
        if schema.bounds:
            ends = np.array([schema.bounds.get(name, (-np.inf, np.inf)) for name in schema.fields], dtype=rows.dtype)
            tests.append(("is out of bounds", (rows < ends[:, 0]) | (rows > ends[:, 1])))
    return tests


def starts_of_runs(values: Indices) -> NDArray[np.bool_]:
    """Which values differ from the one before. There is at least one."""
    return np.concatenate(([True], values[1:] != values[:-1]))


def merge(schema: Schema, plain: Rows, odd: Mapping[int, Outcome]) -> Batch:
    """Put the lines or values read one by one (`odd`, by ascending place) back among those read in bulk, and screen."""
    if not odd:
        return screen(schema, plain)
    rejects: dict[Fault, list[int]] = {}
    extra: list[Sequence[float]] = []
    slots: list[int] = []
    blanks = 0
    for before, (place, outcome) in enumerate(odd.items()):
        if outcome is None:
            blanks += 1
        elif isinstance(outcome, Fault):
            rejects.setdefault(outcome, []).append(place - blanks)
        else:
            extra.append(outcome)
            slots.append(place - before)
    rows = plain
    if extra:
        rows = np.insert(plain, slots, extra, axis=0) if len(plain) else np.array(extra, dtype=float)
    screened = screen(schema, rows)
    if screened.rejects:
        places = np.flatnonzero(Batch(rows, rejects).mask())
        for fault, among_rows in screened.rejects.items():
            rejects[fault] = sorted(rejects.get(fault, []) + places[list(among_rows)].tolist())
    return Batch(screened.points, rejects)


class RecordError(TypedDict):
    record: int
    reason: str


class Receipt(TypedDict):
    accepted: int
    rejected: int
    errors: list[RecordError]
    fields: list[str]
    window: int
    error: NotRequired[str]  # Why the peer stopped reading.


class Count:
    """The totals of one connection or request."""

    def __init__(self) -> None:
        self.accepted = 0
        self.rejected = 0
        self.errors: list[RecordError] = []

    def add(self, batch: Batch) -> None:
        room = limits.MAX_RECEIPT_ERRORS - len(self.errors)
        if batch.rejects and room:
            first = self.accepted + self.rejected + 1
            found = ((place, str(fault)) for fault, places in batch.rejects.items() for place in places[:room])
            self.errors += [{"record": first + place, "reason": reason} for place, reason in nsmallest(room, found)]
        self.accepted += len(batch.points)
        self.rejected += batch.rejected

    def receipt(self, schema: Schema, window: int) -> Receipt:
        return {
            "accepted": self.accepted,
            "rejected": self.rejected,
            "errors": list(self.errors),
            "fields": list(schema.fields),
            "window": window,
        }
