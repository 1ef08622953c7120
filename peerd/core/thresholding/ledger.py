"""A link's ledger: the last weighted vectors sent and received.

A weighted vector is a row of a sum of vectors, m, followed by its weight, w. The monitor's safe zone says what the
rows are. "The average is in the ball" is written ‖m‖ ≤ ε·w, which needs no division, refuses a negative weight, and
lets w = 0 pass only with m = 0.

    knowledge = local + every link's received
    agreement = sent + received
    withheld  = knowledge − agreement

Both ends apply a report with the same function, so they hold the same values however much it was rounded.
"""

import numpy as np

from peerd.core.thresholding.zones import SafeZone
from peerd.core.timers import Bucket
from peerd.core.tree.links import Link
from peerd.errors import ProtocolError
from peerd.numerics import Floats, Indices
from peerd.wire.arrays import expect, step_length
from peerd.wire.messages import SERIALS, Report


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


def applied(vectors: Floats, report: Report, zone: SafeZone) -> Floats:
    """One side of a ledger after a report."""
    result, width = vectors.copy(), vectors.shape[1] - 1
    rows = np.arange(report.values.size // width) if report.rows is None else np.array(report.rows, dtype=np.intp)
    if rows.max(initial=0) >= len(vectors):
        raise ProtocolError("a report names a row that does not exist")
    values = expect(report.values, len(rows) * width).reshape(len(rows), width)
    if report.step is None:
        result[rows, :-1] = values
    else:
        result[rows, :-1] += values * step_length(report.step) / zone.units[rows]
    zone.encoding.apply(vectors, result, rows, report.weights)
    return result


def named(rows: Indices) -> tuple[int, ...] | None:
    """These ascending rows of a ledger, as a report names them. The first so many need no names."""
    return None if not len(rows) or rows[-1] == len(rows) - 1 else tuple(rows.tolist())
