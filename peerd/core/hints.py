"""Sentences for the operator about settings that do not suit the data."""

import math

import numpy as np

from peerd.core.rebuild.recipe import sample_size
from peerd.core.settings import Settings
from peerd.model import Model, Terms
from peerd.numerics.window import Window
from peerd.wire.messages import Watch

IDLE_SECONDS = 600.0
IDLE_GAPS = 10  # A stream with one reading an hour is not idle after ten minutes.
SAMPLED_VALUES = 1 << 14  # Hints are worked out for each `/status`, from the latest points only.


class Pulse:
    """When points last came, and when their absence becomes worth a hint."""

    def __init__(self, now: float) -> None:
        self.last = now
        self._gap = 0.0

    def beat(self, now: float) -> None:
        self._gap, self.last = max(now - self.last, 0.9 * self._gap), now

    @property
    def idle_at(self) -> float:
        return self.last + max(IDLE_SECONDS, IDLE_GAPS * self._gap)


def sampling_noise(radius: float, k: int, window: int) -> float:
    """About how far one window's average strays on steady data."""
    return radius * math.sqrt(2.5 * k / window)


def lopsided(settings: Settings, window: Window) -> list[str]:
    points = window.recent(max(SAMPLED_VALUES // window.dim, 32))
    if window.dim < 2 or len(points) < 32:
        return []
    variances = points.var(axis=0)
    largest = int(np.argmax(variances))
    if not variances[largest] > 0.9 * variances.sum():
        return []
    share = variances[largest] / variances.sum()
    return [
        f"Field {settings.fields[largest]!r} holds {share:.0%} of the variance of this peer's latest points, so the "
        "others hardly count. If the units differ, set scale; `peerd calibrate` suggests one."
    ]


def noisy(settings: Settings, name: str, model: Model | None, window: Window) -> list[str]:
    if model is None or not len(window) or (len(window) < window.capacity and settings.max_age is None):
        return []
    noise = sampling_noise(model.radius, len(model.ids), len(window))
    if noise <= model.epsilon:
        return []
    return [
        f"The {name} monitor's ε ({model.epsilon:.3g}) is below this window's noise ({noise:.3g}), so reports flow "
        "even on steady data. Raise window or tolerance."
    ]


def sampled(settings: Settings, model: Model | None) -> list[str]:
    """For the root, whose `refine` and `sample` make the model."""
    if model is None or settings.refine or len(model.ids) < 2:
        return []
    size = sample_size(settings, model.terms.k, uniform=True)
    noise = model.radius * math.sqrt(len(model.ids) / size)
    if noise <= model.epsilon or size >= model.points:
        return []
    return [
        f"With refine at 0 a model is off by its sample's noise ({noise:.3g}), which is over ε ({model.epsilon:.3g}), "
        "so one rebuild follows another. Raise sample or refine."
    ]


def expired(window: Window) -> list[str]:
    if len(window) or not window.end:
        return []
    return ["All this peer's points have passed max_age. If that is so everywhere, the models are out of date."]


def idle(name: str | None) -> list[str]:
    if name is None:
        return []
    return [f"Peer {name!r} has long been idle, and its old points still count. Check its feed, or set max_age."]


def overruled(own: Terms, terms: Terms, own_watch: Watch, watch: Watch) -> list[str]:
    pairs = [(name, getattr(own, name), getattr(terms, name)) for name in own.__struct_fields__]
    for name in ("threshold", "reference"):
        if name == "threshold" or (own_watch.limit and watch.limit):
            pairs.append((name, getattr(own_watch.limit, name, None), getattr(watch.limit, name, None)))
    return [
        f"This peer's {name} is {ours}, but it follows the root's, which is {theirs}."
        for name, ours, theirs in pairs
        if ours != theirs
    ]
