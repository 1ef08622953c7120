"""Sentences for the operator about settings that do not suit the data."""

import math

import numpy as np

from peerd.core.settings import Settings
from peerd.model import Model, Parameters
from peerd.numerics import Floats, Rows
from peerd.numerics.scales import scaled
from peerd.numerics.window import Window

SAMPLED_VALUES = 1 << 14  # Hints are worked out for each `/status`, from the latest points only.
# Distances from the mean whose standard deviation is this many times their average come from a few very far points.
WILD_DEVIATION = 1.9


def sampling_noise(radius: float, k: int, window: int) -> float:
    """About how far one window's average strays on steady data."""
    return radius * math.sqrt(2.5 * k / window)


def lopsided(settings: Settings, window: Window, scale: Floats | None) -> list[str]:
    points = _latest(window, scale)
    if window.dim < 2 or len(points) < 32 or settings.parameters.standardize:
        return []
    variances = points.var(axis=0)
    largest = int(np.argmax(variances))
    if not variances[largest] > 0.9 * variances.sum():
        return []
    share = variances[largest] / variances.sum()
    return [
        f"Field {settings.fields[largest]!r} holds {share:.0%} of the variance of this peer's latest points, so the "
        "others hardly count. If the units differ, set standardize, or a scale from `peerd calibrate`."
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


def sampled(settings: Settings, model: Model, size: int) -> list[str]:
    """For the root, whose `refine` and `sample` make the model."""
    if settings.refine or len(model.ids) < 2:
        return []
    noise = model.radius * math.sqrt(len(model.ids) / size)
    if noise <= model.epsilon or size >= model.points:
        return []
    return [
        f"With refine at 0 a model is off by its sample's noise ({noise:.3g}), which is over ε ({model.epsilon:.3g}), "
        "so one rebuild follows another. Raise sample or refine."
    ]


def dragged(settings: Settings, mean: Model, clusters: Model | None, window: Window) -> list[str]:
    """The mean is exact, so a few wild readings can take it far from where nearly all points are."""
    if mean.deviation <= WILD_DEVIATION * mean.radius:
        return []
    if clusters and clusters.reach:
        usual = clusters.shares @ clusters.rescaled(mean.scale).centers
    elif len(window):
        usual = np.median(_latest(window, mean.scale), axis=0)
    else:
        return []
    offsets = mean.centers[0] - usual
    if np.linalg.norm(offsets) <= mean.parameters.tolerance * mean.radius / 2:
        return []
    field = int(np.abs(offsets).argmax())
    by = offsets[field] * (1 if mean.scale is None else mean.scale[field])
    return [
        f"A few outliers drag the mean of field {settings.fields[field]!r} by {by:+.3g}. If they are faults, set "
        "bounds for that field, and they will be rejected."
    ]


def aged(settings: Settings, window: Window) -> list[str]:
    if window.start and not len(window):
        return ["All this peer's points have passed max_age. If that is so everywhere, the models are out of date."]
    if window.start and len(window) == window.capacity and settings.max_age is not None:
        return [
            f"Points leave this peer's window before max_age, because it holds only {window.capacity}. Raise window "
            "if all peers are to cover the same period."
        ]
    return []


def keeping(age: float) -> str:
    return (
        f"This peer is cut off, and keeps the fleet's model, which is {max(age, 0):.0f} s old. It will make its own "
        "after ten minutes, once its window has turned over, or on POST /rebuild."
    )


def idle(name: str | None) -> list[str]:
    if name is None:
        return []
    return [f"Peer {name!r} has long been idle, and its old points still count. Check its feed, or set max_age."]


def overruled(setting: str, ours: object, roots: object) -> list[str]:
    return [] if ours == roots else [f"This peer's {setting} is {ours}, but it follows the root's, which is {roots}."]


def overruled_parameters(ours: Parameters, roots: Parameters) -> list[str]:
    names = ours.__struct_fields__
    return [hint for name in names for hint in overruled(name, getattr(ours, name), getattr(roots, name))]


def _latest(window: Window, scale: Floats | None) -> Rows:
    return scaled(window.recent(max(SAMPLED_VALUES // window.dim, 32)), scale)
