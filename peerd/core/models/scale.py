"""Measuring the scale, for `standardize`. The mean's rebuilds do it, and the other monitors follow the mean's model.

A new scale changes what every distance means, so the old one stands until some field's spread is off threefold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from peerd import limits
from peerd.core.events import Event
from peerd.core.models.questions import SpreadQuestion
from peerd.core.models.runner import Job, Procedure
from peerd.core.questions.samples import Sample
from peerd.core.settings import Settings
from peerd.model import Model
from peerd.numerics import Floats
from peerd.numerics.scales import as_scale, divisors, scaled, spreads
from peerd.numerics.window import Window
from peerd.wire.arrays import narrow

OFF = 3.0
# A review first takes a small sample, which is noisy. If that finds a spread about threefold off, a large one must
# confirm it. The second factor is lower, so that a spread near the limit does not cost a large sample again and again.
SUSPECTED, CONFIRMED = 2.8, 2.5
SMALL_SAMPLE, LARGE_SAMPLE = 384, 4096
MOST_VALUES = 1 << 16  # In a sample. Many fields get fewer rows, but never fewer than a small sample has.
ENOUGH_POINTS = 100  # A scale from fewer is only a start, and the next rebuild measures it again whatever the settings.
LOCAL_CHANGE = 1.5  # A peer asks for a review when one of its own fields has changed by this factor.
LOCAL_ROWS = 512


class Measured(NamedTuple):
    scale: Floats | None
    points: int  # That it was measured on.


@dataclass(frozen=True, slots=True, eq=False)
class ScaleChanged(Event):
    scale: Floats
    previous: Floats

    def describe(self, fields: Sequence[str]) -> dict[str, Any]:
        order = np.argsort(-np.abs(np.log(self.scale / self.previous)))[:3]
        changes = ", ".join(f"{fields[at]} from {self.previous[at]:.4g} to {self.scale[at]:.4g}" for at in order)
        details = {"scale": self.scale.tolist(), "previous": self.previous.tolist()}
        return {"type": "scale", "message": f"the scale changed: {changes}", **details}


def is_firm(model: Model | None, settings: Settings) -> bool:
    """Whether the model's scale was measured on enough points."""
    return model is not None and model.scale_points >= min(ENOUGH_POINTS, settings.window)


def is_fixed(model: Model | None, settings: Settings) -> bool:
    """Whether the model's scale must stand, because the user has given a distance in its units."""
    return is_firm(model, settings) and (settings.parameters.epsilon is not None or settings.threshold is not None)


def measure(previous: Model | None, points: int, settings: Settings) -> Procedure[Measured | None]:
    """The scale for the next model. None if `previous` has a measured one that stands, or there are no points."""
    present = np.ones(settings.dim)
    large = min(max(MOST_VALUES // settings.dim, SMALL_SAMPLE), LARGE_SAMPLE, limits.MAX_SAMPLE_VALUES // settings.dim)
    if previous and previous.scale_points and previous.scale is not None:
        present = previous.scale
    firm = is_firm(previous, settings)
    for rows, factor in [(min(SMALL_SAMPLE, large), SUSPECTED), (large, CONFIRMED)] if firm else [(large, 0.0)]:
        sample: Sample | None
        _, sample = yield SpreadQuestion(rows, points)
        if sample is None or not len(sample.weights):
            return None
        cells = sample.cells(settings.dim)
        found: Floats = yield Job(
            400 * cells.centers.size, partial(spreads, cells.centers, cells.weights), SpreadQuestion.lane
        )
        found = np.where(found > 0, found, present)  # A field that is constant for now keeps its scale.
        if (np.maximum(found / present, present / found) < factor).all():
            return None
    scale = np.array(divisors(found))
    return Measured(as_scale(narrow(scale, 1e-3 * scale)), max(round(cells.weights.sum()), 1))


def local_spreads(window: Window, model: Model) -> Floats:
    """Each field's root-mean-square offset from the mean in this window, scaled, with wild readings clipped."""
    points = window.unordered()
    offsets = scaled(points[:: len(points) // LOCAL_ROWS + 1], model.scale) - model.centers[0]
    squares: Floats = np.square(offsets.clip(-4 * OFF, 4 * OFF)).sum(axis=0) / max(len(offsets), 1)
    return np.sqrt(squares)


def spreads_differ(before: Floats, after: Floats, *, surely: bool) -> bool:
    """Offsets far under the scale say nothing of it, so changes among those do not count."""
    least, most = np.minimum(before, after), np.maximum(before, after)
    return bool((most > LOCAL_CHANGE * np.maximum(least, 1 / OFF / LOCAL_CHANGE)).any())
