"""A link's ledger: the last weighted vectors sent and received.

A weighted vector is a row of a sum of vectors, m, followed by its weight, w. The monitor's gauge says what the rows
are. "The average is in the ball" is ‖m‖ ≤ ε·w, which needs no division, refuses a negative weight,
and lets w = 0 pass only with m = 0.

    knowledge = local + every link's received
    agreement = sent + received
    withheld  = knowledge − agreement

Both ends apply a report with the same function, so they hold the same values however much it was rounded.
"""

import math
from typing import Any

import numpy as np

from peerd.core.bucket import Bucket
from peerd.core.gauge import Gauge
from peerd.core.tree.links import Link
from peerd.errors import ProtocolError
from peerd.numerics import Floats
from peerd.wire.arrays import expect, step_length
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


def applied(vectors: Floats, report: Report, gauge: Gauge) -> Floats:
    """One side of a ledger after a report."""
    rows: Any = slice(None)
    count = len(vectors)
    if report.rows is not None:
        rows, count = list(report.rows), len(report.rows)
        if max(rows, default=0) >= len(vectors):
            raise ProtocolError("a report names a row that does not exist")
    result, width = vectors.copy(), vectors.shape[1] - 1
    values = expect(report.values, count * width).reshape(count, width)
    if report.step is None:
        result[rows, :-1] = values
    else:
        result[rows, :-1] += values * step_length(report.step) / gauge.units[rows]

    weights = None if report.weights is None else expect(report.weights, 1 if gauge.tied else count)
    if weights is not None and weights.min(initial=0) < 0:
        raise ProtocolError("a report has a negative weight")
    if gauge.tied:
        result[:, -1] = result[:, -2] * (tie(vectors) if weights is None else weights[0])
    elif weights is not None:
        result[rows, -1] = weights
    return result


def tie(vectors: Floats) -> float:
    """The weight of one point, where weights are tied to the column of points before them."""
    points, weight = map(math.fsum, vectors[:, -2:].T.tolist())
    return weight / points if points >= 0.5 else 0.0
