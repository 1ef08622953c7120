"""A link's ledger: the last weighted vectors sent and received.

A weighted vector is a row of a sum of vectors, m, followed by its weight, w. There is a row for each instance of the
thresholding algorithm. "The average is in the ball" is ‖m‖ ≤ ε·w, which needs no division, refuses a negative weight,
and lets w = 0 pass only with m = 0.

    knowledge = local + every link's received
    agreement = sent + received
    withheld  = knowledge − agreement

Both ends apply a report with the same function, so they hold the same values however much it was rounded.
"""

from typing import Any

import numpy as np

from peerd.core.bucket import Bucket
from peerd.core.tree.links import Link
from peerd.errors import ProtocolError
from peerd.numerics import Floats
from peerd.wire.arrays import MAX_MAGNITUDE, expect, step_length
from peerd.wire.messages import Report

SERIALS = 128


class Ledger:
    __slots__ = ("bucket", "congested", "epoch", "link", "received", "sent")

    def __init__(self, link: Link, gap: float) -> None:
        self.link = link
        self.bucket = Bucket(gap)
        self.congested = False
        self.epoch = 0
        self.sent: Floats = np.zeros((0, 0))
        self.received = self.sent

    def next_epoch(self) -> None:
        """Both ends do this for each Install or Watch, so that a report about an earlier model can be dropped."""
        self.epoch = (self.epoch + 1) % SERIALS


def applied(vectors: Floats, report: Report, units: Floats | float) -> Floats:
    """One side of a ledger after a report. A step in a component is `1 / units` times the report's step length."""
    rows: Any = slice(None)
    count = len(vectors)
    if report.rows is not None:
        rows, count = list(report.rows), len(report.rows)
        if not rows or max(rows) >= len(vectors):
            raise ProtocolError("a report names an instance that does not exist")
    result = vectors.copy()
    values = expect(report.values, count * (vectors.shape[1] - 1)).reshape(count, -1)
    if report.step is None:
        result[rows, :-1] = values
    else:
        result[rows, :-1] += values * step_length(report.step) / units
        if not np.abs(result).max() <= MAX_MAGNITUDE:
            raise ProtocolError("a report holds a sum that no window can have")
    if report.weights is not None:
        weights = expect(report.weights, count)
        if weights.min() < 0:
            raise ProtocolError("a report has a negative weight")
        result[rows, -1] = weights
    return result
