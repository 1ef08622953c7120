"""The checks that every point passes, whatever form it came in."""

from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from peerd import limits
from peerd.numerics import Rows
from peerd.points.batch import Batch, Fault
from peerd.points.schema import Schema
from peerd.points.values import MISSING

ZERO_VECTOR = Fault("every value is 0, so `normalize` cannot scale the point to unit length")


def check(schema: Schema, batch: Batch) -> Batch:
    """For whole records that no window is to judge."""
    return normalized(schema, screen(schema, batch))


def screen(schema: Schema, batch: Batch) -> Batch:
    """Reject the rows with a value that is not finite, is too large, marks a missing reading or is out of bounds."""
    failures = [(problem, failed) for problem, failed in _tests(schema, batch.points, batch.partial) if failed.any()]
    if not failures:
        return batch
    bad = np.logical_or.reduce([failed for _, failed in failures])
    good = np.ones(len(bad), dtype=bool)
    faults: dict[Fault, list[int]] = {}
    for problem, failed in failures:
        rows = np.flatnonzero(failed.any(axis=1) & good)  # A row's first fault is the one that counts.
        good[rows] = False
        columns = failed[rows].argmax(axis=1)
        if batch.partial:
            for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
                others = tuple(compress(schema.fields, bad[row]))
                faults.setdefault(Fault(problem, schema.fields[column], others), []).append(row)
        else:
            for column in sorted(set(columns.tolist())):
                faults[Fault(problem, schema.fields[column])] = rows[columns == column].tolist()
    return batch.without(faults)


def _tests(schema: Schema, rows: Rows, partial: bool) -> list[tuple[str, NDArray[np.bool_]]]:
    """Each problem that the rows may have, with the values that have it."""
    tests: list[tuple[str, NDArray[np.bool_]]] = []
    sound = float(np.vdot(rows, rows)) <= limits.MAX_VALUE**2  # One pass, which NaN and an overflow fail too.
    if sound and not (schema.missing or schema.bounds):
        return tests
    # A Python float is compared in the rows' own precision, so -9999.9 is found among float32 too.
    with np.errstate(over="ignore", invalid="ignore"):
        if schema.missing or not sound:
            missing = np.zeros(rows.shape, dtype=bool) if partial else np.isnan(rows)
            for marker in schema.missing:
                missing |= rows == float(marker)
            tests.append((MISSING, missing))
        if not sound:
            tests.append(("is infinite or beyond ±1e30", np.abs(rows) > limits.MAX_VALUE))
        if schema.bounds:
            ends = np.array([schema.bounds.get(name, (-np.inf, np.inf)) for name in schema.fields], dtype=rows.dtype)
            tests.append(("is out of bounds", (rows < ends[:, 0]) | (rows > ends[:, 1])))
    return tests


def normalized(schema: Schema, batch: Batch) -> Batch:
    """Each row is first divided by its largest value, so that no square overflows or vanishes."""
    if not schema.normalize:
        return batch
    if zeros := np.flatnonzero(~batch.points.any(axis=1)).tolist():
        batch = batch.without({ZERO_VECTOR: zeros})
    units = batch.points / np.abs(batch.points).max(axis=1, keepdims=True)
    units /= np.sqrt(np.einsum("ij,ij->i", units, units, dtype=float))[:, None]
    return replace(batch, points=units)
