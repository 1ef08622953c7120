"""What a root remembers of the models that it built, to judge how the next should be made.

Lloyd steps only follow the optimum that they are in. So the root searches afresh once the clusters have changed shape
or travelled far since its last search.
"""

import numpy as np

from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.assign import COUNT, DISTANCE, steps

SEARCH_TRAVEL = 1.5  # In radii.
RESHAPED = 0.15  # The change in the radius, as a share of it.
STARVED = 0.2  # Of a cluster's former share.
SPLIT = 0.5  # A cluster whose radius has grown by this share may have become two...
SPLIT_MATTERS = 0.01  # ...which matters if it adds this share to the whole radius.
LEAD = 0.8  # Of the root's room: how far a nudge may run ahead of a steady trend.


class Course:
    """The course of the models since `shape`, which came from a search."""

    def __init__(self, shape: Model) -> None:
        self.shape = shape
        self.base = shape.key  # The last model that waves built on this course.
        self._travel = 0.0
        self._heading: Floats | None = None

    def travel(self, model: Model, misfit: float) -> None:
        self._travel += misfit / (model.radius or model.epsilon)

    def needs_search(self, table: Floats | None) -> bool:
        """`table` is the sums over all windows, if they are known."""
        return self.shape.terms.k > 1 and (
            self._travel >= SEARCH_TRAVEL or (table is not None and reshaped(self.shape, table))
        )

    def lead(self, table: Floats) -> float:
        """The share of the root's room to go beyond a Lloyd step, as far as the step continues the last one."""
        step = steps(table) * np.sqrt(table[:, COUNT, None])
        heading, last = step / (np.linalg.norm(step) or 1), self._heading
        self._heading = heading
        return 0.0 if last is None or last.shape != heading.shape else LEAD * max(float(np.vdot(heading, last)), 0)


def reshaped(shape: Model, table: Floats) -> bool:
    """Whether clusters have spread, shrunk or starved much since `shape`."""
    counts = table[:, COUNT]
    if len(counts) != len(shape.ids) or len(counts) < shape.terms.k:
        return True
    before = counts * shape.radii
    spread, whole = table[:, DISTANCE] - before, shape.radius * counts.sum()
    starved = counts <= STARVED * shape.shares * counts.sum()
    split = (spread > SPLIT * before) & (spread > SPLIT_MATTERS * whole)
    return bool(abs(spread.sum()) > RESHAPED * whole or starved.any() or split.any())
